"""Times each row beside its peer, in turns, and then shows how cost grows with the work."""

import argparse
import asyncio
import os
import platform
import re
from pathlib import Path

import agents
import checking
import container
import conversations
import footprint
import jobs
import latency
import load
import pauses
import pydantic_monty as monty
import recording
import report
import scaling

import sandcell

CONTESTS = [
    agents.twenty_lines,
    agents.first_scripts,
    load.active_sessions,
    load.paced_sessions,
    load.idle_host,
    latency.one_plus_one,
    latency.one_plus_one_async,
    agents.one_plus_one_paused,
    latency.blocking_call,
    latency.async_call,
    latency.gathered_calls,
    latency.many_rows,
    latency.open_a_spare,
    latency.open_back_to_back,
    container.first_result,
    checking.type_check,
    jobs.fan_out,
    recording.fan_out_in_postgres,
    jobs.reconciliation,
    jobs.recorded_reconciliation,
    jobs.cpu_loop,
    jobs.flights,
    jobs.million_rows,
    conversations.save_and_restore,
    conversations.flights_conversation,
    pauses.pause,
    pauses.resume,
    pauses.journal,
    footprint.idle_sessions,
    footprint.command,
]
PARTS = [contest.__name__ for contest in CONTESTS] + ["scaling"]


def line(name, *cells):
    print(f"{name:<66}" + "".join(f"{cell:>13}" for cell in cells), flush=True)


async def compare(isolation, options):
    line(f"\n{isolation:<66}", "median", "p99", "peer's", "p99", "ratio")
    for contest in (it for it in CONTESTS if it.__name__ in options.only):
        for row in await contest(isolation, options.rounds):
            figures = [report.show(amount, row.unit) for amount in (*row.ours, *row.theirs)]
            line(row.name, *figures, f"{row.ratio:.3f}", f"  {row.peer:<11}")
            if options.update_docs:
                report.record_row(isolation, row)
    if "scaling" in options.only:
        line(f"\n{isolation + ', scaling':<66}", "usual", "tenfold", "growth")
        async for work, usual, unit, small, large in scaling.growth(isolation, options.rounds):
            name, cost = f"{usual:,} {work}", report.show(small, unit)
            line(name, cost, report.show(large, unit), f"{large / small:.1f}")
            if options.update_docs:
                report.record_growth(isolation, name, cost, large / small)


def machine():
    linux = ".".join(platform.release().split(".")[:2])
    processor = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"Monty {monty.__version__}, CPython {platform.python_version()} and Linux {linux}, "
        f"on {os.cpu_count()} cores ({processor[1] if processor else platform.machine()})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isolation", choices=["namespaces", "landlock"])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument(
        "--update-docs", action="store_true", help="put the figures in the manual and the README"
    )
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS)
    )
    options = parser.parse_args()
    print(f"sandcell {sandcell.__version__}, {machine()}.")
    for isolation in [options.isolation] if options.isolation else ["namespaces", "landlock"]:
        try:
            asyncio.run(compare(isolation, options))
        except sandcell.IsolationError as error:
            print(error)
    if options.update_docs:
        earlier = report.record_machine(machine())
        if options.only == PARTS and not options.isolation:
            for heading, name in earlier:
                print(f"Left from an earlier run, under {heading.lstrip('# ')!r}: {name}")
        report.record_headlines()
        report.redraw()


if __name__ == "__main__":
    main()
