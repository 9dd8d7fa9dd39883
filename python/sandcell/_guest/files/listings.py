"""Makes Python's listings of the working folder show each mount as a folder or a file.

It is really a symbolic link there, which `os.walk` and `rglob` would not enter.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..hooks import BuiltinWrapper
from .paths import Entries, Entry

# The names of the mounts in each folder that has some: the working folder, and its skills/.
_mounts: dict[str, set[str]] = {}


class _Scandir(BuiltinWrapper):
    def __call__(self, path: Any = None) -> Any:
        entries = self.__wrapped__(path)
        mounts = _mounts and _mounts_in(path)
        return _WorkEntries(entries, mounts) if mounts else entries


class _WorkEntries(Entries):
    def __init__(self, entries: Any, mounts: set[str]) -> None:
        super().__init__(entries, "")
        self._mounts = mounts

    def __next__(self) -> Any:
        entry = next(self._entries)
        if os.fsdecode(entry.name) in self._mounts:
            return _Mount(entry, os.path.dirname(entry.path))
        return entry


class _Mount(Entry):
    def is_symlink(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> Any:
        return self._entry.is_dir()

    def is_file(self, *, follow_symlinks: bool = True) -> Any:
        return self._entry.is_file()

    def stat(self, *, follow_symlinks: bool = True) -> Any:
        return self._entry.stat()


def install() -> None:
    scandir, is_link = _Scandir(os.scandir), os.path.islink
    os.supports_fd.add(scandir)
    vars(os)["scandir"] = scandir

    # `os.walk` asks this, and not the entry.
    @functools.wraps(is_link)
    def islink(path: Any) -> bool:
        if not is_link(path):
            return False
        folder, name = os.path.split(os.fsdecode(path))
        return name not in _mounts_in(folder)

    vars(os.path)["islink"] = islink


def configure(folder: str, mounts: Iterable[str]) -> None:
    _mounts.setdefault(folder, set()).update(mounts)


def _mounts_in(path: Any) -> set[str]:
    text = "" if isinstance(path, int) else os.fsdecode(path or ".")
    for folder, mounts in _mounts.items():
        # The text rules out nearly every other folder, with no system call.
        if text.rstrip("/").endswith((".", os.path.basename(folder))):
            with suppress(OSError):
                if os.path.samefile(text, folder):
                    return mounts
    return set()
