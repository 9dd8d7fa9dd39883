"""Who missed the availability target? 45 tool calls and 1,680 rows become three short lines.

Three scripts share one session, so the rows stay in its variables and never reach a model.
"""

import argparse
import asyncio
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sandcell

SCRIPTS = [path.read_text() for path in sorted(Path(__file__).with_name("scripts").glob("*.py"))]

LATENCY = 0.05
MONDAY = datetime(2026, 8, 10, tzinfo=UTC)
CUSTOMERS = [f"C{number:02}" for number in range(1, 41)]
OUTAGES = {"C07", "C18", "C23", "C31"}
TICKETS = [
    {"id": "T-101", "customer": "C07", "status": "open", "subject": "Gateway timeouts"},
    {"id": "T-102", "customer": "C12", "status": "open", "subject": "Invoice address"},
    {"id": "T-103", "customer": "C18", "status": "closed", "subject": "Errors after a deploy"},
    {"id": "T-104", "customer": "C23", "status": "open", "subject": "Uploads fail"},
    {"id": "T-105", "customer": "C23", "status": "open", "subject": "Request for a credit"},
]


def simulate_week(customer: str) -> list[dict]:
    rng = random.Random(customer)
    outage = rng.randrange(42) if customer in OUTAGES else None
    rows = []
    for window in range(42):
        requests = rng.randint(5_000, 20_000)
        failed = requests // 5 if window == outage else rng.randint(0, 4)
        start = MONDAY + timedelta(hours=4 * window)
        rows.append({"start": start, "requests": requests, "failed": failed})
    return rows


COUNTS = {customer: simulate_week(customer) for customer in CUSTOMERS}


async def list_customers() -> list[str]:
    """The id of every customer."""
    await asyncio.sleep(LATENCY)
    return CUSTOMERS


async def request_counts(customer: str) -> list[dict]:
    """Last week in four-hour windows, each with `start`, `requests` and `failed`."""
    await asyncio.sleep(LATENCY)
    return COUNTS[customer]


async def list_tickets(customer: str) -> list[dict]:
    """A customer's support tickets, each with `id`, `status` and `subject`."""
    await asyncio.sleep(LATENCY)
    return [ticket for ticket in TICKETS if ticket["customer"] == customer]


TOOLS = [list_customers, request_counts, list_tickets]


async def main(out: Path) -> None:
    async with sandcell.AsyncPool() as pool, pool.session(tools=TOOLS) as session:
        results = [await session.run(script) for script in SCRIPTS]

    summary = "".join(result.stdout for result in results)
    calls = sum(len(result.calls) for result in results)
    print(summary)

    out.mkdir(parents=True, exist_ok=True)
    (out / "summary.txt").write_text(summary)
    print(f"{calls} tool calls. Saved summary.txt in {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/fanout", help="folder for the results")
    asyncio.run(main(parser.parse_args().out))
