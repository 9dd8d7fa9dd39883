"""Holds many sessions open on one `sandcell serve`, on loopback, and measures what they cost.

Each trial opens the sessions, runs the script once in each, rests, and then starts runs at random
times, at a fixed mean rate, whether or not earlier ones have ended. A run's time counts from when
it was due. The client is one process, and shares the machine with the server.
"""

import argparse
import asyncio
import contextlib
import os
import random
import resource
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from soak.leaks import family, status

import sandcell

AT_ONCE = 8
REST_SECONDS = 5
ROWS = [{"group": n % 10, "cents": n} for n in range(100)]
ANSWER = sum(row["cents"] for row in ROWS if row["group"] == 3)
# The server's options, the script, and runs a second.
TRIALS = {
    "bare": ([], "sum(row['cents'] for row in await rows() if row['group'] == 3)", 100),
    "pandas": (
        ["--preload=pandas"],
        "import pandas\nint(pandas.DataFrame(await rows()).groupby('group').cents.sum()[3])",
        25,
    ),
}


async def rows() -> list[dict]:
    return ROWS


def kib(path):
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines if words[-1] == "kB"}


def roles(server):
    """Process ids by role. Cells have their anchors, the spares and the template with them."""
    return {"server": [server], "cells": list(family().keys() - {server}), "client": [os.getpid()]}


def census(server):
    found = defaultdict(Counter)
    for role, pids in roles(server).items():
        for pid in pids:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, KeyError):
                facts, counts = status(pid), found[role]
                # An anchor lives in the keeper's memory, and would report it all again.
                if facts["Name"] != "sandcell-anchor":
                    counts["PSS, MiB"] += kib(f"/proc/{pid}/smaps_rollup")["Pss"] / 1024
                    counts["page tables, MiB"] += int(facts["VmPTE"].split()[0]) / 1024
                    counts["mappings"] += Path(f"/proc/{pid}/maps").read_text().count("\n")
                counts["processes"] += 1
                counts["threads"] += int(facts["Threads"])
                counts["descriptors"] += len(os.listdir(f"/proc/{pid}/fd"))
    return found


def cpu_seconds(pids):
    total = 0
    for pid in pids:
        # The id of a process's CPU clock, as clock_getcpuclockid makes it.
        with contextlib.suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)
    return total


async def with_cpu(server, work):
    """Its result, how long it took, and each role's CPU seconds meanwhile."""
    # The client's clock is read last and first, so as to leave out the work of reading the others.
    before = {role: cpu_seconds(pids) for role, pids in roles(server).items()}
    start = time.perf_counter()
    result = await work
    seconds = time.perf_counter() - start
    own = time.process_time()
    after = {role: cpu_seconds(pids) for role, pids in roles(server).items()} | {"client": own}
    return result, seconds, {role: after[role] - before[role] for role in after}


async def each(items, work):
    turns = asyncio.Semaphore(AT_ONCE)

    async def one(item):
        async with turns:
            return await work(item)

    return await asyncio.gather(*map(one, items))


async def load(sessions, run, rate, seconds):
    """The time of each run, in ms."""

    async def timed(session, due):
        async with turns[session]:
            await run(session)
        return (time.perf_counter() - due) * 1000

    turns, chance = defaultdict(asyncio.Lock), random.Random(0)
    due, runs = time.perf_counter(), []
    for _ in range(round(rate * seconds)):
        due += chance.expovariate(rate)
        await asyncio.sleep(due - time.perf_counter())
        runs.append(asyncio.create_task(timed(chance.choice(sessions), due)))
    return await asyncio.gather(*runs)


def row(title, figures, digits=0):
    print(f"  {title:42}" + "".join(f"{figure:10.{digits}f}" for figure in figures))


def memory_in_use():
    facts = kib("/proc/meminfo")
    return (facts["MemTotal"] - facts["MemAvailable"]) / 1024


async def measure(pool, server, script, rate, options):
    async def open_one(_):
        session = await stack.enter_async_context(pool.session(**settings))
        await session.run("1 + 1")
        return session

    async def run(session):
        if (value := (await session.run(script)).value) != ANSWER:
            raise AssertionError(f"the script gave {value!r}, not {ANSWER}")

    settings = {"tools": [rows], "rollback": "crash" if options.rollback else None}
    async with contextlib.AsyncExitStack() as stack:
        stages, machine = {"no session": census(server)}, memory_in_use()
        sessions, opening, to_open = await with_cpu(server, each(range(options.sessions), open_one))
        stages["after 1 + 1"] = census(server)
        _, _, first = await with_cpu(server, each(sessions, run))
        stages["after the script"], machine = census(server), memory_in_use() - machine
        _, rested, at_rest = await with_cpu(server, asyncio.sleep(REST_SECONDS))
        times, seconds, loaded = await with_cpu(server, load(sessions, run, rate, options.seconds))

    print(" " * 44 + "".join(f"{role:>10}" for role in at_rest))
    for what in stages["no session"]["server"]:
        for stage, found in stages.items():
            if "MiB" in what or stage != "after 1 + 1":
                row(f"{what}: {stage}", [found[role][what] for role in at_rest])
    row("cores busy at rest", [cpu / rested for cpu in at_rest.values()], 3)
    for title, used in {"to open a session": to_open, "for its first script": first}.items():
        row(f"CPU {title}, ms", [cpu / options.sessions * 1000 for cpu in used.values()], 2)
    beyond = [loaded[role] - at_rest[role] / rested * seconds for role in at_rest]
    row("CPU for a later run, beyond rest, ms", [cpu / len(times) * 1000 for cpu in beyond], 2)
    print(f"  the whole machine's memory in use, the kernel's included, grew by {machine:.0f} MiB")
    print(f"  opened in {opening:.1f} s, {AT_ONCE} at a time")
    median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[98]
    print(f"  {len(times)} runs, {rate:g} a second: median {median:.1f} ms, p99 {p99:.1f} ms")


async def trial(name, options):
    extra, script, rate = TRIALS[name]
    command = [sys.executable, "-m", "sandcell", "serve", "--listen=127.0.0.1:0", *extra]
    command += [f"--isolation={options.isolation}", f"--max-sessions={options.sessions}"]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, **quiet) as server:
        try:
            if not (url := server.stdout.readline().strip()):
                sys.exit(f"The server did not start. To see why, run: {' '.join(command)}")
            async with sandcell.AsyncPool(url=url) as pool:
                print(f"{name}, {pool.isolation}, {options.sessions} sessions")
                await measure(pool, server.pid, script, options.rate or rate, options)
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trial", choices=TRIALS, help="default: both")
    parser.add_argument("--isolation", choices=["namespaces", "landlock"], default="landlock")
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--rollback", action="store_true", help="as a CodeTool's sessions have")
    parser.add_argument("--rate", type=float, help="runs a second; default: the trial's own")
    parser.add_argument("--seconds", type=float, default=20, help="how long the load lasts")
    options = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # So that one trial's leavings are not counted in the client of the next.
    for name in [options.trial] if options.trial else TRIALS:
        if not (child := os.fork()):
            sys.exit(asyncio.run(trial(name, options)))
        if os.waitpid(child, 0)[1]:
            sys.exit(1)


if __name__ == "__main__":
    main()
