// Who decided what, and when.

import { withQuery } from "./api.js";
import { fill, h } from "./dom.js";
import { moment, short } from "./format.js";
import { paged } from "./paging.js";
import { badge, empty, notice, table } from "./parts.js";
import { link, remember } from "./route.js";

const TYPING_MS = 150;

/** The entries of one proposal, in order. */
export function trail(entries) {
  const step = ({ time, actor, action, reason }) =>
    h(
      "li",
      badge(action),
      h("span", "by ", h("b", actor), reason && h("q", reason)),
      h("time", moment(time)),
    );
  return h("ol.trail", entries.map(step));
}

function row({ time, actor, action, run, proposal, call, tool, gist, reason, is_kept, ...rest }) {
  const [name, href] = proposal
    ? [`proposal ${short(proposal)}`, link(`review/${proposal}`)]
    : [`call ${call + 1} of ${short(run)}`, link(`run/${run}`, { bar: `call-${run}-${call}` })];
  const subject = is_kept ? h("a", { href }, name) : h("span.note", `${name}, pruned`);
  const title = rest.arguments_sha256 && `SHA-256 of the arguments: ${rest.arguments_sha256}`;
  const given = h("span.gist", gist ?? "arguments not recorded");
  const what = h("span", { title }, h("code", tool), " ", given);
  return [h("time", moment(time)), badge(action), actor, what, reason, subject];
}

const nothing = (words) =>
  words
    ? empty("Nothing matches")
    : empty(
        "Nothing has been decided yet",
        h(
          "p",
          "Each staging, approval, rejection and outcome is logged here, and is never changed or pruned.",
        ),
      );

export async function auditView({ query }) {
  const words = h("input", {
    type: "search",
    value: query.q ?? "",
    placeholder: "Search people, actions, tools, arguments, reasons and ids",
    "aria-label": "Search the audit trail",
  });
  const [body, foot] = [h("div"), h(".foot")];
  const save = h("a.button", { download: true }, "Export as CSV");
  let list, typing;

  function start() {
    const q = words.value.trim();
    let drawn;
    list?.stop();
    list = paged("audit", { q }, (rows) => {
      const version = rows.map((it) => `${it.seq} ${it.is_kept}`).join();
      if (version === drawn) return;
      drawn = version;
      const header = ["When", "Action", "By", "What", "Reason or error", "Of"];
      fill(body, rows.length ? h(".audit.card", table(header, rows.map(row))) : nothing(q));
    });
    save.href = withQuery("download/audit", { q });
    fill(foot, list.more);
    return list.load();
  }

  words.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (!words.isConnected) return;
      remember({ q: words.value.trim() });
      start().catch((error) => fill(body, notice("bad", error.message)));
    }, TYPING_MS);
  });
  await start();
  return {
    title: "Audit trail",
    node: h(
      ".page",
      h("header.subject", h("h1", "Audit trail")),
      h(".filters", { role: "search" }, words, save),
      body,
      foot,
    ),
    keys: { "/": () => words.select() },
    refresh: () => list.load(),
  };
}
