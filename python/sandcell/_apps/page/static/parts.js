// Small pieces that several views share.

import { h } from "./dom.js";

const TONES = {
  good: ["accepted", "finished", "ok", "applied", "approved"],
  bad: ["failed", "error", "rejected", "refused"],
  wait: ["pending", "staged", "stale", "unknown", "reopened", "asking", "paused", "waiting"],
  busy: ["running", "queued"],
};

export const tone = (status) =>
  Object.keys(TONES).find((it) => TONES[it].includes(status)) ?? "idle";

export const badge = (status, text = status) => h(`span.badge.${tone(status)}`, text);

/** A proposal's status. One that is `approved` has not run yet, and must not look as if it had. */
export const statusBadge = (status, before = "") =>
  status === "approved"
    ? badge("queued", `${before}approved, waiting`)
    : badge(status, before + status);

export const section = (title, ...body) => h("section.part", h("h3", title), body);

export const note = (...text) => h("p.note", text);

export const notice = (kind, ...text) => h(`p.notice.${kind}`, text);

export const empty = (title, ...body) => h(".empty", h("h2", title), body);

/** Names and their values. Those without a value are left out. */
export function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function table(header, rows) {
  const head = h(
    "thead",
    h(
      "tr",
      header.map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  const body = h(
    "tbody",
    rows.map((row) =>
      h(
        "tr",
        row.map((cell) => h("td", [cell])),
      ),
    ),
  );
  return h(".scroll", { tabindex: 0 }, h("table", head, body));
}

/** A part that is folded away, and drawn when it is first opened. */
export function folded(title, draw) {
  const details = h("details.part", h("summary", title));
  details.addEventListener("toggle", () => details.append(draw()), { once: true });
  return details;
}

/** An element that is filled when `pending` settles. */
export function later(pending) {
  const slot = h("div", note("Loading…"));
  pending.then(
    (node) => slot.replaceChildren(node),
    (error) => slot.replaceChildren(notice("bad", error.message)),
  );
  return slot;
}

/** The link of a list that follows or precedes `from`, or else its first. */
export function neighbour(list, from, step) {
  const links = [...list.querySelectorAll("a.row")];
  const at = links.findIndex((it) => it === from || it.closest(".line")?.contains(from));
  return links[at < 0 ? 0 : at + step];
}
