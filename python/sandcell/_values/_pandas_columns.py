"""The values of one pandas column or index, as (form, body).

Dtypes are built from checked parts. pandas would resolve a dtype's name through a registry that
any package can extend, and a zone's name through the file system.
"""

import re
from datetime import datetime, timedelta, timezone
from typing import Any

from . import _arrow, _numpy, _zones
from ._forms import exactly, fields, optional_items, require, tagged

FREQUENCY = r"-?[0-9]{0,12}[A-Za-z]{1,6}(?:-[A-Z0-9]{1,4}){0,4}"


def lower(holder: Any) -> object:
    """Lower the values of a Series, an Index or an extension array."""
    import numpy as np
    import pandas as pd

    values = getattr(holder, "array", holder)
    dtype = holder.dtype
    if isinstance(dtype, np.dtype):
        return "numpy", _numpy.lower_array(np.asarray(values))
    if isinstance(dtype, pd.StringDtype):
        return "string", (dtype.na_value is pd.NA, _lower_strings(values))
    if isinstance(dtype, pd.CategoricalDtype):
        codes = _numpy.lower_array(values.codes)
        return "category", (codes, lower_distinct(dtype.categories), bool(dtype.ordered))
    if isinstance(dtype, pd.DatetimeTZDtype):
        instants = _numpy.lower_array(np.asarray(values.tz_convert(None)))
        # A zone with neither a name nor a fixed offset arrives as UTC.
        zone = _zones.name_of(dtype.tz) or dtype.tz.utcoffset(None) or timedelta(0)
        return "zoned", (instants, zone)
    if isinstance(
        values, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray
    ):
        data = values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return "nullable", (_numpy.lower_array(data), _numpy.lower_array(values.isna()))
    if isinstance(dtype, pd.PeriodDtype):
        return "period", (_numpy.lower_array(values.asi8), values.freqstr)
    if isinstance(dtype, pd.IntervalDtype):
        return "interval", (lower(values.left), lower(values.right), values.closed)
    if isinstance(dtype, pd.SparseDtype):
        fill = np.array([dtype.fill_value])
        return "sparse", (_numpy.lower_array(np.asarray(values)), _numpy.lower_array(fill))
    if isinstance(dtype, pd.ArrowDtype):
        try:
            return "arrow", _arrow.lower(values.__arrow_array__())
        except _arrow.UnsupportedType:
            pass
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        return "numpy", _numpy.lower_array(values.to_numpy())
    return "numpy", _numpy.lower_array(_numpy.object_array(list(values)))


def _lower_strings(values: Any) -> object:
    if values.dtype.storage == "python":
        return "python", values.to_numpy(object, na_value=None).tolist()
    return "pyarrow", _arrow.lower(values.__arrow_array__().cast("large_string"))


def lift(payload: object) -> Any:
    """Return a numpy array of one dimension, or an extension array."""
    form, body = tagged(payload)
    require(form in _LIFTERS, "unknown form of column")
    return _LIFTERS[form](body)


def lift_labels(payload: object) -> Any:
    """Return an Index of exactly these values, with nothing inferred from them."""
    import pandas as pd

    values = lift(payload)
    return pd.Index(values, dtype=values.dtype, copy=False, tupleize_cols=False)


def lower_distinct(labels: Any) -> object:
    """Lower the categories of a column, or a level of a MultiIndex."""
    return lower(labels.astype(object) if _is_nested_arrow(labels.dtype) else labels)


def lift_distinct(payload: object) -> Any:
    labels = lift_labels(payload)
    # pandas would expand an Arrow dictionary to compare labels, and list them all in its error.
    require(not _is_nested_arrow(labels.dtype) and labels.is_unique, "labels are not distinct")
    return labels


def _is_nested_arrow(dtype: Any) -> bool:
    kind = getattr(dtype, "pyarrow_dtype", None)
    return kind is not None and (kind.num_fields > 0 or hasattr(kind, "index_type"))


def lift_codes(payload: object, labels: Any) -> Any:
    """Return positions in `labels`, where -1 means missing."""
    codes = _numpy.lift_vector(payload, "i")
    require(
        not len(codes) or -1 <= codes.min() <= codes.max() < len(labels), "a code is out of range"
    )
    return codes


def _lift_numpy(body: object) -> Any:
    return _numpy.lift_vector(body, "biufcmMOS")


def _lift_strings(body: object) -> Any:
    import numpy as np
    import pandas as pd

    uses_na, content = fields(body, 2)
    storage, data = tagged(content)
    if storage == "pyarrow":
        try:
            dtype = _string_dtype(storage, exactly(bool, uses_na))
        except ImportError:
            dtype = None
        if dtype is not None:
            strings = _arrow.lift(data)
            require(strings.type == "large_string", "expected strings")
            return dtype.__from_arrow__(strings)
        data = _arrow.strings_without_pyarrow(data)
    else:
        require(storage == "python", "unknown storage of strings")
    items = _numpy.object_array(optional_items(str, data))
    if (dtype := _string_dtype("python", exactly(bool, uses_na))) is not None:
        return pd.array(items, dtype, copy=False)
    items[pd.isna(items)] = np.nan
    return items


def _string_dtype(storage: str, uses_na: bool) -> Any:
    import numpy as np
    import pandas as pd

    if uses_na:
        return pd.StringDtype(storage)
    try:
        return pd.StringDtype(storage, na_value=np.nan)
    except TypeError:
        # Before pandas 2.3, such text is a column of objects.
        return None


def _lift_category(body: object) -> Any:
    import pandas as pd

    codes, labels, ordered = fields(body, 3)
    categories = lift_distinct(labels)
    dtype = pd.CategoricalDtype(categories, exactly(bool, ordered))
    return pd.Categorical.from_codes(lift_codes(codes, categories), dtype=dtype)


def _lift_zoned(body: object) -> Any:
    import pandas as pd

    instants, zone = fields(body, 2)
    if type(zone) is timedelta:
        zone = timezone(zone)
    else:
        # pandas gets the checked name, so that each version picks its usual library.
        _zones.load(zone)
    naive = pd.DatetimeIndex(_numpy.lift_vector(instants, "M"), copy=False)
    return naive.tz_localize("UTC").tz_convert(zone).array


def _lift_nullable(body: object) -> Any:
    import pandas as pd

    raw_data, raw_mask = fields(body, 2)
    data, mask = _numpy.lift_vector(raw_data, "biuf"), _numpy.lift_vector(raw_mask, "b")
    require(len(data) == len(mask), "the mask does not fit")
    classes = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
    array = classes.get(data.dtype.kind, pd.arrays.IntegerArray)(data, mask)
    require(array.dtype.numpy_dtype == data.dtype, "no such nullable dtype")
    return array


def _lift_period(body: object) -> Any:
    import pandas as pd

    raw_ordinals, frequency = fields(body, 2)
    require(re.fullmatch(FREQUENCY, exactly(str, frequency)), "unknown frequency")
    dtype = pd.PeriodDtype(frequency)
    ordinals = _numpy.lift_vector(raw_ordinals, "i").astype("int64", copy=False)
    periods = pd.arrays.PeriodArray(ordinals, dtype=dtype)
    # pandas' calendar code does not check for overflow. Any count of nanoseconds is a date.
    if not frequency.endswith(("ns", "N")):
        first, last = (pd.Period(end, dtype.freq).ordinal for end in (datetime.min, datetime.max))
        in_range = (first <= ordinals) & (ordinals <= last)
        require((in_range | periods.isna()).all(), "a period is out of range")
    return periods


def _lift_interval(body: object) -> Any:
    import pandas as pd

    *raw_ends, closed = fields(body, 3)
    left, right = map(lift, raw_ends)
    require({left.dtype.kind, right.dtype.kind} <= set("iufmM"), "not numbers or times")
    return pd.arrays.IntervalArray.from_arrays(left, right, exactly(str, closed))


def _lift_sparse(body: object) -> Any:
    import pandas as pd

    raw_dense, raw_fill = fields(body, 2)
    dense = _lift_numpy(raw_dense)
    (fill,) = _numpy.lift_vector(raw_fill, "biufcmMOU")
    require(pd.api.types.is_scalar(fill), "the fill value is not a scalar")
    return pd.arrays.SparseArray(dense, dtype=pd.SparseDtype(dense.dtype, fill))


def _lift_arrow(body: object) -> Any:
    import pandas as pd

    return pd.arrays.ArrowExtensionArray(_arrow.lift(body))


_LIFTERS = {
    "numpy": _lift_numpy,
    "string": _lift_strings,
    "category": _lift_category,
    "zoned": _lift_zoned,
    "nullable": _lift_nullable,
    "period": _lift_period,
    "interval": _lift_interval,
    "sparse": _lift_sparse,
    "arrow": _lift_arrow,
}
