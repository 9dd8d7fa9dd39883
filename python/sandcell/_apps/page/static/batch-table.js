// The proposals to one tool as a table, with sorting, selection and sums.

import { fill, h, sync } from "./dom.js";
import { counted, number, short } from "./format.js";
import { statusBadge } from "./parts.js";
import { link } from "./route.js";
import { compare, totals } from "./sums.js";

const PAGE = 200;
const STATUS = Symbol("status");
const collator = new Intl.Collator("en", { numeric: true });

export const isPending = (row) => row.status === "pending";

function order(column) {
  if (column === STATUS) return (a, b) => collator.compare(a.status, b.status);
  return (a, b) => {
    const [one, other] = [a.cells.get(column), b.cells.get(column)];
    if (one?.is_number && other?.is_number) return compare(one.text, other.text);
    // Numbers come before all else, so that the order is the same whichever two are compared.
    const kinds = Number(Boolean(other?.is_number)) - Number(Boolean(one?.is_number));
    return kinds || collator.compare(one?.text ?? "", other?.text ?? "");
  };
}

function remark({ status, obstacle, error, action, actor, reason, kind }) {
  if (obstacle) return h("span.remark.wait", `Cannot be applied: ${obstacle}`);
  if (action === "reopened") return h("span.remark.wait", `Not applied: ${reason}`);
  if (kind === "question" && status === "pending")
    return h("span.remark", "Asked by a script that paused");
  if (kind === "question" && status === "approved") {
    return h("span.remark", `by ${actor}; it runs when its script is resumed`);
  }
  if (status === "pending") return null;
  if (status === "rejected") return h("span.remark", `by ${actor}`, error && `: ${error}`);
  const verb = action === status || status === "applied" ? "" : "approved ";
  return [h("span.remark.who", `${verb}by ${actor}`), error && h("span.remark.bad", error)];
}

export class BatchTable {
  #rows = [];
  #columns = [];
  #shown = PAGE;
  #sort = null;
  #lastClicked = null;
  #head = h("tr");
  #body = h("tbody");
  #foot = h("tfoot");
  #title = h("h2");
  #all = h("input", { type: "checkbox" });
  #more = h("button.more");

  /** `selected` is the set of ids that all tables share, and `onSelect()` hears of its changes. */
  constructor(tool, selected, onSelect) {
    Object.assign(this, { tool, selected, onSelect });
    this.#all.ariaLabel = `Select all pending calls to ${tool}`;
    this.#all.addEventListener("change", () => this.#select(this.#rows, this.#all.checked));
    this.#body.addEventListener("click", (event) => this.#click(event));
    this.#more.addEventListener("click", () => {
      this.#shown += PAGE;
      this.#drawRows();
    });
    const table = h("table", h("thead", this.#head), this.#body, this.#foot);
    this.node = h("section.batch.card", this.#title, h(".scroll", table), this.#more);
  }

  show(rows) {
    const columns = [...new Set(rows.flatMap((it) => [...it.cells.keys()]))];
    this.#rows = [...rows];
    this.node.hidden = !rows.length;
    fill(this.#title, h("code", this.tool), h("span.note", counted(rows.length, "proposal")));
    if (!this.#head.firstChild || JSON.stringify(columns) !== JSON.stringify(this.#columns)) {
      this.#columns = columns;
      this.#drawHead();
    }
    this.#drawRows();
  }

  #drawHead() {
    const heading = (column, label) => {
      const isNumeric = this.#rows.some((it) => it.cells.get(column)?.is_number);
      const onclick = () => {
        const descending = this.#sort?.column === column && !this.#sort.descending;
        this.#sort = { column, descending };
        for (const it of this.#head.cells) it.ariaSort = null;
        cell.ariaSort = descending ? "descending" : "ascending";
        this.#drawRows();
      };
      const button = h("button.sort", { onclick }, label);
      const cell = h(isNumeric ? "th.numeric" : "th", { scope: "col" }, button);
      return cell;
    };
    fill(
      this.#head,
      h("th.tick-box", this.#all),
      this.#columns.map((it) => heading(it, it)),
      heading(STATUS, "Status"),
      h("th", { scope: "col" }, "Proposal"),
    );
  }

  #drawRows() {
    if (this.#sort) {
      const [by, sign] = [order(this.#sort.column), this.#sort.descending ? -1 : 1];
      this.#rows.sort((a, b) => sign * by(a, b) || a.seq - b.seq);
    }
    const lines = this.#rows
      .slice(0, this.#shown)
      .map((it) => ({ ...it, cells: this.#columns.map((name) => it.cells.get(name)) }));
    sync(this.#body, lines, line);
    const rest = this.#rows.length - lines.length;
    fill(this.#more, `Show more (${number(rest)} not shown)`).hidden = !rest;
    this.mark();
  }

  /** Brings the ticks and the sums into line with the selection. */
  mark() {
    for (const box of this.#body.querySelectorAll("input")) {
      box.checked = this.selected.has(box.value);
    }
    const pending = this.#rows.filter(isPending);
    const chosen = pending.filter((it) => this.selected.has(it.id));
    Object.assign(this.#all, {
      disabled: !pending.length,
      checked: chosen.length > 0 && chosen.length === pending.length,
      indeterminate: chosen.length > 0 && chosen.length < pending.length,
    });
    const amounts = new Set(this.#rows.flatMap((it) => it.amounts));
    const sumRow = (label, rows) => {
      const sums = new Map(totals(rows, amounts));
      const cells = this.#columns.map((name) => h("td.numeric", [sums.get(name)]));
      return h("tr", h("td"), cells, h("th", { scope: "row", colspan: 2 }, label));
    };
    const isPart = chosen.length > 0 && chosen.length < this.#rows.length;
    fill(
      this.#foot,
      amounts.size > 0 && [
        isPart && sumRow(`Total of the ${number(chosen.length)} selected`, chosen),
        sumRow(`Total of all ${number(this.#rows.length)}`, this.#rows),
      ],
    );
  }

  /** With Shift, a tick reaches back to the one before. */
  #click({ target, shiftKey }) {
    if (!target.matches("input")) return;
    const place = (id) => this.#rows.findIndex((it) => it.id === id);
    const [here, there] = [place(target.value), shiftKey ? place(this.#lastClicked) : -1];
    const [from, to] = there < 0 ? [here, here] : [Math.min(here, there), Math.max(here, there)];
    this.#lastClicked = target.value;
    this.#select(this.#rows.slice(from, to + 1), target.checked);
  }

  #select(rows, isOn) {
    for (const { id } of rows.filter(isPending)) this.selected[isOn ? "add" : "delete"](id);
    this.onSelect();
  }
}

function line(row) {
  const box = h("input", {
    type: "checkbox",
    value: row.id,
    "aria-label": `Select ${short(row.id)}`,
  });
  return h(
    "tr",
    h("td.tick-box", [isPending(row) && box]),
    row.cells.map((it) => h(it?.is_number ? "td.numeric" : "td.words", [it?.text])),
    h("td", statusBadge(row.status), remark(row)),
    h(
      "td",
      h("a", { href: link(`review/${row.id}`) }, short(row.id)),
      row.is_cut && h("span.remark", "Open it to see all"),
    ),
  );
}
