"""The first rows of a table in CSV or JSON. Cells stay text, exactly as they were written."""

import json
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, TypeAlias

from sandcell import _native

MAX_SHEETS, MAX_ROWS, MAX_COLUMNS, MAX_CELL = 8, 200, 60, 300
BOUNDS = json.dumps(
    {
        "bytes": 64 << 20,
        "tables": MAX_SHEETS,
        "rows": MAX_ROWS,
        "columns": MAX_COLUMNS,
        "cell_chars": MAX_CELL,
        "text_chars": 0,
    }
)

Table: TypeAlias = dict[str, Any]


class Unreadable(Exception):
    pass


def for_page(table: Any) -> Table:
    """Convert what the native reader found. It may come from a cell, so all is forced to text."""
    header = _texts(column["name"] for column in table["columns"])
    rows = [_texts(row) for row in table["rows"][:MAX_ROWS]]
    count = int(table["row_count"]["exact"]) if "exact" in table["row_count"] else None
    if count == len(rows):
        rows += map(_texts, table["footer"][:MAX_ROWS])
        count = len(rows)
    elif count is not None:
        count += len(table["footer"])
    if table["second_header"]:
        rows, count = [_texts(table["second_header"]), *rows], count and count + 1
    if table["is_headerless"] and rows:
        header, count = rows.pop(0), count and count - 1
    return {
        "title": _clipped(" · ".join(_texts(filter(None, [table["name"], *table["title"]])))),
        "header": header,
        "rows": rows[:MAX_ROWS],
        "row_count": count,
        "column_count": int(table["column_count"]),
    }


def of_sheet(sheet: Any) -> Table:
    """The `grid` that the page draws, and the table in it. All is forced to its type, as above."""
    numbered = [(int(at), _texts(cells)) for at, cells in sheet["rows"][: 2 * MAX_ROWS]]
    header = sheet["header"] and int(sheet["header"])
    name = sheet["name"] and _clipped(str(sheet["name"]))
    above = [" ".join(filter(None, cells)) for at, cells in numbered if at < (header or 0)]
    first, *rows = [cells for _, cells in numbered[len(above) :]] or [[]]
    flags = {it: bool(sheet[it]) for it in ("is_hidden", "is_cut", "has_formulas")}
    grid = {"name": name, "rows": numbered, "header": header, "last_row": int(sheet["last_row"])}
    count = max(int(sheet["filled_rows"]) - len(above) - 1, 0)
    return {
        "title": _clipped(" · ".join(filter(None, [name, *above]))),
        "header": first,
        "rows": rows[:MAX_ROWS],
        "row_count": None if flags["is_cut"] else count,
        "column_count": int(sheet["column_count"]),
        "grid": grid | flags,
    }


def of_csv(text: str) -> Table:
    try:
        return of_sheet(json.loads(_native.read_csv(text, BOUNDS)))
    except ValueError as error:
        raise Unreadable(error) from None


def of_json(text: str) -> Table | None:
    return _of_records(_parse(text))


def of_json_lines(text: str) -> Table | None:
    return _of_records([_parse(line) for line in text.split("\n") if line.strip()])


def _texts(cells: Iterable[object]) -> list[str]:
    return [_clipped(str(cell)) for cell in islice(cells, MAX_COLUMNS)]


def _parse(text: str) -> Any:
    try:
        return json.loads(text, parse_float=_Number, parse_int=_Number)
    except (ValueError, RecursionError) as error:
        raise Unreadable(error) from None


class _Number(str):
    """A number as it was written."""


def _of_records(records: Any) -> Table | None:
    if not (isinstance(records, list) and records and all(isinstance(it, dict) for it in records)):
        return None
    names = list(dict.fromkeys(chain.from_iterable(records)))
    shown = names[:MAX_COLUMNS]
    rows = [[_clipped(_cell(it.get(name, ""))) for name in shown] for it in records[:MAX_ROWS]]
    header = list(map(_clipped, shown))
    return {"header": header, "rows": rows, "row_count": len(records), "column_count": len(names)}


def _cell(value: Any, depth: int = 0) -> str:
    if isinstance(value, _Number) or (isinstance(value, str) and not depth):
        return str(value)
    if isinstance(value, list | dict) and depth > 8:
        return "…"
    if isinstance(value, list):
        return f"[{', '.join(_cell(it, depth + 1) for it in value)}]"
    if isinstance(value, dict):
        pairs = (f"{_cell(key, 1)}: {_cell(it, depth + 1)}" for key, it in value.items())
        return "{" + ", ".join(pairs) + "}"
    return json.dumps(value, ensure_ascii=False)


def _clipped(cell: str) -> str:
    return cell if len(cell) <= MAX_CELL else f"{cell[:MAX_CELL]}…"
