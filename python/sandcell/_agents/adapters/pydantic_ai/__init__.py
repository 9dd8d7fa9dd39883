"""A capability whose toolset shows one tool in place of the agent's own."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

from pydantic import TypeAdapter
from pydantic_ai import (
    AgentRunResult,
    ApprovalRequired,
    DeferredToolRequests,
    ModelResponse,
    RunContext,
    TextPart,
    ToolDefinition,
    ToolReturnPart,
    UserPromptNode,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, Instrumentation
from pydantic_ai.capabilities.abstract import WrapModelRequestHandler, WrapRunHandler
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolSelector, matches_tool_selector
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_graph import End

from sandcell._agents.adapters.approvals import NotRun, Review, ids_of
from sandcell._agents.adapters.config import AdapterConfig, AdapterOptions, AnyPool
from sandcell._agents.adapters.outcome import ScriptOutcome
from sandcell._agents.adapters.pydantic_ai import approvals
from sandcell._agents.adapters.pydantic_ai.calls import PydanticAIRun, describe_tool
from sandcell._agents.adapters.pydantic_ai.results import tool_return
from sandcell._agents.adapters.values import Script
from sandcell._base.errors import UsageError

_VALIDATOR: Any = TypeAdapter(Script).validator


class CodeMode(AbstractCapability[Any]):
    """Turns the agent's tools into functions that its scripts call. Each run has its own session.

    It takes `CodeTool`'s arguments, `inputs` and `on_output`. `policy`, `inputs` and `conversation`
    may be functions of the `RunContext`. `conversation=True` takes the run's `conversation_id`.
    `direct` selects the tools that stay ordinary ones: names, metadata to match, or a function of
    `(ctx, tool_def)`.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self,
        pool: AnyPool | None = None,
        *,
        direct: ToolSelector[Any] = (),
        **options: Unpack[AdapterOptions],
    ) -> None:
        self._config, self._direct = AdapterConfig(pool, options), direct
        self._run: PydanticAIRun | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # Being outermost makes a script's calls pass through other capabilities' toolsets.
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy.copy(self)
        own._run = PydanticAIRun(await self._config.for_run_async(ctx), ctx.conversation_id)
        return own

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return None if self._run is None else _Toolset(toolset, self._run, self._direct)

    def get_instructions(self) -> Callable[[], str | None]:
        return lambda: None if self._run is None else self._run.context

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        run = self._run
        assert run is not None
        traced = not any(isinstance(it, Instrumentation) for it in ctx.capabilities.values())
        run.begin(ctx.agent.name if ctx.agent else None, traced=traced)
        try:
            await run.open_async()
            result = await handler()
        except BaseException as error:
            await run.end_async(error)
            raise
        if not (run.replied or isinstance(result.output, DeferredToolRequests)):
            run.recorder.answered()
        await run.end_async()
        return result

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, UserPromptNode) and node.deferred_tool_results is not None:
            node.deferred_tool_results = approvals.for_outer_calls(node.deferred_tool_results)
        return node

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        if self._run is not None and self._run.paused and isinstance(result, End):
            approvals.show_inner_calls(result.data.output, self._run.paused)
        return result

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        run = self._run
        assert run is not None and ctx.root_capability is not None
        reply, asked = run.take_reply(), request_context.messages[-1].parts
        # If the request holds more than the script's result, such as a queued message, the model
        # must see it.
        run.replied = reply is not None and [type(it) for it in asked] == [ToolReturnPart]
        if reply is not None and run.replied:
            drafted = ModelResponse([TextPart(reply)], finish_reason="stop")
            return await ctx.root_capability.after_model_request(
                ctx, request_context=request_context, response=drafted
            )
        wanted = request_context.model_request_parameters
        run.takes_text = wanted.allow_text_output and wanted.output_object is None
        with run.recorder.model_call(request_context.model.model_name):
            response = await handler(request_context)
            run.recorder.end_model_call(
                response.usage.input_tokens, response.usage.output_tokens, model=response.model_name
            )
        return response


@dataclass
class _Toolset(WrapperToolset[Any]):
    run: PydanticAIRun
    direct: ToolSelector[Any]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        run, every, inner = self.run, await self.wrapped.get_tools(ctx), {}
        for name, tool in every.items():
            it = tool.tool_def
            if it.tool_kind is not None:
                continue
            if _must_stay_ordinary(it) or await matches_tool_selector(self.direct, ctx, it):
                run.config.check_unrestricted(name)
            else:
                inner[name] = tool
        run.tools = inner
        if not run.description and (last := _last_response(ctx)) is not None:
            # A resumed run starts by making these calls, so their tools must be ordinary ones.
            for call in last.tool_calls:
                run.note_may_pause(call.tool_name)
        await run.set_tools_async([describe_tool(it) for it in inner.values()])
        name, schema = run.config.name, run.config.schema
        definition = ToolDefinition(
            name=name, description=run.description, parameters_json_schema=schema
        )
        own = ToolsetTool(
            toolset=self,
            tool_def=definition,
            max_retries=ctx.max_retries,
            args_validator=_VALIDATOR,
        )
        return {name: own} | {key: it for key, it in every.items() if run.is_ordinary(key)}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        run, outer = self.run, ctx.tool_manager
        if name != run.config.name:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        if outer is None:
            raise UsageError("CodeMode needs the agent's run in this process, as in agent.run()")
        run.manager = inner = replace(
            outer, toolset=self.wrapped, tools=run.tools, failed_tools=set()
        )
        try:
            outcome = await self._answered(ctx, await self._run_or_resume(ctx, tool_args))
        except NotRun as why:
            return str(why)
        if outcome.result.error is not None:
            # A `ModelRetry` counts against the tool's retries only if the script then failed.
            outer.failed_tools |= inner.failed_tools
        return tool_return(outcome, run.tools)

    async def _run_or_resume(self, ctx: RunContext[Any], script: dict[str, Any]) -> ScriptOutcome:
        run, last = self.run, _last_response(ctx)
        decisions = approvals.decisions_in(ctx.tool_call_metadata)
        asked = approvals.noted_pause(last, ctx.tool_call_id or "") if last else []
        if asked or decisions:
            # An approval of `run_code` itself answers nothing, since it shows no call's arguments.
            return await run.resume_async(Review([*asked, *decisions], decisions))
        may_reply = run.takes_text and last is not None and len(last.tool_calls) == 1
        return await run.call_async(script["code"], script.get("reply"), may_reply)

    async def _answered(self, ctx: RunContext[Any], outcome: ScriptOutcome) -> ScriptOutcome:
        """Put a paused script's questions to the agent's handler, and failing that end the run."""
        run, id = self.run, ctx.tool_call_id or ""
        while questions := run.questions_of(outcome):
            if (last := _last_response(ctx)) is not None:
                approvals.note_pause(last, id, questions)
            run.paused[id] = requests = approvals.requests_for(id, questions, run.remarks)
            results = await run.manager.resolve_deferred_tool_calls(requests)
            if results is None or (answers := approvals.answers_in(results).get(id)) is None:
                raise ApprovalRequired
            outcome = await run.resume_async(Review(ids_of(questions), answers.decisions))
        run.paused.pop(id, None)
        return outcome


def _must_stay_ordinary(it: ToolDefinition) -> bool:
    """Whether the framework or the provider has to see the model call it."""
    special = it.defer_loading or it.with_native or it.unless_native or it.unless_tool_kind
    return bool(special) or it.kind not in ("function", "unapproved")


def _last_response(ctx: RunContext[Any]) -> ModelResponse | None:
    return next((it for it in reversed(ctx.messages) if isinstance(it, ModelResponse)), None)
