// The queue of proposals, beside the one that is being read.

import { get } from "./api.js";
import { caseFile } from "./case.js";
import { literal } from "./code.js";
import { fill, h, sync } from "./dom.js";
import { moment, number, short } from "./format.js";
import { paged } from "./paging.js";
import { badge, empty, note, statusBadge } from "./parts.js";
import { link } from "./route.js";

const nothing = (decided) =>
  decided
    ? empty("Nothing has been decided yet")
    : empty(
        "Nothing to review",
        h(
          "p",
          "A call to a tool whose rule is ",
          h("code", "stage"),
          " does not run. It waits here for a person.",
        ),
        literal('policy = sandcell.Policy(rules={"issue_refund": "stage"})'),
      );

export async function reviewView({ parts: [wanted], query: { list: tab } }) {
  const decided = tab === "decided";
  const opened = location.hash;
  const [queue, pane] = [h(".queue"), h(".pane")];
  const address = (id) => link(`review/${id}`, { list: tab });
  let [open, rows, pendingIn] = [null, [], new Map()];

  const together = ({ run, pending }) =>
    h(
      "a.together",
      { href: link(`review/run/${run}`) },
      `Review ${number(pending)} together`,
      h("span.note", `run ${short(run)}`),
    );
  const item = (it) =>
    h(
      "a.row",
      { href: address(it.id), "aria-current": it.current && "true" },
      h(
        "span.what",
        h("code", it.tool),
        it.obstacle && it.status === "pending" ? badge("stale", "cannot run") : statusBadge(it.status),
      ),
      h("span.gist", it.gist),
      it.kind === "question" && h("span.gist", h("b", "Asked by a script that paused")),
      h("time", moment(it.staged)),
    );
  const draw = () => {
    const lines = rows.flatMap((it, index) => {
      const pending = decided || it.run === rows[index - 1]?.run ? 0 : pendingIn.get(it.run);
      const line = { ...it, current: it.id === open?.id };
      return pending > 1 ? [{ run: it.run, pending }, line] : [line];
    });
    const drawLine = (it) => (it.id ? item(it) : together(it));
    sync(queue, rows.length ? lines : [null], (it) => (it ? drawLine(it) : note("None.")));
  };
  const { load, more } = paged("queue", { list: tab }, (found, pages) => {
    rows = found;
    pendingIn = new Map(pages.flatMap((page) => page.runs).map((it) => [it.id, it.pending]));
    draw();
  });

  // A proposal is never replaced by another while it is read, so a click cannot land on the wrong one.
  async function refresh() {
    await Promise.all([load(), open?.refresh()]);
    if (open) return;
    const id = wanted || rows[0]?.id;
    if (!id) return pane.firstChild || fill(pane, nothing(decided));
    const first = await get(`proposal/${id}`);
    open = await caseFile(first, load, address);
    if (!wanted && location.hash === opened) history.replaceState(null, "", address(open.id));
    fill(pane, open.node);
    draw();
  }

  /** Goes by the place of the open proposal, which leaves the list once it is decided. */
  function step(by) {
    const isLater = (it) => (decided ? it.seq < open.seq : it.seq > open.seq);
    const isEarlier = (it) => it.id !== open.id && !isLater(it);
    const to = open && (by > 0 ? rows.find(isLater) : rows.findLast(isEarlier));
    if (to) location.hash = address(to.id);
    else if (by > 0 && !more.hidden) more.click();
  }

  await refresh();
  const tabs = [
    ["Waiting", undefined],
    ["Decided", "decided"],
  ].map(([title, list]) =>
    h(
      "a",
      { href: link("review", { list }), "aria-current": decided === Boolean(list) && "page" },
      title,
    ),
  );
  return {
    title: "Review",
    node: h(
      ".page.review",
      h("aside", h("nav.tabs", { "aria-label": "Proposals" }, tabs), queue, more),
      pane,
    ),
    keys: {
      j: () => step(1),
      k: () => step(-1),
      a: () => open?.press("a"),
      r: () => open?.press("r"),
    },
    shown: () => queue.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" }),
    refresh,
    tick: () => open?.tick(),
  };
}
