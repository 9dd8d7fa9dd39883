"""The previews in a code tool's context. The engine makes them; this decides who waits."""

import asyncio
import logging

from sandcell import _native
from sandcell._agents.codetool.refresh import Refresh
from sandcell._base.errors import Error
from sandcell._base.policy import Policy
from sandcell._core.launcher import Launcher


class Previews:
    def __init__(self, launcher: Launcher, policy: Policy, *, is_async: bool) -> None:
        self._launcher, self._policy = launcher, policy
        self._refresh = Refresh()
        self._is_async = is_async
        self._has_read = False

    def text(self) -> str:
        """On an event loop, an async code tool leaves out the files that no cell has read as they
        are now, and a thread has those read."""
        if not self._policy.mounts:
            return ""
        text, is_current = self._read(not (self._is_async and is_on_loop()))
        if not (is_current or self._has_read):
            logging.getLogger("sandcell").warning(
                "The context lacks previews of the mounted files, since making them would hold up "
                "the event loop. Read it inside `async with AsyncCodeTool(...)`."
            )
        self._has_read = True
        if not is_current:
            self._refresh.start(lambda: self._read(True))
        return text

    def _read(self, wait: bool) -> tuple[str, bool]:
        try:
            pool = self._launcher.started or (self._launcher.start() if wait else None)
        except Error:
            # The first script will raise this too. The rest of the context needs no pool.
            return "", True
        return ("", False) if pool is None else _native.previews(pool, self._policy._native, wait)


def is_on_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
