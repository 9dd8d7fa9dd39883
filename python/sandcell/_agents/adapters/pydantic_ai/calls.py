"""Takes a script's call through a `ToolManager`, as a model's would go."""

import asyncio
import copy
import typing
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from pydantic_ai import BinaryContent, DeferredToolRequests, ToolCallPart, ToolDenied, ToolReturn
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
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import to_jsonable_python

from sandcell._agents.adapters.config import AdapterConfig
from sandcell._agents.adapters.framework_tool import FrameworkTool, return_type
from sandcell._agents.adapters.media import is_for_models, with_media
from sandcell._agents.adapters.pydantic_ai.internals import function_of
from sandcell._agents.adapters.pydantic_ai.results import MEDIA_CLASSES, plain_media
from sandcell._agents.adapters.run import AgentRun
from sandcell._base.errors import UsageError
from sandcell._core.files import Image


class PydanticAIRun(AgentRun):
    manager: ToolManager[Any]
    """It manages only the tools that scripts have."""
    takes_text = replied = False
    has_approvals = True

    def __init__(self, config: AdapterConfig, conversation_id: str | None) -> None:
        super().__init__(config)
        self._conversation_id = conversation_id
        self.tools: dict[str, ToolsetTool[Any]] = {}
        self._lock = _CallLock()
        self.paused: dict[str, DeferredToolRequests] = {}
        """The questions of a script, by the id of its call."""
        self.remarks: list[tuple[ToolCallPart, Any]] = []

    def own_conversation(self) -> str:
        if not self._conversation_id:
            raise UsageError("conversation=True needs an id; pass agent.run(conversation_id=...)")
        return self._conversation_id

    async def invoke_approved(self, name: str, arguments: dict[str, Any]) -> object:
        # Under a rule, the agent's own handler of approvals has yet to be asked.
        return await self.invoke(name, arguments, not self.is_approved_by_rule(name))

    async def invoke(self, name: str, arguments: dict[str, Any], approved: bool = False) -> object:
        manager, call = self.manager, ToolCallPart(name, arguments)
        alone = manager.is_sequential(call) or manager.get_parallel_execution_mode() == "sequential"
        try:
            async with self._lock.hold(alone):
                self._check_usage()
                value = await self._handle(call, approved)
        except ApprovalRequired as asked:
            if approved or self.is_approved_by_rule(name):
                raise self.cannot_pause(name) from None
            if asked.metadata and self.can_pause:
                self.remarks.append((call, asked.metadata))
            return self.put_to_person(name)
        except CallDeferred:
            raise self.cannot_pause(name) from None
        except (ToolRetryError, ToolFailedError) as error:
            raise RuntimeError(str(error)) from None
        except (RunCancelled, ToolRetriesExceeded, UsageLimitExceeded, UserError) as error:
            raise await self.abort(error) from None
        if isinstance(value, ToolDenied):
            raise PermissionError(value.message)
        if isinstance(value, ToolReturn):
            if value.content:
                self.extras.tell_model(name, value.content)
            self.extras.tell_application(name, value.metadata)
            self.extras.for_framework += value.tools or ()
            value = value.return_value
        if (plain := self.with_plain_media(name, value, plain_media)) is not value:
            return plain
        described = self.framework_tool(name)
        as_json = described.returns is Any and described.output_schema
        return to_jsonable_python(value) if as_json else value

    def picture(self, image: Image) -> BinaryContent:
        return BinaryContent(image.data, media_type=image.media_type)

    def attachment(self, plain: dict[str, Any]) -> BinaryContent | None:
        media_type = plain["mimeType"]
        is_taken = is_for_models(media_type)
        return BinaryContent(plain["data"], media_type=media_type) if is_taken else None

    async def _handle(self, call: ToolCallPart, approved: bool) -> object:
        try:
            # The agent's own handler of approvals is asked first.
            return await self.manager.handle_call(call, approved=approved)
        except ApprovalRequired:
            if not self.is_approved_by_rule(call.tool_name):
                raise
        return await self.manager.handle_call(call, approved=True)

    def _check_usage(self) -> None:
        """Apply the usage limits, which the framework checks only for a model's own calls."""
        ctx = self.manager.ctx
        if ctx is not None and ctx.usage_limits is not None and not self.ended:
            projected = copy.copy(ctx.usage)
            # Neither the calls in flight nor the call of the code tool are counted yet.
            projected.tool_calls += self._lock.holders + 1
            ctx.usage_limits.check_before_tool_call(projected)


class _CallLock:
    """A read-write lock: calls may overlap, except for those that must run alone."""

    def __init__(self) -> None:
        self.holders = 0
        self._entry, self._released = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def hold(self, alone: bool) -> AsyncIterator[None]:
        async with AsyncExitStack() as entry:
            await entry.enter_async_context(self._entry)
            while alone and self.holders:
                self._released.clear()
                await self._released.wait()
            if not alone:
                # Others may enter while this one runs.
                await entry.aclose()
            self.holders += 1
            try:
                yield
            finally:
                self.holders -= 1
                self._released.set()


def describe_tool(tool: ToolsetTool[Any]) -> FrameworkTool:
    it, function = tool.tool_def, function_of(tool)
    returns = return_type(function)
    if ToolReturn in (returns, typing.get_origin(returns)):
        returns = (*typing.get_args(returns), Any)[0]
    return FrameworkTool(
        it.name,
        it.description,
        it.parameters_json_schema,
        it.return_schema,
        function,
        with_media(returns, MEDIA_CLASSES),
        it.kind == "unapproved",
    )
