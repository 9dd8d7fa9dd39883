"""Stores numpy's arrays as bare buffers, with views as views, and keeps pandas' frames apart."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pickle import PickleBuffer
from typing import Any

from .layout import LARGE, PROTOCOL
from .recipes import Recipe, builder, filler, imported

_PIECE = 1024 * 1024


class Scattered(bytearray):
    """Stands for the buffer of an array with gaps, which is copied only a piece at a time."""

    array: Any

    def pieces(self) -> Iterator[Any]:
        step = max(1, _PIECE // self.array.itemsize)
        for start in range(0, self.array.size, step):
            yield _as_bytes(self.array.flat[start : start + step])


def _as_bytes(array: Any) -> Any:
    """A contiguous array's memory. Arrays of dates offer no buffer themselves."""
    return array.reshape(-1, order="A").view("u1")


def reduce_array(array: Any, may_share: bool) -> Recipe:
    if array.dtype.hasobject or not array.nbytes:
        return NotImplemented
    flags = array.flags
    # The two references are the array's and the argument's. With no more, nothing can tell a copy.
    if may_share and type(array.base) is type(array) and sys.getrefcount(array.base) > 2:
        base = array.base
        if base.flags.forc and not base.dtype.hasobject:
            offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
            layout = array.shape, array.dtype, offset, array.strides
            return array_view, (base, *layout, flags.writeable)
    order = "F" if flags.fnc else "C"
    if flags.forc:
        memory = _as_bytes(array)
    elif array.nbytes < LARGE:
        memory = _as_bytes(array.copy())
    else:
        memory = Scattered()
        memory.array = array
    return new_array, (PickleBuffer(memory), array.shape, array.dtype, order, flags.writeable)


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
