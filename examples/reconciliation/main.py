"""Which sellers were charged the wrong amount? 6,412 refunds against a ledger of 2,000 sellers.

The script reads three exports and writes a fourth. A model would read one line of all that. The
host checks the answer before it is released, and so catches a script that is wrong without a sign.
The run also stages the corrections, under a stored daily total, so a retry posts nothing twice.
"""

import argparse
import csv
import random
import shlex
import tempfile
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from invariants import Books
from ledger import correct

import sandcell

SCRIPT = Path(__file__).with_name("script.py").read_text()
NAIVE_SCRIPT = Path(__file__).with_name("naive.py").read_text()
CORRECTIONS = Path(__file__).with_name("corrections.py").read_text()
QUIRKS = ["trailing spaces in some ids", "decimal commas"]

# No correction passes 250 EUR either way, nor a day's 5,000, and each seller gets one a week.
RULE = sandcell.Rule(
    "stage",
    max={"amount": 250},
    max_total={"amount": 5_000},
    per="day",
    zone="Europe/Berlin",
    unique=["week", "seller"],
    signed=True,
)

REFUNDS, SELLERS, DISCREPANCIES = 6_412, 2_000, 23
CHARGEABLE = ["DAMAGED", "NOT_AS_DESCRIBED", "WRONG_ITEM", "NEVER_SHIPPED"]
WAIVED = ["CHANGED_MIND", "CARRIER_LOSS", "CARRIER_DELAY", "DUPLICATE", "FRAUD", "GOODWILL", "TAX"]


def write_exports(folder: Path, seed: int = 0, quirk: str | None = None) -> Books:
    """Write refunds, their reason codes, and a ledger that is wrong for a few sellers."""
    rng = random.Random(seed)
    reasons = dict.fromkeys(CHARGEABLE, "yes") | dict.fromkeys(WAIVED, "no")
    charged = {f"S{number:04}": Decimal("0.00") for number in range(1, SELLERS + 1)}
    sellers, codes = list(charged), list(reasons)

    def some_money() -> Decimal:
        return Decimal(rng.randint(100, 25_000)).scaleb(-2)

    def written(amount: Decimal) -> str:
        return str(amount).replace(".", "," if quirk == QUIRKS[1] else ".")

    refunds = []
    for number in range(1, REFUNDS + 1):
        seller, code, amount = rng.choice(sellers), rng.choice(codes), some_money()
        padding = " " if quirk == QUIRKS[0] and number % 50 == 0 else ""
        refunds.append((f"R{number:05}", seller + padding, code, written(amount), "EUR"))
        if code in CHARGEABLE:
            charged[seller] += amount

    total_due = sum(charged.values())
    for seller in rng.sample(sellers, DISCREPANCIES):
        error = some_money()
        charged[seller] += rng.choice([error, -error]) if error <= charged[seller] else error

    ledger = [(seller, written(amount), "EUR") for seller, amount in charged.items()]
    write_csv(folder / "reasons.csv", "reason_code chargeable", reasons.items())
    write_csv(folder / "refunds.csv", "refund_id seller_id reason_code amount currency", refunds)
    write_csv(folder / "ledger.csv", "seller_id charged currency", ledger)
    return Books(frozenset(sellers), total_due, sum(charged.values()), "EUR")


def write_csv(path: Path, header: str, rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def reconcile(script: str, quirk: str | None = None) -> sandcell.Result:
    with tempfile.TemporaryDirectory() as exports:
        books = write_exports(Path(exports), quirk=quirk)
        policy = sandcell.Policy(mounts={"data": exports})
        return sandcell.run(script, policy=policy, verify=books.verify)


def weekly_job(store: sandcell.Store, week: str, out: Path) -> None:
    """Reconcile, and stage the corrections. They are released only if the check passes."""
    with tempfile.TemporaryDirectory() as exports, sandcell.Pool(store=store) as pool:
        books = write_exports(Path(exports))
        policy = sandcell.Policy(mounts={"data": exports}, rules={"correct": RULE})
        budget = store.budget("corrections")
        with pool.session(tools=[correct], policy=policy, budget=budget) as session:
            result = session.run(SCRIPT + CORRECTIONS, inputs={"week": week}, verify=books.verify)
    result.save(out)
    print(result.stdout, end="")
    print(f"Counted today: {budget.spent('correct', 'amount'):,.2f} of 5,000 EUR")


def main(out: Path) -> None:
    weekly_job(sandcell.Store(out / "runs.db"), "2026-W36", out)
    print("\nThe same job again, as after a crash:")
    weekly_job(sandcell.Store(out / "runs.db"), "2026-W36", out)

    report, store, tools = (
        shlex.quote(str(path))
        for path in (
            out / "discrepancies.csv",
            out / "runs.db",
            Path(__file__).parent / "ledger.py",
        )
    )
    print(f"\nSaved discrepancies.csv in {out}")
    print(f"  To see where it came from: sandcell runs trace {report} --store {store}")
    print(f"  To decide the corrections: sandcell ui --store {store} --tools {tools}")

    for quirk in QUIRKS:
        print(f"\nWith {quirk}:")
        for name, script in (("naive.py", NAIVE_SCRIPT), ("script.py", SCRIPT)):
            try:
                print(f"  {name}: {reconcile(script, quirk).stdout}", end="")
            except sandcell.Rejected as rejection:
                print(f"  {name}: {rejection.result.stdout}    {rejection}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default="out/reconciliation", help="folder for the results"
    )
    main(parser.parse_args().out)
