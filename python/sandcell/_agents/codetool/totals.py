"""What a code tool's context says is left of its totals. The engine words it; this decides who
waits for a store."""

from sandcell import _native
from sandcell._agents.codetool.refresh import Refresh


class Totals:
    def __init__(self, policy: _native.Policy) -> None:
        self._policy, self._text = policy, ""
        self._refresh = Refresh()

    def text(
        self, catalogue: _native.Catalogue, budget: _native.Budget | None, may_wait: bool
    ) -> str:
        """Unless it `may_wait`, a stored budget is told as it was last read, and a thread reads it
        again."""
        if budget is None:
            return ""
        if (text := catalogue.totals_left(self._policy, budget, may_wait)) is not None:
            self._text = text
        else:
            self._refresh.start(lambda: self.text(catalogue, budget, True))
        return self._text
