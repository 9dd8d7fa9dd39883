"""An agent whose function tools are behind one `FunctionTool`, with their guards still on."""

import copy
import inspect
import json
import sys
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from agents import (
    Agent,
    AgentHooks,
    AsyncComputer,
    ComputerProvider,
    ComputerTool,
    FunctionTool,
    FunctionToolResult,
    ModelResponse,
    RunContextWrapper,
    Tool,
    ToolInputGuardrailData,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailData,
    ToolOutputGuardrailTripwireTriggered,
    ToolOutputImage,
    ToolOutputText,
    ToolsToFinalOutputResult,
    ToolTimeoutError,
)
from agents.agent_tool_state import consume_agent_tool_run_result, get_agent_tool_state_scope
from agents.function_schema import function_schema
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    resolve_computer,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval
from openai.types.responses import ResponseFunctionToolCall
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from sandcell._adapters.blueprint import AnyPool, Blueprint, take_options
from sandcell._adapters.foreign import Foreign, return_type
from sandcell._adapters.run import Run, encoded
from sandcell._adapters.script import Script
from sandcell._errors import UsageError
from sandcell._imported import parsed

_SCRIPT = TypeAdapter(Script)


@dataclass(init=False)
class CodeAgent(Agent[Any]):
    """An `Agent` whose function tools are functions that its scripts call.

    It takes `Agent`'s arguments and `CodeTool`'s. `direct` names the tools that stay ordinary
    ones. Each run has its own session.
    """

    # A field, so that `clone` hands it on.
    _blueprint: Blueprint = field(kw_only=True, repr=False, compare=False)

    def __init__(
        self,
        name: str,
        *,
        pool: AnyPool | None = None,
        direct: Iterable[str] | None = None,
        **arguments: Any,
    ) -> None:
        options, cloned = take_options(arguments, FunctionTool), arguments.pop("_blueprint", None)
        if cloned is not None:
            options, pool = cloned.options | options, pool or cloned.given_pool
            direct = cloned.direct if direct is None else direct
        self._blueprint = Blueprint(pool, options, () if direct is None else direct)
        # By the run's context. Hooks get other wrappers, which share this one's approvals.
        self._runs: dict[int, _Run] = {}
        if options.get("replies"):
            behavior = arguments.get("tool_use_behavior", "run_llm_again")
            if behavior not in ("run_llm_again", _end_with_reply):
                raise UsageError("replies=True ends the turn itself; leave out tool_use_behavior")
            arguments["tool_use_behavior"] = _end_with_reply
        super().__init__(name, **arguments)

    def clone(self, **arguments: Any) -> Agent[Any]:
        if "tools" in arguments:
            # New tools replace the plain functions too.
            options = {**self._blueprint.options, "tools": None}
            pool, direct = self._blueprint.given_pool, self._blueprint.direct
            arguments["_blueprint"] = Blueprint(pool, options, direct)  # type: ignore[arg-type]
        return super().clone(**arguments)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "hooks" and not isinstance(value, _Hooks):
            value = _Hooks(value)
        super().__setattr__(name, value)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        every, run = await super().get_all_tools(run_context), await self._run(run_context)
        behavior = self.tool_use_behavior
        ending = behavior["stop_at_tool_names"] if isinstance(behavior, dict) else []
        direct, inner = {*self._blueprint.direct, *ending}, {}
        for tool in (it for it in every if isinstance(it, FunctionTool)):
            restricted = tool.allowed_callers is not None and "direct" not in tool.allowed_callers
            if direct & {tool.name, tool.qualified_name} or tool.defer_loading or restricted:
                self._blueprint.check_ungoverned(tool.qualified_name)
            else:
                inner[tool.qualified_name] = tool
        await run.offer_async([run.describe(it) for it in inner.values()])
        run.tools = inner
        own = FunctionTool(self._blueprint.name, run.description, self._blueprint.schema, run.serve)
        names = (getattr(it, "qualified_name", "") for it in every)
        return [own, *(it for it, name in zip(every, names, strict=True) if run.is_ordinary(name))]

    async def get_system_prompt(self, run_context: RunContextWrapper[Any]) -> str | None:
        parts = await super().get_system_prompt(run_context), (await self._run(run_context)).context
        return "\n\n".join(filter(None, parts))

    async def _run(self, context: RunContextWrapper[Any]) -> "_Run":
        key = _key(context)
        if key not in self._runs:
            run = self._runs[key] = _Run(self._blueprint, self)
            run.begin(self.name)
            # What the caller was handling already is no failure of this run.
            handled = sys.exception()

            async def dispose(**_: object) -> None:
                del self._runs[key]
                error = sys.exception()
                await run.end_async(None if run.finished or error is handled else error)

            # The only thing that the SDK cleans up however a run ends is its computers.
            provider: Any = ComputerProvider(lambda **_: run, dispose)
            await resolve_computer(tool=ComputerTool(provider), run_context=context)
        return self._runs[key]


def _key(context: RunContextWrapper[Any]) -> int:
    return id(context._approvals)


def _run_of(context: RunContextWrapper[Any], agent: Agent[Any]) -> "_Run | None":
    return agent._runs.get(_key(context)) if isinstance(agent, CodeAgent) else None


def _end_with_reply(
    context: RunContextWrapper[Any], results: list[FunctionToolResult]
) -> ToolsToFinalOutputResult:
    run = getattr(results[0].tool.on_invoke_tool, "__self__", None)
    if isinstance(run, _Run) and run.reply is not None:
        return ToolsToFinalOutputResult(True, run.reply)
    return ToolsToFinalOutputResult(False)


class _Failed(Exception):
    """Carries what the SDK would have told the model of a tool's failure."""


@AsyncComputer.register
class _Run(Run):
    # The SDK hides the reason for which it refuses arguments.
    validate = True
    outer: ToolContext[Any]
    finished = one_call = False

    def __init__(self, blueprint: Blueprint, agent: CodeAgent) -> None:
        super().__init__(blueprint)
        self.agent = agent
        self.tools: dict[str, FunctionTool] = {}
        self._described: dict[str, Foreign] = {}

    def describe(self, tool: FunctionTool) -> Foreign:
        known = self.tools.get(name := tool.qualified_name)
        if known is not tool:
            self._described[name] = _foreign(tool)
        if callable(tool.needs_approval) or tool._is_agent_tool:
            self.pauses(name)
        return self._described[name]

    async def serve(self, context: ToolContext[Any], arguments: str) -> Any:
        try:
            script = _SCRIPT.validate_json(arguments)
        except ValidationError as error:
            return f"Nothing ran, since the arguments are wrong: {error}"
        self.outer = context
        may_reply = self.one_call and self.agent.output_type in (None, str)
        may_reply &= self.agent.tool_use_behavior is _end_with_reply
        result, text = await self.call_async(script["code"], script.get("reply"), may_reply)
        urls = (f"data:{it.media_type};base64,{encoded(it)}" for it in result.images)
        images = [ToolOutputImage(image_url=url) for url in urls]
        return [ToolOutputText(text=text), *images] if images else text

    def invoker(self) -> Callable[[str, dict[str, Any]], Any]:
        return self._invoke

    async def _invoke(self, name: str, arguments: dict[str, Any]) -> object:
        tool = self.tools[name]
        call = ResponseFunctionToolCall(
            type="function_call",
            name=tool.name,
            call_id=f"call_{uuid.uuid4().hex}",
            arguments=json.dumps(to_jsonable_python(_defaults(tool) | arguments)),
        )
        context = ToolContext.from_agent_context(
            self.outer, call.call_id, call, tool_namespace=tool._tool_namespace
        )
        try:
            value = await self._guarded(tool, context, call)
        except _Refused as error:
            raise PermissionError(str(error)) from None
        except _Failed as error:
            raise RuntimeError(str(error)) from None
        except Exception as error:
            if isinstance(error, ToolTimeoutError) and tool.timeout_behavior != "raise_exception":
                raise TimeoutError(str(error)) from None
            raise await self.halt(error) from None
        return _content(value) if tool._mcp_server_ref else _data(value, self.foreign(name))

    async def _guarded(
        self, tool: FunctionTool, context: ToolContext[Any], call: ResponseFunctionToolCall
    ) -> object:
        """The steps of the SDK's own runner, in its order."""
        name, agent, hooks = tool.qualified_name, self.agent, self.agent.hooks
        assert hooks is not None
        if not self.approved(name):
            ruling = await evaluate_function_tool_approval(
                tool, context, call.arguments, call.call_id
            )
            if ruling.outcome != "invoke":
                raise _Refused(self.cannot_pause(name))
        for before in tool.tool_input_guardrails or ():
            verdict = await before.run(ToolInputGuardrailData(context, agent))
            _heed(verdict, ToolInputGuardrailTripwireTriggered, before)
        await hooks.on_tool_start(context, agent, tool)
        failure = None
        try:
            value = await invoke_function_tool(
                function_tool=_raising(tool), context=context, arguments=call.arguments
            )
        except _Failed as error:
            value, failure = str(error), error
        nested = consume_agent_tool_run_result(call, scope_id=get_agent_tool_state_scope(context))
        if nested is not None and nested.interruptions:
            raise _Refused(self.cannot_pause(name))
        for after in tool.tool_output_guardrails or ():
            verdict = await after.run(ToolOutputGuardrailData(context, agent, value))
            _heed(verdict, ToolOutputGuardrailTripwireTriggered, after)
        await hooks.on_tool_end(context, agent, tool, value)
        if failure is not None:
            raise failure
        return value


class _Refused(Exception):
    """A guard's no. Any other exception from a guard ends the run."""


def _heed(verdict: Any, tripwire: Callable[..., Exception], guardrail: object) -> None:
    if verdict.behavior["type"] == "raise_exception":
        raise tripwire(guardrail=guardrail, output=verdict)
    if verdict.behavior["type"] != "allow":
        raise _Refused(verdict.behavior["message"])


def _raising(tool: FunctionTool) -> FunctionTool:
    """The SDK returns a failure as text, which a script would take for the result."""

    async def fail(context: RunContextWrapper[Any], error: Exception) -> NoReturn:
        message = await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
        raise error if message is None else _Failed(message)

    twin = set_function_tool_failure_error_function(copy.copy(tool), fail)
    twin.timeout_behavior = "raise_exception"
    return twin


def _foreign(tool: FunctionTool) -> Foreign:
    function, schema = getattr(tool, "__wrapped__", None), tool.params_json_schema
    if function is not None and tool.strict_json_schema:
        with suppress(Exception):
            schema = _with_optionals(schema, function)
    return Foreign(
        tool.qualified_name,
        tool.description,
        schema,
        tool.output_json_schema,
        function,
        return_type(function),
        tool.needs_approval is True,
    )


def _with_optionals(strict: dict[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    """Strict mode requires every property, but Python code leaves out those that have defaults."""
    loose = function_schema(function, use_docstring_info=False, strict_json_schema=False)
    schema = loose.params_json_schema
    for it in (schema, *schema.get("$defs", {}).values()):
        if "properties" in it:
            it.setdefault("additionalProperties", False)
    # The tool knows how its docstring was to be read.
    schema["properties"] = {
        name: schema["properties"][name] | {key: it[key] for key in it.keys() & {"description"}}
        for name, it in strict["properties"].items()
    }
    return schema


def _defaults(tool: FunctionTool) -> dict[str, object]:
    """In strict mode a model sends every argument, and guardrails may count on that."""
    if not (tool.strict_json_schema and hasattr(tool, "__wrapped__")):
        return {}
    shown = tool.params_json_schema.get("properties", {})
    parameters = inspect.signature(tool.__wrapped__).parameters.values()
    plain = (it for it in parameters if isinstance(it.default, str | int | float | None))
    return {it.name: it.default for it in plain if it.name in shown}


def _data(value: object, foreign: Foreign) -> object:
    if foreign.returns is not Any:
        return value
    if foreign.output_schema is None:
        return value
    return parsed(value) if isinstance(value, str) else to_jsonable_python(value)


def _content(output: Any) -> object:
    """An MCP server's text, or its parts."""
    if isinstance(output, list):
        return [_content(it) for it in output]
    if isinstance(output, str):
        return parsed(output)
    return parsed(output["text"]) if output.get("type") == "text" else output


class _Hooks(AgentHooks[Any]):
    """Records the model's calls, and hands everything on to the user's own hooks."""

    def __init__(self, own: AgentHooks[Any] | None) -> None:
        if not isinstance(own := own or AgentHooks(), AgentHooks.__origin__):  # type: ignore[attr-defined]
            raise TypeError(f"Agent hooks must be an AgentHooks instance, got {type(own).__name__}")
        self._own = own
        for name in ("on_start", "on_handoff", "on_tool_start", "on_tool_end"):
            setattr(self, name, getattr(own, name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own, name)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], *args: Any, **kwargs: Any
    ) -> None:
        await self._own.on_llm_start(context, agent, *args, **kwargs)
        if run := _run_of(context, agent):
            model = getattr(agent.model, "model", agent.model)
            run.take_reply()
            run.begin_model_call(model if isinstance(model, str | None) else type(model).__name__)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        if run := _run_of(context, agent):
            run.end_model_call(response.usage.input_tokens, response.usage.output_tokens)
            run.one_call = sum(it.type.endswith("call") for it in response.output) == 1
        await self._own.on_llm_end(context, agent, response)

    async def on_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        if run := _run_of(context, agent):
            run.finished = True
            if run.take_reply() is None:
                run.answered()
        await self._own.on_end(context, agent, output)
