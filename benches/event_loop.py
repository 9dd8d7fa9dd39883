"""Measures how long an async session holds up its event loop while a large value crosses.

Usage: python benches/event_loop.py
"""

import asyncio
import statistics
import time

from pydantic import BaseModel

import sandcell

ROUNDS = 5
COUNT = 1_000_000
DICTS = f"[{{'id': n}} for n in range({COUNT})]"


class Batch(BaseModel):
    rows: list[dict]


async def take_rows(rows: list[dict]) -> int:
    return len(rows)


async def take_batch(batch: Batch) -> int:
    return len(batch.rows)


async def longest_gap(work):
    """The longest time between two ticks of a task that wakes every millisecond."""
    task, longest = asyncio.create_task(work), 0.0
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - start)
    task.result()
    return longest


async def main():
    rows = [{"id": n} for n in range(COUNT)]

    async def give_rows():
        return rows

    jobs = {
        "a million dicts as inputs": ("len(rows)", {"rows": rows}),
        "as a last value": (DICTS, {}),
        "as a tool's result": ("len(await give_rows())", {}),
        "for a `list[dict]` parameter": (f"await take_rows({DICTS})", {}),
        "inside a Pydantic model": (f"await take_batch({{'rows': {DICTS}}})", {}),
        "a million lists as a last value": (f"[[n] for n in range({COUNT})]", {}),
        "one `bytes` of 100 MiB as a last value": ("bytes(100 << 20)", {}),
    }
    print(f"The longest gap of the loop, in ms. Medians of {ROUNDS}.")
    async with sandcell.AsyncPool() as pool:
        for title, (script, inputs) in jobs.items():
            gaps = []
            for _ in range(ROUNDS):
                tools = [give_rows, take_rows, take_batch]
                async with pool.session(tools=tools) as session:
                    gaps.append(await longest_gap(session.run(script, inputs=inputs)))
            print(f"| {title} | {statistics.median(gaps) * 1000:.0f} |")


if __name__ == "__main__":
    asyncio.run(main())
