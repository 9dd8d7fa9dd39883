"""Asks a paused script's questions by an interrupt, in the form of `HumanInTheLoopMiddleware`'s.

LangGraph resumes by running the tool call again from its start. The interrupt that it has stored
says that the script had begun, and which questions the person saw.
"""

from typing import Annotated, Any, NoReturn

from langchain.agents.middleware.human_in_the_loop import ApproveDecision, RejectDecision
from langgraph.types import interrupt
from pydantic import Discriminator, Field

# Before Python 3.12, Pydantic refuses the one in `typing`.
from typing_extensions import TypedDict

from sandcell._agents.adapters.approvals import Decision, Review, arguments_of, ids_of
from sandcell._agents.adapters.langchain import internals
from sandcell._base.errors import UsageError
from sandcell._core.questions import PendingCall

_KEY = "sandcell"
_BY_ID = (
    "the answer may be to an earlier question of the script, so it was not used; resume by the "
    "interrupt's id, as in Command(resume={id: answer})"
)
_DECISION: Any = Annotated[ApproveDecision | RejectDecision, Discriminator("type")]


class Interrupts:
    """The questions of one call of the code tool."""

    def __init__(self, call_id: str | None) -> None:
        self._call_id = call_id
        marked = (
            it for it in internals.interrupts_of_task() if isinstance(it, dict) and _KEY in it
        )
        self._shown: dict[str, Any] | None = next(marked, None)

    def review(self) -> Review | None:
        """`None` unless the script had paused. If there is no answer yet, it interrupts again."""
        if (shown := self._shown) is None:
            return None
        if (is_new := internals.is_unaddressed_answer_new()) is None:
            raise UsageError(_BY_ID)
        if not is_new:
            internals.drop_unaddressed_answer()
        # Each earlier interrupt of this call must be passed, since answers are found by position.
        for _ in range(shown[_KEY]["earlier"]):
            interrupt(shown)
        answer = interrupt(shown, response_schema=_schema(shown))
        given = answer["decisions"] if "action_requests" in shown else [answer]
        asked = shown[_KEY]["questions"]
        decisions = (
            Decision(it["type"] == "approve", "LangGraph", it.get("message")) for it in given
        )
        # One by one, only the first question was shown.
        return Review(asked, dict(zip(asked, decisions, strict=False)))

    def ask(self, questions: list[tuple[PendingCall, str]], one_by_one: bool) -> NoReturn:
        """Each question comes with its description."""
        actions = [
            {"name": it.tool, "args": arguments_of(it), "description": description}
            for it, description in questions
        ]
        value: dict[str, Any]
        if one_by_one:
            value = {"type": "tool_approval", "tool_call_id": self._call_id, **actions[0]}
        else:
            allowed = ["approve", "reject"]
            reviews = [{"action_name": it["name"], "allowed_decisions": allowed} for it in actions]
            value = {"action_requests": actions, "review_configs": reviews}
        earlier = 0 if self._shown is None else self._shown[_KEY]["earlier"] + 1
        value[_KEY] = {"questions": ids_of([it for it, _ in questions]), "earlier": earlier}
        internals.drop_unaddressed_answer()
        interrupt(value, response_schema=_schema(value))
        raise UsageError(_BY_ID)


def _schema(shown: dict[str, Any]) -> Any:
    """LangGraph refuses an answer that does not fit this, and the question stays open."""
    if "action_requests" not in shown:
        return _DECISION
    count = len(shown["action_requests"])

    class Decisions(TypedDict):
        decisions: Annotated[list[_DECISION], Field(min_length=count, max_length=count)]

    return Decisions
