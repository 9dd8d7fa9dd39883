"""Keeps matplotlib's list of fonts, which is slow to make, from one pool to the next.

Only a template writes the kept list. Cells get a copy of it, so nothing that a script does to its
own can reach the host or another session.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..hooks import around_import

_FILES = "fontlist-*.json"

# The host's folder for the lists, and what it held when the template started, by file name.
_folder: Path | None = None
_kept: dict[str, bytes] = {}


def install() -> None:
    global _folder
    if cache := os.environ.pop("SANDCELL_CACHE", None):
        _folder = Path(cache, "matplotlib")
        with suppress(OSError):
            _kept.update((file.name, file.read_bytes()) for file in _folder.glob(_FILES))
    around_import("matplotlib.font_manager", _with_kept_list)


def save() -> None:
    """Keep the list that this template has made, if it has made one. A cache may be read-only."""
    global _folder
    folder, _folder = _folder, None
    if folder is None or "matplotlib.font_manager" not in sys.modules:
        return
    with suppress(OSError):
        for file in _own_folder().glob(_FILES):
            if (content := file.read_bytes()) != _kept.get(file.name):
                folder.mkdir(parents=True, exist_ok=True)
                draft = folder / f".{os.urandom(8).hex()}"
                draft.write_bytes(content)
                draft.replace(folder / file.name)


def _own_folder() -> Path:
    return Path(sys.modules["matplotlib"].get_cachedir())


@contextmanager
def _with_kept_list(_module: object) -> Iterator[None]:
    import subprocess

    def absent(*_: object, **__: object) -> Any:
        raise FileNotFoundError

    with suppress(OSError):
        for name, content in _kept.items():
            (_own_folder() / name).write_bytes(content)
    # Without a list matplotlib asks `fc-list`, and the script would be told of a refused process.
    original, subprocess.check_output = subprocess.check_output, absent
    try:
        yield
    finally:
        subprocess.check_output = original
