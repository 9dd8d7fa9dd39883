"""All that the adapter takes from the private parts of the OpenAI Agents SDK.

The SDK has no public way to run one tool call with its approvals, guardrails and hooks, and no
hook for the end of a run that fails or pauses. Nor can an agent see how it is being run, add a
message to the history, or interrupt a run from inside a tool.
"""

import copy
import sys
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from agents import (
    Agent,
    AsyncComputer,
    ComputerProvider,
    ComputerTool,
    FunctionTool,
    FunctionToolResult,
    Model,
    OpenAIResponsesModel,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    RunResult,
    resolve_computer,
)
from agents.tool_context import ToolContext
from openai import AsyncOpenAI
from openai.types.responses import ResponseFunctionToolCall

from sandcell._agents.adapters.versions import private_parts_of, require, require_parameters

with private_parts_of("openai-agents"):
    from agents.agent_tool_state import (
        drop_agent_tool_run_result,
        get_agent_tool_state_scope,
        peek_agent_tool_run_result,
        record_agent_tool_run_result,
    )
    from agents.run import AgentRunner
    from agents.run_internal.agent_bindings import bind_execution_agent
    from agents.run_internal.error_handlers import create_message_output_item
    from agents.run_internal.run_grouping import resolve_run_grouping
    from agents.run_internal.run_loop import (
        run_single_turn,
        run_single_turn_streamed,
        start_streaming,
    )
    from agents.run_internal.run_steps import ToolRunFunction
    from agents.run_internal.tool_execution import execute_function_tool_calls
    from agents.run_internal.turn_preparation import get_model
    from agents.run_internal.turn_resolution import _maybe_finalize_from_tool_results
    from agents.tool import (
        maybe_invoke_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
    )

    require(FunctionTool, "_agent_instance", "_is_agent_tool", "_mcp_server_ref", "_tool_namespace")
    require(RunContextWrapper, "_approvals")
    require(OpenAIResponsesModel, "_get_client")
    require(AgentRunner, "_run_impl")
    require_parameters(start_streaming, "conversation_id", "session", "run_config")
    for _turn in (run_single_turn, run_single_turn_streamed):
        require_parameters(_turn, "run_config", "server_conversation_tracker")
    require_parameters(_maybe_finalize_from_tool_results, "new_step_items")


class RunSettings(NamedTuple):
    """What the caller gave to `Runner`, as it stands in the present turn."""

    config: RunConfig | None = None
    provider_keeps_history: bool = False
    previous_response_id: str | None = None


def settings_of_run() -> RunSettings:
    """Call this while the SDK is asking for the agent's tools."""
    if not (variables := _variables_of(run_single_turn, run_single_turn_streamed)):
        return RunSettings()
    tracker = variables["server_conversation_tracker"]
    previous = None if tracker is None else tracker.previous_response_id
    return RunSettings(variables["run_config"], tracker is not None, previous)


def group_of_run() -> str | None:
    """The id by which the SDK groups this run with others. Call this as `settings_of_run`."""
    turns = run_single_turn, run_single_turn_streamed
    # A resumed run asks for the tools before its first turn.
    if not (variables := _variables_of(*turns, AgentRunner._run_impl, start_streaming)):
        return None
    tracker = variables.get("server_conversation_tracker")
    kind, name = resolve_run_grouping(
        conversation_id=tracker.conversation_id if tracker else variables.get("conversation_id"),
        session=variables["session"],
        group_id=variables["run_config"].group_id,
    )
    return None if kind == "run" else name


def add_message_to_turn(agent: Agent[Any], text: str) -> None:
    """Call this from a `tool_use_behavior`, to end the turn's items with the agent's message."""
    items = _variables_of(_maybe_finalize_from_tool_results)["new_step_items"]
    items.append(create_message_output_item(agent, text))


def _variables_of(*functions: Callable[..., Any]) -> dict[str, Any]:
    """Those of the innermost call under way of one of these. Its frame is found by name, since
    tracing libraries replace the functions with their own."""
    names = {it.__name__ for it in functions}
    for frame, _ in traceback.walk_stack(sys._getframe()):
        is_of_sdk = str(frame.f_globals.get("__name__")).startswith("agents.")
        if is_of_sdk and frame.f_code.co_name in names:
            return dict(frame.f_locals)
    return {}


def model_of(agent: Agent[Any], settings: RunSettings) -> Model | None:
    return None if settings.config is None else get_model(agent, settings.config)


def client_of(model: OpenAIResponsesModel) -> AsyncOpenAI:
    return model._get_client()


def set_custom_data(context: ToolContext[Any], data: dict[str, Any]) -> None:
    """Give the `custom_data` of this call's output item."""
    context._custom_data = data or None


def set_nested_agent(tool: FunctionTool, agent: Agent[Any]) -> None:
    """Name the agent with which a stored state restores the tool's nested run."""
    tool._agent_instance = agent


def set_nested_run(context: ToolContext[Any], result: RunResult | None) -> None:
    """While a call has an interrupted run, the SDK passes on its interruptions in place of the
    call's output."""
    assert context.tool_call is not None
    scope = get_agent_tool_state_scope(context)
    drop_agent_tool_run_result(context.tool_call, scope_id=scope)
    if result is not None:
        record_agent_tool_run_result(context.tool_call, result, scope_id=scope)


def nested_answers(context: ToolContext[Any]) -> dict[str, tuple[bool | None, str | None]] | None:
    """For each interruption of the call's nested run, if it has one, any answer and message."""
    scope = get_agent_tool_state_scope(context)
    nested = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    if not nested:
        return None
    decided: Any = nested.to_state()._context
    return {
        it.call_id or "": (
            decided.get_approval_status(it.tool_name, it.call_id, existing_pending=it),
            decided.get_rejection_message(it.tool_name, it.call_id, existing_pending=it),
        )
        for it in nested.interruptions
    }


def run_key(context: RunContextWrapper[Any]) -> int:
    """Identify a run. Its hooks and tools get different wrappers, which share their approvals."""
    return id(context._approvals)


@AsyncComputer.register
class _NoComputer:
    """A placeholder for `at_end_of_run`. The model never sees it."""


async def at_end_of_run(
    context: RunContextWrapper[Any], end: Callable[[], Awaitable[None]]
) -> None:
    """Await `end` however the run ends. The SDK does that only to dispose of a computer."""
    provider: Any = ComputerProvider(lambda **_: _NoComputer(), lambda **_: end())
    await resolve_computer(tool=ComputerTool(provider), run_context=context)


def is_agent(tool: FunctionTool) -> bool:
    return tool._is_agent_tool


def is_mcp(tool: FunctionTool) -> bool:
    return tool._mcp_server_ref is not None


def copy_noting_failures(tool: FunctionTool, failures: list[str]) -> FunctionTool:
    """A copy of the tool that adds to `failures` each text that stands in for an exception."""

    async def note(context: RunContextWrapper[Any], error: Exception) -> str:
        message = await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
        if message is None:
            raise error
        failures.append(message)
        return message

    return set_function_tool_failure_error_function(copy.copy(tool), note)


async def execute(
    agent: Agent[Any], outer: ToolContext[Any], tool: FunctionTool, call_id: str, arguments: str
) -> tuple[FunctionToolResult, list[Any]]:
    """Run a call as the SDK runs a model's, and return its result and its guardrails' results."""
    call = ResponseFunctionToolCall(
        type="function_call", name=tool.name, call_id=call_id, arguments=arguments
    )
    if tool._tool_namespace:
        call.namespace = tool._tool_namespace
    (result,), before, after = await execute_function_tool_calls(
        # With no tools on the second agent, the SDK does not ask every `is_enabled` again.
        bindings=bind_execution_agent(public_agent=agent, execution_agent=Agent(agent.name)),
        tool_runs=[ToolRunFunction(call, tool)],
        hooks=RunHooks(),
        # A new wrapper keeps a script's calls out of the state from which a paused run resumes.
        context_wrapper=RunContextWrapper(
            outer.context, outer.usage, outer.turn_input, tool_input=outer.tool_input
        ),
        config=outer.run_config or RunConfig(),
    )
    return result, [*before, *after]
