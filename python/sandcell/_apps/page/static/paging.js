// A list that the server gives a page at a time, and that may change while it is read.

import { get, withQuery } from "./api.js";
import { h } from "./dom.js";

// A search may give short or empty pages, so a step of "Show more" is counted in rows.
const STEP = 100;
// Opening a row draws its list again, which must still reach that row.
const depths = new Map();

/**
 * `show(rows, pages)` gets all the rows so far. Returns `load()`, `stop()`, and the button that asks
 * for more.
 */
export function paged(path, fields, show) {
  const name = withQuery(path, fields);
  let [wanted, latest] = [depths.get(name) ?? STEP, 0];
  const more = h("button.more", { hidden: true, onclick: extend }, "Show more");

  function extend() {
    wanted += STEP;
    depths.set(name, wanted);
    // The page's pulse reports a server that does not answer.
    load().catch(() => {});
  }

  async function load() {
    const [turn, pages] = [++latest, []];
    let [rows, key] = [[], undefined];
    while (rows.length < wanted && key !== null) {
      const found = await get(path, { ...fields, key });
      if (turn !== latest) return;
      pages.push(found);
      [rows, key] = [rows.concat(found.rows), found.next];
    }
    more.hidden = key === null;
    show(rows, pages);
  }

  return { load, more, stop: () => ++latest };
}
