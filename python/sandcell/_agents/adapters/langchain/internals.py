"""All that the adapter takes from the private parts of LangChain and LangGraph.

Neither has a public way for middleware to see the other middleware, to learn that an invocation
has failed or been interrupted, to get a tool's result before it becomes text, to see how the
state takes an update, or to read the interrupt that a task is resumed from.
"""

import functools
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, ExitStack
from typing import Any

from langchain.agents import factory
from langchain_core.tools import BaseTool
from langgraph.channels import BaseChannel
from langgraph.config import get_config
from langgraph.types import Command

from sandcell._agents.adapters.versions import private_parts_of, require, require_parameters

with private_parts_of("langchain"):
    require(BaseTool, "_run", "_arun")
    require_parameters(factory.create_agent, "middleware")
with private_parts_of("langgraph"):
    from langgraph._internal._constants import (
        CONFIG_KEY_CALL,
        CONFIG_KEY_RESUME_MAP,
        CONFIG_KEY_SCRATCHPAD,
        CONFIG_KEY_TASK_ID,
        INTERRUPT,
    )
    from langgraph.pregel._loop import AsyncPregelLoop, SyncPregelLoop

    require(Command, "_update_as_tuples")
    require(SyncPregelLoop, "accept_push")
    require(AsyncPregelLoop, "aaccept_push")


def middleware_being_assembled() -> list[Any] | None:
    """The `middleware` argument of the `create_agent` call that is under way, if there is one.
    Its frame is found by name, since tracing libraries replace the function with their own."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if (package, frame.f_code.co_name) == ("langchain", "create_agent"):
            return list(frame.f_locals.get("middleware", ()))
    return None


def invocation_exit_stack() -> ExitStack | AsyncExitStack | None:
    """The stack that the graph's loop unwinds however the present invocation ends."""
    try:
        stack: ExitStack | AsyncExitStack = _graph_loop().stack
    except (AttributeError, KeyError):
        return None
    return stack


def channels() -> Mapping[str, BaseChannel[Any, Any, Any]]:
    """What holds each key of the present invocation's state."""
    found: Mapping[str, BaseChannel[Any, Any, Any]] = _graph_loop().channels
    return found


def interrupts_of_task() -> list[Any]:
    """The values with which the present task interrupted the graph the last time that it ran."""
    task = get_config()["configurable"][CONFIG_KEY_TASK_ID]
    writes = _graph_loop().checkpoint_pending_writes
    found = (it for id, channel, it in writes if (id, channel) == (task, INTERRUPT))
    return [it.value for interrupts in found for it in interrupts]


def is_unaddressed_answer_new() -> bool | None:
    """Whether an answer that names no interrupt came with the present invocation. LangGraph also
    offers one that an earlier invocation brought. It is `None` where that cannot be told."""
    settings, loop = get_config()["configurable"], _graph_loop()
    if CONFIG_KEY_RESUME_MAP in settings:
        return False
    if not loop.is_nested:
        return isinstance(loop.input, Command) and loop.input.resume is not None
    # A subgraph does not see the invocation's input, but an old answer is among the used ones.
    scratchpad = settings[CONFIG_KEY_SCRATCHPAD]
    return None if scratchpad.get_null_resume(False) in scratchpad.resume else True


def drop_unaddressed_answer() -> None:
    get_config()["configurable"][CONFIG_KEY_SCRATCHPAD].get_null_resume(True)


def _graph_loop() -> Any:
    return get_config()["configurable"][CONFIG_KEY_CALL].keywords["schedule_task"].__self__


def updates_of(command: Command[Any]) -> list[tuple[str, Any]]:
    return list(command._update_as_tuples())


def function_of(tool: BaseTool) -> Callable[..., Any]:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def copy_noting_results(tool: BaseTool, results: list[object]) -> BaseTool:
    """A copy of the tool that adds what its function returns to `results`."""

    @functools.wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        results.append(value := tool._run(*args, **kwargs))
        return value

    @functools.wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        results.append(value := await tool._arun(*args, **kwargs))
        return value

    copy = tool.model_copy()
    if tool.response_format == "content":
        vars(copy).update(_run=run, _arun=arun)
    return copy
