"""Open many sessions on a host that is starved, suspended and short of descriptors by turns.

Every result and state is checked. The pools are measured at rest before and after, and once more
when closed. Exits 1 on a wrong result or a leak.
"""

import argparse
import itertools
import os
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from leaks import adopt_orphans, at_rest, compare
from mishaps import MISHAPS, kill_a_template
from sessions import run_one
from turns import converse

import sandcell

WORKERS = 8


def batch(run, seeds, mishaps=(), pause=0.0):
    """Runs a session for each seed, and the mishaps in turn, each at least once."""

    # A future for each session would itself grow the host by megabytes.
    def work(worker):
        return Counter(map(run, seeds[worker::WORKERS]))

    chance, happened = random.Random(seeds[0]), Counter()
    with ThreadPoolExecutor(WORKERS) as workers:
        running = [workers.submit(work, worker) for worker in range(WORKERS)]
        for mishap in itertools.cycle(mishaps):
            done, pending = wait(running, pause, FIRST_EXCEPTION)
            if happened[mishap.__name__] and (not pending or any(it.exception() for it in done)):
                break
            mishap(chance.uniform(0.3, 1.5))
            happened[mishap.__name__] += 1
        return sum((it.result() for it in running), Counter()), happened


def soak(isolation, options, folder):
    data, scratch, first = folder / "data", folder / "scratch", options.seed * 10**9

    def run(pools, seed):
        if options.conversations and seed % 51 == 0:
            return converse(pools[-1], seed)
        return run_one(pools, data, seed)

    # The store and the host's threads are set up on first use, and stay.
    store = sandcell.Store(folder / f"{isolation}.db")
    with sandcell.Pool(isolation=isolation, store=store) as pool:
        batch(partial(run, [pool]), range(first - WORKERS, first))
    del pool
    unopened = at_rest(scratch)
    with (
        sandcell.Pool(isolation=isolation) as plain,
        sandcell.Pool(isolation=isolation, store=store, memory="4GiB") as recording,
    ):
        work = partial(run, [plain, plain, recording])
        seeds = range(first, first + options.sessions)
        # Caches fill during these, so they are not held against the pool.
        batch(work, range(first - max(options.sessions // 10, 300), first))
        before, start, half = at_rest(scratch), time.monotonic(), options.sessions // 2
        endings, happened = batch(work, seeds[:half], MISHAPS, options.pause)
        # The last templates serve half of the sessions, so that a leak in one can show.
        gentler = [it for it in MISHAPS if it is not kill_a_template]
        more_endings, more_happened = batch(work, seeds[half:], gentler, options.pause)
        print(f"{isolation}: {len(seeds)} right sessions in {time.monotonic() - start:.0f} s")
        for (ending, state), count in (endings + more_endings).most_common():
            print(f"  {count:6} {ending}, {state}")
        print("  " + ", ".join(f"{name}: {n}" for name, n in (happened + more_happened).items()))
        leaked = compare("at rest", before, at_rest(scratch, before[0]))
    del plain, recording, work
    # The host's memory was judged above, against a warm start.
    return compare("closed", (unopened[0], {}), (at_rest(scratch, unopened[0])[0], {})) or leaked


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=25_000, help="in each mode")
    parser.add_argument("--isolation", choices=["namespaces", "landlock"], help="default: both")
    parser.add_argument("--seed", type=int, default=1, help="chooses the sessions and mishaps")
    parser.add_argument("--pause", type=float, default=4, help="the seconds between two mishaps")
    parser.add_argument(
        "--conversations", action="store_true", help="mix in some that save and pause"
    )
    options = parser.parse_args()
    adopt_orphans()
    # The pool cannot raise this, and it is quick to use up.
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "data").mkdir()
        (folder / "scratch").mkdir()
        (folder / "data/a").write_text("a" * 10_000)
        os.environ["TMPDIR"] = str(folder / "scratch")
        modes = [options.isolation] if options.isolation else ["namespaces", "landlock"]
        leaks = [soak(mode, options, folder) for mode in modes]
    print("Something leaked." if any(leaks) else "Nothing leaked.")
    return int(any(leaks))


if __name__ == "__main__":
    sys.exit(main())
