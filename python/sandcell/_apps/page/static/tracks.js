// Draws lanes, milestones and ticks against an axis that is `pixels` wide.

import { h } from "./dom.js";
import { duration, number } from "./format.js";

const ROW = 24;
// A crowded lane's rows get thinner, until its bars merge into the shape of the whole.
const [MAX_ROOMY, MIN_CROWDED, MAX_CROWDED] = [3, 56, 150];
const [MIN_LABELLED, LETTER] = [18, 6.6];
// In a lane with more bars, one that would cover the same pixels as another is not drawn.
const MANY = 2000;
const MAX_MILESTONE_ROWS = 4;

const percent = (place) => `${place * 100}%`;

export const isCrowded = (lane) => lane.rows > MAX_ROOMY;

function pitchOf(lane, expanded) {
  if (!isCrowded(lane)) return ROW;
  if (expanded) return MIN_LABELLED;
  return Math.min(Math.max(lane.rows * 2, MIN_CROWDED), MAX_CROWDED) / lane.rows;
}

export function ruler(axis, pixels) {
  const fits = ({ place, label }) => (1 - place) * pixels > label.length * LETTER + 6;
  const tick = (it) => h("span.tick", { style: { left: percent(it.place) } }, fits(it) && it.label);
  return axis.ticks(pixels).map(tick);
}

export function bars(lane, axis, pixels, expanded, selected) {
  const pitch = pitchOf(lane, expanded);
  const height = Math.max(1, pitch - (pitch >= 12 ? 3 : pitch >= 2 ? 1 : 0));
  // Going backwards, each bar knows where the next in its row begins, and so what room its label has.
  const [edges, drawn, covered] = [[], [], new Set()];
  for (const bar of lane.bars.toReversed()) {
    const [from, to] = [axis.place(bar.start), axis.place(bar.end)];
    if (to < 0 || from > 1) continue;
    const [left, right] = [Math.max(from, 0), Math.min(to, 1)];
    const [inside, beside] = [(right - left) * pixels, ((edges[bar.row] ?? 1) - right) * pixels];
    edges[bar.row] = left;
    if (lane.bars.length > MANY && !bar.failed && bar !== selected) {
      const spot = [bar.row * pitch, left * pixels, right * pixels].map(Math.round).join();
      if (covered.has(spot)) continue;
      covered.add(spot);
    }
    const wanted = bar.label.length * LETTER;
    const idle = Math.min(axis.place(bar.start + (bar.idle ?? 0)), right) - left;
    const idlePixels = Math.max(idle * pixels, 0);
    const isOutside = inside - idlePixels < wanted + 12 && beside > inside - idlePixels;
    const room = isOutside ? beside - 14 : inside - idlePixels - 12;
    const style = { maxWidth: `${room}px`, translate: isOutside ? "" : `${idlePixels}px` };
    const wait = idlePixels >= 2 && h("span.waited", { style: { width: `${idlePixels}px` } });
    const label =
      pitch >= MIN_LABELLED &&
      room > Math.min(wanted, 56) &&
      h(isOutside ? "span.outside" : "span", { style }, bar.label);
    const attributes = {
      id: bar.id,
      tabindex: -1,
      title: [bar.name, bar.status, duration(bar.worked ?? bar.took)].filter(Boolean).join(", "),
      "data-failed": bar.failed,
      "data-open": to > 1,
      style: {
        left: percent(left),
        width: percent(right - left),
        top: `${bar.row * pitch}px`,
        height: `${height}px`,
      },
    };
    drawn.push(h(`button.bar.${lane.kind}`, attributes, wait, label));
  }
  const style = { height: `${(lane.rows - 1) * pitch + height}px` };
  return h(pitch < 6 ? ".bars.thin" : ".bars", { style }, drawn.reverse());
}

export function milestones(marks, axis, pixels) {
  const [ends, flags, lines] = [[], [], []];
  let unlabelled = 0;
  for (const { name, at, shown } of marks) {
    const place = axis.place(at);
    if (place < 0 || place > 1) continue;
    const text = `${name.slice(0, 40)} · ${duration(shown)}`;
    const width = text.length * LETTER + 20;
    const flipped = place * pixels + width > pixels;
    const left = place * pixels - (flipped ? width : 0);
    const free = ends.findIndex((end) => end <= left);
    const row = free < 0 ? ends.length : free;
    lines.push(h("span.moment", { style: { left: percent(place) } }));
    if (row >= MAX_MILESTONE_ROWS) {
      unlabelled++;
      continue;
    }
    ends[row] = left + width;
    const style = { left: percent(place), top: `${row * 20}px` };
    flags.push(h(flipped ? "span.flag.flipped" : "span.flag", { style, title: name }, text));
  }
  return {
    lines,
    flags: h(".bars", { style: { height: `${Math.max(ends.length, 1) * 20}px` } }, flags),
    summary: unlabelled > 0 && `zoom in for ${number(unlabelled)} more`,
  };
}
