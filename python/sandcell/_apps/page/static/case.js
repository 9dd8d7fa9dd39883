// One proposal: what it would do, where it came from, and the decision.

import { get, post, setUp } from "./api.js";
import { trail } from "./audit.js";
import { plain, program, value } from "./code.js";
import { choices, settlement, withdrawal } from "./decision.js";
import { fill, h } from "./dom.js";
import { moment, number, short } from "./format.js";
import { facts, folded, note, notice, section, statusBadge, tone } from "./parts.js";
import { proposed } from "./proposal.js";
import { spans, Ticks } from "./redline.js";
import { link } from "./route.js";
import { sources } from "./sources.js";

const OUTCOMES = {
  approved: "Approved, and waiting its turn to run.",
  running: "Approved. The tool is running.",
  applied: "Approved and applied.",
  failed: "Approved, but the tool failed: ",
  rejected: "Rejected. ",
  stale: "Not applied, since it no longer fits: ",
  unknown: "Approved, but the outcome is unknown: ",
};
// A question's call is made by its own run, and never by the page.
const ANSWERS = {
  approved: "Approved. The call is made when the application resumes its script.",
  rejected: "Rejected, so the call will not run. ",
  stale: "The call was not made: ",
};
const OPEN = ["pending", "approved", "running", "unknown"];

function outcome({ kind, status, error, obstacle, audit, choice }) {
  const isSettled = status === "failed" && audit.at(-2)?.action === "unknown";
  const words = (kind === "question" && ANSWERS[status]) || OUTCOMES[status];
  return notice(
    status === "approved" ? "busy" : tone(status),
    isSettled ? "Approved, but it did not take effect: " : words,
    error,
    choice && ` The approval is of ${choice}.`,
    obstacle && ` It cannot run here: ${obstacle}.`,
  );
}

/** `decided()` is called after a decision that was made here. `address(id)` links to another. */
export async function caseFile(first, decided, address) {
  const { by } = await setUp();
  const [status, decision, problem, history] = [
    h("span"),
    h(".decision"),
    h("div", { role: "alert" }),
    h("div"),
  ];
  const next = h("a.button", "Next proposal");
  let shown, controls, hasBeenBlocked;
  const ticks = first.redline && new Ticks(retick);

  /** An edit that clashes with an earlier approval is no obstacle once it is unticked. */
  function retick() {
    controls?.update?.(shown);
    if (hasBeenBlocked) reload();
  }

  function show(it) {
    const [before, isSame] = [shown, shown?.audit.length === it.audit.length];
    // An answer that was overtaken must not bring the buttons back.
    if (before && it.audit.length < before.audit.length) return;
    shown = it;
    hasBeenBlocked ||= Boolean(it.obstacle);
    Object.assign(next, { href: address(it.following), hidden: !it.following });
    // What the reader has typed stays.
    if (isSame && it.status === before.status) {
      if (it.obstacle !== before.obstacle) controls?.update?.(it);
      return;
    }
    ticks?.show(it);
    fill(status, statusBadge(it.status));
    fill(history, trail(it.audit));
    controls = {
      pending: () => choices(it, by, act, (only) => proposed(it, only), ticks),
      approved: () => (it.kind === "question" ? null : withdrawal(act)),
      unknown: () => settlement(it, by, act),
    }[it.status]?.();
    const last = it.audit.at(-1);
    fill(
      decision,
      it.status === "pending"
        ? last?.action === "reopened" && notice("wait", `Approved, but not applied: ${last.reason}.`)
        : h(".outcome", { role: "status" }, outcome(it), next),
      controls?.node,
      it.value && section("The tool returned", value(it.value)),
    );
  }

  async function reload() {
    const named = () => ticks?.only && spans(ticks.only);
    const only = named();
    const it = await get(`proposal/${first.id}`, { only });
    // An answer about other ticks must not say whether these can be approved.
    if (only === named() || it.status !== "pending") show(it);
  }

  /** Gives why nothing was done, if nothing was. */
  async function send(action, fields) {
    if (!["approve", "reject"].includes(action)) {
      const { too_late } = await post(`${action}/${first.id}`, fields);
      return too_late && "Its tool had already begun.";
    }
    const { decided, refused } = await post("decide", { action, ids: [first.id], ...fields });
    if (decided.length) return null;
    return refused[first.id]
      ? `Nothing was done: ${refused[first.id]}.`
      : "It had already been decided, so nothing was done.";
  }

  async function act(action, fields) {
    const { node } = controls ?? {};
    if (node) node.disabled = true;
    fill(problem);
    try {
      const hindrance = await send(action, fields);
      fill(problem, hindrance && notice("wait", hindrance));
      await Promise.all([reload(), decided()]);
    } catch (error) {
      fill(problem, notice("bad", error.message));
    }
    if (node) node.disabled = false;
  }

  show(first);
  const { id, tool, run, task, task_name, staged, rule, reply, code, policy } = first;
  const node = h(
    "article.case.card",
    h(".headline", h("h1", h("code", tool)), status),
    facts({
      [first.kind === "question" ? "Asked" : "Staged"]: moment(staged),
      Task:
        task_name && h("a", { href: link(`task/${task}`, { bar: `proposal-${id}` }) }, task_name),
      Run: h("a", { href: link(`run/${run}`) }, short(run)),
      Proposal: id,
      [first.kind === "question" ? "From the same run" : "Staged with it"]:
        first.run_count > 1 &&
        h("a", { href: link(`review/run/${run}`) }, `See all ${number(first.run_count)} as a table`),
    }),
    ticks?.node ?? proposed(first),
    section(
      "Rule that applied",
      rule
        ? h("p.rule", h("code", tool), ": ", rule)
        : note("Not recorded. The policy below has every rule."),
    ),
    reply && section("Reply that went with it", h("p.prose", reply)),
    decision,
    problem,
    section(first.kind === "question" ? "Code that asked" : "Code that made it", program(code, { tool })),
    folded("Policy", () => plain(policy)),
    sources(run),
    section("Audit trail", history),
  );
  return {
    id,
    node,
    seq: first.seq,
    press: (key) => controls?.keys?.[key]?.(),
    refresh: reload,
    // A file can change, or be put back, without any change in the store.
    tick: () => OPEN.includes(shown.status) && first.redline && reload(),
  };
}
