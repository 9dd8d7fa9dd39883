"""What has been spent against the rules' totals."""

from __future__ import annotations

from decimal import Decimal
from typing import Self

from sandcell import _native as native
from sandcell._base.errors import UsageError


class Budget:
    """What has been spent against `max_total`, `max_calls` and `unique`. Sessions given one share
    it. `Budget()` ends with the process, and `store.budget(name)` outlasts it."""

    def __init__(self) -> None:
        self._native = native.Budget()

    def spent(self, tool: str, argument: str | None = None) -> int | Decimal:
        """The sum of a bounded argument over the tool's calls, or without one, their number.

        It covers the present day, week or month if the rule of the tool's latest call had one.
        Calls that are staged or wait for a person count too.
        """
        if not (isinstance(tool, str) and isinstance(argument, str | None)):
            example = 'such as spent("refund", "amount")'
            raise UsageError(f"spent takes the names of a tool and an argument, {example}")
        text = self._native.spent(tool, argument)
        return int(text) if text.isdigit() else Decimal(text)

    @classmethod
    def _wrap(cls, budget: native.Budget) -> Self:
        wrapper = cls.__new__(cls)
        wrapper._native = budget
        return wrapper

    def __repr__(self) -> str:
        name = self._native.name()
        return "<Budget in memory>" if name is None else f"<Budget {name!r} in a store>"
