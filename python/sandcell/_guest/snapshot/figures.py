"""Keeps track of the figures that have been shown, so that a later run can change or save them."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from typing import Any

from ..notebook import figures

# These are stored as variables that no script can name.
_SHOWN, _LAST_SHOWN = "<shown figures>", "<last figure>"


def read(stored: Container[int]) -> dict[str, object]:
    """`stored` has the ids of what variables hold. Only the last figure is kept without one."""
    shown, last = figures.shown()
    found = {_SHOWN: [it for it in shown if id(it) in stored], _LAST_SHOWN: last}
    return {name: it for name, it in found.items() if it}


def restore(variables: dict[str, Any]) -> None:
    shown, last = variables.pop(_SHOWN, []), variables.pop(_LAST_SHOWN, None)
    # Another version of matplotlib may have loaded a figure that it cannot work with.
    with suppress(Exception):
        figures.note_shown(shown, last)
