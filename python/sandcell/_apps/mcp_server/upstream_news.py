"""Keeps a code tool, and the model that uses it, up to date with the servers behind it."""

from functools import partial

from sandcell._agents.codetool.short import ShortCodeTool
from sandcell._base.text import inert, quantity
from sandcell._base.threads import in_thread
from sandcell._tools.mcp.upstreams import Roster, Upstreams

# A request waits this long for a server that was down, or to which the user has just logged in.
_JOIN_SECONDS = 5.0
_MAX_REASON_CHARS = 600
_MAX_NAMED = 30


class UpstreamNews:
    def __init__(self, upstreams: Upstreams, at_start: Roster, tool: ShortCodeTool) -> None:
        """The code tool was made with the tools that were there `at_start`."""
        self._upstreams, self._at_start, self._tool = upstreams, at_start, tool
        self.roster = Roster(at_start.tools)

    async def catch_up(self) -> str:
        """Give scripts the tools of the servers that have joined, and say what has changed."""
        old, new = self.roster, await self._upstreams.try_again(_JOIN_SECONDS)
        notes = [
            f"Note: tell the user that a server is missing: {inert(it.reason[:_MAX_REASON_CHARS])}"
            for name, it in new.absent.items()
            if old.absent.get(name) != it
        ]
        if joined := [it for it in new.tools if it not in old.tools]:
            late = {name: it for name, it in new.tools.items() if name not in self._at_start.tools}
            await in_thread(partial(self._tool.set_extra_tools, late))
            names = inert(", ".join(joined[:_MAX_NAMED])) + ", …" * (len(joined) > _MAX_NAMED)
            count = quantity(len(joined), "function")
            notes.append(f"Note: a server has joined, with {count}: {names}")
        self.roster = new
        return "\n".join(notes)
