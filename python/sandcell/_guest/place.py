"""Takes back a failed run's `os.chdir`, which would break every later relative path."""

import os
from contextlib import suppress


class Place:
    def __init__(self, work: str) -> None:
        self._work = work
        # Where the last run began and in which process, and the same for the next one.
        self._last = self._next = work, 0
        self.failed = False
        """Whether this process saw the last run fail."""

    def note(self) -> None:
        """Between runs."""
        self._last, self._next = self._next, self._here()

    def go_back(self) -> None:
        start, process = self._last
        # A checkpoint that has taken over never saw the run that failed.
        saw_it = self.failed or process == os.getpid()
        with suppress(OSError):
            try:
                os.chdir(start if saw_it else os.getcwd())
            except OSError:
                os.chdir(self._work)
        self._next = self._here()

    def _here(self) -> tuple[str, int]:
        try:
            return os.getcwd(), os.getpid()
        except OSError:
            return self._work, os.getpid()
