"""Stores numpy's arrays as bare buffers, with views as views, and keeps pandas' frames apart."""

from __future__ import annotations

import sys
from array import ArrayType
from collections.abc import Callable, Iterator
from pickle import PickleBuffer
from typing import Any

from .layout import LARGE, PROTOCOL
from .objects import set_attributes
from .recipes import Recipe, builder, filler, imported

_PIECE = 1024 * 1024
_BUFFERS = (bytearray, ArrayType)


class Scattered(bytearray):
    """Stands for the buffer of an array with gaps, which is copied only a piece at a time."""

    array: Any

    def pieces(self) -> Iterator[Any]:
        step = max(1, _PIECE // self.array.itemsize)
        for start in range(0, self.array.size, step):
            yield _as_bytes(self.array.flat[start : start + step])


Buffer = memoryview | Scattered


def size_of(buffer: Buffer) -> int:
    return int((buffer.array if isinstance(buffer, Scattered) else buffer).nbytes)


def address_of(buffer: Buffer) -> int:
    """Where the memory of an array or of Arrow's buffer begins. Any other counts as unshared."""
    owner: Any = buffer.array if isinstance(buffer, Scattered) else buffer.obj
    while isinstance(owner, PickleBuffer):
        owner = memoryview(owner).obj
    if hasattr(owner, "__array_interface__"):
        return int(owner.__array_interface__["data"][0])
    return getattr(owner, "address", id(owner))


def _as_bytes(array: Any) -> Any:
    """A contiguous array's memory. Arrays of dates offer no buffer themselves."""
    return array.reshape(-1, order="A").view("u1")


def reduce_array(array: Any, may_share: bool) -> Recipe:
    # numpy keeps the texts of a `StringDType` apart from the array's memory.
    if not array.nbytes or array.dtype.kind == "T":
        return NotImplemented
    if may_share and (recipe := _reduce_view(array)):
        return recipe
    flags = array.flags
    order = "F" if flags.fnc else "C"
    if array.dtype.hasobject:
        if not may_share:
            return NotImplemented
        # An item may hold a view of the array. numpy's own pickle gives the array its memory only
        # after the items are loaded, which is too late for that view.
        state = array.ravel(order).tolist(), flags.writeable
        return empty_array, (array.shape, array.dtype, order), state, None, None, fill_array
    if flags.forc:
        memory = _as_bytes(array)
    elif array.nbytes < LARGE:
        memory = _as_bytes(array.copy())
    else:
        memory = Scattered()
        memory.array = array
    return new_array, (PickleBuffer(memory), array.shape, array.dtype, order, flags.writeable)


def _reduce_view(array: Any) -> Recipe | None:
    """How to make the array again on the memory of another object, if it shares that with one."""
    make: Callable[..., Any]
    if (owner := _shared_buffer(array)) is not None:
        make, base = array_on_bytes, imported("numpy").frombuffer(owner, "u1")
    elif (owner := _base_to_share(array)) is not None and owner.flags.forc:
        make, base = array_view, owner
    else:
        return None
    offset = _start(array) - _start(base)
    arguments = owner, array.shape, array.dtype, offset, array.strides, array.flags.writeable
    if not base.dtype.hasobject:
        return make, arguments
    if array.dtype != base.dtype and _field_at(base, array.dtype, offset) is None:
        return None
    if array.dtype.names:
        try:
            view_of_objects(*arguments)
        except TypeError:
            # `as_strided` refuses records that have padding.
            return None
    return view_of_objects, arguments


def _field_at(records: Any, dtype: Any, offset: int) -> str | None:
    """The name of the field of this type that begins so many bytes into an array of records."""
    fields, place = records.dtype.fields or {}, (dtype, offset % records.itemsize)
    return next((name for name, it in fields.items() if it[:2] == place), None)


def _start(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _shared_buffer(array: Any) -> object:
    """The `bytearray` or `array.array` whose memory it has, if something else holds that too."""
    owner = array.base.obj if type(array.base) is memoryview else array.base
    # Three references are the array's or its memoryview's, this variable's and the argument's.
    return owner if type(owner) in _BUFFERS and sys.getrefcount(owner) > 3 else None


def _base_to_share(array: Any) -> Any:
    """The array that this is a view of, unless a copy of the view would do as well."""
    if type(array.base) is type(array):
        # Two references are the array's and the argument's. With no more, nothing can tell a copy,
        # but one of a broadcast array could be far larger than its base.
        is_shared = sys.getrefcount(array.base) > 2 or _shared_buffer(array.base) is not None
        if not (is_shared or array.nbytes > array.base.nbytes):
            return None
    # `sliding_window_view` and `as_strided` put an object of their own between the two.
    base = None
    link: Any = array.base.obj if type(array.base) is memoryview else array.base
    while type(link) is type(array) or type(link).__name__ == "DummyArray":
        base, link = link if type(link) is type(array) else base, link.base
    return base


def reduce_subclass(array: Any) -> Recipe:
    """numpy's own pickle would leave out the attributes of a script's kind of array."""
    plain = imported("numpy").ndarray
    arguments, attributes = (plain.view(array, plain), type(array)), getattr(array, "__dict__", {})
    return array_as, arguments, (attributes, None), None, None, set_attributes


@builder
def array_as(array: Any, cls: type) -> Any:
    return array.view(cls)


@builder
def new_array(memory: Any, shape: Any, dtype: Any, order: str, writeable: bool) -> Any:
    # The array may be made writable again later, as the original could.
    if isinstance(memory, memoryview | bytes):
        memory = memory.obj if isinstance(memory, memoryview) else bytearray(memory)
    array = imported("numpy").ndarray(shape, dtype, memory, order=order)
    array.flags.writeable = writeable
    return array


@builder
def array_view(
    base: Any, shape: Any, dtype: Any, offset: int, strides: Any, writeable: bool
) -> Any:
    was_writeable, base.flags.writeable = base.flags.writeable, True
    view = type(base)(shape, dtype, _as_bytes(base), offset, strides)
    view.flags.writeable, base.flags.writeable = writeable, was_writeable
    return view


@builder
def view_of_objects(
    base: Any, shape: Any, dtype: Any, offset: int, strides: Any, writeable: bool
) -> Any:
    """numpy makes no array of objects from bare memory."""
    rest = base.reshape(-1, order="A")[offset // base.itemsize :]
    if dtype != base.dtype:
        rest = rest[_field_at(base, dtype, offset)]
    return imported("numpy.lib.stride_tricks").as_strided(rest, shape, strides, writeable=writeable)


@builder
def array_on_bytes(
    owner: Any, shape: Any, dtype: Any, offset: int, strides: Any, writeable: bool
) -> Any:
    base = imported("numpy").frombuffer(owner, "u1")
    return array_view(base, shape, dtype, offset, strides, writeable)


@builder
def empty_array(shape: Any, dtype: Any, order: str) -> Any:
    return imported("numpy").empty(shape, dtype, order)


@filler
def fill_array(array: Any, state: tuple[list[object], bool]) -> None:
    items, writeable = state
    array.reshape(-1, order="A")[:] = imported("numpy").fromiter(items, array.dtype, len(items))
    array.flags.writeable = writeable


def reduce_frame(frame: Any, end: object) -> Recipe:
    """Pickle a frame, a series or an index as pandas does, with `end` after all that it holds."""
    function, arguments, *rest = frame.__reduce_ex__(PROTOCOL)
    state = rest[0] if rest else None
    if isinstance(state, dict) and "_metadata" in state:
        # This list is the class's, and would tie all frames together.
        state = state | {"_metadata": [*state["_metadata"]]}
    return function, arguments, (state, end), None, None, fill_frame


@filler
def fill_frame(frame: Any, state: tuple[object, object]) -> None:
    if state[0] is not None:
        frame.__setstate__(state[0])
