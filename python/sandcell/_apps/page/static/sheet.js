// A previewed table, with row numbers as a spreadsheet has them.

import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { note } from "./parts.js";

const NUMBER = /^\(?[-+−]?[$€£]? ?\d[\d.,]*(e[-+]?\d+)? ?[%$€£]?\)?$/i;

const letters = (at) =>
  (at < 26 ? "" : letters(Math.floor(at / 26) - 1)) + String.fromCharCode(65 + (at % 26));

function part(count, total, noun) {
  if (total === null) return `the first ${counted(count, noun)}`;
  return count < total ? `${number(count)} of ${counted(total, noun)}` : counted(total, noun);
}

/** `rows` are pairs of a number and cells. The one whose number is `header` stands out. */
function draw(names, rows, header) {
  const isNumeric = names.map((_, column) =>
    rows.every(([at, cells]) => at <= header || !cells[column] || NUMBER.test(cells[column])),
  );
  const cell = (tag) => (text, column) => h(isNumeric[column] ? `${tag}.numeric` : tag, [text]);
  const line = ([at, cells]) =>
    h(
      at === header ? "tr.header" : "tr",
      h("th.row-number", { scope: "row" }, at),
      cells.map(cell("td")),
    );
  const head = h("thead", h("tr", h("td.row-number"), names.map(cell("th"))));
  return h(".scroll", { tabindex: 0 }, h("table", head, h("tbody", rows.map(line))));
}

/** A sheet or a CSV file, with nothing taken out of its place. */
function ofGrid({ name, is_hidden, rows, header, last_row, is_cut, has_formulas }, columns, most) {
  const shown = rows.slice(0, most);
  const names = (rows[0]?.[1] ?? []).map((_, at) => letters(at));
  const reached = shown.at(-1)?.[0] ?? 0;
  const count = is_cut
    ? `${number(reached)} of more than ${counted(last_row, "row")}`
    : part(reached, last_row, "row");
  const remarks = [
    `${count}, ${part(names.length, columns, "column")}.`,
    reached > shown.length && "Empty rows are left out.",
    has_formulas && "The file has formulas without their results, so those are shown as written.",
  ];
  return [
    name && h("h4", name, is_hidden && " (hidden)"),
    draw(names, shown, header),
    note(remarks.filter(Boolean).join(" ")),
  ];
}

export function sheet({ title, header, rows, row_count, column_count, grid }, most) {
  if (grid) return ofGrid(grid, column_count, most);
  const shown = rows.slice(0, most).map((cells, at) => [at + 1, cells]);
  const extent = [
    part(shown.length, row_count, "row"),
    part(header.length, column_count, "column"),
  ];
  return [title && h("h4", title), draw(header, shown, 0), note(`${extent.join(", ")}.`)];
}
