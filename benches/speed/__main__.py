"""Times each row beside its peer, in turns, and then shows how cost grows with the work."""

import argparse
import asyncio
import os
import platform

import chart
import checking
import footprint
import jobs
import latency
import pydantic_monty as monty
import scaling

import sandcell

CONTESTS = [
    latency.one_plus_one,
    latency.one_plus_one_async,
    latency.blocking_call,
    latency.async_call,
    latency.gathered_calls,
    latency.many_rows,
    latency.open_a_spare,
    latency.open_back_to_back,
    checking.type_check,
    jobs.fan_out,
    jobs.reconciliation,
    jobs.cpu_loop,
    jobs.flights,
    jobs.million_rows,
    footprint.idle_sessions,
    footprint.command,
]
PARTS = [contest.__name__ for contest in CONTESTS] + ["scaling"]


def show(amount, unit):
    if unit == "B":
        return f"{amount / 2**20:,.2f} MiB"
    return f"{amount * 1e6:.1f} µs" if abs(amount) < 1e-3 else f"{amount * 1e3:,.2f} ms"


def line(name, *cells):
    print(f"{name:<53}" + "".join(f"{cell:>13}" for cell in cells), flush=True)


async def compare(isolation, rounds, parts):
    rows = []
    line(f"\n{isolation:<53}", "median", "p99", "peer's", "p99", "ratio", "at most")
    for contest in (it for it in CONTESTS if it.__name__ in parts):
        for row in await contest(isolation, rounds):
            figures = [show(amount, row.unit) for amount in (*row.ours, *row.theirs)]
            target = show(row.target, "B") if row.unit == "B" else str(row.target)
            verdict = f"  {row.peer}{'' if row.holds else '; MISSED'}"
            line(row.name, *figures, f"{row.ratio:.3f}", target, f"{verdict:<11}")
            rows.append(row)
    if "scaling" in parts:
        line(f"\n{isolation + ', scaling':<53}", "usual", "tenfold", "growth")
        async for name, usual, unit, small, large in scaling.growth(isolation, rounds):
            line(f"{usual:,} {name}", show(small, unit), show(large, unit), f"{large / small:.1f}")
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isolation", choices=["namespaces", "landlock"])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--chart", metavar="FILE.svg", help="draw the ratios")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS)
    )
    options = parser.parse_args()
    print(
        f"sandcell {sandcell.__version__}, Monty {monty.__version__}, "
        f"CPython {platform.python_version()}, Linux {platform.release()}, {os.cpu_count()} cores."
    )
    results = {}
    for isolation in [options.isolation] if options.isolation else ["namespaces", "landlock"]:
        try:
            results[isolation] = asyncio.run(compare(isolation, options.rounds, options.only))
        except sandcell.IsolationError as error:
            print(error)
    if options.chart:
        chart.draw(results, options.chart)


if __name__ == "__main__":
    main()
