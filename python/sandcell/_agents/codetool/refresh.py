"""Reads a part of the context again on a thread, for a caller that may not wait for it."""

from collections.abc import Callable
from concurrent.futures import Future

from sandcell._base.threads import begin


class Refresh:
    def __init__(self) -> None:
        self._reading: Future[object] | None = None

    def start(self, read: Callable[[], object]) -> None:
        """Nothing starts while the last reading is still under way."""
        if self._reading is None or self._reading.done():
            self._reading = begin(read)
