"""Watches which files a script looks at, since a replay may find others.

Each look goes to `looks`. One at a scratch file of an earlier script is also reported to the host,
because no save has that file, and so the run must not pause. Libraries that open files from C are
not seen; `readers` tells the host whether there may be any.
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
from . import looks, patches, tape

_MAX_SCRATCH_FILES = 2_000
_LOOKS = (posix.stat, posix.lstat, posix.access, posix.listdir, posix.scandir)
_WATCHED = [inspect.unwrap(it) for it in (io.open, posix.open, *_LOOKS)]
_WRAPPERS = (paths.__file__, listings.__file__, looks.__file__, streams.__file__)

_channel: _native.Channel
# The version of each scratch file that was there before the run, by its path.
_scratch: dict[str, tuple[int, int]] = {}
# Those whose names stand in the script, which may come to them only after its pause.
_mentioned: list[str] = []
# In a replay, the names of those that the first attempt had.
_lost: set[str] = set()
# The cell's own folders, each with the name that it has in every cell.
_own: dict[str, str] = {}


def begin(channel: _native.Channel, source: str) -> None:
    global _channel, _scratch, _mentioned, _lost, _own
    work = paths.working_folder()
    _own = {f"{work}/": "", f"{paths.follow('/out')}/": "out/", f"{paths.follow('/tmp')}/": "/tmp/"}
    found = (*_files_in(work, True), *_files_in(paths.follow("/tmp"), False))
    _channel, _scratch = channel, dict(found)
    names = {path: _own_name(path) for path in _scratch}
    _mentioned = [it for it in names if any(f"{q}{names[it]}{q}" in source for q in "'\"")]
    stream = tape.stream_named("scratch")
    if (had := stream.recall()) is None:
        stream.record(tuple(names.values()))
    _lost = set(had or ())
    looks.begin()
    for function in _WATCHED:
        patches.redirect(function, partial(_watch, function.__name__))


def check() -> None:
    """Before a call, which may be put off, report the scratch files that may be used later."""
    while _mentioned:
        _report_if_old(_mentioned.pop())


def _own_name(path: str) -> str | None:
    """An absolute path as `out/a.csv`, which is the same in every cell, if it is the cell's own."""
    for folder, name in _own.items():
        if f"{path}/".startswith(folder):
            return name + path[len(folder) :]
    return None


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
        is_rewritten = kind == "open" and _truncates(given, named)
        if whole in _scratch and not is_rewritten:
            _report_if_old(whole)
        if (name := paths.name_in_mounts(whole)) is not None:
            return looks.at_mounted(kind, name, path or ".", act, _caller())
        if (name := _own_name(whole)) is None:
            return act()
        if name in _lost:
            _lost.discard(name)
            if not (is_rewritten or os.path.lexists(whole)):
                looks.stop(f"{name!r} is gone, since only the files in out/ outlast a pause")
        return looks.at_own(kind, name, act, _caller())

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
