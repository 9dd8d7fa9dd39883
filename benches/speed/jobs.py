"""Whole jobs, most of them from examples/, beside what a user would otherwise run them in."""

import asyncio
import io
import os
import pickle
import runpy
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic_monty as monty
import sandlock
from contest import MONTY_LIMITS, Row, expect, race, summary, take_turns, timed

import sandcell

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples"
# Monty runs `map`, but its checker has to be told of it.
FANOUT_STUBS = """
from typing import Any
def map(function: Any, items: Any) -> list[Any]: ...
async def list_customers() -> list[str]: ...
async def request_counts(customer: str) -> list[dict[str, Any]]: ...
async def list_tickets(customer: str) -> list[dict[str, Any]]: ...
"""
RECONCILE_WITH_PANDAS = """
import pandas as pd

refunds, reasons, ledger = (
    pd.read_csv(f"data/{name}.csv") for name in ("refunds", "reasons", "ledger")
)
chargeable = reasons.reason_code[reasons.chargeable == "yes"]
due = refunds[refunds.reason_code.isin(chargeable)].groupby("seller_id").amount.sum()
ledger["difference"] = (ledger.charged - ledger.seller_id.map(due).fillna(0)).round(2)
wrong = ledger[ledger.difference != 0]
wrong.to_csv("out/discrepancies.csv", index=False)
print(f"Sellers that disagree: {len(wrong)}.")
"""
# In a function, since the speed of global variables differs with each process's hash seed.
CPU_LOOP = """
def count():
    total = 0
    for n in range(1_000_000):
        total += n * n % 7
    return total
print(count())
"""
# A peer may cache its bytecode, and starts no threads that these jobs have no use for.
AT_ITS_BEST = {"OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg", "PYTHONDONTWRITEBYTECODE": ""}


def example(name):
    sys.path.append(str(EXAMPLES / name))
    return runpy.run_path(str(EXAMPLES / name / "main.py"))


@contextmanager
def working_folder(data):
    """Laid out as a cell's is."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").symlink_to(data)
        Path(folder, "out").mkdir()
        yield folder


@contextmanager
def warm_python(folder=None):
    """Gives a function that sends plain CPython a script or a frame, and returns its answer."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, HERE / "unconfined.py"]
    with subprocess.Popen(command, cwd=folder, env=os.environ | AT_ITS_BEST, **pipes) as child:

        def ask(job):
            pickle.dump(job, child.stdin, pickle.HIGHEST_PROTOCOL)
            child.stdin.flush()
            return pickle.load(child.stdout)

        yield ask


async def fan_out(isolation, rounds):
    job = example("fanout")
    scripts, tools = job["SCRIPTS"], {tool.__name__: tool for tool in job["TOOLS"]}

    async def spaced(steps):
        seconds = 0.0
        for step in steps:
            await asyncio.sleep(0.2)
            start = time.perf_counter()
            printed = await step()
            seconds += time.perf_counter() - start
        expect(printed, "Open tickets: T-101 (C07), T-104 (C23), T-105 (C23)\n")
        return seconds

    async def ours():
        async def call(script):
            return (await tool.call(script)).stdout

        async with sandcell.AsyncCodeTool(pool, tools=tools) as tool:
            return await spaced(lambda it=it: call(it) for it in scripts)

    async def theirs():
        async def feed(script):
            printed = io.StringIO()
            write = lambda _, text: printed.write(text)  # noqa: E731
            await session.feed_run(script, external_lookup=tools, print_callback=write)
            return printed.getvalue()

        options = {"type_check": True, "type_check_stubs": FANOUT_STUBS, "limits": MONTY_LIMITS}
        async with workers.checkout(**options) as session:
            return await spaced(lambda it=it: feed(it) for it in scripts)

    async def tools_alone():
        await asyncio.gather(*map(job["request_counts"], await job["list_customers"]()))
        await asyncio.gather(*map(job["list_tickets"], job["OUTAGES"]))

    async with sandcell.AsyncPool(isolation=isolation) as pool, monty.AsyncMonty() as workers:
        name, base = "the fan-out through CodeTool, beyond its tools", timed(tools_alone, None)
        return [await race(name, "Monty, checking", ours, theirs, max(rounds // 2, 1), base=base)]


async def reconciliation(isolation, rounds):
    job = example("reconciliation")
    with tempfile.TemporaryDirectory() as data, working_folder(data) as folder:
        job["write_exports"](Path(data))
        places = isolation, max(rounds // 2, 1), data, folder
        return [
            await reconcile("the reconciliation, with pandas", RECONCILE_WITH_PANDAS, *places),
            await reconcile("the example's own script, without pandas", job["SCRIPT"], *places),
        ]


async def reconcile(name, script, isolation, rounds, data, folder):
    policy, command = sandcell.Policy(mounts={"data": data}), [sys.executable, "-c", script]
    readable = [
        "/usr",
        "/lib",
        "/lib64",
        "/etc",
        "/proc",
        "/dev",
        sys.prefix,
        sys.base_prefix,
        data,
    ]

    def ours():
        with pool.session(policy=policy) as session:
            return session.run(script).stdout

    def fresh():
        environment = os.environ | AT_ITS_BEST
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    def locked():
        box = sandlock.Sandbox(
            fs_readable=readable, fs_writable=[folder], cwd=folder, env=AT_ITS_BEST
        )
        return box.run(command).stdout.decode()

    peers = {"a subprocess": fresh}
    if sandlock.landlock_abi_version() >= sandlock.min_landlock_abi():
        peers["sandlock"] = locked
    with sandcell.Pool(isolation=isolation, preload=["pandas"] * ("pandas" in script)) as pool:
        sides = [
            timed(lambda side=side: side()[:26], "Sellers that disagree: 23.", pause=0.05)
            for side in (ours, *peers.values())
        ]
        first, *others = map(summary, await take_turns(sides, rounds, seconds=0.3))
    fastest, peer = min(zip(others, peers, strict=True))
    return Row(name, peer, first, fastest)


async def recorded_reconciliation(isolation, rounds):
    """Sources cannot be turned off alone, so the peer has no store, and the whole record counts."""
    job = example("reconciliation")
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as records:
        books, policy = job["write_exports"](Path(data)), sandcell.Policy(mounts={"data": data})

        def reconcile_on(pool):
            with pool.session(policy=policy) as session:
                return session.run(job["SCRIPT"], verify=books.verify).stdout[:26]

        store = sandcell.Store(Path(records, "runs.db"))
        with (
            sandcell.Pool(isolation=isolation, store=store) as recording,
            sandcell.Pool(isolation=isolation) as plain,
        ):
            sides = [
                timed(partial(reconcile_on, pool), "Sellers that disagree: 23.", pause=0.05)
                for pool in (recording, plain)
            ]
            name = "the example's own script again, recorded with its sources"
            row = await race(name, "no store", *sides, rounds, seconds=0.3)
        expect([bool(it.sha256) for it in store.run(store.runs()[0].id).sources], [True] * 3)
        return [row]


def stdout_of(session):
    return lambda script: session.run(script).stdout


async def beside_cpython(name, script, isolation, pools, preload=(), data=None):
    """Over several pools and peers, since one process's layout in memory is worth a tenth."""
    policy, times = sandcell.Policy(mounts=data and {"data": data}), ([], [])
    for number in range(pools):
        with (
            sandcell.Pool(isolation=isolation, preload=preload) as pool,
            pool.session(policy=policy) as session,
            working_folder(data or os.devnull) as folder,
            warm_python(folder) as ask,
        ):
            # How full the allocator's pool of numbers happens to be is part of that layout.
            for run in (session.run, ask):
                run(f"held = list(range(1000, {1000 + 97 * number}))")
            printed = ask(script)
            sides = [timed(partial(run, script), printed) for run in (stdout_of(session), ask)]
            turns = await take_turns(sides, 4, seconds=0)
        for kept, turn in zip(times, turns, strict=True):
            kept += turn
    return [Row(name, "CPython", *map(summary, times))]


async def cpu_loop(isolation, rounds):
    return await beside_cpython("a CPU-bound loop", CPU_LOOP, isolation, rounds)


async def flights(isolation, rounds):
    job, name, pools = example("flights"), "the flights example, run again", max(rounds // 4, 1)
    data = job["data_folder"]()
    return await beside_cpython(name, job["SCRIPT"], isolation, pools, job["PRELOAD"], data)


def make_frame(count):
    numbers = np.arange(count)
    return pd.DataFrame(
        {
            "id": numbers,
            "amount": numbers / 7,
            "at": numbers.astype("datetime64[s]"),
            "seller": pd.Series(numbers % 2000).map("S{:04}".format),
        }
    )


async def million_rows(isolation, rounds):
    frame = make_frame(1_000_000)
    with (
        sandcell.Pool(isolation=isolation, preload=["pandas"]) as pool,
        pool.session(tools={"load": lambda: frame}) as session,
        warm_python() as ask,
    ):
        sides = lambda: session.run("len(load())").value, lambda: ask(frame)
        sides = [timed(side, len(frame)) for side in sides]
        return [await race("a DataFrame of a million rows", "pickle, a pipe", *sides, rounds)]
