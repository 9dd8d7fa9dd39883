"""Names the columns that a script probably meant, when a table has none of the name it gave."""

import re
import sys
import traceback
from typing import Any

from ..scripts import FILE_PREFIX
from .spelling import nearest

_MAX_LISTED = 40
_MAX_NAME = 60
_MAX_MISSING = 3


def advice(error: BaseException) -> str:
    if isinstance(error, AttributeError):
        # A misspelt method is no column, so only a near miss is worth a word.
        meant = nearest(error.name, _columns(error.obj), 0.8)
        return f"Did you mean the column {meant!r}?" if meant else ""
    is_polars = type(error).__name__ == "ColumnNotFoundError"
    is_seaborn = isinstance(error, ValueError) and "Could not interpret value" in str(error)
    if not (isinstance(error, KeyError) or is_polars or is_seaborn):
        return ""
    tables, looked_in = _tables(error)
    names = _names(error)
    # A merge has two tables, of which one may have the column.
    table = next((it for it in tables if not {*names} <= {*map(str, _columns(it))}), None)
    if table is None:
        return _advise_on_other(names, tables, looked_in)
    if looked_in is not None and looked_in is getattr(table, "index", None):
        return _suggest(names, looked_in, "row labels")
    if index := [it for it in names if it in getattr(getattr(table, "index", None), "names", ())]:
        return f"{index[0]!r} is in the index, and is no column; call .reset_index() first."
    return _suggest(names, _columns(table), "columns")


def _advise_on_other(names: list[str], tables: list[Any], looked_in: Any) -> str:
    """It was a series, such as a row of `iterrows`, or a table's rows."""
    if looked_in is None:
        return ""
    if tables and looked_in is getattr(tables[0], "index", None):
        return f"That is a column, and .loc takes a row first; write .loc[:, {names[0]!r}]."
    return _suggest(names, looked_in, "labels")


def _is(thing: object, package: str, name: str) -> bool:
    return isinstance(thing, getattr(sys.modules.get(package), name, ()))


def _columns(table: Any) -> Any:
    is_table = _is(table, "pandas", "DataFrame") or _is(table, "polars", "DataFrame")
    return table.columns if is_table else ()


def _tables(error: BaseException) -> tuple[list[Any], Any]:
    """The tables that the library was working on, outermost first, and the index that it asked."""
    tables: list[Any] = []
    looked_in = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename.startswith(FILE_PREFIX):
            # Only the last call that the script made is to blame.
            tables, looked_in = [], None
            continue
        owner = frame.f_locals.get("self")
        held = [getattr(owner, "__dict__", {}).get(it) for it in ("obj", "left", "right")]
        found = (owner, *held, *map(frame.f_locals.get, ("data", "frame", "obj")))
        tables += [it for it in found if len(_columns(it))]
        if looked_in is None and _is(owner, "pandas", "Index"):
            looked_in = owner
    return tables, looked_in


def _names(error: BaseException) -> list[str]:
    """The missing names. Libraries give one, a list, or a sentence that quotes them."""
    key = error.args[0] if error.args else ""
    if not isinstance(key, str):
        return [*map(str, key)] if hasattr(key, "__iter__") else [str(key)]
    if listed := re.search(r"\[((?:'[^']*',?\s*)+)\]", key):
        return re.findall(r"'([^']*)'", listed[1])
    quoted = None if isinstance(error, KeyError) else re.search(r"[\"`](.*?)[\"`]", key)
    return [quoted[1] if quoted else key.removeprefix("Column not found: ")]


def _suggest(names: list[str], labels: Any, what: str) -> str:
    sample = [*labels[:5_000]]
    near = (nearest(it, sample) for it in names[:_MAX_MISSING] if it not in sample)
    meant = " and ".join(map(repr, dict.fromkeys(filter(None, near))))
    listed = ", ".join(_quote(it) for it in sample[:_MAX_LISTED])
    more = f", and {len(labels) - _MAX_LISTED:,} more" * (len(labels) > _MAX_LISTED)
    return f"Did you mean {meant}? " * bool(meant) + f"The {what} are {listed or 'none'}{more}."


def _quote(label: object) -> str:
    text = repr(label)
    return text if len(text) <= _MAX_NAME else f"{text[:_MAX_NAME]}..."
