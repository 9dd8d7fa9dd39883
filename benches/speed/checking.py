"""The type check of 20 lines, beside Monty's. Each time is that of the whole checked run."""

import asyncio
import itertools
from collections import defaultdict
from functools import partial
from typing import TypedDict

import contest
import pydantic_monty as monty
from contest import expect, summary, timed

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
PLACES = {0: "type check, first script", 99: "type check, hundredth script"}


async def type_check(isolation, rounds):
    def run_ours(script):
        result = ours.run(script)
        expect("without being checked" in result.text, False)
        return result.value

    def run_theirs(script):
        return theirs.feed_run(script, external_lookup=TOOLS)

    times, sides = defaultdict(list), (run_ours, run_theirs)
    with sandcell.Pool(isolation=isolation) as pool, monty.Monty() as workers:
        for _ in range(rounds):
            with (
                pool.session(tools=TOOLS, type_check=True) as ours,
                workers.checkout(type_check=True, type_check_stubs=STUBS) as theirs,
            ):
                # As when a model writes the first script.
                await asyncio.sleep(0.2)
                for number, run in itertools.product(range(100), sides):
                    if number in PLACES:
                        script = SCRIPT.replace("#", str(number))
                        times[number, run].append(await timed(partial(run, script), 9)())
                    else:
                        # Short ones, since Monty checks all earlier scripts again with each.
                        run(f"seen_{number} = len(list_customers())")
    return [
        contest.Row(name, "Monty", 0.3, *(summary(times[number, run]) for run in sides))
        for number, name in PLACES.items()
    ]
