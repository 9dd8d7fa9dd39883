"""What a script may do with one tool."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from decimal import Decimal
from types import MappingProxyType
from typing import Literal, Self, TypeAlias

from sandcell import _native as native
from sandcell._base.errors import PolicyError
from sandcell._base.policy.checks import as_items, as_number, as_text, as_texts, wrong_type
from sandcell._base.policy.value import Value

Mode: TypeAlias = Literal["allow", "ask", "stage", "deny"]
Period: TypeAlias = Literal["day", "week", "month"]


class Rule(Value):
    """A tool's mode and ceilings.

    Attributes:
        mode: `"allow"`, `"ask"`, `"stage"` or `"deny"`.
        max: The most that each of these arguments may be in one call.
        max_total: The most that each of these arguments may add up to.
        max_calls: The most calls.
        per: With `"day"`, `"week"` or `"month"`, sums and counts start again at midnight. Weeks
            begin on Monday.
        zone: The time zone of that midnight, such as `"Europe/Berlin"`.
        unique: Arguments whose values may occur together in only one call that the budget counts.
        signed: Whether amounts may be negative. Ceilings then bound their size, so 5 and -5 take 10
            from a total.

    Sums and counts are kept for each tool, also under a glob, over all sessions that share a
    `Budget`. Arithmetic is exact and decimal, so ten calls of 0.1 fit in 1. A bounded argument that
    is missing, negative, not finite or not a number is refused.

    `unique` never starts again, so add a date or a week to its arguments if a call may recur. It
    compares validated values, with their defaults: `5` and `5.0` are the same, and so are two dicts
    in different orders, and one instant in two time zones. Text must match exactly, so have the
    tool's type strip it or set its case if that may vary.

    Ceilings apply in all modes, to the validated arguments, in the order in which the script makes
    its calls, and before anyone is asked. A call that runs counts even if it fails or its run is
    rolled back. One that the approver refuses does not. A staged call counts until its run is
    discarded or its proposal is rejected or goes stale. It counts in the period in which it was
    staged.

    When a session opens, a ceiling or `unique` on an argument that the tool lacks is an error, and
    so is a key that is a near miss of a tool's name. Other rules for absent tools are ignored.
    """

    mode: Mode
    max: Mapping[str, float | Decimal]
    max_total: Mapping[str, float | Decimal]
    max_calls: int | None
    per: Period | None
    zone: str
    unique: tuple[str, ...]
    signed: bool

    _fields = tuple(__annotations__)  # Those above.
    _defaults = MappingProxyType({"zone": "UTC", "signed": False})
    _native: native.Rule

    def __init__(
        self,
        mode: Mode,
        *,
        max: Mapping[str, float | Decimal] | None = None,
        max_total: Mapping[str, float | Decimal] | None = None,
        max_calls: int | None = None,
        per: Period | None = None,
        zone: str = "UTC",
        unique: Iterable[str] | None = None,
        signed: bool = False,
    ) -> None:
        if max_calls is not None and (type(max_calls) is not int or not 0 <= max_calls < 2**64):
            raise PolicyError(f"max_calls must be a whole number, 0 or more, not {max_calls!r}")
        if not isinstance(zone, str):
            raise wrong_type("zone", 'a name such as "Europe/Berlin"', zone)
        if per is None and zone != "UTC":
            raise PolicyError('zone says when a period begins, so it needs a per, such as "day"')
        if not isinstance(signed, bool):
            raise wrong_type("signed", "True or False", signed)
        given = (
            as_text(mode, "a rule's mode"),
            _ceilings(max, "max"),
            _ceilings(max_total, "max_total"),
            max_calls,
            None if per is None else as_text(per, "per"),
            zone,
            []
            if unique is None
            else as_texts(unique, "unique", '["invoice"]', "an entry of unique"),
            signed,
        )
        # A policy checks that the fields make sense together.
        checked = native.Policy(None, None, None, None, {"*": native.Rule(given)}, {})
        self._fill(checked.rules()["*"])

    def _fill(self, rule: native.Rule) -> Self:
        mode, each, total, calls, per, zone, unique, signed = rule.data()
        values = mode, _amounts(each), _amounts(total), calls, per, zone, tuple(unique), signed
        vars(self).update(zip(self._fields, values, strict=True), _native=rule)
        return self

    def __eq__(self, other: object) -> bool:
        # A rule that combines others may have totals for more periods than its fields show.
        return isinstance(other, Rule) and self._native == other._native

    __hash__ = Value.__hash__


def _ceilings(ceilings: object, kind: str) -> dict[str, str]:
    items = [] if ceilings is None else as_items(ceilings, kind, '{"amount": 100}')
    return {argument: as_number(most, f"{kind} for {argument!r}") for argument, most in items}


def _amounts(ceilings: dict[str, str]) -> Mapping[str, float | Decimal]:
    return MappingProxyType({argument: _amount(text) for argument, text in ceilings.items()})


def _amount(text: str) -> float | Decimal:
    if text.isdigit():
        return int(text)
    if repr(float(text)) == text:
        return float(text)
    return Decimal(text)
