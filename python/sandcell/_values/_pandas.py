"""pandas' scalars, indexes, Series and DataFrames."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import _numpy
from . import _pandas_columns as _columns
from ._forms import Lowered, exactly, fields, require, tagged

# With more blocks than this, pandas warns of fragmentation whenever a column is added.
_MAX_BLOCKS = 100


def lower(obj: Any) -> Lowered | None:
    pd = sys.modules.get("pandas")
    if pd is None:
        return None
    if obj is pd.NA or obj is pd.NaT:
        return None, None
    if isinstance(obj, pd.Timestamp):
        return None, obj.to_pydatetime(warn=False)
    if isinstance(obj, pd.Timedelta):
        return None, obj.to_pytimedelta()
    if isinstance(obj, pd.DataFrame):
        columns = [_columns.lower(column) for _, column in obj.items()]
        body = _lower_index(obj.index), _lower_index(obj.columns), columns
        return "frame", ("pandas.DataFrame", body)
    if isinstance(obj, pd.Series):
        return "series", ("pandas.Series", (_lower_index(obj.index), obj.name, _columns.lower(obj)))
    if isinstance(obj, pd.Index):
        return "array", ("pandas.Index", _lower_index(obj))
    if isinstance(obj, pd.api.extensions.ExtensionArray):
        return "array", ("pandas.array", _columns.lower(obj))
    return None


def _lower_index(index: Any) -> object:
    import pandas as pd

    if isinstance(index, pd.RangeIndex):
        return "range", (index.name, index.start, index.stop, index.step)
    if isinstance(index, pd.MultiIndex):
        levels = [_lower_labels(level, _columns.lower_distinct) for level in index.levels]
        return "multi", (levels, [_numpy.lower_array(codes) for codes in index.codes])
    return "labels", _lower_labels(index, _columns.lower)


def _lower_labels(index: Any, lower_values: Callable[[Any], object]) -> object:
    return index.name, lower_values(index), _frequency(index)


def _frequency(index: Any) -> str | None:
    """The name of the index's frequency, if that says all of it: a list of holidays has none."""
    import pandas as pd

    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None:
        name: str = index.freqstr
        with suppress(ValueError):
            parsed = pd.tseries.frequencies.to_offset(name)
            if parsed == index.freq and re.fullmatch(_columns.FREQUENCY, name):
                return name
    return None


def lift_array(body: object) -> Any:
    import pandas as pd

    values = _columns.lift(body)
    return pd.array(values, values.dtype, copy=False)


def lift_series(body: object) -> Any:
    raw_index, name, values = fields(body, 3)
    series = _lift_column(values, lift_index(raw_index))
    series.name = name
    return series


def lift_frame(body: object) -> Any:
    import pandas as pd

    raw_index, raw_labels, bodies = fields(body, 3)
    index, labels = lift_index(raw_index), lift_index(raw_labels)
    require(len(labels) == len(exactly(list, bodies)), "labels and columns differ in number")
    # Built by position and labelled last, so that pandas has nothing to align or deduplicate.
    rows = pd.RangeIndex(len(index))
    columns = {position: _lift_column(body, rows) for position, body in enumerate(bodies)}
    frame = pd.DataFrame(columns, index=rows, copy=len(columns) > _MAX_BLOCKS)
    frame.index, frame.columns = index, labels
    return frame


def _lift_column(body: object, index: Any) -> Any:
    import pandas as pd

    values = _columns.lift(body)
    # pandas would repeat a single value along an index of any length.
    require(len(values) == len(index), "a column and its index differ in length")
    return pd.Series(values, index, values.dtype, copy=False)


def lift_index(payload: object) -> Any:
    import pandas as pd

    form, body = tagged(payload)
    if form == "range":
        name, *bounds = fields(body, 4)
        require(all(-(2**63) <= exactly(int, n) < 2**63 for n in bounds), "a range is too large")
        require(not range(*bounds)[sys.maxsize :], "a range is too long")
        return pd.RangeIndex(*bounds, name=name)
    if form == "labels":
        return _lift_labels(body, _columns.lift_labels)
    require(form == "multi", "unknown form of index")
    raw_levels, raw_codes = (exactly(list, part) for part in fields(body, 2))
    levels = [_lift_labels(level, _columns.lift_distinct) for level in raw_levels]
    codes = [_columns.lift_codes(*pair) for pair in zip(raw_codes, levels, strict=True)]
    return pd.MultiIndex(levels, codes, names=[level.name for level in levels])


def _lift_labels(body: object, lift_values: Callable[[object], Any]) -> Any:
    import pandas as pd

    name, values, frequency = fields(body, 3)
    index = lift_values(values)
    index.name = name
    if frequency is not None:
        require(
            isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex), "a frequency without times"
        )
        require(re.fullmatch(_columns.FREQUENCY, exactly(str, frequency)), "unknown frequency")
        # Versions of pandas name frequencies differently, and the labels are whole without one.
        with suppress(ValueError):
            index.freq = frequency
    return index
