"""What it costs to record in PostgreSQL, on loopback and with every commit on the disk."""

import asyncio
import runpy
import time

from contest import expect, race
from jobs import HERE, example

import sandcell

postgres = runpy.run_path(str(HERE.parent.parent / "tests" / "support" / "postgres.py"))


async def fan_out_in_postgres(isolation, rounds):
    """The aim is at most 1.05 times the time without a store."""
    if not postgres["programs"]():
        raise SystemExit("this benchmark needs PostgreSQL's server: install postgresql")
    job = example("fanout")

    def side(pool):
        async def fan_out():
            async with sandcell.AsyncCodeTool(pool, tools=job["TOOLS"]) as tool:
                seconds = 0.0
                for script in job["SCRIPTS"]:
                    await asyncio.sleep(0.2)
                    start = time.perf_counter()
                    result = await tool.call(script)
                    seconds += time.perf_counter() - start
            expect(result.stdout, "Open tickets: T-101 (C07), T-104 (C23), T-105 (C23)\n")
            return seconds

        return fan_out

    with postgres["running"](durable=True) as cluster:
        store = sandcell.Store(cluster.new_database())
        async with (
            sandcell.AsyncPool(isolation=isolation, store=store) as recording,
            sandcell.AsyncPool(isolation=isolation) as plain,
        ):
            name = "the fan-out with its tools, recorded in PostgreSQL"
            row = await race(name, "no store", side(recording), side(plain), rounds)
        expect(len(store.runs(verdict="accepted", limit=None)), (rounds + 1) * len(job["SCRIPTS"]))
    return [row]
