"""Keeps a save within the cell's memory, so that it costs one variable and not the whole cell.

The host kills a cell that passes its limit, and pickling can take as much memory again as the
variable does. So while a variable is pickled, an allocation that would pass the limit fails.
"""

from __future__ import annotations

import mmap
import resource
from collections.abc import Iterator
from contextlib import contextmanager

# For what a save takes while no ceiling holds, and for pages that are mapped and not yet touched.
_MARGIN = 6 << 20
_UNTOLD = resource.getrlimit(resource.RLIMIT_RSS)


def take_ceiling() -> int | None:
    """The `RLIMIT_DATA` that keeps the cell within its limit, or None if it is far from that.

    The host leaves it in `RLIMIT_RSS`, which Linux ignores, just before a save.
    """
    told = resource.getrlimit(resource.RLIMIT_RSS)
    if told == _UNTOLD:
        return None
    resource.setrlimit(resource.RLIMIT_RSS, _UNTOLD)
    return max(1, told[0] - _MARGIN)


@contextmanager
def below(ceiling: int | None) -> Iterator[None]:
    before = current, highest = resource.getrlimit(resource.RLIMIT_DATA)
    if ceiling is not None and (current == resource.RLIM_INFINITY or ceiling < current):
        resource.setrlimit(resource.RLIMIT_DATA, (ceiling, highest))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def require(size: int) -> None:
    """Raise `MemoryError` unless this many more bytes fit below the ceiling. None are touched."""
    if size > _MARGIN // 8:
        try:
            mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
        except OSError:
            raise MemoryError from None
