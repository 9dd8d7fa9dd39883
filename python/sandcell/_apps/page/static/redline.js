// A proposal's edits to documents, each with its own redline. Nothing is folded or scrolled away.

import { withQuery } from "./api.js";
import { fill, h } from "./dom.js";
import { counted, number } from "./format.js";
import { badge, note, notice, section } from "./parts.js";

// Each marking's element, and what it means.
const MARKINGS = {
  inserted: ["ins", "we insert"],
  deleted: ["del", "we delete"],
  their_insertion: ["span.theirs.added", "already inserted, and still tracked"],
  their_deletion: ["span.theirs.struck", "already deleted, and still tracked"],
  kept: ["span.settled.kept", "stays for good, untracked"],
  dropped: ["span.settled.dropped", "goes for good, untracked"],
};

function span([marking, words]) {
  const [element, title] = MARKINGS[marking] ?? ["span"];
  return h(element, { title }, words);
}

function legend(edits) {
  const used = new Set(
    edits.flatMap((it) => it.changes.flatMap((each) => each.spans.map(([m]) => m))),
  );
  const keys = Object.entries(MARKINGS).filter(([marking]) => used.has(marking));
  // Our own two need no explaining, unless there are others to tell them from.
  if (keys.every(([marking]) => ["inserted", "deleted"].includes(marking))) return null;
  return h(
    "p.legend",
    keys.map(([, [element, words]]) => h(element, words)),
  );
}

function change({ summary, place, spans, comments }) {
  const comment = ([quoted, words]) =>
    h("p.comment", h("span.note", "Comment on ", h("q", quoted)), words);
  return [
    summary && h("p.summary", summary),
    h("p.place", place),
    spans.length > 0 && h("p.passage", spans.map(span)),
    comments.map(comment),
  ];
}

const row = ({ index, changes, warnings }, box, mark) =>
  h(
    "div",
    h("dt", h("label", box, `Edit ${index}`), mark),
    h(
      "dd",
      changes.map(change),
      warnings.map((it) => notice("wait", it)),
    ),
  );

const destination = ({ path, note: remark, is_bytes }) =>
  is_bytes
    ? ["Gives the application new bytes for ", h("code", path)]
    : ["Writes ", h("code", path), remark && `, ${remark}`];

/** A section for each document that has any of `edits`. */
function documents(it, edits, drawRow, more = () => null) {
  const byName = Map.groupBy(edits, (each) => each.document);
  return it.redline
    .filter(({ name }) => byName.has(name))
    .map((document) => {
      const own = byName.get(document.name);
      return section(
        `Changes to ${document.name}`,
        h(".destination", note(destination(document)), more(document)),
        legend(own),
        h("dl.proposed.redline", own.map(drawRow)),
      );
    });
}

/** The edits as they stand, to be read. `only` may name some of them. */
export function redline(it, only, more) {
  const [named, isDecided] = [only && new Set(only), it.edits.some((each) => each.is_approved)];
  const draw = (edit) => {
    const isLeft = isDecided && !edit.is_approved;
    const node = row(edit, null, isLeft && badge("skipped", "left out"));
    node.classList.toggle("left-out", isLeft);
    return node;
  };
  return documents(
    it,
    named ? it.edits.filter((each) => named.has(each.index)) : it.edits,
    draw,
    more,
  );
}

/** Such as "0,2-4". */
export function spans(indexes) {
  const runs = [];
  for (const index of indexes) {
    if (runs.at(-1)?.[1] === index - 1) runs.at(-1)[1] = index;
    else runs.push([index, index]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join();
}

/** The edits of a proposal that is being decided, with ticks and downloads. */
export class Ticks {
  node = h("div");
  #unticked = new Set();
  #links = new Map();
  #rows = new Map();
  #all = h("input", { type: "checkbox" });
  #count = h("span");
  #it;

  /** `onChange()` hears of each change to the ticks. */
  constructor(onChange) {
    this.onChange = onChange;
    this.#all.addEventListener("change", () => this.#tick(this.#it.edits, this.#all.checked));
  }

  /** The indexes of the ticked edits, or null if those are all. */
  get only() {
    if (!this.#unticked.size || this.#it.status !== "pending") return null;
    return this.#it.edits.map((it) => it.index).filter((it) => !this.#unticked.has(it));
  }

  show(it) {
    this.#it = it;
    this.#links.clear();
    this.#rows.clear();
    const download = ({ name, is_bytes }) => {
      const isOpen = ["pending", "approved"].includes(it.status);
      if (!isOpen && !(it.status === "applied" && is_bytes)) return null;
      const words = isOpen ? "Download it as it would be" : "Download the result";
      this.#links.set(name, h("a.button", { download: true }, words));
      return this.#links.get(name);
    };
    const withTick = (edit) => {
      const onchange = ({ target }) => this.#tick([edit], target.checked);
      this.#rows.set(edit.index, row(edit, h("input", { type: "checkbox", onchange })));
      return this.#rows.get(edit.index);
    };
    fill(
      this.node,
      it.status === "pending" && it.edits.length > 1
        ? [h("label.ticked", this.#all, this.#count), documents(it, it.edits, withTick, download)]
        : redline(it, null, download),
    );
    this.#mark();
  }

  #tick(edits, isOn) {
    for (const { index } of edits) this.#unticked[isOn ? "delete" : "add"](index);
    this.#mark();
    this.onChange();
  }

  #mark() {
    const [{ id, edits, status }, only] = [this.#it, this.only];
    for (const [index, node] of this.#rows) {
      node.querySelector("input").checked = !this.#unticked.has(index);
      node.classList.toggle("left-out", this.#unticked.has(index));
    }
    Object.assign(this.#all, { checked: !only, indeterminate: only?.length > 0 });
    const all = counted(edits.length, "edit");
    fill(this.#count, only ? `${number(only.length)} of ${all} ticked` : `All ${all} ticked`);
    const isMade = (it) => (status === "pending" ? !this.#unticked.has(it.index) : it.is_approved);
    for (const [name, link] of this.#links) {
      const path = `download/document/${id}/${encodeURIComponent(name)}`;
      link.href = withQuery(path, { only: only && spans(only) });
      link.hidden = !edits.some((it) => it.document === name && isMade(it));
    }
  }
}
