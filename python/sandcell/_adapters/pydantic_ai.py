"""A capability whose toolset shows one tool, and sends its calls through a `ToolManager`."""

import asyncio
import copy
import typing
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

from pydantic import TypeAdapter
from pydantic_ai import (
    AgentRunResult,
    BinaryContent,
    DeferredToolRequests,
    ModelResponse,
    RunContext,
    TextPart,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
    ToolReturnPart,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, Instrumentation
from pydantic_ai.capabilities.abstract import WrapModelRequestHandler, WrapRunHandler
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    RunCancelled,
    ToolFailedError,
    ToolRetriesExceeded,
    ToolRetryError,
    UsageLimitExceeded,
    UserError,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.tools import ToolSelector, matches_tool_selector
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import to_jsonable_python

from sandcell._adapters.blueprint import AnyPool, Blueprint, CodeOptions
from sandcell._adapters.foreign import Foreign, return_type
from sandcell._adapters.run import Run
from sandcell._adapters.script import Script
from sandcell._errors import UsageError

_VALIDATOR: Any = TypeAdapter(Script).validator


class CodeMode(AbstractCapability[Any]):
    """Turns the agent's tools into functions that its scripts call. Each run has its own session.

    It takes `CodeTool`'s arguments. `direct` selects the tools that stay ordinary ones: names,
    metadata to match, or a function of `(ctx, tool_def)`.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self,
        pool: AnyPool | None = None,
        *,
        direct: ToolSelector[Any] = (),
        **options: Unpack[CodeOptions],
    ) -> None:
        self._blueprint, self._direct = Blueprint(pool, options), direct
        self._run: _Run | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # So that a script's calls pass through the toolsets that other capabilities add.
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy.copy(self)
        own._run = _Run(self._blueprint)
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
            result = await handler()
        except BaseException as error:
            await run.end_async(error)
            raise
        if not (run.replied or isinstance(result.output, DeferredToolRequests)):
            run.answered()
        await run.end_async()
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
        # Anything else in the request, such as a message that was queued, is for the model.
        run.replied = reply is not None and [type(it) for it in asked] == [ToolReturnPart]
        if reply is not None and run.replied:
            drafted = ModelResponse([TextPart(reply)], finish_reason="stop")
            return await ctx.root_capability.after_model_request(
                ctx, request_context=request_context, response=drafted
            )
        wanted = request_context.model_request_parameters
        run.takes_text = wanted.allow_text_output and wanted.output_object is None
        with run.model_call(request_context.model.model_name) as call:
            response = await handler(request_context)
            call.model = response.model_name or call.model
            run.end_model_call(response.usage.input_tokens, response.usage.output_tokens)
        return response


class _Run(Run):
    manager: ToolManager[Any]
    """Over the tools that scripts have."""
    takes_text = replied = False

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.tools: dict[str, ToolsetTool[Any]] = {}
        self._gate = _Gate()

    def invoker(self) -> Callable[[str, dict[str, Any]], Any]:
        return self._invoke

    async def _invoke(self, name: str, arguments: dict[str, Any]) -> object:
        manager, call = self.manager, ToolCallPart(name, arguments)
        alone = manager.is_sequential(call) or manager.get_parallel_execution_mode() == "sequential"
        try:
            async with self._gate.passage(alone):
                self._check_usage()
                value = await self._handle(call)
        except (ApprovalRequired, CallDeferred):
            raise self.cannot_pause(name) from None
        except (ToolRetryError, ToolFailedError) as error:
            raise RuntimeError(str(error)) from None
        except (RunCancelled, ToolRetriesExceeded, UsageLimitExceeded, UserError) as error:
            raise await self.halt(error) from None
        if isinstance(value, ToolDenied):
            raise PermissionError(value.message)
        value = value.return_value if isinstance(value, ToolReturn) else value
        as_json = self.foreign(name).returns is Any and self.foreign(name).output_schema
        return to_jsonable_python(value) if as_json else value

    async def _handle(self, call: ToolCallPart) -> object:
        try:
            # The agent's own handler of approvals has the first word.
            return await self.manager.handle_call(call)
        except ApprovalRequired:
            if not self.approved(call.tool_name):
                raise
        return await self.manager.handle_call(call, approved=True)

    def _check_usage(self) -> None:
        """The framework checks only the calls that a model makes."""
        ctx = self.manager.ctx
        if ctx is not None and ctx.usage_limits is not None and not self.ended:
            projected = copy.copy(ctx.usage)
            # The script's own call has not been counted yet either.
            projected.tool_calls += self._gate.inside + 1
            ctx.usage_limits.check_before_tool_call(projected)


class _Gate:
    """Lets calls overlap, but for those that must run alone."""

    def __init__(self) -> None:
        self.inside = 0
        self._door, self._empty = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def passage(self, alone: bool) -> AsyncIterator[None]:
        await self._door.acquire()
        try:
            while alone and self.inside:
                self._empty.clear()
                await self._empty.wait()
        except BaseException:
            self._door.release()
            raise
        if not alone:
            self._door.release()
        self.inside += 1
        try:
            yield
        finally:
            self.inside -= 1
            self._empty.set()
            if alone:
                self._door.release()


@dataclass
class _Toolset(WrapperToolset[Any]):
    run: _Run
    direct: ToolSelector[Any]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        run, every, inner = self.run, await self.wrapped.get_tools(ctx), {}
        for name, tool in every.items():
            it = tool.tool_def
            if it.tool_kind is not None:
                continue
            if _is_frameworks(it) or await matches_tool_selector(self.direct, ctx, it):
                run.blueprint.check_ungoverned(name)
            else:
                inner[name] = tool
        run.tools = inner
        if not run.description and (last := _last_response(ctx)) is not None:
            # A run that was paused begins with these calls.
            for call in last.tool_calls:
                run.pauses(call.tool_name)
        await run.offer_async([_foreign(it) for it in inner.values()])
        name, schema = run.blueprint.name, run.blueprint.schema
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
        if name != run.blueprint.name:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        if outer is None:
            raise UsageError("CodeMode needs the agent's run in this process, as in agent.run()")
        run.manager = inner = replace(
            outer, toolset=self.wrapped, tools=run.tools, failed_tools=set()
        )
        last = _last_response(ctx)
        may_reply = run.takes_text and last is not None and len(last.tool_calls) == 1
        result, text = await run.call_async(tool_args["code"], tool_args.get("reply"), may_reply)
        if result.error is not None:
            # A retry that the script handled by itself costs the tool nothing.
            outer.failed_tools |= inner.failed_tools
        images = [BinaryContent(it.data, media_type=it.media_type) for it in result.images]
        return [text, *images] if images else text


def _is_frameworks(it: ToolDefinition) -> bool:
    """Whether the framework or the provider has to see the model call it."""
    special = it.defer_loading or it.with_native or it.unless_native or it.unless_tool_kind
    return bool(special) or it.kind not in ("function", "unapproved")


def _last_response(ctx: RunContext[Any]) -> ModelResponse | None:
    return next((it for it in reversed(ctx.messages) if isinstance(it, ModelResponse)), None)


def _foreign(tool: ToolsetTool[Any]) -> Foreign:
    it, source = tool.tool_def, tool
    while hasattr(source, "source_tool"):
        source = source.source_tool
    schema = getattr(getattr(source, "call_func", None), "__self__", None)
    function = getattr(schema, "function", None)
    returns = return_type(function)
    if ToolReturn in (returns, typing.get_origin(returns)):
        returns = (*typing.get_args(returns), Any)[0]
    return Foreign(
        it.name,
        it.description,
        it.parameters_json_schema,
        it.return_schema,
        function,
        returns,
        it.kind == "unapproved",
    )
