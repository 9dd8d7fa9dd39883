"""Values that the codec does not know, on both sides of the boundary.

The codec carries None, bool, int, float, str, bytes and the built-in containers. `lower` restates
any other object in those terms, and `lift` rebuilds it from a payload that it does not trust.

A cell loads this package under another name and cannot read its files afterwards, so every import
of a sibling is relative and eager. Large libraries are recognised through `sys.modules`, and
imported only to rebuild one of their values.
"""

from collections.abc import Callable
from typing import Any

from . import _numpy, _pandas, _pictures, _plain, _polars, _scalars
from ._forms import Lowered, exactly, fields, refusal
from ._images import Label, file_bytes, image_label, image_type, media_labelled, replace_parts
from ._opaque import Opaque, describe, lift_opaque

__all__ = [
    "Label",
    "Opaque",
    "describe",
    "file_bytes",
    "image_label",
    "image_type",
    "lift",
    "lower",
    "lower_final",
    "media_labelled",
    "replace_parts",
]

# The libraries come first, because many of their scalars subclass Python's.
_FAMILIES = (
    _numpy.lower,
    _pandas.lower,
    _polars.lower,
    _scalars.lower,
    _plain.lower,
    _pictures.lower,
)

_LIFTERS: dict[str, Callable[[Any], object]] = {**_scalars.LIFTERS, "opaque": lift_opaque}

# The payload of a bulk kind is (type name, body).
_BULK_LIFTERS: dict[tuple[str, str], Callable[[Any], object]] = {
    ("array", "numpy.ndarray"): _numpy.lift,
    ("array", "pandas.Index"): _pandas.lift_index,
    ("array", "pandas.array"): _pandas.lift_array,
    ("series", "pandas.Series"): _pandas.lift_series,
    ("frame", "pandas.DataFrame"): _pandas.lift_frame,
    ("series", "polars.Series"): _polars.lift_series,
    ("frame", "polars.DataFrame"): _polars.lift_frame,
}
_OPTIONAL_LIBRARIES = ("numpy", "pandas", "polars", "pyarrow")


def lower(obj: object) -> Lowered:
    """Return `(kind, payload)`, or `(None, replacement)`. Raise TypeError if `obj` cannot cross."""
    if exact := _scalars.LOWERERS.get(type(obj)):
        return exact(obj)
    if type(obj) is Opaque:
        return "opaque", (obj.type_name, obj.repr)
    for family in _FAMILIES:
        if lowered := family(obj):
            return lowered
    raise refusal(obj, _plain.advice(obj))


def lower_final(obj: object) -> Lowered:
    """Like `lower`, for a script's last value, whose type is no reason to fail the run."""
    try:
        # A picture in the last value is shown, so it need not be sent twice.
        return ("opaque", describe(obj)) if _pictures.is_picture(obj) else lower(obj)
    except (Exception, SystemExit):
        return "opaque", describe(obj)


def lift(kind: str, payload: object) -> object:
    """Rebuild a tagged value. Raise ValueError if the payload is malformed."""
    try:
        if lifter := _LIFTERS.get(kind):
            return lifter(payload)
        return _lift_bulk(kind, payload)
    except Exception as error:
        # Libraries refuse bad input with many types of error, and quote it at any length.
        raise ValueError(f"malformed {kind[:20]} value: {str(error)[:200]}") from error


def _lift_bulk(kind: str, payload: object) -> object:
    name, body = fields(payload, 2)
    lifter = _BULK_LIFTERS.get((kind, exactly(str, name)))
    if lifter is None:
        raise ValueError("unknown type")
    try:
        return lifter(body)
    except ModuleNotFoundError as error:
        if error.name not in _OPTIONAL_LIBRARIES:
            raise
        return Opaque(name, f"<{name}: install {error.name} to receive it>")
