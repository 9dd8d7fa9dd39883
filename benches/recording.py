"""Times the fan-out example with a store and without, interleaved, and prints the difference.

Usage: python benches/recording.py [--rounds N] [--latency SECONDS] [--folder DIR]
"""

import argparse
import asyncio
import importlib.util
import statistics
import tempfile
import time
from pathlib import Path

import sandcell

EXAMPLE = Path(__file__).parent.parent / "examples" / "fanout" / "main.py"
WARM_UP = 3

spec = importlib.util.spec_from_file_location("fanout", EXAMPLE)
fanout = importlib.util.module_from_spec(spec)
spec.loader.exec_module(fanout)


async def once(pool: sandcell.AsyncPool) -> float:
    start = time.perf_counter()
    async with pool.session(tools=fanout.TOOLS) as session:
        for script in fanout.SCRIPTS:
            await session.run(script)
    return time.perf_counter() - start


async def main(rounds: int, path: Path) -> None:
    store = sandcell.Store(path)
    async with sandcell.AsyncPool() as bare, sandcell.AsyncPool(store=store) as recording:
        times = {bare: [], recording: []}
        for turn in range(WARM_UP + rounds):
            for pool in (bare, recording) if turn % 2 else (recording, bare):
                times[pool].append(await once(pool))
    assert len(store.runs(limit=None)) == (WARM_UP + rounds) * len(fanout.SCRIPTS)

    without, with_store = (statistics.median(it[WARM_UP:]) * 1000 for it in times.values())
    print(f"median of {rounds} rounds, tools taking {fanout.LATENCY * 1000:g} ms")
    print(f"no store  {without:8.1f} ms")
    print(f"store     {with_store:8.1f} ms  {with_store / without - 1:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--latency", type=float, default=fanout.LATENCY, help="of each tool")
    parser.add_argument("--folder", default=".", help="on the disk to measure")
    options = parser.parse_args()
    fanout.LATENCY = options.latency
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        asyncio.run(main(options.rounds, Path(folder, "runs.db")))
