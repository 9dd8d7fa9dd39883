// The page of a task, of a run, or of two of them compared.

import { get } from "./api.js";
import { Chart } from "./chart.js";
import { now, ticking } from "./clock.js";
import { fill, h } from "./dom.js";
import { duration, headline, moment, number, short } from "./format.js";
import { inspector } from "./inspector.js";
import { layOut } from "./lanes.js";
import { badge, facts, notice, table } from "./parts.js";
import { link, remember } from "./route.js";

const LETTERS = ["A", "B"];
const [GLIMPSE, HEADROOM] = [220, 110];

/** The time in which any of `calls`, earliest first, was under way. */
function covered(calls) {
  let [total, reached] = [0, 0];
  for (const { started, duration: took } of calls) {
    total += Math.max(started + took - Math.max(started, reached), 0);
    reached = Math.max(reached, started + took);
  }
  return total;
}

/** A sum of tokens. It is null if none were recorded, and cannot be compared if only some were. */
function tokens(task, way) {
  const [sum, calls] = [task?.[`${way}_tokens`], task?.[`with_${way}_tokens`]];
  if (sum == null || calls === task.model_calls) return [sum, number];
  return [sum, (it) => `${number(it)} in ${number(calls)} of ${number(task.model_calls)} calls`, true];
}

function lay(data, kind, prefix) {
  const [owner] = data.tasks;
  const task = kind === "task" ? owner : null;
  const it = task ?? data.runs[0];
  const laid = layOut({ ...data, task, now: now() }, prefix);
  const [name, status] = task ? [task.name, task.status] : [headline(it.code), it.verdict];
  // Each is a value, which is null if it was not recorded, how to show it, and whether it is a part.
  const measures = {
    Time: [laid.length, status === "running" ? () => ticking(laid.origin) : duration],
    "Of that, paused": [laid.paused, duration],
    "Model calls": [task?.model_calls || null, number],
    "Waiting for the model": [task?.model_calls ? covered(data.model_calls) : null, duration],
    "Tokens in": tokens(task, "input"),
    "Tokens out": tokens(task, "output"),
    Runs: [task ? task.run_count : 1, number],
    "Tool calls": [it.call_count, number],
  };
  return { ...laid, kind, it, owner, name, status, measures, data };
}

function leftOut({ it, data }) {
  const drawn = `${number(data.calls.length)} of its ${number(it.call_count)} calls are drawn`;
  return notice(
    "wait",
    it.call_count > data.calls.length
      ? `This is too long to draw whole. ${drawn}: the earliest, and later ones that failed.`
      : "This is too long to draw whole, so its end is left out. Open its runs one by one.",
  );
}

function heading({ kind, it, owner, name, status, measures, data }) {
  const crumbs = [
    h("a", { href: "#/" }, "Runs"),
    kind === "run" && owner && h("a", { href: link(`task/${owner.id}`) }, owner.name),
    h("span", `${kind} ${short(it.id)}`),
  ];
  const figures = Object.entries(measures).map(([title, [value, show]]) => [
    title,
    value > 0 && (kind === "task" || title !== "Runs") && show(value),
  ]);
  const review = h(
    "a.button.aside",
    { href: link(`review/${kind}/${it.id}`) },
    data.proposals.some((each) => each.status === "pending") ? "Review together" : "Proposals",
  );
  return [
    h("nav.crumbs", { "aria-label": "Breadcrumbs" }, crumbs),
    h(
      ".headline",
      h("h1", name),
      badge(status),
      kind === "task" && it.error_class && badge(status, it.error_class),
      data.proposals.length > 1 && review,
    ),
    facts({ ...Object.fromEntries(figures), Started: moment(it.started) }),
  ];
}

function change([before, , isPart], [after, , isOtherPart]) {
  if (before == null || after == null || isPart || isOtherPart) return "";
  if (before === after) return h("span.note", "same");
  const percent = Math.round((after / before - 1) * 100);
  return before ? h("b", `${after > before ? "+" : "−"}${number(Math.abs(percent))}%`) : "";
}

const named = ({ kind, it, name }, index) => [
  h("span.letter", LETTERS[index]),
  h("a", { href: link(`${kind}/${it.id}`) }, name),
];

function comparison(pair) {
  const [a, b] = pair.map((it) => it.measures);
  const titles = Object.keys(a).filter((title) => a[title][0] || b[title][0]);
  const shown = ([value, show]) => (value == null ? h("span.note", "not recorded") : show(value));
  const rows = pair.map((it, index) => [
    named(it, index),
    ...titles.map((title) => shown(it.measures[title])),
  ]);
  rows.push(["B against A", ...titles.map((title) => change(a[title], b[title]))]);
  return [
    h(
      "nav.crumbs",
      { "aria-label": "Breadcrumbs" },
      h("a", { href: "#/" }, "Runs"),
      h("span", "comparison"),
    ),
    h(".comparison.card", table(["", ...titles], rows)),
  ];
}

/** Scrolls the top of `panel` into view, as far as that leaves `bar` in view too. */
function reveal(panel, bar) {
  const hidden =
    panel.getBoundingClientRect().top + Math.min(panel.offsetHeight, GLIMPSE) - innerHeight;
  const room = (bar?.getBoundingClientRect().top ?? 0) - HEADROOM;
  if (hidden > 0 && room > 0) scrollBy(0, Math.min(hidden, room));
}

export async function timelineView({ name, parts, query }) {
  const compares = name === "compare";
  const subjects = compares
    ? [
        [...parts.slice(0, 2), "a-"],
        [...parts.slice(2, 4), "b-"],
      ]
    : [[name, parts[0], ""]];
  const [head, details] = [h("header.subject"), inspector()];
  const chart = new Chart(
    (bar) => {
      remember({ bar: bar.id });
      details.show(bar).then(() => reveal(details.node, document.getElementById(bar.id)));
    },
    (zoom) => remember({ zoom: zoom?.join("-") }),
  );
  let [timelines, loaded, version] = [[], [], null];

  async function refresh(wanted) {
    loaded = await Promise.all(subjects.map(([kind, id]) => get(`timeline/${kind}/${id}`)));
    const before = version;
    version = JSON.stringify(loaded.map((it) => ({ ...it, now: 0 })));
    if (version === before) tick();
    else draw(wanted, true);
    await details.update();
  }

  /** What is still running grows. Bars are not drawn anew in the middle of a click on one. */
  function tick() {
    const isRunning = timelines.some((it) => it.status === "running");
    if (isRunning && !chart.node.matches(":active")) draw(undefined, compares);
  }

  function draw(wanted, withHeading) {
    const fresh = subjects.map(([kind, , prefix], index) => lay(loaded[index], kind, prefix));
    timelines = fresh;
    const cut = fresh.filter((it) => it.data.cut).map(leftOut);
    if (withHeading) fill(head, compares ? comparison(fresh) : heading(fresh[0]), cut);
    const headed = (it, index) => ({
      ...it,
      heading: h("h2.which", named(it, index), badge(it.status)),
    });
    const lastRun = !compares && fresh[0].lanes.find((lane) => lane.kind === "run")?.bars.at(-1);
    chart.show(compares ? fresh.map(headed) : fresh, wanted ?? chart.selected?.id ?? lastRun?.id);
    details.show(chart.selected);
  }

  await refresh(query.bar);
  const zoom = query.zoom?.match(/^(\d+)-(\d+)$/);
  if (zoom) chart.axis.show(Number(zoom[1]), Number(zoom[2]));
  return {
    title: timelines.map((it) => it.name).join(" against "),
    node: h(".page", head, chart.node, details.node),
    keys: chart.keys,
    shown: () => chart.draw(),
    refresh,
    tick,
  };
}
