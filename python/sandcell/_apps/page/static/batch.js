// The proposals of one run or task, read and decided together.

import { get, post, setUp } from "./api.js";
import { BatchTable, isPending } from "./batch-table.js";
import { confirmed } from "./confirm.js";
import { ON_RESUMING, reasonBox, signature, unusedReason } from "./decision.js";
import { fill, h } from "./dom.js";
import { counted, headline, moment, number, short } from "./format.js";
import { empty, facts, note, notice, statusBadge } from "./parts.js";
import { link } from "./route.js";
import { totals } from "./sums.js";

const byTool = (rows) => Map.groupBy(rows, (it) => it.tool);
const some = (count, one, several) => `${number(count)} ${count === 1 ? one : several}`;

/** The count and the totals for each tool. */
function statement(rows) {
  return [...byTool(rows)].map(([tool, calls]) => {
    const sums = totals(calls).map(([name, sum]) => [", ", h("code", name), " ", h("b", sum)]);
    const all = sums.length > 0 && " in all";
    return h("p.statement", h("b", number(calls.length)), " × ", h("code", tool), sums, all);
  });
}

/** When the calls will run. A run's table may have both its questions and what it staged. */
function effect(rows) {
  const asked = rows.filter((it) => it.kind === "question").length;
  const questions = some(asked, "is a question", "are questions");
  return [
    asked > 0 && `${questions}. Approving one ${ON_RESUMING}. `,
    asked < rows.length &&
      `Each ${asked ? "other " : ""}runs once, in the order in which they were staged. `,
  ];
}

function approval(rows, blocked, reason, by) {
  const cut = rows.filter((it) => it.is_cut).length;
  return {
    question: `Approve ${counted(rows.length, "proposal")}?`,
    details: [
      statement(rows),
      cut > 0 && notice("wait", `${some(cut, "is", "are")} not shown whole in the table.`),
      blocked > 0 &&
        notice(
          "wait",
          `${some(blocked, "other stays", "others stay")} pending, as the table says.`,
        ),
      reason && unusedReason(reason),
      note(effect(rows), signature(by)),
    ],
    yes: `Yes, approve ${number(rows.length)}`,
    tone: "go",
  };
}

const rejection = (rows, reason, by) => ({
  question: `Reject ${counted(rows.length, "proposal")}?`,
  details: [statement(rows), h("p", "Your reason: ", h("q", reason)), note(signature(by))],
  yes: `Yes, reject ${number(rows.length)}`,
  tone: "danger",
});

function receipt(action, asked, { decided, refused }) {
  const obstacles = Object.values(refused);
  const late = asked - decided.length - obstacles.length;
  const done = action === "approve" ? "Approved" : "Rejected";
  return notice(
    decided.length === asked ? "busy" : "wait",
    `${done} ${counted(decided.length, "proposal")}.`,
    late > 0 && ` ${some(late, "was", "were")} already decided, and so left alone.`,
    obstacles.length > 0 && ` ${some(obstacles.length, "stays", "stay")} pending: ${obstacles[0]}.`,
  );
}

function heading(kind, { id, name, code, started }, counts) {
  const crumbs = [h("a", { href: "#/review" }, "Review"), h("span", `${kind} ${short(id)}`)];
  const timeline = h("a", { href: link(`${kind}/${id}`) }, "Code and calls");
  return h(
    "header.subject",
    h("nav.crumbs", { "aria-label": "Breadcrumbs" }, crumbs),
    h(".headline", h("h1", name ?? headline(code)), counts),
    facts({ Started: moment(started), [kind === "run" ? "Run" : "Task"]: timeline }),
  );
}

export async function batchView({ parts: [kind, wanted] }) {
  const [{ by }, first] = await Promise.all([setUp(), get(`batch/${kind}/${wanted}`)]);
  const [rows, tables, selected] = [new Map(), new Map(), new Set()];
  const [counts, body, sum] = [h(".statuses"), h(".tables"), h(".chosen")];
  const news = h("div", { role: "status" });
  const reason = reasonBox("Reason for rejecting");
  const approve = h("button.go", { onclick: () => decide("approve") });
  const reject = h("button.danger");
  const onsubmit = (event) => {
    event.preventDefault();
    decide("reject");
  };
  const controls = h("fieldset", h(".choices", approve, h("form", { onsubmit }, reason, reject)));
  const bar = h(".decision.bulk", sum, controls);
  const chosen = () => [...rows.values()].filter((it) => selected.has(it.id));
  let [seen, only, drawnCounts] = [0, null, null];

  function take(batch) {
    // An answer that was overtaken must not bring back an earlier status.
    if (batch.seen < seen) return;
    seen = batch.seen;
    for (const it of batch.rows) {
      rows.set(it.id, { ...it, cells: new Map(it.cells.map((cell) => [cell.name, cell])) });
      if (!isPending(it)) selected.delete(it.id);
    }
    if (batch.rows.length) draw();
  }

  function draw() {
    const statuses = Map.groupBy(rows.values(), (it) => it.status);
    if (!statuses.has(only)) only = null;
    drawCounts([...statuses].map(([status, all]) => [status, all.length]).sort());
    if (!tables.size) fill(body);
    for (const [tool, calls] of byTool(rows.values())) {
      if (!tables.has(tool)) {
        tables.set(tool, new BatchTable(tool, selected, mark));
        body.append(tables.get(tool).node);
      }
      tables.get(tool).show(calls.filter((it) => !only || it.status === only));
    }
    bar.hidden = !statuses.has("pending");
    mark();
  }

  function drawCounts(statuses) {
    const version = JSON.stringify([only, statuses]);
    if (version === drawnCounts) return;
    drawnCounts = version;
    const button = ([status, count]) => {
      const onclick = () => {
        only = only === status ? null : status;
        // What is out of sight must not be decided along with what is in it.
        selected.clear();
        draw();
      };
      const attributes = { onclick, "aria-pressed": String(only === status) };
      const label = statusBadge(status, `${number(count)} `);
      return h("button.quiet", { ...attributes, title: "Show only these" }, label);
    };
    fill(counts, statuses.map(button));
  }

  function mark() {
    for (const table of tables.values()) table.mark();
    const all = chosen();
    const fit = all.filter((it) => !it.obstacle).length;
    fill(approve, `Approve ${fit ? number(fit) : ""}`).disabled = !fit;
    fill(reject, `Reject ${all.length ? number(all.length) : ""}`).disabled = !all.length;
    fill(sum, all.length ? statement(all) : note("Tick the proposals to decide."));
  }

  const refresh = async (key = seen) => take(await get(`batch/${kind}/${first.id}`, { key }));

  async function decide(action) {
    // These are the ones that the question counts, whatever changes while it is open.
    const [all, text] = [chosen(), reason.value.trim()];
    const asked = action === "approve" ? all.filter((it) => !it.obstacle) : all;
    const question =
      action === "approve"
        ? approval(asked, all.length - asked.length, text, by)
        : rejection(asked, text, by);
    if (!asked.length || !(await confirmed(question))) return;
    controls.disabled = true;
    try {
      const answer = await post("decide", { action, ids: asked.map((it) => it.id), reason: text });
      fill(news, receipt(action, asked.length, answer));
      reason.value = "";
      selected.clear();
      mark();
      await refresh(Object.keys(answer.refused).length ? 0 : seen);
    } catch (error) {
      fill(news, notice("bad", error.message));
    }
    controls.disabled = false;
    news.scrollIntoView({ block: "nearest" });
  }

  fill(body, empty(`This ${kind} has staged nothing`));
  bar.hidden = true;
  take(first);
  return {
    title: "Review together",
    node: h(".page", heading(kind, first, counts), news, body, bar),
    refresh: () => refresh(),
  };
}
