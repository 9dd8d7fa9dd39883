"""Asks the host's own code for a yes or a no: `verify` of a run, `approver` of a call."""

import linecache
import sys
import traceback
from collections.abc import Callable
from typing import Any, TypeAlias

from sandcell._base.errors import UsageError
from sandcell._base.text import storable
from sandcell._core.questions import PendingCall
from sandcell._core.result import Result

Verify: TypeAlias = Callable[[Result], object]
Approver: TypeAlias = Callable[[PendingCall], object]


def truth(answer: object) -> bool | None:
    """`None` unless `answer` is a boolean, Python's or numpy's."""
    numpy = sys.modules.get("numpy")
    return bool(answer) if isinstance(answer, (bool, getattr(numpy, "bool_", bool))) else None


def is_awaitable(value: object) -> bool:
    return hasattr(type(value), "__await__")


def objection(answer: object) -> str | None:
    """Why a verification that returned `answer` rejects the run, if it does."""
    if answer is None or truth(answer):
        return None
    if truth(answer) is None:
        raise UsageError(
            f"verify returned a {type(answer).__name__}, so the run released nothing. "
            "Return None or True to accept; raise, or return False, to reject."
        )
    return "the check returned False."


def reason(error: Exception) -> str:
    """Why a verification that raised `error` rejects the run. A bare `assert` gives its line."""
    text = str(error)
    if not isinstance(error, AssertionError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    elif not text:
        text = _statement(traceback.extract_tb(error.__traceback__)[-1]) or "an assertion failed."
    return storable(text)


def _statement(frame: Any) -> str:
    numbers = range(frame.lineno, (frame.end_lineno or frame.lineno) + 1)
    return " ".join(linecache.getline(frame.filename, n).strip() for n in numbers).strip()
