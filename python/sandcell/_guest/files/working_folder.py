"""Keeps relative paths working: takes back a failed run's `os.chdir`, follows a mount that the host
has replaced, and carries the working folder to another cell."""

import os
from contextlib import suppress

from . import paths


def portable_name() -> str:
    """The current folder, as a name that `enter_portable` finds in a cell of any mode."""
    try:
        folder = os.getcwd()
    except OSError:
        return ""
    work = paths.working_folder()
    if name := paths.name_in_mounts(folder):
        return name
    is_own = f"{folder}/".startswith(work.removesuffix("work"))
    return f"./{os.path.relpath(folder, work)}" if is_own else folder


def enter_portable(name: str) -> None:
    """A folder that a script had made is made again. If a mount is gone, nothing changes."""
    folder = os.path.join(paths.working_folder(), name)
    with suppress(OSError):
        if name.startswith("./"):
            os.makedirs(folder, exist_ok=True)
        os.chdir(folder)


class WorkingFolder:
    def __init__(self, work: str) -> None:
        self._work = work
        # The folder and the process id with which the last run began, and those for the next run.
        self._last = self._next = work, 0
        # The path and the status of the folder, if it is in a mount.
        self._in_mount: tuple[str, os.stat_result] | None = None
        self.failed = False
        """Whether this process saw the last run fail."""

    def remember(self) -> None:
        """Note the folder in which the next run will begin."""
        self._last, self._next = self._next, self._here()

    def note_mount(self) -> None:
        """Note whether the run ends in a mount. Once the host has the result, it may replace it."""
        with suppress(OSError):
            # A mount may have been moved away during the run, and its present path would mislead.
            if self._in_mount is not None and os.path.samestat(os.stat("."), self._in_mount[1]):
                return
            self._in_mount = None
            if (folder := os.getcwd()) != self._work and paths.is_mounted(folder):
                self._in_mount = folder, os.stat(".")

    def follow_mount(self) -> None:
        """Enter the folder afresh if it is in a mount, since it may now be an old version's."""
        if self._in_mount is not None:
            self._enter(self._in_mount[0])
            self._in_mount = None
            self.note_mount()

    def go_back(self) -> None:
        """Return to the folder in which the failed run began."""
        start, process = self._last
        # A checkpoint that has taken over never ran the failed script, so it stays where it is.
        saw_it = self.failed or process == os.getpid()
        self._enter(start if saw_it else self._here()[0])

    def _enter(self, folder: str) -> None:
        with suppress(OSError):
            try:
                os.chdir(folder)
            except OSError:
                os.chdir(self._work)
        self._next = self._here()

    def _here(self) -> tuple[str, int]:
        try:
            return os.getcwd(), os.getpid()
        except OSError:
            return self._work, os.getpid()
