"""The amounts in proposals, and their sums. An amount is an argument that a rule bounds."""

import functools
from collections.abc import Collection, Iterable, Mapping
from decimal import MAX_PREC, Context, Decimal

from sandcell._base.text import inert, quantity
from sandcell._records.proposals import Proposal

_EXACT = Context(prec=MAX_PREC)
# A ceiling refuses an amount of more than 400 digits, so a longer number is none.
_TOO_LARGE, _MAX_EXPONENT = 10**800, 800


def number(value: object) -> Decimal | None:
    """The value as it was written, if it is a finite number."""
    if type(value) is float:
        value = Decimal(repr(value))
    elif type(value) is int and abs(value) < _TOO_LARGE:
        value = Decimal(value)
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < _MAX_EXPONENT:
        return value
    return None


def of(bounded: Collection[str], arguments: Mapping[str, object]) -> dict[str, Decimal]:
    """The numbers among the arguments with these names."""
    numbers = ((name, number(value)) for name, value in arguments.items() if name in bounded)
    return {name: amount for name, amount in numbers if amount is not None}


def totals(proposals: Iterable[Proposal]) -> list[str]:
    """A line for each tool, such as `23 proposals to refund: cents 104,500 in all`."""
    by_tool: dict[str, list[dict[str, Decimal]]] = {}
    for it in proposals:
        by_tool.setdefault(it.tool, []).append(of(it._native.bounded_arguments(), it.arguments))
    return [_total(tool, amounts) for tool, amounts in by_tool.items()]


def _total(tool: str, amounts: list[dict[str, Decimal]]) -> str:
    sums = []
    for name in dict.fromkeys(name for each in amounts for name in each):
        values = [each[name] for each in amounts if name in each]
        net, size = _sum(values), _sum(it.copy_abs() for it in values)
        unsigned = "" if net == size else f" ({size:,f} without signs)"
        sums.append(f"{name} {net:,f} in all{unsigned}")
    count = f"{quantity(len(amounts), 'proposal')} to {tool}"
    return inert(f"{count}: {', '.join(sums)}" if sums else count)


def _sum(values: Iterable[Decimal]) -> Decimal:
    return functools.reduce(_EXACT.add, values, Decimal())
