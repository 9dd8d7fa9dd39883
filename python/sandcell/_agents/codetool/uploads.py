"""What a code tool's context says of its conversation and its uploads. The engine words it; this
decides who waits for their previews."""

from sandcell import _native
from sandcell._agents.codetool.refresh import Refresh


class Uploads:
    def __init__(self, policy: _native.Policy, has_previews: bool) -> None:
        self._policy, self._has_previews = policy, has_previews
        self._refresh = Refresh()

    def text(self, pool: _native.Pool, engine: _native.Engine, may_wait: bool) -> str:
        """Unless it `may_wait`, it leaves out new previews, and a thread makes those."""
        text, is_current = _native.conversation_context(
            pool, self._policy, engine, self._has_previews, may_wait
        )
        if not is_current:
            self._refresh.start(lambda: self.text(pool, engine, True))
        return text
