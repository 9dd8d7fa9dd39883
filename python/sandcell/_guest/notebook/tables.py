"""Prints frames and arrays with all their columns, where libraries would fit them to a terminal.

A table that is too large for a model's result loses rows before it loses columns. An option that a
script has set itself is left as it is.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from ..hooks import set_method
from . import display_settings
from .adjusting import try_when_imported

_MAX_COLUMNS = 300
_TERMINAL, _WIDE = 80, 30_000
# Libraries print this many rows whole, and of more only the first and the last few.
_WHOLE, _FEW = 60, 10
_LONG_CELL, _SHORT_CELL = 500, 50
# Odd numbers, so that they are told apart from any that a script sets.
_PANDAS = {
    "max_columns": _MAX_COLUMNS + 1,
    "max_info_columns": _MAX_COLUMNS + 1,
    "max_seq_items": _MAX_COLUMNS + 1,
    "max_colwidth": _LONG_CELL + 1,
    "width": _WIDE + 1,
    "max_rows": _WHOLE,
    "min_rows": _FEW,
}
_POLARS = {
    "set_tbl_rows": "POLARS_FMT_MAX_ROWS",
    "set_tbl_cols": "POLARS_FMT_MAX_COLS",
    "set_fmt_str_lengths": "POLARS_FMT_STR_LEN",
    "set_fmt_table_cell_list_len": "POLARS_FMT_TABLE_CELL_LIST_LEN",
    "set_tbl_width_chars": "POLARS_TABLE_WIDTH",
}


def install() -> None:
    try_when_imported("pandas", _adjust_pandas)
    try_when_imported("polars", _adjust_polars)
    try_when_imported("pyarrow", _adjust_pyarrow)
    try_when_imported("duckdb._relation", _adjust_duckdb)
    try_when_imported("rich.console", _adjust_rich)
    for name in ("numpy._core.arrayprint", "numpy.core.arrayprint"):
        try_when_imported(name, _adjust_numpy)


def _budget() -> int:
    """The most characters of one table. A script prints other things too."""
    return display_settings.max_chars * 7 // 8


def _layouts(height: int, width: int, whole: int) -> Iterator[tuple[int, int, int]]:
    """Ever smaller numbers of rows, of columns and of characters in a cell."""
    first, columns = height if height <= whole else _FEW, min(width, _MAX_COLUMNS)
    yield first, columns, _LONG_CELL
    for rows in (first, *(it for it in (30, 20, _FEW, 6, 4, 2) if it < first)):
        yield rows, columns, _SHORT_CELL
    for columns in (100, 50, 20):
        if columns < width:
            yield min(first, 4), columns, _SHORT_CELL


def _fit(render: Any, height: int, names: Any, whole: int = _WHOLE) -> str:
    for rows, columns, cell in _layouts(height, len(names), whole):
        text: str = render(max(rows, 1), max(columns, 1), cell)
        if columns < len(names):
            listed = ", ".join(map(str, names[: _MAX_COLUMNS * 2]))
            is_whole = len(listed) <= _budget() // 2 and len(names) <= _MAX_COLUMNS * 2
            text += f"\nColumns: {listed[: _budget() // 2]}{'' if is_whole else ' ...'}"
        if len(text) <= _budget():
            break
    return text


def _adjust_pandas(pandas: Any) -> None:
    for name, value in _PANDAS.items():
        pandas.set_option(f"display.{name}", value)
    for kind in (pandas.DataFrame, pandas.Series):
        kind.__repr__ = _fitted_pandas(pandas, kind.__repr__)
    # Scripts widen the display and then call `reset_option`, which should come back to these.
    options = pandas._config.config._registered_options
    for name, value in _PANDAS.items():
        options[f"display.{name}"] = options[f"display.{name}"]._replace(defval=value)


def _fitted_pandas(pandas: Any, original: Any) -> Any:
    @functools.wraps(original)
    def fitted(table: Any) -> str:
        ours = {it for it, value in _PANDAS.items() if pandas.get_option(f"display.{it}") == value}
        if not {"max_rows", "min_rows"} <= ours:
            return original(table)  # type: ignore[no-any-return]

        def render(rows: int, columns: int, cell: int) -> Any:
            wanted = {"max_rows": rows, "min_rows": rows, "max_columns": columns}
            wanted["max_colwidth"] = cell
            pairs = [part for it in ours & wanted.keys() for part in (f"display.{it}", wanted[it])]
            with pandas.option_context(*pairs):
                return original(table)

        # `dtypes` and `isna().sum()` have a row for each column of another table.
        lists_names = _WHOLE < len(table) <= _MAX_COLUMNS and table.index.inferred_type == "string"
        names = table.columns if table.ndim == 2 and "max_columns" in ours else [""]
        return _fit(render, len(table), names, _MAX_COLUMNS if lists_names else _WHOLE)

    return fitted


def _adjust_polars(polars: Any) -> None:
    for kind in (polars.DataFrame, polars.Series):
        kind.__str__ = _fitted_polars(polars.Config, kind.__str__)


def _fitted_polars(config: Any, original: Any) -> Any:
    @functools.wraps(original)
    def fitted(table: Any) -> str:
        unset = [setter for setter, variable in _POLARS.items() if variable not in os.environ]
        unset = [setter for setter in unset if hasattr(config, setter)]

        def render(rows: int, columns: int, cell: int) -> Any:
            wanted = dict(zip(_POLARS, (rows, columns, cell, cell // 10, _WIDE), strict=True))
            try:
                for setter in unset:
                    getattr(config, setter)(wanted[setter])
                return original(table)
            finally:
                for setter in unset:
                    getattr(config, setter)(None)

        names = getattr(table, "columns", [""]) if "set_tbl_cols" in unset else [""]
        return _fit(render, len(table), names)

    return fitted


def _adjust_pyarrow(pyarrow: Any) -> None:
    """Its text names every column, but gives the values of only the first ten, a line for each."""
    kind = pyarrow.lib._Tabular
    original = kind.to_string

    @functools.wraps(original)
    def to_string(table: Any, **options: Any) -> Any:
        if options != {"preview_cols": _FEW}:
            return original(table, **options)
        for columns in (_MAX_COLUMNS, 100, 50, 20, _FEW):
            if len(text := original(table, preview_cols=columns)) <= _budget():
                break
        return text

    set_method(kind, "to_string", to_string)


def _adjust_duckdb(module: Any) -> None:
    """Each attempt at a layout would run the query again, so this only widens the page."""
    original = module.DuckDBPyRelation._box

    def wide(relation: Any, *, max_width: int | None = None, **options: Any) -> Any:
        return original(
            relation, max_width=max_width or max(_budget() // _FEW, _TERMINAL), **options
        )

    module.DuckDBPyRelation._box = wide


def _adjust_rich(module: Any) -> None:
    """The page is widened for a table alone, since panels and rules would fill any width."""
    original = module.Console.print

    @functools.wraps(original)
    def wide(console: Any, *things: Any, **options: Any) -> Any:
        kind = getattr(sys.modules.get("rich.table"), "Table", ())
        tables = [it for it in things if isinstance(it, kind)]
        if not tables or console._width is not None:
            return original(console, *things, **options)
        page = console.options.update_width(max(_budget() // _FEW, _TERMINAL))
        console.width = max(_TERMINAL, *(console.measure(it, options=page)[1] for it in tables))
        try:
            return original(console, *things, **options)
        finally:
            console.width = None

    module.Console.print = wide


def _adjust_numpy(module: Any) -> None:
    """numpy has one option for both axes, so a table with many rows would lose its columns too."""
    original = vars(module)["_array2string"]

    def fitted(array: Any, options: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        is_default = (options["threshold"], options["edgeitems"]) == (1000, 3)
        if is_default and array.ndim == 2 and array.size > 1000 and 6 < array.shape[1] <= 300:
            is_tall = len(array) > 6
            ends = sys.modules["numpy"].asarray(array)[[0, 1, 2, -3, -2, -1] if is_tall else ...]
            whole = options | {"threshold": sys.maxsize, "linewidth": _WIDE}
            lines = original(ends, whole, *args, **kwargs).split("\n")
            if len(lines) == len(ends) and sum(map(len, lines)) <= _budget():
                margin, separator = lines[1].partition("[")[0], lines[1].rpartition("]")[2]
                lines[3:3] = [f"{margin}...{separator}"] * is_tall
                return "\n".join(lines)
        return original(array, options, *args, **kwargs)

    module._array2string = fitted
