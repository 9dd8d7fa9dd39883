// Turns a timeline's records into lanes of bars. A bar's times count from its timeline's start.

import { counted, duration, headline, number } from "./format.js";
import { tone } from "./parts.js";
import { pausesOf, without } from "./pauses.js";

// The tools that were called least share one lane.
const MAX_TOOL_LANES = 10;

/** Gives each bar the first row that is free, and returns how many rows there are. */
function pack(bars) {
  const ends = [];
  let soonest = Infinity;
  for (const bar of bars) {
    bar.row = soonest > bar.start ? ends.length : ends.findIndex((end) => end <= bar.start);
    const reuses = bar.row < ends.length;
    ends[bar.row] = bar.end;
    soonest = reuses ? ends.reduce((a, b) => Math.min(a, b)) : Math.min(soonest, bar.end);
  }
  return ends.length;
}

function byTool(calls) {
  const lanes = [...Map.groupBy(calls, (bar) => bar.record.tool)];
  if (lanes.length <= MAX_TOOL_LANES) return lanes;
  lanes.sort((a, b) => b[1].length - a[1].length);
  const rest = lanes.splice(MAX_TOOL_LANES - 1);
  return [...lanes, [counted(rest.length, "other tool"), rest.flatMap(([, bars]) => bars)]];
}

/** The most of these calls that were at work at one moment. One that waits its turn is not. */
const mostAtOnce = (bars) =>
  pack(
    bars
      .map(({ start, end, idle }) => ({ start: Math.min(start + idle, end), end }))
      .sort((a, b) => a.start - b.start),
  );

function describe(count, rows) {
  if (rows === 1) return counted(count, "call");
  if (rows === count) return counted(count, "overlapping call");
  return `${counted(count, "call")}, of which up to ${number(rows)} overlap`;
}

function span({ task, runs, calls, model_calls, milestones, proposals, now }) {
  let [origin, end] = [Infinity, -Infinity];
  const cover = (started, took) => {
    [origin, end] = [Math.min(origin, started), Math.max(end, started + (took ?? 0))];
  };
  for (const it of [task ?? [], runs, calls, model_calls].flat()) {
    cover(it.started, it.duration);
    if ((it.status ?? it.verdict) === "running") cover(now);
    if (it.verification_start != null) {
      cover(it.started + it.verification_start, it.verification_duration);
    }
  }
  for (const it of milestones) cover(it.time);
  for (const it of proposals) cover(it.staged);
  return [origin, end];
}

/** `prefix` keeps apart the bars of two timelines. */
export function layOut(data, prefix) {
  const [origin, last] = span(data);
  const pauses = pausesOf(data);
  const at = (time) => without(pauses, time) - origin;
  const bar = (kind, id, record, started, took, status, name, label = name) => ({
    kind,
    record,
    status,
    name,
    label,
    took,
    id: `${prefix}${kind}-${id}`,
    began: started - origin,
    start: at(started),
    end: at(took == null ? last : started + took),
    failed: tone(status) === "bad",
  });

  const models = data.model_calls.map((it) => {
    const status = it.error ? "error" : "ok";
    return bar(
      "model",
      it.seq,
      it,
      it.started,
      it.duration,
      status,
      it.model,
      `${it.model} · ${duration(it.duration)}`,
    );
  });
  const runs = data.runs.map((it) =>
    bar("run", it.id, it, it.started, it.duration, it.verdict, headline(it.code)),
  );
  const checks = data.runs.flatMap((it) => {
    const failure = (name) => (it.error_class === name ? "failed" : "ok");
    return [
      it.check_duration != null &&
        bar(
          "check",
          it.id,
          it,
          it.started,
          it.check_duration,
          failure("TypeCheckError"),
          "type check",
        ),
      it.verification_duration != null &&
        bar(
          "verify",
          it.id,
          it,
          it.started + it.verification_start,
          it.verification_duration,
          failure("Rejected"),
          "verification",
        ),
    ].filter(Boolean);
  });
  const place = (call) => `${call.run}-${call.position}`;
  const running = new Set(data.runs.filter((it) => it.verdict === "running").map((it) => it.id));
  const isAsking = (it) => it.approval_started != null && it.approval_duration == null;
  const status = (it) => {
    if (running.has(it.run) && isAsking(it)) return "asking";
    return running.has(it.run) && it.outcome === "unknown" ? "running" : it.outcome;
  };
  const calls = data.calls.map((it) => {
    // A call is recorded before its end with no duration, and stays so if its host dies.
    const took = isAsking(it) || (it.outcome === "unknown" && !it.duration) ? null : it.duration;
    const decided = it.approval_started + it.approval_duration - it.started;
    const waited = it.approval_duration == null ? (it.queue_duration ?? 0) : decided;
    const worked = took === null ? null : Math.max(took - waited, 0);
    const label = took === null || it.outcome === "waiting" ? status(it) : duration(worked);
    const made = bar("call", place(it), it, it.started, took, status(it), it.tool, label);
    return { ...made, waited, worked, idle: at(it.started + waited) - made.start };
  });
  const answer = (it) =>
    ["ok", "error", "running"].includes(status(it)) ? "approved" : status(it);
  const waits = data.calls
    .filter((it) => it.approval_started != null)
    .map((it) =>
      bar(
        "wait",
        place(it),
        it,
        it.approval_started,
        it.approval_duration,
        answer(it),
        `asked: ${it.tool}`,
      ),
    );
  // A review can take days, so it does not stretch the axis, and may run off its end.
  const reviews = data.proposals.map((it) => {
    const made = bar(
      "proposal",
      it.id,
      it,
      it.staged,
      it.decided && it.decided - it.staged,
      it.status,
      it.tool,
      `${it.is_question ? "question " : ""}${it.status}: ${it.tool}`,
    );
    return it.decided ? made : { ...made, end: Infinity };
  });

  const lanes = [
    ["model", "Model calls", models],
    ["run", "Code", runs],
    ["check", "Checks", checks],
    ...byTool(calls).map(([name, bars]) => ["call", name, bars]),
    ["wait", "Approvals", [...waits, ...reviews]],
  ]
    .filter(([, , bars]) => bars.length)
    .map(([kind, name, bars]) => {
      bars.sort((a, b) => a.start - b.start);
      const rows = pack(bars);
      const summary = kind === "call" && bars.length > 1 && describe(bars.length, mostAtOnce(bars));
      return { id: `${prefix}${kind}-${name}`, kind, name, bars, rows, summary };
    });
  const milestones = [
    ...data.milestones.map(({ name, time }) => ({ name, at: at(time), shown: time - origin })),
    ...pauses.map(([from, to]) => ({ name: "paused, not drawn", at: at(from), shown: to - from })),
  ].sort((a, b) => a.at - b.at);
  const length = Math.max(last - origin, 1);
  const paused = pauses.reduce((sum, [from, to]) => sum + to - from, 0);
  const reach = Math.max(length - paused, 1) * (reviews.length ? 1.25 : 1.04);
  return { lanes, milestones, origin, length, paused, reach };
}
