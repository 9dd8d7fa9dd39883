"""Takes back a failed run's `os.chdir`, which would break every later relative path."""

import os
from contextlib import suppress


class Place:
    def __init__(self, work: str) -> None:
        self._work = self._start = work
        self._process = 0
        self._failed = False

    def begin_run(self, after_failure: bool) -> None:
        process = os.getpid()
        if after_failure:
            # A checkpoint that has taken over never saw the run that failed.
            saw_it = self._failed or process == self._process
            with suppress(OSError):
                try:
                    os.chdir(self._start if saw_it else os.getcwd())
                except OSError:
                    os.chdir(self._work)
        self._process = process
        try:
            self._start = os.getcwd()
        except OSError:
            self._start = self._work

    def end_run(self, failed: bool) -> None:
        self._failed = failed
