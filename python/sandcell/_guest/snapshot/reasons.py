"""Tells a model, in a few words, why a variable is missing."""

from __future__ import annotations

import re
from contextlib import suppress

from .recipes import Lost, Unsaveable

CRASHED_SAVE = "saving it crashed or took too long"
CRASHED_LOAD = "loading it crashed or took too long"
TOO_LARGE = "it does not fit in the limit on a snapshot's size"

_MAX_MESSAGE = 160


def not_saved(error: BaseException, value: object) -> str:
    if isinstance(error, Unsaveable):
        return f"it {'is' if error.culprit == id(value) else 'holds'} {error}"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, MemoryError):
        return "there was not enough memory to save it; keep less, or keep it in a file in out/"
    text = _describe(error)
    if found := re.match(r"TypeError: cannot pickle '?([\w.]+)'? object", text):
        name = found[1].rpartition(".")[2]
        verb = "is" if name == type(value).__name__ else "holds"
        return f"it {verb} an object of type {name}, which cannot be saved; make it again"
    return f"saving it raised {text}"


def not_loaded(error: BaseException) -> str:
    if isinstance(error, Lost):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"it needs the module {error.name}, which is no longer there"
    if isinstance(error, MemoryError):
        return "there was not enough memory to load it"
    return f"loading it raised {_describe(error)}"


def _describe(error: BaseException) -> str:
    text = type(error).__name__
    # The exception may be the script's own, and fail in any way.
    with suppress(Exception):
        text += f": {' '.join(str(error).split())}"
    return text[:_MAX_MESSAGE].encode(errors="replace").decode()
