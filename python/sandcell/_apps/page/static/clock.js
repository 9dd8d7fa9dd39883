// The server's clock, and durations that go on growing while they are shown.

import { h } from "./dom.js";
import { duration } from "./format.js";

const TICK_MS = 200;
let [ahead, isStopped] = [0, false];

/** Takes note of the server's time, since the reader's machine may keep another. */
export function setClock(serverTime) {
  ahead = serverTime - Date.now() * 1000;
}

/** While the server does not answer, nobody knows whether anything is still running. */
export function stopClock(stopped) {
  isStopped = stopped;
}

export const now = () => Date.now() * 1000 + ahead;

function since(started) {
  const took = Math.max(now() - started, 0);
  return took < 60e6 ? `${(took / 1e6).toFixed(1)} s` : duration(took);
}

/** The time since `started`. */
export const ticking = (started) => h("span.ticking", { "data-since": started }, since(started));

setInterval(() => {
  if (isStopped) return;
  for (const it of document.getElementsByClassName("ticking")) {
    it.firstChild.data = since(Number(it.dataset.since));
  }
}, TICK_MS);
