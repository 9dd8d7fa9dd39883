"""Keeps a replay from seeing other files in the mounts than its first attempt saw.

The host compares the files at the resume with those at the pause. That leaves out a file that is
new, which a replay must not find, and one that a tool changed after the script had read it, which
the replay cannot read again. So each look at a mounted file goes on the tape.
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

# So much of a file is compared, besides its size.
_HEAD_BYTES = 1 << 20
# A smaller file is read each time, since it can change twice within one tick of its timestamp.
_CACHED_BYTES = 1 << 16
_MISSING = -1

_checksums: dict[tuple[int, ...], int] = {}
# The name of the file at which this attempt left its tape.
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
        _diverge(_changed)


def look(kind: str, name: str, path: Any, act: Callable[[], Any], frame: FrameType | None) -> Any:
    """Give what `act`, a call of the function `kind` on the mounted `name`, gave the first time."""
    if (stream := tape.stream_at((kind, name), frame)) is None:
        return act()
    before = stream.recall()
    if before == _MISSING:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    try:
        found = act()
    except FileNotFoundError:
        if before is not None:
            _diverge(name)
        stream.record(_MISSING)
        raise
    if kind in ("listdir", "scandir"):
        entries = {os.fsdecode(getattr(it, "name", it)): it for it in found}
        if before is None:
            stream.record(before := tuple(entries))
        elif not entries.keys() >= set(before):
            _diverge(name)
        listed = [entries[it] for it in before]
        return listed if kind == "listdir" else _Entries((it for it in listed), "")
    now = _content(found) if kind == "open" else _size(found)
    if before is None:
        stream.record(now)
    elif before != now:
        _diverge(name)
    return found


class _Entries(paths.Entries):
    def __next__(self) -> Any:
        return next(self._entries)


def _size(status: os.stat_result) -> int:
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _content(opened: Any) -> tuple[int, int]:
    """The size and a checksum of an open file or descriptor."""
    descriptor = opened if isinstance(opened, int) else opened.fileno()
    size = _size(status := os.fstat(descriptor))
    version = status.st_dev, status.st_ino, status.st_ctime_ns, size
    if size and (size < _CACHED_BYTES or version not in _checksums):
        _checksums[version] = binascii.crc32(os.pread(descriptor, min(size, _HEAD_BYTES), 0))
    return size, _checksums.get(version, 0)


def _diverge(name: str) -> NoReturn:
    global _changed
    _changed = name
    raise FileChanged(f"{name!r} has changed since the script first read it")
