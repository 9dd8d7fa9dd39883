"""A script's values as the JSON that a schema asks for."""

import base64
import json
import math
import re
import sys
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from sandcell._tools.schemas import Schema, branches

_NAIVE_TIME = re.compile(r"\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d(:\d\d(?P<fraction>\.\d+)?)?)?", re.ASCII)


def as_json(
    value: Any, schemas: list[Schema], definitions: dict[str, Schema], zoned: bool = False
) -> Any:
    """Convert a value that any of `schemas` may describe. The format `binary` keeps bytes.

    With `zoned`, a time of the format `date-time` that has no zone is taken as the host's local
    time, as Python takes it, since RFC 3339 demands an offset.
    """
    if zoned and type(value) is str and (spelled := _NAIVE_TIME.fullmatch(value)):
        return _text_with_zone(spelled, branches(schemas, definitions))
    if value is None or type(value) in (str, int, bool):
        return value
    schemas = branches(schemas, definitions)
    if any("x-may-be-file" in it for it in schemas) and is_file(value):
        return value
    if type(value).__module__.partition(".")[0] in ("pandas", "polars", "numpy"):
        value = _plain(value)
    if isinstance(value, dict):
        return _object(value, schemas, definitions, zoned)
    if isinstance(value, list | tuple | set | frozenset):
        items = [it["items"] for it in schemas if it.get("items")]
        heads = [it["prefixItems"] for it in schemas if "prefixItems" in it]
        array = [
            as_json(item, [it[at] for it in heads if at < len(it)] or items, definitions, zoned)
            for at, item in enumerate(value)
        ]
        return sorted(array, key=_order) if isinstance(value, set | frozenset) else array
    if isinstance(value, float | Decimal):
        return _number(value, {kind for it in schemas for kind in _types(it)})
    formats = {it.get("contentEncoding") or it.get("format") for it in schemas}
    return _text(_with_zone(value, formats) if zoned else value, formats)


def is_file(value: object) -> bool:
    """Whether it is bytes, bytes with a file's name, or a list of those."""

    def is_one(it: object) -> bool:
        if isinstance(it, dict) and len(it) == 2 and isinstance(it.get("filename"), str):
            it = it.get("content")
        return isinstance(it, bytes)

    return bool(value) and all(map(is_one, value)) if isinstance(value, list) else is_one(value)


def _with_zone(value: Any, formats: set[str | None]) -> Any:
    if "date-time" not in formats or not isinstance(value, date):
        return value
    if isinstance(value, datetime):
        # pandas' own `astimezone` refuses a time that has no zone.
        naive = datetime.combine(value.date(), value.time()) if value.tzinfo is None else None
    else:
        naive = None if "date" in formats else datetime.combine(value, time())
    try:
        return naive.astimezone() if naive else value
    except (OverflowError, OSError, ValueError):
        raise ValueError(f"{value} is out of range in the host's zone; give it a tzinfo") from None


def _text_with_zone(spelled: re.Match[str], schemas: list[Schema]) -> str:
    """Text that some other branch of a union takes as it is, such as a day, is left alone."""
    text = spelled[0]
    formats = {it.get("format") for it in schemas if "string" in _types(it)}
    if "date-time" not in formats or None in formats or ("date" in formats and not spelled[1]):
        return text
    whole = _with_zone(datetime.fromisoformat(text), {"date-time"}).isoformat(timespec="seconds")
    # The fraction may be finer than a `datetime` holds.
    return f"{whole[:19]}{spelled['fraction'] or ''}{whole[19:]}"


def _object(
    value: dict[Any, Any], schemas: list[Schema], definitions: dict[str, Schema], zoned: bool
) -> Any:
    rest = [it["additionalProperties"] for it in schemas if it.get("additionalProperties")]
    converted = {}
    for key, item in value.items():
        key = as_json(key, [], definitions)
        key = key if isinstance(key, str) else json.dumps(key)
        if key in converted:
            raise ValueError(f"two keys are both {key[:100]!r} in JSON")
        known = [it["properties"][key] for it in schemas if key in it.get("properties", ())]
        converted[key] = as_json(item, known or rest, definitions, zoned)
    return converted


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dicts"):
        return value.to_dicts()
    if hasattr(value, "isna"):
        if value.ndim == 1:
            # An index or an array, as `unique()` gives, has only some of these methods.
            value = sys.modules["pandas"].Series(value.tolist(), dtype=object)
        value = value.astype(object).where(value.notna(), None)
        return value.to_dict("records") if value.ndim == 2 else value.tolist()
    if getattr(getattr(value, "dtype", None), "kind", "") == "M" and "ns" in str(value.dtype):
        # Otherwise `tolist` would give counts of nanoseconds.
        value = value.astype("datetime64[us]")
    convert = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return value if convert is None else convert()


def _order(item: object) -> tuple[float, str]:
    return (item, "") if isinstance(item, int | float) else (0, repr(item))


def _types(schema: Schema) -> list[str]:
    kinds = schema.get("type", [])
    return [kinds] if isinstance(kinds, str) else list(kinds)


def _number(value: float | Decimal, types: set[str]) -> object:
    if not math.isfinite(value):
        raise ValueError(f"JSON has no {value}; pass None, or leave it out")
    if isinstance(value, float):
        whole = value.is_integer() and "integer" in types and "number" not in types
        return int(value) if whole else value
    if "string" in types and not types & {"number", "integer"}:
        return str(value)
    return int(value) if value == value.to_integral_value() else float(value)


def _text(value: Any, formats: set[str | None]) -> Any:
    from pydantic_core import to_jsonable_python

    if isinstance(value, bytes):
        if formats & {"byte", "base64"}:
            return base64.b64encode(value).decode()
        return value if "binary" in formats else value.decode()
    # pandas has no type for a day.
    if isinstance(value, datetime) and "date" in formats and value.time() == time():
        value = value if "date-time" in formats else value.date()
    try:
        return to_jsonable_python(value)
    except Exception:
        raise ValueError(f"JSON has nothing like this {type(value).__name__}") from None
