"""Objects that cross as plain data, and do not come back as their own type."""

import sys
from collections import UserList, UserString, deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, MappingView, Set
from enum import Enum
from types import SimpleNamespace
from typing import Any

from ._forms import Lowered, refusal

_MAX_RANGE = 30_000_000

_CONVERSIONS: tuple[tuple[Any, Callable[[Any], object]], ...] = (
    # The base type's own method gives the content, whatever a subclass overrides.
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    ((bytes, bytearray, memoryview), lambda buffer: memoryview(buffer).tobytes()),
    (tuple, tuple),
    (frozenset, frozenset),
    ((list, deque, UserList, MappingView), list),
    (Mapping, lambda mapping: dict(mapping.items())),
    (Set, set),
    (SimpleNamespace, vars),
    (UserString, str),
)

# By module and name, since an instance can exist only if its module is already imported.
_LAZY_CONVERSIONS: tuple[tuple[str, str, Callable[[Any], object]], ...] = (
    ("pydantic.main", "BaseModel", lambda model: model.model_dump()),
    ("pydantic.networks", "AnyUrl", str),
    ("pathlib", "PurePath", str),
    ("array", "array", list),
)


def lower(obj: Any) -> Lowered | None:
    if isinstance(obj, Enum):
        return None, obj.value
    if hasattr(type(obj), "__dataclass_fields__"):
        members = sys.modules["dataclasses"].fields(obj)
        return None, {member.name: getattr(obj, member.name) for member in members}
    if isinstance(obj, range):
        # `len` overflows on the largest ranges.
        if obj[_MAX_RANGE:]:
            raise refusal(obj, f"it has over {_MAX_RANGE:,} items; send its start, stop and step")
        return None, list(obj)
    for module, name, convert in _LAZY_CONVERSIONS:
        if isinstance(obj, getattr(sys.modules.get(module), name, ())):
            return None, convert(obj)
    for types, convert in _CONVERSIONS:
        if isinstance(obj, types):
            return None, convert(obj)
    return None


def advice(obj: object) -> str:
    """What to do about an object that cannot cross."""
    if isinstance(obj, Awaitable):
        return "await it first"
    if hasattr(type(obj), "read"):
        return "send what .read() returns"
    if isinstance(obj, Iterator):
        return "collect its items with list(...) first"
    if isinstance(obj, complex):
        return "send (value.real, value.imag)"
    if callable(obj):
        return "call it and send the result"
    return "convert it to plain data, such as a dict, list, str or number"
