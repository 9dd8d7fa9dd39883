"""What it costs that a run may pause, to pause it, and to resume it."""

import asyncio
import contextlib
import itertools
import tempfile
import time
from pathlib import Path

from contest import expect, race
from jobs import example
from latency import make_rows

import sandcell

POLICY = sandcell.Policy(rules={"refund": "ask"})
COMPUTING = """
totals = {}
for _ in range(30):
    for index, row in enumerate(rows):
        totals[index % 7] = totals.get(index % 7, 0) + len(repr(row))
refund(len(totals))
"""


def refund(cents: int) -> int:
    return cents


@contextlib.contextmanager
def pool_with_rows(isolation):
    """Its conversation "start" has the rows that the script computes on."""
    with (
        tempfile.TemporaryDirectory() as folder,
        sandcell.Pool(isolation=isolation, store=Path(folder, "runs.db")) as pool,
    ):
        with pool.session(conversation="start") as session:
            session.run("None", inputs={"rows": make_rows(1680)})
        yield pool


async def resume(isolation, rounds):
    """Each try begins with a branch that no cell is warm for, and ends with the script's value."""
    names, options = (f"chat-{n}" for n in itertools.count()), {"tools": [refund]}

    def side(finish, pauses=False):
        async def attempt():
            pool.store.branch("start", name := next(names))
            opening = {"conversation": name, "policy": POLICY if pauses else None, **options}
            if pauses:
                with pool.session(**opening, approver=lambda _: sandcell.LATER) as session:
                    session.run(COMPUTING, raise_on_error=False)
            await asyncio.sleep(0.1)
            start = time.perf_counter()
            with pool.session(**opening) as session:
                value, seconds = finish(session).value, time.perf_counter() - start
            expect(value, 7)
            return seconds

        return attempt

    with pool_with_rows(isolation) as pool:
        resumed = side(lambda it: it.resume({it.questions[0].id: True}), pauses=True)
        plain, restore = side(lambda it: it.run(COMPUTING)), side(lambda it: it.run("7"))
        name, tries = "a resume, beyond the restore", max(rounds // 2, 1)
        return [await race(name, "the script, run once", resumed, plain, tries, base=restore)]


async def pause(isolation, rounds):
    """A pause is rehearsed in a fresh cell, and then stored."""
    names = (f"chat-{n}" for n in itertools.count())

    def side(answer):
        async def attempt():
            pool.store.branch("start", name := next(names))
            options = {"tools": [refund], "policy": POLICY, "approver": lambda _: answer}
            with pool.session(conversation=name, **options) as session:
                await asyncio.sleep(0.1)
                start = time.perf_counter()
                result = session.run(COMPUTING, raise_on_error=False)
                seconds = time.perf_counter() - start
            expect([it.arguments for it in result.calls], [{"cents": 7}])
            expect(len(result.questions), int(answer is sandcell.LATER))
            return seconds

        return attempt

    with pool_with_rows(isolation) as pool:
        name, sides = "a pause, with its rehearsal", (side(sandcell.LATER), side(True))
        return [await race(name, "the script, approved at once", *sides, max(rounds // 2, 1))]


async def journal(isolation, rounds):
    """Both sides are conversations with a rule that asks. Only one has an approver."""
    job, names = example("fanout"), (f"chat-{n}" for n in itertools.count())
    options = {"tools": [*job["TOOLS"], refund], "policy": POLICY}

    def side(approver):
        async def attempt():
            seconds, name = 0.0, next(names)
            tool = sandcell.AsyncCodeTool(pool, conversation=name, approver=approver, **options)
            async with tool:
                for script in job["SCRIPTS"]:
                    await asyncio.sleep(0.2)
                    start = time.perf_counter()
                    printed = (await tool.call(script)).stdout
                    seconds += time.perf_counter() - start
            expect(printed, "Open tickets: T-101 (C07), T-104 (C23), T-105 (C23)\n")
            return seconds

        return attempt

    with tempfile.TemporaryDirectory() as folder:
        async with sandcell.AsyncPool(isolation=isolation, store=Path(folder, "runs.db")) as pool:
            sides = side(lambda _: sandcell.LATER), side(None)
            name = "the fan-out, keeping a journal"
            return [await race(name, "no journal", *sides, max(rounds // 2, 1))]
