"""The previews in a code tool's context. The engine makes them; this decides who waits."""

import asyncio
from concurrent.futures import Future

from sandcell import _native
from sandcell._base.errors import Error
from sandcell._base.policy import Policy
from sandcell._base.threads import begin
from sandcell._core.launcher import Launcher


class Previews:
    def __init__(self, launcher: Launcher, policy: Policy) -> None:
        self._launcher, self._policy = launcher, policy
        self._refresh: Future[object] | None = None
        self.may_hold_up_loop = True
        """Until an async code tool is entered, it has no other way to get any previews."""

    def text(self) -> str:
        """On an event loop, it leaves out the files that have changed, and a thread reads those."""
        if not self._policy.mounts:
            return ""
        text, is_current = self._read(self.may_hold_up_loop or not is_on_loop())
        if not is_current and (self._refresh is None or self._refresh.done()):
            self._refresh = begin(lambda: self._read(True))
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
