"""Gives a replay the state of the process that earlier scripts had set, and that no save has."""

from __future__ import annotations

import _locale
import os
import sys
import time
from contextlib import suppress
from typing import Any

from ..files import paths, working_folder
from . import tape

# Stands for the cell's own folder, which differs between cells. No variable has it.
_HOME = "\0"

_first_environment: dict[bytes, bytes] = {}
_placeholders: list[object] = []


def note_environment() -> None:
    """Call it in the template. What the host has set must stay out of the tape."""
    _first_environment.update(_environment())


def begin() -> None:
    stream = tape.stream_named("process")
    if (state := stream.recall()) is None:
        stream.record(_read())
    else:
        _write(*state)
        _shift_addresses()


def _environment() -> dict[bytes, bytes]:
    """It is much quicker than reading `os.environ`, which decodes each name and value."""
    return vars(os.environ)["_data"]  # type: ignore[no-any-return]


def _read() -> tuple[Any, ...]:
    now, first = _environment(), _first_environment
    names = {os.fsdecode(name) for name, _ in now.items() ^ first.items()}
    variables = {
        name: _portable(os.environ[name]) if name in os.environ else None for name in names
    }
    folder = working_folder.portable_name()
    return variables, folder, _locale.setlocale(_locale.LC_ALL), sys.getrecursionlimit()


def _write(variables: dict[str, str | None], folder: str, locale: str, depth: int) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value.replace(_HOME, _own_folder())
    if "TZ" in variables:
        time.tzset()
    # If the files of a folder that a script made are needed, `files` has said so.
    working_folder.enter_portable(folder)
    with suppress(_locale.Error):  # type: ignore[attr-defined]
        _locale.setlocale(_locale.LC_ALL, locale)
    sys.setrecursionlimit(depth)


def _shift_addresses() -> None:
    """Two forks of one template give objects the same addresses, and a later process will not.
    Take up the next free places, so that the rehearsal notices a script that depends on `id`."""
    _placeholders[:] = (
        (object(), n + 0.5, [n], {n: n}, (n,), (n, n), bytes(n % 32 * 16)) for n in range(512)
    )


def _portable(text: str) -> str:
    folder = _own_folder()
    return text.replace(f"{folder}/", f"{_HOME}/") if folder else text


def _own_folder() -> str:
    return os.path.dirname(paths.working_folder()).rstrip("/")
