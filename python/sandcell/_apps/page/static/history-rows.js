// How the list draws a task and a run.

import { ticking } from "./clock.js";
import { h } from "./dom.js";
import { clock, counted, duration, headline, moment, number } from "./format.js";
import { badge, tone } from "./parts.js";
import { link } from "./route.js";

const [MAX_RUNS, MAX_TOOLS] = [5, 3];
const FAILURES = ["failed", "rejected", "unknown"];

function line(path, name, it, status, title, details) {
  const row = h(
    "a.row",
    { href: link(path) },
    h(`span.dot.${tone(status)}`, { role: "img", "aria-label": status, title: status }),
    h("span.what", title),
    h("span.details", details),
    h("span.took", status === "running" ? ticking(it.started) : duration(it.duration)),
    h("time", { title: moment(it.started) }, clock(it.started)),
  );
  const pick = h("input", {
    type: "checkbox",
    value: path,
    title: "Pick two to compare",
    "aria-label": `Compare ${name}`,
  });
  return h(".line", pick, row);
}

function runLine(run) {
  const tools = run.tools
    .slice(0, MAX_TOOLS)
    .map(({ tool, count }) => h("span.chip", tool, count > 1 && h("b", ` ×${number(count)}`)));
  const details = [
    run.verdict !== "accepted" && badge(run.verdict, run.error_class ?? run.verdict),
    run.pending > 0 && badge("pending", `${number(run.pending)} to review`),
    run.file_count > 0 && h("span.chip.plain", counted(run.file_count, "file")),
    tools,
    run.tools.length > MAX_TOOLS && h("span.chip.plain", `+${run.tools.length - MAX_TOOLS}`),
  ];
  const name = headline(run.code);
  return line(
    `run/${run.id}`,
    name,
    run,
    run.verdict,
    h("code", { title: run.error }, name),
    details,
  );
}

function taskLine(task) {
  const tokens = task.input_tokens + task.output_tokens;
  const counts = [
    task.model_calls > 0 && counted(task.model_calls, "model call"),
    tokens > 0 && counted(tokens, "token"),
    counted(task.run_count, "run"),
  ];
  const details = [
    task.status !== "finished" && badge(task.status, task.error_class ?? task.status),
    task.pending > 0 && badge("pending", `${number(task.pending)} to review`),
    h("span.counts", counts.filter(Boolean).join(" · ")),
  ];
  return line(`task/${task.id}`, task.name, task, task.status, h("strong", task.name), details);
}

/** Leaves out the older runs of a task, but no match and none that needs attention. */
export function abridged(it, isFiltered) {
  if (!it.task || isFiltered) return { ...it, isFiltered };
  const isKept = (run, index) =>
    index >= it.runs.length - MAX_RUNS || run.verdict !== "accepted" || run.pending > 0;
  return { ...it, runs: it.runs.filter(isKept) };
}

export function entry({ task, runs, run, isFiltered }) {
  if (run) return h(".entry", runLine(run));
  const others = task.run_count - runs.length;
  const failures = task.failed_count - runs.filter((it) => FAILURES.includes(it.verdict)).length;
  const rest = h(
    ".earlier",
    h("a", { href: link("", { q: task.id }) }, counted(others, "other run")),
    !isFiltered &&
      failures > 0 &&
      h("a.bad", { href: link(`task/${task.id}`) }, `${number(failures)} of them failed`),
  );
  return h(".entry.task", taskLine(task), h(".runs", others > 0 && rest, runs.map(runLine)));
}
