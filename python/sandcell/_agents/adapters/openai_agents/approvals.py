"""Shows a paused script's calls as the run's interruptions, and takes the answers back to it.

A tool can interrupt a run only as an agent does that is used as a tool: by an interrupted run of
its own, which the SDK stores inside the outer one's state. So the questions are put as such a run,
by an agent whose model only repeats them, and whose tools never run.
"""

import json
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

from agents import (
    Agent,
    FunctionTool,
    Model,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    Runner,
    Tool,
    Usage,
)
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from sandcell._agents.adapters.approvals import Decision, Review, arguments_of
from sandcell._agents.adapters.openai_agents import internals
from sandcell._core.questions import PendingCall

_PREFIX = "sandcell_"
_questions: ContextVar[Sequence[PendingCall]] = ContextVar("sandcell_questions", default=())


class _Repeating(Model):
    async def get_response(self, *_: Any, **__: Any) -> ModelResponse:
        calls: list[Any] = [
            ResponseFunctionToolCall(
                type="function_call",
                name=it.tool,
                arguments=json.dumps(arguments_of(it)),
                call_id=f"{_PREFIX}{it.id}",
            )
            for it in _questions.get()
        ]
        return ModelResponse(calls, Usage(), None)

    def stream_response(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("this run is never streamed")


async def _never(*_: object) -> NoReturn:
    raise RuntimeError("only the script may make this call")


class _Asker(Agent[Any]):
    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        schema = {"type": "object", "properties": {}}
        return [
            FunctionTool(name, "", schema, _never, strict_json_schema=False, needs_approval=True)
            for name in {it.tool for it in _questions.get()}
        ]


ASKER = _Asker("sandcell script", model=_Repeating())
_ASKER_AS_TOOL = ASKER.as_tool("sandcell_script", "", is_enabled=False)


def with_asker(tools: list[Any]) -> list[Any]:
    """A stored state finds the agent of an interruption among an agent's tools. No model sees this
    one, since it is disabled."""
    return [*(it for it in tools if it is not _ASKER_AS_TOOL), _ASKER_AS_TOOL]


async def ask(context: ToolContext[Any], questions: list[PendingCall]) -> None:
    """Interrupt the run once the present call of the code tool has returned."""
    token = _questions.set(questions)
    try:
        result = await Runner.run(ASKER, "", run_config=RunConfig(tracing_disabled=True))
    finally:
        _questions.reset(token)
    internals.set_nested_run(context, result)


def review(context: ToolContext[Any]) -> Review | None:
    """The questions that this call of the code tool had put, if any, and the answers so far."""
    if (answers := internals.nested_answers(context)) is None:
        return None
    found = {
        id.removeprefix(_PREFIX): Decision(status, "OpenAI Agents", message)
        for id, (status, message) in answers.items()
        if status is not None
    }
    return Review([id.removeprefix(_PREFIX) for id in answers], found)
