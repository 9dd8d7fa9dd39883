"""Keeps a replay from seeing other files than its first attempt saw.

The host compares the mounts at the resume with those at the pause. That leaves out a file that is
new, which a replay must not find, and one that a tool changed after the script had read it, which
the replay cannot read again. So each look at a mounted file goes on the tape. So do the times of
the script's own files and their order in a folder, which differ when they are made again.
"""

from __future__ import annotations

import binascii
import errno
import os
import stat
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

from ..files import paths
from . import tape

# So much of a file is compared, besides its size. The host sees to larger ones.
_HEAD_BYTES = 1 << 20
# A smaller file is read each time, since it can change twice within one tick of its timestamp.
_CACHED_BYTES = 1 << 16
_MISSING = -1
_LISTINGS = ("listdir", "scandir")

_checksums: dict[tuple[int, ...], int] = {}
# How this attempt has left its tape, if it has.
_changed: str | None = None


class FileChanged(BaseException):
    """`except Exception` must not let the script go on with other data."""

    __module__ = "builtins"


def begin() -> None:
    global _changed
    _changed = None
    _checksums.clear()


def check() -> None:
    """Raise again if the script has caught `FileChanged`, so that it makes no further call."""
    if _changed is not None:
        stop(_changed)


def at_mounted(
    kind: str, name: str, path: Any, act: Callable[[], Any], frame: FrameType | None
) -> Any:
    """Give what `act`, a call of the function `kind` on the mounted `name`, gave the first time."""
    if (stream := tape.stream_at((kind, name), frame)) is None:
        return act()
    before = stream.recall()
    if kind == "access":
        if before is None:
            stream.record(before := act())
        return before
    if before == _MISSING:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    try:
        found = act()
    except FileNotFoundError:
        if before is not None:
            stop(f"{name!r} is gone")
        stream.record(_MISSING)
        raise
    if kind in _LISTINGS:
        return _as_listed(kind, found, before, stream)
    now = _content(found) if kind == "open" else (_size(found), _times(found))
    if before is None:
        stream.record(now)
    elif before != now:
        if kind == "open" or before[0] != now[0]:
            stop(f"{name!r} has changed since the script first read it")
        return _with_times(found, before[1])
    return found


def at_own(kind: str, name: str, act: Callable[[], Any], frame: FrameType | None) -> Any:
    """The same for a file in the cell's own folders, whose content the replay makes again."""
    found = act()
    if kind in ("open", "access") or (stream := tape.stream_at((kind, name), frame)) is None:
        return found
    before = stream.recall()
    if kind in _LISTINGS:
        return _as_listed(kind, found, before, stream)
    if before is None:
        stream.record(_times(found))
        return found
    return _with_times(found, before)


def _as_listed(kind: str, found: Any, before: tuple[str, ...] | None, stream: tape.Stream) -> Any:
    entries = {os.fsdecode(getattr(it, "name", it)): it for it in found}
    if before is None:
        stream.record(before := tuple(entries))
    elif gone := [it for it in before if it not in entries]:
        stop(f"{gone[0]!r} is gone from a folder that the script had listed")
    listed = [entries[it] for it in before]
    return listed if kind == "listdir" else _Entries((_Entry(it) for it in listed), "")


class _Entries(paths.Entries):
    def __next__(self) -> Any:
        return next(self._entries)


class _Entry(paths.Entry):
    def __init__(self, entry: os.DirEntry[Any]) -> None:
        self._entry, self.path = entry, entry.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        """The entry's own `stat` would go past the tape."""
        return os.stat(self.path, follow_symlinks=follow_symlinks)


def _size(status: os.stat_result) -> int:
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _times(status: os.stat_result) -> tuple[int, ...]:
    return status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns


def _with_times(status: os.stat_result, times: tuple[int, ...]) -> os.stat_result:
    """A fresh copy of a file has other times, and a script may sort its files by them."""
    reduced: Any = status.__reduce__()
    fields, named = reduced[1]
    for name, time in zip(("st_atime", "st_mtime", "st_ctime"), times, strict=True):
        named |= {name: time // 10**9 + time % 10**9 * 1e-9, f"{name}_ns": time}
    return os.stat_result((*fields[:7], *(it // 10**9 for it in times)), named)


def _content(opened: Any) -> tuple[int, int]:
    """The size and a checksum of an open file or descriptor."""
    descriptor = opened if isinstance(opened, int) else opened.fileno()
    size = _size(status := os.fstat(descriptor))
    version = status.st_dev, status.st_ino, status.st_ctime_ns, size
    if size and (size < _CACHED_BYTES or version not in _checksums):
        _checksums[version] = binascii.crc32(os.pread(descriptor, min(size, _HEAD_BYTES), 0))
    return size, _checksums.get(version, 0)


def stop(why: str) -> NoReturn:
    global _changed
    _changed = why
    raise FileChanged(why)
