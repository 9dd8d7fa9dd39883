"""Dates, times, durations, decimals and UUIDs, in forms that any language can read.

Times are ISO 8601 with RFC 9557 suffixes, each optional, in this order:

    [Europe/Berlin]    the zone, or
    [_name=434554]     a fixed offset's name, as hexadecimal UTF-8, since a suffix is alphanumeric
    [_fold=1]          the second of two equal wall times
"""

import re
import sys
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Any, TypeVar

from . import _zones
from ._forms import Lowered, exactly, fields, refusal, require

Clock = TypeVar("Clock", datetime, time)

_SUFFIXES = r"(?:\[([^]=]+)\]|\[_name=([0-9a-f]*)\])?(\[_fold=1\])?"
_DECIMAL = r"[-+]?(?:[0-9]++(?:\.[0-9]++)?(?:[Ee][-+]?[0-9]{1,9})?|Infinity|s?NaN[0-9]*+)"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
# A few bytes of exponent would otherwise become gigabytes in `int(value)` or in formatting.
_MAX_EXPONENT = 999_999


def lower(obj: object) -> Lowered | None:
    """Lower a subclass, or the first value of a type whose module is not imported here."""
    for module, name, lowerer in _LAZY_TYPES:
        if cls := getattr(sys.modules.get(module), name, None):
            LOWERERS[cls] = lowerer
    for cls in type(obj).__mro__:
        if cls in LOWERERS:
            return LOWERERS[cls](obj)
    return None


def _lower_date(value: date) -> Lowered:
    return "date", date.isoformat(value)


def _lower_time(value: time) -> Lowered:
    return "time", time.isoformat(value) + _suffixes(value)


def _lower_datetime(value: datetime) -> Lowered:
    return "datetime", datetime.isoformat(value) + _suffixes(value)


def _suffixes(value: datetime | time) -> str:
    fold = "[_fold=1]" if value.fold else ""
    zone = value.tzinfo
    if zone is None or zone is UTC:
        return fold
    if key := _zones.name_of(zone):
        return f"[{key}]{fold}"
    offset, name = value.utcoffset(), value.tzname()
    if offset is None or name is None or name == timezone(offset).tzname(None):
        return fold
    return f"[_name={name.encode(errors='surrogatepass').hex()}]{fold}"


def _lower_timedelta(value: timedelta) -> Lowered:
    return "timedelta", (value.days, value.seconds, value.microseconds)


def _lower_decimal(value: Any) -> Lowered:
    if abs(value.adjusted()) > _MAX_EXPONENT:
        raise refusal(value, f"its exponent is past {_MAX_EXPONENT:,}; send str(value) instead")
    return "decimal", sys.modules["decimal"].Decimal.__str__(value)


def _lower_uuid(value: object) -> Lowered:
    return "uuid", sys.modules["uuid"].UUID.__str__(value)


def _lift_date(payload: object) -> date:
    return date.fromisoformat(exactly(str, payload))


def _lift_time(payload: object) -> time:
    return _lift_clock(time, exactly(str, payload))


def _lift_datetime(payload: object) -> datetime:
    return _lift_clock(datetime, exactly(str, payload))


def _lift_clock(cls: type[Clock], text: str) -> Clock:
    stamp, bracket, rest = text.partition("[")
    stated = cls.fromisoformat(stamp)
    if not bracket:
        return stated
    suffixes = re.fullmatch(_SUFFIXES, bracket + rest)
    if suffixes is None:
        raise ValueError("unknown suffix")
    key, name, fold = suffixes.groups()
    offset = stated.utcoffset()
    value = stated.replace(fold=1) if fold else stated
    if key is not None:
        value = value.replace(tzinfo=_zones.load(key))
        if isinstance(stated, datetime) and offset is not None and value.utcoffset() != offset:
            # pytz has no fold, and the two sides' zone rules may differ. The instant is what holds.
            return stated.astimezone(value.tzinfo)
    elif name is not None:
        if offset is None:
            raise ValueError("a zone's name without its offset")
        name = bytes.fromhex(name).decode(errors="surrogatepass")
        value = value.replace(tzinfo=timezone(offset, name))
    return value


def _lift_timedelta(payload: object) -> timedelta:
    days, seconds, microseconds = fields(payload, 3)
    return timedelta(exactly(int, days), exactly(int, seconds), exactly(int, microseconds))


def _lift_decimal(payload: object) -> object:
    import decimal

    text = exactly(str, payload)
    require(re.fullmatch(_DECIMAL, text), "not a number")
    value = decimal.Decimal(text)
    require(abs(value.adjusted()) <= _MAX_EXPONENT, "the exponent is out of range")
    return value


def _lift_uuid(payload: object) -> object:
    import uuid

    text = exactly(str, payload)
    require(re.fullmatch(_UUID, text), "not a UUID")
    return uuid.UUID(text)


_LAZY_TYPES = (("decimal", "Decimal", _lower_decimal), ("uuid", "UUID", _lower_uuid))

LOWERERS: dict[type, Callable[[Any], Lowered]] = {
    date: _lower_date,
    time: _lower_time,
    datetime: _lower_datetime,
    timedelta: _lower_timedelta,
}

LIFTERS: dict[str, Callable[[Any], object]] = {
    "date": _lift_date,
    "time": _lift_time,
    "datetime": _lift_datetime,
    "timedelta": _lift_timedelta,
    "decimal": _lift_decimal,
    "uuid": _lift_uuid,
}
