// Shows the view that the address names, and tells it when the store has changed.
//
// A view is `async (route) => ({node, title, keys?, refresh?, tick?, shown?})`.

import { auditView } from "./audit.js";
import { batchView } from "./batch.js";
import { h, spelled } from "./dom.js";
import { fileView } from "./files.js";
import { follow } from "./follow.js";
import { historyView } from "./history.js";
import { empty } from "./parts.js";
import { reviewView } from "./review.js";
import { current } from "./route.js";
import { toggleTheme } from "./theme.js";
import { timelineView } from "./timeline.js";

const VIEWS = [
  [/^$/, historyView],
  [/^(task|run)\/\w+$/, timelineView],
  [/^compare(\/(task|run)\/\w+){2}$/, timelineView],
  [/^(file|figure)\/\w+\/\d+$/, fileView],
  [/^review(\/\w+)?$/, reviewView],
  [/^review\/(task|run)\/\w+$/, batchView],
  [/^audit$/, auditView],
];

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
let [view, visits] = [{}, 0];

async function open(route) {
  try {
    const [, make] = VIEWS.find(([pattern]) => pattern.test(route.path)) ?? [];
    if (!make) throw new Error("This address names no view.");
    return await make(route);
  } catch (error) {
    const back = h("a.button", { href: "#/" }, "See all runs");
    return { title: "Not shown", node: empty("This cannot be shown", h("p", error.message), back) };
  }
}

async function navigate() {
  const [route, visit] = [current(), ++visits];
  // No key, click or answer may act on the view that is being left.
  [view, main.inert] = [{}, true];
  document.querySelector("dialog.confirm")?.close();
  const opened = await open(route);
  if (visit !== visits) return;
  [view, main.inert] = [opened, false];
  document.title = `${spelled(view.title)} · sandcell`;
  const section = ["review", "audit"].includes(route.name) ? route.name : "runs";
  for (const tab of document.querySelectorAll("[data-section]")) {
    tab.ariaCurrent = tab.dataset.section === section ? "page" : null;
  }
  main.replaceChildren(view.node);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  view.shown?.();
}

const KEYS = {
  1: () => (location.hash = "#/"),
  2: () => (location.hash = "#/review"),
  3: () => (location.hash = "#/audit"),
  t: toggleTheme,
  "?": () => byId("help").showModal(),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector(":modal")) return;
  if (event.target.matches("input:not([type=checkbox]), select")) {
    if (event.key === "Escape") main.focus({ preventScroll: true });
    return;
  }
  const action = view.keys?.[event.key] ?? KEYS[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("hashchange", navigate);
byId("theme").addEventListener("click", toggleTheme);
byId("show-help").addEventListener("click", KEYS["?"]);
navigate();
follow(() => view);
