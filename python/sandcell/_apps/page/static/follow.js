// Asks the server whether the store has changed, and says so when it does not answer.

import { pulse, setUp } from "./api.js";
import { stopClock } from "./clock.js";
import { fill } from "./dom.js";
import { number } from "./format.js";

const [PULSE_MS, TICK_MS] = [300, 1000];
const byId = (id) => document.getElementById(id);

/** Calls `refresh()` of the `currentView()` after a change, and its `tick()` every second. */
export function follow(currentView) {
  let first;
  let last = { view: null, change: null, tickAt: 0, restUntil: 0 };
  let [isBusy, viewProblem] = [false, null];

  // The pulse does not wait for this, so that a slow view cannot hide a server that hangs.
  async function update(change) {
    const [view, began] = [currentView(), performance.now()];
    const isNew = view !== last.view;
    if (isBusy || (!isNew && began < last.restUntil)) return;
    const hasChanged = isNew || change !== last.change;
    if (!hasChanged && began < last.tickAt) return;
    isBusy = true;
    try {
      await (hasChanged ? view.refresh?.() : view.tick?.());
      const ended = performance.now();
      // A large view on a busy store gets half of the time at most.
      last = { view, change, tickAt: ended + TICK_MS, restUntil: 2 * ended - began };
      viewProblem = null;
    } catch (error) {
      viewProblem = view === currentView() ? error.message : null;
    }
    isBusy = false;
  }

  async function beat() {
    const { change, pending, approved, file, by } = await pulse();
    first ??= { file, by };
    // Nothing that is on the screen holds for another store, or for another reviewer.
    if (file !== first.file || by !== first.by) location.reload();
    fill(byId("pending"), number(pending)).hidden = !pending;
    fill(byId("applying"), `${number(approved)} being applied`).hidden = !approved;
    const { store } = await setUp();
    fill(byId("live"), `${by} · ${store.split("/").pop()}`).title = `Following ${store}`;
    update(change);
    return viewProblem;
  }

  async function loop() {
    if (!document.hidden) {
      const problem = await beat().catch((error) => error.message);
      if ((problem ?? "") !== byId("offline").textContent) fill(byId("offline"), problem);
      byId("offline").hidden = !problem;
      byId("live").className = problem ? "live lost" : "live found";
      stopClock(Boolean(problem));
    }
    setTimeout(loop, PULSE_MS);
  }

  loop();
}
