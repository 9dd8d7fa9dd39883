// The tasks and runs found so far for one set of filters.

import { get } from "./api.js";

// A page may come back short, or empty, when the server has read its share.
const ENOUGH = 30;
// The runs of one long task make a single entry, so the search for more stops after this many.
const ENOUGH_RUNS = 600;
// A list that is left open on a busy store is cut back to this length.
const MAX_KEPT = 3000;
// Reading the older pages again takes at most one part in this many of the time.
const REST = 5;

export class Search {
  runs = [];
  tasks = new Map();
  /** Where the next page starts: undefined before the first, and null after the last. */
  next;
  busy = false;
  #stopped = false;
  #loading;
  /** Where the pages that are due to be read again begin, if any are. */
  #staleFrom = null;
  #isRereading = false;
  #draw;

  constructor(filters) {
    this.filters = filters;
  }

  stop() {
    this.#stopped = true;
  }

  /** Adds older rows, and calls `draw` as they come. */
  extend(draw) {
    if (!this.busy) this.#loading = this.#extend(draw);
    return this.#loading;
  }

  async #extend(draw) {
    const [entries, runs] = [this.entries().length + ENOUGH, this.runs.length + ENOUGH_RUNS];
    try {
      for (this.busy = true; this.busy; draw()) {
        const next = await this.#read(this.next);
        if (this.#stopped) return;
        this.next = next;
        this.busy = next !== null && this.entries().length < entries && this.runs.length < runs;
      }
    } finally {
      this.busy = false;
    }
  }

  /** Reads the newest page again, and then in the background the older ones, for `draw`. */
  async refresh(draw) {
    if (this.next === undefined) await this.#loading.catch(() => {});
    const next = await this.#read();
    if (this.#isEnd(next)) return;
    [this.#staleFrom, this.#draw] = [next, draw];
    if (!this.#isRereading) this.#reread();
  }

  async #reread() {
    this.#isRereading = true;
    while (this.#staleFrom !== null && !this.#stopped) {
      const began = performance.now();
      let key = this.#staleFrom;
      this.#staleFrom = null;
      try {
        do key = await this.#read(key);
        while (!this.#stopped && !this.#isEnd(key) && this.#hasRoom(key));
        if (!this.#stopped) this.#draw();
      } catch {
        // The page's pulse reports a server that does not answer.
      }
      await new Promise((resume) => setTimeout(resume, (performance.now() - began) * REST));
    }
    this.#isRereading = false;
  }

  /** Whether a page that ends at `next` reaches as far as the list, which it then extends. */
  #isEnd(next) {
    const isEnd = next === null || this.next === undefined || next <= (this.next ?? -Infinity);
    if (isEnd && !this.busy) this.next = next;
    return isEnd;
  }

  #hasRoom(key) {
    if (this.busy || !(this.runs[MAX_KEPT]?.started >= key)) return true;
    this.#replace({ runs: [], tasks: [] }, -Infinity, key);
    this.next = key;
    return false;
  }

  /** Reads the page before `key`, and gives the key of the next. */
  async #read(key) {
    const page = await get("history", { ...this.filters, key });
    this.#replace(page, page.next ?? -Infinity, key ?? Infinity);
    return page.next;
  }

  /** A page is the whole truth about its stretch of time, so reading one twice doubles nothing. */
  #replace(page, from, before) {
    const isWithin = (it) => it.started >= from && it.started < before;
    const gone = new Set(this.runs.filter(isWithin).map((run) => run.task));
    const others = this.runs.filter((run) => !isWithin(run));
    this.runs = [...others, ...page.runs].sort((a, b) => b.started - a.started);
    const named = new Set(this.runs.map((run) => run.task));
    for (const [id, task] of this.tasks) {
      if (!named.has(id) && (isWithin(task) || gone.has(id))) this.tasks.delete(id);
    }
    for (const task of page.tasks) this.tasks.set(task.id, task);
  }

  /** Newest first: each task with its runs, and each run that has no task. */
  entries() {
    const groups = new Map();
    for (const [id, task] of this.tasks) groups.set(id, { task, runs: [], started: task.started });
    const loose = [];
    for (const run of this.runs) {
      const group = groups.get(run.task);
      if (!group) loose.push({ run, started: run.started });
      else if (group.runs.unshift(run) === 1) group.started = run.started;
    }
    return [...groups.values(), ...loose].sort((a, b) => b.started - a.started);
  }
}
