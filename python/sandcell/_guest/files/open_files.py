"""Keeps the files that a script holds open in step with `out/`, which the host undoes between runs.

It works on descriptors, so it also covers mappings and the files of C libraries such as SQLite.
"""

import fcntl
import functools
import os
import select
import stat
import sys
import time
from contextlib import suppress

from .. import _native
from .paths import CLOCK_TICK, stat_directly

# No cell has a descriptor this high.
_DESCRIPTORS = frozenset(range(1000))
_DISABLED_NOTICE = (
    "A file that was left open has been removed or put back as it was, so writing to it no longer"
    " works. Open it again if you need it."
)


class _OpenFile:
    def __init__(self, flags: int, offset: int, status: os.stat_result) -> None:
        self.flags, self.offset, self.status = flags, offset, status


class OpenFiles:
    """The regular files that are open for writing, at the start and at the end of the last run."""

    def __init__(self, out: str) -> None:
        self._out = out
        self._empty_since = 0.0
        self._at_start: dict[int, _OpenFile] = {}
        self._at_end: dict[int, _OpenFile] = {}

    def begin_run(self, after_failure: bool) -> None:
        if not (self._at_start or self._at_end):
            return
        at_start, self._at_start = self._at_start, {}
        disabled = False
        for descriptor, at_end in self._at_end.items():
            with suppress(OSError):
                if after_failure and not self._rewind(descriptor, at_start.get(descriptor), at_end):
                    _disable(descriptor)
                    disabled = True
                elif file := _inspect(descriptor):
                    self._at_start[descriptor] = file
        if disabled:
            with suppress(Exception):
                print(_DISABLED_NOTICE, file=sys.stderr)

    def end_run(self) -> None:
        self._at_end = {}
        if self._at_start or self._has_files():
            for descriptor in _open_descriptors():
                with suppress(OSError):
                    if file := _inspect(descriptor):
                        self._at_end[descriptor] = file

    def _has_files(self) -> bool:
        try:
            # Most runs end here, and a listing would take several times as long.
            status = stat_directly(self._out)
            changed, modified = status.st_ctime, divmod(status.st_mtime_ns, 10**9)
            if modified == _native.UNTOUCHED or changed == self._empty_since:
                return False
            settled = changed + CLOCK_TICK < time.time()
            with os.scandir(self._out) as entries:
                if next(entries, None):
                    return True
            self._empty_since = changed if settled else 0.0
        except OSError:
            pass
        return False

    def _rewind(self, descriptor: int, at_start: _OpenFile | None, at_end: _OpenFile) -> bool:
        """Restore the offset if the host restored the file. Return False if it cannot be used."""
        now = os.fstat(descriptor)
        if not os.path.samestat(now, at_end.status):
            return True
        if at_start and not os.path.samestat(now, at_start.status):
            at_start = None
        if not now.st_nlink:
            # A file that never had a name is a temporary one, which the host has not removed.
            return not (at_end.status.st_nlink or (at_start and at_start.status.st_nlink))
        # If the offset has moved, it is a thread of the script's that changed the size.
        moved = os.lseek(descriptor, 0, os.SEEK_CUR) != at_end.offset
        if moved or now.st_size == at_end.status.st_size:
            return True
        if at_start:
            os.lseek(descriptor, at_start.offset, os.SEEK_SET)
        # A file that the failed run opened stays usable only if its offset does not matter.
        write_only = at_end.flags & os.O_ACCMODE == os.O_WRONLY
        return bool(at_start or at_end.flags & os.O_APPEND or not (write_only or at_end.offset))


def _inspect(descriptor: int) -> _OpenFile | None:
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    if flags & os.O_ACCMODE == os.O_RDONLY or not stat.S_ISREG(os.fstat(descriptor).st_mode):
        return None
    file = _OpenFile(flags, os.lseek(descriptor, 0, os.SEEK_CUR), os.fstat(descriptor))
    if flags & os.O_ACCMODE == os.O_RDWR and file.status.st_nlink:
        # A write through a mapping may not update the file's change time. `fchmod` does update
        # it, so the host will compare the file's bytes.
        with suppress(OSError):
            os.fchmod(descriptor, stat.S_IMODE(file.status.st_mode))
    return file


def _disable(descriptor: int) -> None:
    """Make each read and write fail. Closing would let another file take the number."""
    nothing = os.open("/dev/null", os.O_PATH)
    os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


def _open_descriptors() -> frozenset[int]:
    """A cell has no procfs to list them. Asked for no event, `poll` reports only the dead ones."""
    try:
        return _DESCRIPTORS.difference(dict(_poller().poll(0)))
    except OSError:
        # The script has lowered its limit.
        return _DESCRIPTORS


@functools.cache
def _poller() -> "select.poll":
    poller = select.poll()
    for number in _DESCRIPTORS:
        poller.register(number, 0)
    return poller
