"""Makes `/data`, `/out` and `/tmp` work in Python's file functions where they are not real.

This is a convenience. What a cell may open is the kernel's decision.
"""

from __future__ import annotations

import builtins
import io
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ..hooks import BuiltinWrapper

_ONE_PATH = (
    "access chdir chmod chown getxattr listdir listxattr lstat mkdir mkfifo open readlink remove "
    "rmdir scandir stat statvfs truncate unlink utime"
)
_TWO_PATHS = "link rename replace symlink"
_KEYWORDS = ("path", "file", "src", "dst")
# Libraries do without these if they are missing, but fail if they exist and cannot be read.
_HIDDEN = ("/sys/", *(f"/proc/self/{it}/" for it in ("cgroup", "maps", "mountinfo", "status")))
# Restored variables may hold paths into the folders of this many of the session's earlier cells.
_MAX_EARLIER_FOLDERS = 50
# File times advance in ticks. Two changes closer than this may leave the same time behind.
CLOCK_TICK = 0.02

# What every run calls, on paths that need no redirection.
stat_directly = os.stat
_list_folder = os.listdir
_installed = False
# Each path that scripts use but that does not exist, and the real one to which it is redirected.
aliases: dict[str, str] = {}
# Real folders, which may lie beneath an alias such as /tmp. Each ends in a slash.
_real: tuple[str, ...] = ()
# The cell's own folder, and the real path of each mount by its name.
_folder = ""
_mounts: dict[str, str] = {}
# For each mount that the host has replaced, the real path that it had and the one that it has now.
_moved: dict[str, str] = {}
# The folders of the cells that the session has been restored from. Each ends in a slash.
_earlier_folders: tuple[str, ...] = ()
# The folders beside those, which held their uploads and the new versions of their mounts.
_earlier_mounts: tuple[str, ...] = ()


class _Redirected(BuiltinWrapper):
    def __init__(self, function: Callable[..., Any], paths: int) -> None:
        super().__init__(function)
        self._paths = paths

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = args[: self._paths]
        for key in _KEYWORDS if kwargs else ():
            if key in kwargs:
                kwargs[key] = _translate(kwargs[key])
        real = [*map(_translate, given)]
        try:
            return self.__wrapped__(*real, *args[self._paths :], **kwargs)
        except OSError as error:
            if real and error.filename == real[0] and real[0] is not given[0]:
                error.filename = os.fspath(given[0])
            vars(error)["_redirected"] = True
            raise


class _Scandir(_Redirected):
    """Its entries' paths begin as the caller's did, which `pathlib` and `os.walk` rely on."""

    def __call__(self, path: Any = None) -> Any:
        entries = super().__call__(path)
        return entries if _translate(path) is path else Entries(entries, os.fspath(path))


class Entries:
    def __init__(self, entries: Any, folder: Any) -> None:
        self._entries, self._folder, self.close = entries, folder, entries.close

    def __iter__(self) -> Entries:
        return self

    def __next__(self) -> Entry:
        return Entry(next(self._entries), self._folder)

    def __enter__(self) -> Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Entry:
    def __init__(self, entry: Any, folder: Any) -> None:
        self._entry, self.path = entry, os.path.join(folder, entry.name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return repr(self._entry)


def install() -> None:
    global _installed
    _installed = True
    posix = sys.modules["posix"]
    capabilities = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)
    for names, count in ((_ONE_PATH, 1), (_TWO_PATHS, 2)):
        for name in names.split():
            original, native = getattr(os, name), getattr(posix, name)
            wrap = _Scandir if name == "scandir" else _Redirected
            setattr(os, name, function := wrap(original, count))
            # In a cell, `os.scandir` has been replaced already by one that disguises mounts.
            setattr(posix, name, function if native is original else wrap(native, count))
            for functions in (*capabilities, os.supports_effective_ids):
                if original in functions:
                    functions.add(function)
    for name, modules in (("open", [builtins]), ("open_code", [])):
        function = _Redirected(getattr(io, name), 1)
        for module in (io, sys.modules["_io"], *modules):
            setattr(module, name, function)


def configure(folder: str, readable: list[str]) -> None:
    global _real, _folder
    _folder = folder
    _real = tuple(f"{path}/" for path in (folder, f"{folder}.mounts", *readable))
    if _installed:
        scratch = f"{folder}/tmp"
        aliases.update({"/out": f"{folder}/work/out", "/tmp": scratch, "/dev/shm": scratch})


def add_mounts(mounts: list[tuple[str, str]]) -> None:
    global _real
    _mounts.update(mounts)
    for name, path in mounts:
        if path != f"/{name}":
            aliases[f"/{name}"] = path
            _real += (f"{path}/",)
            if not _installed:
                # With namespaces, a mount's name is taken if the interpreter lives beneath it.
                install()


def add_uploads() -> None:
    if "uploads" not in _mounts:
        add_mounts([("uploads", f"{_folder}.mounts/uploads" if "/tmp" in aliases else "/uploads")])


def find_replaced_mounts() -> None:
    """Without namespaces, the host puts the new version of a mount in a folder of mirrors. Lead
    the mount's alias there, and the real paths that a script has kept."""
    if not _mounts or "/tmp" not in aliases:
        return
    with suppress(OSError):
        for name in _list_folder(f"{_folder}.mounts"):
            old, new = _mounts[name], f"{_folder}.mounts/{name}"
            if aliases.get(f"/{name}") != new:
                aliases[f"/{name}"] = new
                # Where two mounts overlap, a real path may mean the one that has stayed.
                others = (path for it, path in _mounts.items() if it != name)
                if not any(os.path.commonpath([old, it]) in (old, it) for it in others):
                    _moved[old] = new


def folders_so_far() -> list[str]:
    """Without namespaces each cell has another folder, which `os.getcwd` and `resolve` reveal."""
    own = [f"{_folder}/"] if "/tmp" in aliases else []
    return [*_earlier_folders, *own][-_MAX_EARLIER_FOLDERS:]


def inherit_folders(folders: Iterable[str]) -> None:
    """Lead paths in the folders of earlier cells to the same places in this one."""
    global _earlier_folders, _earlier_mounts
    _earlier_folders = tuple(folders)
    _earlier_mounts = tuple(f"{it.removesuffix('/')}.mounts/" for it in _earlier_folders)


def is_mounted(real: str) -> bool:
    """Whether this resolved path lies in a mount."""
    folders = (*_mounts.values(), f"{_folder}.mounts")
    return f"{real}/".startswith(tuple(f"{it}/" for it in folders))


def has_mounts() -> bool:
    return bool(_mounts)


def working_folder() -> str:
    return f"{_folder}/work"


def name_in_mounts(path: str) -> str | None:
    """An absolute path as `data/a.csv`, which is the same in every cell, if it is in a mount."""
    for name in _mounts:
        for folder in (f"{_folder}/work/{name}", aliases.get(f"/{name}", f"/{name}")):
            if f"{path}/".startswith(f"{folder}/"):
                return name + path[len(folder) :]
    return None


def mount_of_file(real: str) -> str | None:
    """The name of the mount that is this one file, if there is one."""
    return next((it for it in _mounts if os.path.realpath(follow(f"/{it}")) == real), None)


def follow(path: str) -> str:
    """The path that Python's file functions use in place of this one."""
    return str(_translate(path))


def is_redirecting() -> bool:
    return _installed


def may_be_writable(real: str) -> bool:
    """Whether Landlock, if it alone confines the cell, allows writing to this resolved path."""
    return "/tmp" not in aliases or real.startswith(f"{os.path.realpath(_folder)}/")


def _translate(path: Any) -> Any:
    if not isinstance(path, str | bytes | os.PathLike):
        return path
    text = path if type(path) is str else os.fsdecode(path)
    if not text.startswith("/"):
        return path
    whole = f"{text}/"
    if whole.startswith(_HIDDEN) and _real and not whole.startswith(_real):
        return f"{_folder}/missing"
    if whole.startswith(_earlier_folders):
        earlier = next(it for it in _earlier_folders if whole.startswith(it))
        return _like(path, f"{_folder}/{text[len(earlier) :]}")
    if whole.startswith(_earlier_mounts):
        earlier = next(it for it in _earlier_mounts if whole.startswith(it))
        if (alias := "/" + whole[len(earlier) :].partition("/")[0]) in aliases:
            return _like(path, aliases[alias] + text[len(earlier) + len(alias) - 1 :])
    for old, new in _moved.items():
        if whole.startswith(f"{old}/"):
            return _like(path, new + text[len(old) :])
    for alias, target in aliases.items():
        if whole.startswith(f"{alias}/"):
            # Resolving a real path passes through the folders above it.
            above = text != alias and any(real.startswith(whole) for real in _real)
            if above or whole.startswith(_real):
                return path
            return _like(path, target + text[len(alias) :])
    return path


def _like(path: Any, text: str) -> str | bytes:
    return os.fsencode(text) if isinstance(os.fspath(path), bytes) else text
