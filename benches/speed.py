"""Times sandcell beside Monty, interleaved in one run, and prints the ratios.

Usage: python benches/speed.py [--isolation MODE] [--rounds N] [WORDS OF A ROW]
"""

import argparse
import asyncio
import inspect
import os
import platform
import statistics
import time
from contextlib import AsyncExitStack

# Without it Monty retries the import on every call, and is several times slower than it can be.
import opentelemetry.trace  # noqa: F401
import pydantic_monty as monty

import sandcell

CALLS = 100
BUSY = (0, 0)
ROWS = [
    {
        "customer": f"c{n // 42}",
        "hour": n % 42 * 4,
        "requests": 1000 + n,
        "errors": n % 7,
        "ms": 8.5,
    }
    for n in range(1680)
]
# Monty otherwise ends a session after a thousand calls.
MONTY_LIMITS = {"max_suspensions": 10**9}


def echo(n: int) -> int:
    return n


async def echo_later(n: int) -> int:
    return n


def rows() -> list[dict]:
    return ROWS


BLOCKING_TOOLS = {"echo": echo, "rows": rows}
ASYNC_TOOLS = {"echo_later": echo_later}


async def contests(stack, isolation):
    """Each row: its name, the answer, each side's pause before a try, how many operations a try
    is, and the two functions to time."""
    enter, enter_async = stack.enter_context, stack.enter_async_context
    pool = enter(sandcell.Pool(isolation=isolation))
    ours = enter(pool.session(tools=BLOCKING_TOOLS))
    theirs = enter(enter(monty.Monty()).checkout(limits=MONTY_LIMITS))
    async_pool = await enter_async(sandcell.AsyncPool(isolation=isolation))
    ours_async = await enter_async(async_pool.session(tools=ASYNC_TOOLS))
    async_monty = await enter_async(monty.AsyncMonty())
    theirs_async = await enter_async(async_monty.checkout(limits=MONTY_LIMITS))
    fresh_monty = enter(monty.Monty(max_checkouts_per_worker=1))

    def blocking(code, tools=None):
        return lambda: ours.run(code).value, lambda: theirs.feed_run(code, external_lookup=tools)

    def awaited(code, tools=None):
        async def run():
            return (await ours_async.run(code)).value

        return run, lambda: theirs_async.feed_run(code, external_lookup=tools)

    def open_ours():
        with pool.session() as session:
            return session.run("1+1").value

    def open_theirs():
        with fresh_monty.checkout() as session:
            return session.feed_run("1+1")

    loop = f"for i in range({CALLS}):\n    n = {{}}(i)\nn"
    return [
        ("1+1 in an open session", 2, BUSY, 1, *blocking("1+1")),
        ("1+1 in an open async session", 2, BUSY, 1, *awaited("1+1")),
        ("a blocking tool call", 99, BUSY, CALLS, *blocking(loop.format("echo"), BLOCKING_TOOLS)),
        (
            "an async tool call",
            99,
            BUSY,
            CALLS,
            *awaited(loop.format("await echo_later"), ASYNC_TOOLS),
        ),
        ("1,680 rows from a tool", 1680, BUSY, 1, *blocking("len(rows())", BLOCKING_TOOLS)),
        # A pause lets each side get its next process ready.
        ("open a spare, 1+1; Monty starts a process", 2, (0.05, 0), 1, open_ours, open_theirs),
        ("the same; Monty too has a fresh one ready", 2, (0.05, 0.05), 1, open_ours, open_theirs),
        ("the same; neither side has a pause", 2, BUSY, 1, open_ours, open_theirs),
    ]


async def batch(function, answer, pause):
    """The seconds that each try took, for a tenth of a second's worth of tries."""
    # Let the other side finish whatever it does in the background.
    await asyncio.sleep(0.03)
    times, until = [], time.perf_counter() + 0.1
    while len(times) < 3 or time.perf_counter() < until:
        if pause:
            await asyncio.sleep(pause)
        start = time.perf_counter()
        value = function()
        if inspect.isawaitable(value):
            value = await value
        times.append(time.perf_counter() - start)
        if value != answer:
            raise SystemExit(f"expected {answer!r}, and got {value!r}")
    return times


async def compare(isolation, rounds, words):
    print(f"\n{isolation:<44}{'sandcell':>12}{'Monty':>12}{'ratio':>8}")
    async with AsyncExitStack() as stack:
        for name, answer, pauses, operations, *functions in await contests(stack, isolation):
            if words not in name:
                continue
            times = [[], []]
            for number in range(rounds + 1):
                for side in (0, 1) if number % 2 else (1, 0):
                    measured = await batch(functions[side], answer, pauses[side])
                    # The first round is a warm-up.
                    times[side] += measured if number else []
            ours, theirs = (statistics.median(it) / operations * 1e6 for it in times)
            print(f"{name:<44}{ours:>9.1f} µs{theirs:>9.1f} µs{ours / theirs:>8.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--isolation", choices=["namespaces", "landlock"])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("words", nargs="?", default="", help="run only the rows with these words")
    options = parser.parse_args()
    print(
        f"Medians. sandcell {sandcell.__version__}, Monty {monty.__version__}, "
        f"CPython {platform.python_version()}, Linux {platform.release()}, {os.cpu_count()} cores."
    )
    for isolation in [options.isolation] if options.isolation else ["namespaces", "landlock"]:
        try:
            asyncio.run(compare(isolation, options.rounds, options.words))
        except sandcell.IsolationError as error:
            print(error)


if __name__ == "__main__":
    main()
