"""Calls that wait for a person: now, or after their run has paused."""

import enum
from collections.abc import Iterable
from typing import Any, Final

from sandcell import _native


class PendingCall:
    """A call under an `ask` rule, which waits for a person's word."""

    def __init__(self, tool: str, arguments: dict[str, Any], id: str | None = None) -> None:
        self.tool = tool
        """The host's name for the tool."""
        self.arguments = arguments
        """The validated arguments by name. Changing them does not change the call."""
        self.id = id
        """Its id as a question, once its run has paused."""

    def __repr__(self) -> str:
        return f"<PendingCall {self.tool!r} with {self.arguments!r}>"


class _Answer(enum.Enum):
    """An approver's answer that is neither a yes nor a no."""

    LATER = enum.auto()

    def __bool__(self) -> bool:
        """Code that knows only yes and no must not take this for a yes."""
        return False

    def __repr__(self) -> str:
        return "sandcell.LATER"


LATER: Final = _Answer.LATER
"""An approver's answer that puts the call off, so that its run pauses."""


def pending_calls(questions: Iterable["_native._Question"]) -> list[PendingCall]:
    return [PendingCall(tool, _native.Store.decode(shown), id) for id, tool, shown in questions]
