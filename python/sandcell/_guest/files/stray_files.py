"""Tells the model of files that a script has left outside out/, which the user will never get."""

import os
import posix
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from .. import notices
from ..advice import path_advice
from .paths import CLOCK_TICK, stat_directly

_MAX_ENTRIES = 2_000
_MAX_WATCHED = 20
_MAX_NAMED = 5
# Libraries keep their own files in the temporary and home folders, so those are searched only if
# the script seems to name them.
_NAMES_OF_SCRATCH = ("/tmp", "gettempdir", "mkdtemp", "~/", "home()")
_HOSTED = "/mnt/data"


class StrayFiles:
    def __init__(self, work: str) -> None:
        self._work = work
        self._told: set[str] = set()
        # The working folder and some beneath it, with the time at which each had last changed.
        self._watched = {work: 0.0}

    def report(self, code: str) -> None:
        """Name each new one once. Most runs make none, and cost one `stat` here."""
        new: list[str] = []
        with suppress(OSError):
            if _HOSTED in code and not os.path.exists(_HOSTED):
                notices.tell(f"There is no {_HOSTED} here. {path_advice.layout()}")
            if self._has_changed():
                self._watched = {}
                new += self._new_files(self._work, "")
            for name in _NAMES_OF_SCRATCH:
                if name in code:
                    # They are two folders if the interpreter lives beneath /tmp.
                    for folder in ("/tmp", os.environ.get("TMPDIR", "")):
                        new += self._new_files(folder, "/tmp/")
                    new += self._new_files(os.environ.get("HOME", ""), "~/")
                    break
        if new:
            named = ", ".join(map(repr, sorted(new)[:_MAX_NAMED]))
            more = f" and {len(new) - _MAX_NAMED:,} more" * (len(new) > _MAX_NAMED)
            notices.tell(f"The user will not get {named}{more}: only files in out/ come back.")

    def _has_changed(self) -> bool:
        try:
            for folder, changed in self._watched.items():
                if stat_directly(folder).st_ctime != changed:
                    return True
        except OSError:
            return True
        return not self._watched

    def _new_files(self, folder: str, label: str) -> Iterator[str]:
        for path in islice(self._files(folder, label), _MAX_ENTRIES):
            if path and path not in self._told:
                self._told.add(path)
                if not os.path.exists(f"{self._work}/out/{os.path.basename(path)}"):
                    yield path

    def _files(self, top: str, top_label: str) -> Iterator[str]:
        """Yields an empty text for each other entry, so that the caller can bound the search."""
        folders = [(top, top_label)]
        for folder, label in folders:
            with suppress(OSError):
                if not top_label and len(self._watched) < _MAX_WATCHED:
                    changed = os.stat(folder).st_ctime
                    self._watched[folder] = changed if changed + CLOCK_TICK < time.time() else 0.0
                # To `os.scandir`, a mount is a folder. To this one it is the link that it is.
                with posix.scandir(folder) as entries:
                    for entry in entries:
                        path = label + entry.name
                        if path == "out" or _is_scratch(entry, top_label) or entry.is_symlink():
                            yield ""
                        elif entry.is_dir():
                            if not _holds_python(entry.path):
                                folders.append((entry.path, f"{path}/"))
                            yield ""
                        else:
                            yield path if entry.is_file() else ""


def _holds_python(folder: str) -> bool:
    places = (sys.prefix, os.path.realpath(sys.prefix), sys.base_prefix)
    return any(f"{it}/".startswith(f"{folder}/") for it in places)


def _is_scratch(entry: os.DirEntry[str], top_label: str) -> bool:
    """Hidden files, those that `tempfile` named, and modules that the script has imported."""
    name = entry.name
    if top_label and re.match(r"tmp\w{8}(\.|$)", name) and not entry.is_dir():
        return True
    is_imported = name.endswith(".py") and name.removesuffix(".py") in sys.modules
    return is_imported or name.startswith((".", "__pycache__"))
