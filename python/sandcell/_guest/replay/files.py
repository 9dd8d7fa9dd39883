"""Watches which files a script looks at, since a replay may find others.

A look into a mount goes to `mounts`. A look at a scratch file of an earlier script is reported to
the host, because no save has that file, and so the run must not pause. Libraries that open files
from C are not seen.
"""

from __future__ import annotations

import inspect
import io
import os
import posix
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

from .. import _native, streams
from ..files import listings, paths
from ..scripts import FILE_PREFIX
from . import mounts, patches

_MAX_SCRATCH_FILES = 2_000
_WATCHED = [
    inspect.unwrap(it)
    for it in (io.open, posix.open, posix.stat, posix.lstat, posix.listdir, posix.scandir)
]
_WRAPPERS = (paths.__file__, listings.__file__, streams.__file__)

_channel: _native.Channel
# The version of each scratch file that was there before the run, by its path.
_scratch: dict[str, tuple[int, int]] = {}


def begin(channel: _native.Channel) -> None:
    global _channel, _scratch
    found = (*_files_in(paths.working_folder(), True), *_files_in(paths.follow("/tmp"), False))
    _channel, _scratch = channel, dict(found)
    mounts.begin()
    if _scratch or paths.has_mounts():
        for function in _WATCHED:
            patches.redirect(function, partial(_watch, function.__name__))


def _files_in(top: str, is_deep: bool) -> Iterator[tuple[str, tuple[int, int]]]:
    def entries() -> Iterator[os.DirEntry[str]]:
        folders = [top]
        for folder in folders:
            with inspect.unwrap(posix.scandir)(folder) as listing:
                for entry in listing:
                    if entry.is_file(follow_symlinks=False):
                        yield entry
                    elif is_deep and entry.is_dir(follow_symlinks=False):
                        folders += [entry.path] * (entry.path != f"{top}/out")

    with suppress(OSError):
        for entry in islice(entries(), _MAX_SCRATCH_FILES):
            yield entry.path, _version(entry.stat())


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_ctime_ns


def _watch(kind: str, original: Any) -> Callable[..., Any]:
    def call(module: object, *given: Any, **named: Any) -> Any:
        act = partial(original(module), *given, **named)
        path = given[0] if given else named.get("path", named.get("file"))
        if (whole := _absolute(path)) is None or named.get("dir_fd") is not None:
            return act()
        if whole in _scratch and not (kind == "open" and _truncates(given, named)):
            _report_if_old(whole)
        if (name := paths.name_in_mounts(whole)) is None:
            return act()
        return mounts.look(kind, name, path or ".", act, _caller())

    return call


def _absolute(path: Any) -> str | None:
    """`None` for a descriptor, and for what the function itself will refuse."""
    try:
        return os.path.abspath(os.fsdecode("." if path is None else path))
    except (TypeError, OSError):
        return None


def _truncates(given: tuple[Any, ...], named: dict[str, Any]) -> bool:
    how = given[1] if len(given) > 1 else named.get("mode", named.get("flags", "r"))
    return bool(how & os.O_TRUNC) if isinstance(how, int) else "w" in str(how)


def _caller() -> FrameType | None:
    """The frame that called the handler, past our own wrappers of these functions."""
    frame = sys._getframe(1).f_back
    while frame is not None and frame.f_code.co_filename in _WRAPPERS:
        frame = frame.f_back
    return frame


def _report_if_old(path: str) -> None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and not frame.f_code.co_filename.startswith(FILE_PREFIX):
        frame = frame.f_back
    # The type check reads files too, and a replay has none.
    if frame is not None:
        with suppress(OSError, KeyError):
            if _scratch.pop(path) == _version(os.stat(path)):
                name = os.path.basename(path).encode(errors="replace").decode()
                _channel.skipped(name, "it is a file of an earlier script, outside out/", "")
