"""Times the type check of 20 lines beside Monty's, at a session's first and hundredth script.

A check's time is that of a checked run less that of the same run in an unchecked session.

Usage: python benches/check.py [--isolation MODE] [--sessions N]
"""

import argparse
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack
from typing import TypedDict

# Without it Monty retries the import on every call, and is several times slower than it can be.
import opentelemetry.trace  # noqa: F401
import pydantic_monty as monty

import sandcell


class Row(TypedDict):
    hour: int
    requests: int
    failed: int


def list_customers() -> list[str]:
    return ["acme", "globex"]


def request_counts(customer: str, days: int = 7) -> list[Row]:
    return [{"hour": hour, "requests": 1000, "failed": hour} for hour in range(days)]


TOOLS = {"list_customers": list_customers, "request_counts": request_counts}
STUBS = """
from typing import TypedDict
class Row(TypedDict):
    hour: int
    requests: int
    failed: int
def list_customers() -> list[str]: ...
def request_counts(customer: str, days: int = 7) -> list[Row]: ...
"""
SCRIPT = """\
target_# = 0.999
customers_# = list_customers()
weeks_# = [request_counts(customer, days=7) for customer in customers_#]
def availability_#(rows):
    failed = sum(row["failed"] for row in rows)
    return 1 - failed / sum(row["requests"] for row in rows)
scores_# = {}
for customer, week in zip(customers_#, weeks_#):
    scores_#[customer] = availability_#(week)
missed_# = [name for name, score in scores_#.items() if score < target_#]
lines_# = []
for index, week in enumerate(weeks_#):
    worst = max(week, key=lambda row: row["failed"])
    if worst["failed"] > 3:
        lines_#.append(f"{customers_#[index]}: hour {worst['hour']}")
busy_# = [row for week in weeks_# for row in week if row["requests"] > 500]
hours_# = sorted({row["hour"] for row in busy_#})
report_# = {"missed": missed_#, "lines": lines_#}
count_# = len(report_#["missed"])
count_# + len(hours_#)
"""
PLACES = {0: "first script", 99: "hundredth script"}


def timed(run, number):
    script = SCRIPT.replace("#", str(number))
    start = time.perf_counter()
    assert run(script) == 9
    return (time.perf_counter() - start) * 1000


def runner(stack, pool, checked):
    if isinstance(pool, monty.Monty):
        stubs = STUBS if checked else None
        theirs = stack.enter_context(pool.checkout(type_check=checked, type_check_stubs=stubs))
        return lambda script: theirs.feed_run(script, external_lookup=TOOLS)
    ours = stack.enter_context(pool.session(tools=TOOLS, type_check=checked))

    def run(script):
        result = ours.run(script)
        assert "without being checked" not in result.text
        return result.value

    return run


def compare(pools, sessions):
    times = defaultdict(list)
    for _ in range(sessions):
        with ExitStack() as stack:
            sides = [(name, checked) for name in pools for checked in (False, True)]
            runs = {side: runner(stack, pools[side[0]], side[1]) for side in sides}
            # So that no side is timed while a spare is being made.
            time.sleep(0.2)
            for number in range(100):
                for side, run in runs.items():
                    if number in PLACES:
                        times[number, *side].append(timed(run, number))
                    else:
                        # Short ones, since Monty checks all earlier scripts again with each.
                        run(f"seen_{number} = len(list_customers())")
    medians = {key: statistics.median(it) for key, it in times.items()}

    print(f"{'':<18}{'sandcell':>12}{'Monty':>12}{'ratio':>8}")
    for number, place in PLACES.items():
        ours, theirs = (medians[number, it, True] - medians[number, it, False] for it in pools)
        print(f"{place:<18}{ours:>9.2f} ms{theirs:>9.2f} ms{ours / theirs:>8.2f}")


def scale(pool):
    for copies in (1, 10):
        # The last line's mistake keeps it from running, and calls for the thorough passes.
        script = "".join(SCRIPT.replace("#", str(number)) for number in range(copies)) + "missing"
        times = []
        with pool.session(tools=TOOLS, type_check=True) as session:
            for _ in range(7):
                start = time.perf_counter()
                error = session.run(script, raise_on_error=False).error
                times.append((time.perf_counter() - start) * 1000)
                assert isinstance(error, sandcell.TypeCheckError)
        print(f"refusing {20 * copies:>5} lines {statistics.median(times):>8.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isolation", default="auto")
    parser.add_argument("--sessions", type=int, default=9)
    options = parser.parse_args()
    with sandcell.Pool(isolation=options.isolation) as ours, monty.Monty(max_processes=2) as theirs:
        compare({"sandcell": ours, "Monty": theirs}, options.sessions)
        scale(ours)


if __name__ == "__main__":
    main()
