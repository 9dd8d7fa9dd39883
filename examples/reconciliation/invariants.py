"""What must be true of any right answer, whichever program produced it."""

import csv
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

import sandcell


@dataclass(frozen=True)
class Books:
    """What the host knows from its own accounts, without reading the exports."""

    sellers: frozenset[str]
    total_due: Decimal
    total_charged: Decimal
    currency: str

    def verify(self, result: sandcell.Result) -> None:
        """Raise, in words that tell a model where to look, unless all four invariants hold."""
        if "discrepancies.csv" not in result.files:
            raise ValueError("write the sellers that disagree to out/discrepancies.csv")
        rows = list(csv.DictReader(result.files["discrepancies.csv"].read_text().splitlines()))
        sellers = Counter(row["seller_id"] for row in rows)

        if repeated := [seller for seller, count in sellers.items() if count > 1]:
            raise ValueError(f"these sellers appear more than once: {repeated[:5]}")
        if unknown := [seller for seller in sellers if seller not in self.sellers]:
            raise ValueError(f"these sellers are not in the ledger: {unknown[:5]}")
        found = sum(Decimal(row["difference"]) for row in rows)
        if found != (expected := self.total_charged - self.total_due):
            raise ValueError(
                f"the differences add up to {found:,.2f}, but the grand totals differ by "
                f"{expected:,.2f}. Were rows lost in a join, or amounts read as text?"
            )
        if other := {row["currency"] for row in rows} - {self.currency}:
            raise ValueError(f"the currency must be {self.currency}, not {sorted(other)}")
