"""Which sellers were charged the wrong amount? 6,412 refunds against a ledger of 2,000 sellers.

The script reads three exports and writes a fourth. A model would read one line of all that.
"""

import argparse
import csv
import random
import tempfile
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import sandcell

SCRIPT = Path(__file__).with_name("script.py").read_text()

REFUNDS, SELLERS, DISCREPANCIES = 6_412, 2_000, 23
CHARGEABLE = ["DAMAGED", "NOT_AS_DESCRIBED", "WRONG_ITEM", "NEVER_SHIPPED"]
WAIVED = ["CHANGED_MIND", "CARRIER_LOSS", "CARRIER_DELAY", "DUPLICATE", "FRAUD", "GOODWILL", "TAX"]


def write_exports(folder: Path, seed: int = 0) -> None:
    """Write refunds, their reason codes, and a ledger that is wrong for a few sellers."""
    rng = random.Random(seed)
    reasons = dict.fromkeys(CHARGEABLE, "yes") | dict.fromkeys(WAIVED, "no")
    charged = {f"S{number:04}": Decimal("0.00") for number in range(1, SELLERS + 1)}
    sellers, codes = list(charged), list(reasons)

    def some_money() -> Decimal:
        return Decimal(rng.randint(100, 25_000)).scaleb(-2)

    refunds = []
    for number in range(1, REFUNDS + 1):
        seller, code, amount = rng.choice(sellers), rng.choice(codes), some_money()
        refunds.append((f"R{number:05}", seller, code, amount, "EUR"))
        if code in CHARGEABLE:
            charged[seller] += amount

    for seller in rng.sample(sellers, DISCREPANCIES):
        error = some_money()
        charged[seller] += rng.choice([error, -error]) if error <= charged[seller] else error

    ledger = [(seller, amount, "EUR") for seller, amount in charged.items()]
    write_csv(folder / "reasons.csv", "reason_code chargeable", reasons.items())
    write_csv(folder / "refunds.csv", "refund_id seller_id reason_code amount currency", refunds)
    write_csv(folder / "ledger.csv", "seller_id charged currency", ledger)


def write_csv(path: Path, header: str, rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def main(out: Path) -> None:
    with tempfile.TemporaryDirectory() as exports:
        write_exports(Path(exports))
        result = sandcell.run(SCRIPT, policy=sandcell.Policy(mounts={"data": exports}))

    print(result.stdout, end="")
    result.save(out)
    print(f"Saved discrepancies.csv in {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default="out/reconciliation", help="folder for the results"
    )
    main(parser.parse_args().out)
