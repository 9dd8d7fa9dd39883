// The list of tasks and runs, with its search and filters.

import { get, setUp } from "./api.js";
import { literal, plain } from "./code.js";
import { fill, h, sync } from "./dom.js";
import { day } from "./format.js";
import { abridged, entry } from "./history-rows.js";
import { empty, neighbour, note, notice } from "./parts.js";
import { picker } from "./picker.js";
import { remember } from "./route.js";
import { Search } from "./search.js";

const OUTCOMES = ["accepted", "failed", "rejected", "cancelled", "paused", "running", "unknown"];
const TYPING_MS = 120;

// Coming back from a run finds the list as it was left.
let last = { search: null, opened: null };

function choices(select, any, names, chosen) {
  const all = ["", ...new Set([...names, chosen].filter(Boolean))];
  sync(select, all, (name) => h("option", { value: name }, name || any));
  select.value = chosen ?? "";
}

function nothingYet(store) {
  // A URL is shown without its password and its choice of TLS, so it will not do in a command.
  const given = store.startsWith("postgresql://") ? "URL" : store;
  return empty(
    "No runs yet",
    h("p", "Runs appear here as they are recorded in ", h("code", store), ". Try one:"),
    plain(`sandcell run -c '6 * 7' --store '${given.replaceAll("'", "'\\''")}'`),
    h("p", "Or record your agent's, and group them in a task to see its model calls too:"),
    literal(
      `import sandcell\n\n` +
        `with sandcell.Pool(store=${JSON.stringify(given)}) as pool:\n` +
        `    with sandcell.Task("My first task"), pool.session() as session:\n` +
        `        session.run("6 * 7")`,
    ),
  );
}

function withDays(entries) {
  let previous;
  return entries.flatMap((it) => {
    const [date, before] = [day(it.started), previous];
    previous = date;
    return date === before ? [it] : [{ date }, it];
  });
}

export async function historyView({ query }) {
  const { store } = await setUp();
  const words = h("input", {
    type: "search",
    value: query.q ?? "",
    placeholder: "Search code, output, errors, task names and ids",
    "aria-label": "Search",
  });
  const outcome = h("select", { "aria-label": "Outcome" });
  const tool = h("select", { "aria-label": "Tool" });
  const [list, status] = [h(".history"), h("div", { role: "status" })];
  const more = h("button.more", { onclick: () => attempt(search.extend(draw)) }, "Show older");
  const picks = picker(list);
  let search, typing;

  function draw() {
    const isFiltered = Object.values(search.filters).some(Boolean);
    const entries = withDays(search.entries().map((it) => abridged(it, isFiltered)));
    sync(list, entries, (it) => (it.date ? h("h2.day", it.date) : entry(it)));
    picks.draw();
    more.hidden = search.busy || search.next === null;
    list.ariaBusy = search.busy;
    if (search.busy) fill(status, note("Searching older runs…"));
    else if (list.firstChild) fill(status);
    else if (!isFiltered) fill(status, nothingYet(store));
    else
      fill(status, empty("Nothing matches", h("button", { onclick: clear }, "Clear the filters")));
  }

  const attempt = (work) => work.catch((error) => fill(status, notice("bad", error.message)));
  const filters = () => ({ q: words.value.trim(), outcome: outcome.value, tool: tool.value });

  function start() {
    clearTimeout(typing);
    search?.stop();
    last = { search: (search = new Search(filters())) };
    return attempt(search.extend(draw));
  }

  function change() {
    remember(filters());
    start();
  }

  function clear() {
    words.value = outcome.value = tool.value = "";
    change();
  }

  async function listTools(chosen) {
    const { tools } = await get("tools");
    choices(
      tool,
      "Any tool",
      tools.map((it) => it.name),
      chosen ?? tool.value,
    );
  }

  choices(outcome, "Any outcome", OUTCOMES, query.outcome);
  await listTools(query.tool ?? "");
  if (JSON.stringify(last.search?.filters) === JSON.stringify(filters()) && !last.search.busy) {
    search = last.search;
    await search.refresh(draw);
    draw();
  } else {
    start();
  }

  words.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => words.isConnected && change(), TYPING_MS);
  });
  for (const select of [outcome, tool]) select.addEventListener("change", change);
  list.addEventListener("click", ({ target }) => (last.opened = target.closest("a.row")?.href));
  const step = (by) => neighbour(list, document.activeElement, by)?.focus();
  words.addEventListener("keydown", (event) => {
    if (!["Enter", "ArrowDown"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    step(1);
  });

  return {
    title: "Runs",
    node: h(
      ".page",
      h(".filters", { role: "search" }, words, outcome, tool),
      list,
      status,
      more,
      picks.node,
    ),
    keys: { "/": () => words.select(), j: () => step(1), k: () => step(-1), ...picks.keys },
    shown: () => [...list.querySelectorAll("a.row")].find((it) => it.href === last.opened)?.focus(),
    async refresh() {
      await Promise.all([search.refresh(draw), listTools()]);
      draw();
    },
  };
}
