"""What a code tool's context says of its conversation and its uploads. The engine words it; this
decides who waits for their previews."""

from concurrent.futures import Future

from sandcell import _native
from sandcell._base.threads import begin


class Uploads:
    def __init__(self, policy: _native.Policy, has_previews: bool) -> None:
        self._policy, self._has_previews = policy, has_previews
        self._refresh: Future[object] | None = None

    def text(self, pool: _native.Pool, engine: _native.Engine, may_wait: bool) -> str:
        """Unless it `may_wait`, it leaves out new previews, and a thread makes those."""
        text, is_current = _native.conversation_context(
            pool, self._policy, engine, self._has_previews, may_wait
        )
        if not is_current and (self._refresh is None or self._refresh.done()):
            self._refresh = begin(lambda: self.text(pool, engine, True))
        return text
