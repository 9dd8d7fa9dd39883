"""polars' Series and DataFrames. A column is (dtype's name, body, validity).

polars needs neither numpy nor pyarrow, so neither is required here. Its own serialisation is not
meant for untrusted input.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import _zones
from ._forms import Lowered, exactly, fields, optional_items, refusal, require, size

# Each dtype of fixed width: the dtype that it travels as, and that one's `struct` code.
_FIXED = {
    "Boolean": ("UInt8", "B"),
    "Int8": ("Int8", "b"),
    "Int16": ("Int16", "h"),
    "Int32": ("Int32", "i"),
    "Int64": ("Int64", "q"),
    "UInt8": ("UInt8", "B"),
    "UInt16": ("UInt16", "H"),
    "UInt32": ("UInt32", "I"),
    "UInt64": ("UInt64", "Q"),
    "Float16": ("Float32", "f"),
    "Float32": ("Float32", "f"),
    "Float64": ("Float64", "d"),
    "Date": ("Int32", "i"),
    "Time": ("Int64", "q"),
    "Datetime": ("Int64", "q"),
    "Duration": ("Int64", "q"),
}
_AS_TEXT = ("String", "Categorical", "Enum", "Decimal", "Int128", "UInt128")
_SEPARATOR = "\0"
_NANOSECONDS_A_DAY = 86_400 * 10**9


def lower(obj: Any) -> Lowered | None:
    pl = sys.modules.get("polars")
    if pl is None:
        return None
    if isinstance(obj, pl.Series):
        return "series", ("polars.Series", (obj.name, _lower_column(obj)))
    if isinstance(obj, pl.DataFrame):
        return "frame", ("polars.DataFrame", _lower_columns(obj))
    if isinstance(obj, pl.LazyFrame):
        raise refusal(obj, "call .collect() first")
    return None


def _lower_columns(frame: Any) -> object:
    return {column.name: _lower_column(column) for column in frame.get_columns()}


def _lower_column(column: Any) -> object:
    import polars as pl

    dtype = column.dtype
    name = dtype.base_type().__name__
    body: object
    if name in _FIXED:
        body = _lower_parameters(dtype), _lower_fixed(column, name)
    elif name in _AS_TEXT:
        body = _lower_parameters(dtype), _lower_text(column.cast(pl.String).fill_null("0"))
    elif name in ("Binary", "Null"):
        body = column.to_list()
    elif name == "Struct" and dtype.fields:
        body = _lower_columns(column.struct.unnest())
    elif name == "List":
        lengths = column.list.len().fill_null(0)
        items = _items(column.filter(lengths > 0))
        body = _lower_fixed(lengths, "UInt32"), _lower_column(items)
    elif name == "Array" and dtype.size:
        filled = column
        if column.null_count():
            blank = pl.Series([], dtype=dtype.inner).clear(dtype.size).implode().cast(dtype)
            filled = column.fill_null(blank)
        body = dtype.size, _lower_column(_items(filled))
    else:
        raise refusal(column, f"{column.name!r} has the dtype {dtype}; cast it or drop it")
    validity = _lower_fixed(column.is_not_null(), "Boolean") if column.null_count() else None
    return name, body, validity


def _items(lists: Any) -> Any:
    """The items of lists, none of which is empty or null: polars would explode those to a null."""
    import polars as pl

    return lists.alias("").explode() if len(lists) else pl.Series([], dtype=lists.dtype.inner)


def _lower_parameters(dtype: Any) -> object:
    import polars as pl

    if dtype == pl.Datetime:
        return dtype.time_unit, dtype.time_zone
    if dtype == pl.Duration:
        return dtype.time_unit
    if dtype == pl.Decimal:
        return dtype.precision, dtype.scale
    if dtype == pl.Enum:
        return dtype.categories.to_list()
    return None


def _lower_fixed(column: Any, name: str) -> object:
    import array

    import polars as pl

    carrier, code = _FIXED[name]
    numbers = column.to_physical().cast(getattr(pl, carrier)).fill_null(0)
    if not _numpy_or_none():
        return array.array(code, numbers.to_list()).tobytes()
    return memoryview(numbers.to_numpy().ravel().view("u1"))


def _lower_text(column: Any) -> object:
    """One joined string where that is unambiguous, which saves making an object for each row."""
    if column.is_empty() or column.str.contains(_SEPARATOR, literal=True).any():
        return column.to_list()
    return column.str.join(_SEPARATOR).item()


def _numpy_or_none() -> Any:
    try:
        import numpy
    except ImportError:
        return None
    return numpy


def lift_series(body: object) -> Any:
    name, column = fields(body, 2)
    with _panics_as_errors():
        return _lift_column(column).alias(exactly(str, name))


def lift_frame(body: object) -> Any:
    with _panics_as_errors():
        return _lift_columns(body)


@contextmanager
def _panics_as_errors() -> Iterator[None]:
    import polars as pl

    try:
        yield
    except pl.exceptions.PanicException as panic:
        # It derives from BaseException.
        raise ValueError(str(panic)) from panic


def _lift_columns(bodies: object) -> Any:
    import polars as pl

    columns = {exactly(str, name): _lift_column(b) for name, b in exactly(dict, bodies).items()}
    require(len(set(map(len, columns.values()))) <= 1, "columns differ in length")
    return pl.DataFrame(columns)


def _lift_column(payload: object) -> Any:
    import polars as pl

    name, body, raw_validity = fields(payload, 3)
    dtype = None
    if exactly(str, name) in _FIXED or name in _AS_TEXT:
        parameters, data = fields(body, 2)
        dtype = _lift_dtype(name, parameters)
        column = _lift_fixed(data, name) if name in _FIXED else _lift_text(data)
        if name == "Time":
            require(column.is_between(0, _NANOSECONDS_A_DAY, "left").all(), "not a time of day")
    elif name == "Binary":
        column = pl.Series(optional_items(bytes, body), dtype=pl.Binary)
    elif name == "Null":
        column = pl.Series(optional_items(type(None), body), dtype=pl.Null)
    elif name == "Struct":
        require(exactly(dict, body), "a struct without fields")
        column = _lift_columns(body).to_struct()
    elif name == "List":
        column = _lift_lists(*fields(body, 2))
    else:
        require(name == "Array", "unknown dtype")
        column = _lift_arrays(*fields(body, 2))
    if raw_validity is not None:
        validity = _lift_fixed(raw_validity, "Boolean") != 0
        require(len(validity) == len(column) > 0, "the validity does not fit")
        column = pl.select(pl.when(validity).then(column)).to_series()
    return column if dtype is None else column.cast(dtype)


def _lift_dtype(name: str, parameters: object) -> Any:
    import polars as pl

    if name == "Datetime":
        unit, zone = fields(parameters, 2)
        if zone is not None:
            _zones.load(zone)
        return pl.Datetime(exactly(str, unit), zone)
    if name == "Duration":
        return pl.Duration(exactly(str, parameters))
    if name == "Decimal":
        precision, scale = fields(parameters, 2)
        precision = 38 if precision is None else size(precision)
        require(size(scale) <= precision <= 38, "the precision is out of range")
        return pl.Decimal(precision, scale)
    if name == "Enum":
        return pl.Enum(optional_items(str, parameters))
    return getattr(pl, name)


def _lift_fixed(payload: object, name: str) -> Any:
    import polars as pl

    carrier, code = _FIXED[name]
    data = exactly(bytes, payload)
    if np := _numpy_or_none():
        numbers = np.frombuffer(data, carrier.lower())
    else:
        numbers = memoryview(data).cast(code).tolist()  # type: ignore[call-overload]
    return pl.Series(numbers, dtype=getattr(pl, carrier))


def _lift_text(data: object) -> Any:
    import polars as pl

    if type(data) is str:
        return pl.Series([data]).str.split(_SEPARATOR).explode()
    return pl.Series(optional_items(str, data), dtype=pl.String)


def _lift_lists(raw_lengths: object, raw_items: object) -> Any:
    import polars as pl

    lengths, items = _lift_fixed(raw_lengths, "UInt32").cast(pl.Int64), _lift_column(raw_items)
    require(lengths.sum() == len(items), "the lengths do not add up")
    filled = lengths > 0
    # Position 0 is the empty list, and the lists that have items follow it in order.
    lists = items.clear().implode()
    if len(items):
        ends = lengths.filter(filled).cum_sum()
        owners = ends.search_sorted(pl.int_range(len(items), eager=True), side="right")
        groups = pl.DataFrame({"owner": owners, "item": items}).group_by(
            "owner", maintain_order=True
        )
        lists.append(groups.agg("item")["item"])
    return lists.gather(filled.cum_sum() * filled.cast(pl.UInt32))


def _lift_arrays(width: Any, raw_items: object) -> Any:
    import polars as pl

    items = _lift_column(raw_items)
    require(0 < size(width) < 2**31 and len(items) % width == 0, "the items do not fill the rows")
    if items.is_empty():
        return pl.Series([], dtype=pl.Array(items.dtype, width))
    return items.reshape((len(items) // width, width, *getattr(items.dtype, "shape", ())))
