"""The interpreter's settings while variables are saved or loaded."""

from __future__ import annotations

import builtins
import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .recipes import Lost

# `pickle` takes about four levels for each link of a chain. This many fit in the usual stack.
_RECURSION_LIMIT = 10_000


@contextmanager
def undisturbed() -> Iterator[None]:
    """No warnings, which would be taken for the next run's, and no collections, which are slow."""
    was_collecting, limit = gc.isenabled(), sys.getrecursionlimit()
    try:
        gc.disable()
        # Under a higher limit that a script has set, `pickle` would overflow the stack.
        sys.setrecursionlimit(_RECURSION_LIMIT)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        sys.setrecursionlimit(limit)
        if was_collecting:
            gc.enable()


@contextmanager
def files_protected() -> Iterator[None]:
    """An object that opens its file again when it is loaded would empty that file.

    Such a variable is named as lost. Whatever else changes `out/` during a load, the host undoes.
    """
    opener: Any = builtins.open
    original, folder = opener.__wrapped__, os.path.realpath(os.getcwd()) + "/"

    def open_to_read(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        writes = not isinstance(file, int) and set(mode) & set("wax+")
        if writes and os.path.realpath(os.fsdecode(file)).startswith(folder):
            raise Lost("it would open a file for writing; make it again")
        return original(file, mode, *args, **kwargs)

    opener.__wrapped__ = open_to_read
    try:
        yield
    finally:
        opener.__wrapped__ = original
