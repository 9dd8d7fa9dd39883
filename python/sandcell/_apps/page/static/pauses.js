// A paused run may wait for days. The axis leaves that time out, or every bar would be a hairline.

// A shorter silence is only the time that it takes to save a run, or to replay it.
const LEAST = 100_000;

const endOf = (it) => it.started + it.duration;

/** The stretches `[from, to]`, earliest first, in which a run was paused and nothing else happened. */
export function pausesOf({ task, runs, calls, model_calls, milestones, proposals, now }) {
  const questions = proposals.filter((it) => it.is_question);
  if (!questions.length) return [];
  const [callsOf, asking] = [
    Map.groupBy(calls, (it) => it.run),
    new Set(questions.map((it) => it.run)),
  ];
  const answered = (it) => it.approval_started + (it.approval_duration ?? Infinity);
  const waits = runs
    .filter((run) => asking.has(run.id))
    .flatMap((run) => {
      const asked = (callsOf.get(run.id) ?? []).filter((it) => it.approval_started != null);
      const end = ["paused", "running"].includes(run.verdict) ? Infinity : endOf(run);
      const times = new Set(questions.filter((it) => it.run === run.id).map((it) => it.staged));
      return [...times].map((from) => {
        const later = asked.map(answered).filter((time) => time > from);
        return [from, later.reduce((a, b) => Math.min(a, b), end)];
      });
    });
  const work = [...model_calls, ...runs.filter((it) => !asking.has(it.id))];
  const moments = [
    ...[task ?? [], runs, calls, model_calls].flat().flatMap((it) => [it.started, endOf(it)]),
    ...milestones.map((it) => it.time),
    ...waits.flat().filter(Number.isFinite),
    ...([task?.status, ...runs.map((it) => it.verdict)].includes("running") ? [now] : []),
  ].sort((a, b) => a - b);
  const covers = (from, to, gap) => from <= gap[0] && gap[1] <= to;
  return moments
    .slice(1)
    .map((to, index) => [moments[index], to])
    .filter(([from, to]) => to - from >= LEAST)
    .filter((gap) => waits.some(([from, to]) => covers(from, to, gap)))
    .filter((gap) => !work.some((it) => covers(it.started, endOf(it), gap)));
}

/** The time, less as much of the pauses as lies before it. */
export const without = (pauses, time) =>
  pauses.reduce((left, [from, to]) => left - Math.max(Math.min(time, to) - from, 0), time);
