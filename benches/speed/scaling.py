"""The cost of ten times the usual work, as a multiple of the usual cost."""

import statistics
import time
from contextlib import ExitStack

import checking
import conversations
from contest import expect, take_turns, timed
from footprint import held_by_each
from jobs import make_frame
from latency import echo, make_rows

import sandcell
from sandcell import Limits, Policy

ROOMY = Policy(limits=Limits(calls=100_000))


def rows(session, count):
    made = make_rows(count)
    return timed(lambda: session.run("len(rows())", tools={"rows": lambda: made}).value, count)


def frame_rows(session, count):
    made = make_frame(count)
    return timed(lambda: session.run("len(load())", tools={"load": lambda: made}).value, count)


def calls(session, count):
    script = f"for i in range({count}):\n    echo(i)"
    return timed(lambda: len(session.run(script, tools=[echo]).calls), count)


def gathered_calls(session, count):
    async def later(n: int) -> int:
        return n

    script = f"import asyncio\nlen(await asyncio.gather(*map(later, range({count}))))"
    return timed(lambda: session.run(script, tools=[later]).value, count)


def printed_lines(session, count):
    script = f"for i in range({count}):\n    print('x' * 79)"
    return timed(lambda: len(session.run(script).stdout), 80 * count)


def files(session, count):
    script = (
        "import os, pathlib\n"
        f"for i in range({count}):\n    pathlib.Path(f'out/{{i}}').write_bytes(os.urandom(1024))"
    )
    return timed(lambda: len(session.run(script).files), count)


def checked_lines(session, count):
    # The last line's mistake keeps it from running, and calls for the check's thorough passes.
    script = "".join(checking.SCRIPT.replace("#", str(n)) for n in range(count // 20)) + "missing"

    def run():
        return type(session.run(script, tools=checking.TOOLS, raise_on_error=False).error)

    return timed(run, sandcell.TypeCheckError)


# Each kind of work, and the usual amount of it.
WORK = {
    rows: 1680,
    frame_rows: 200_000,
    calls: 1000,
    gathered_calls: 400,
    printed_lines: 1000,
    files: 100,
    checked_lines: 20,
}


def open_sessions(pool, count):
    async def side():
        with ExitStack() as stack:
            start = time.perf_counter()
            for _ in range(count):
                expect(stack.enter_context(pool.session()).run("1+1").value, 2)
            return time.perf_counter() - start

    return side


async def growth(isolation, rounds):
    """Yields each kind's name, its usual amount, its unit, and the cost of that and of tenfold."""
    with sandcell.Pool(isolation=isolation, preload=["pandas"]) as pool:
        for work, usual in WORK.items():
            options = {"policy": ROOMY, "type_check": work is checked_lines}
            with pool.session(**options) as small, pool.session(**options) as large:
                sides = [work(small, usual), work(large, 10 * usual)]
                times = await take_turns(sides, max(rounds // 4, 1))
            yield work.__name__.replace("_", " "), usual, "s", *map(statistics.median, times)

        def run(session):
            return session.run("1+1").value

        sizes = [count * await held_by_each(pool.session, run, count) for count in (100, 1000)]
        yield "idle sessions", 100, "B", *sizes
        times = await take_turns([open_sessions(pool, count) for count in (100, 1000)], 1)
        yield "sessions opened and held", 100, "s", *map(statistics.median, times)
    async for row in conversations.growth(isolation, rounds):
        yield row
