"""A transform that puts a server's tools behind the code tool, and a sandbox for FastMCP's own."""

import asyncio
import inspect
import re
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Unpack

from fastmcp.exceptions import ToolError
from fastmcp.resources import Resource
from fastmcp.server.context import Context
from fastmcp.server.dependencies import get_context
from fastmcp.server.transforms import GetResourceNext, GetToolNext
from fastmcp.server.transforms.catalog import CatalogTransform
from fastmcp.tools import Tool, ToolResult
from fastmcp.utilities.versions import VersionSpec
from pydantic_core import PydanticSerializationError, to_json

from sandcell._agents.adapters.config import AdapterConfig, AdapterOptions, AnyPool
from sandcell._agents.adapters.fastmcp.calls import FastMCPRun, describe_tool, in_script
from sandcell._agents.adapters.fastmcp.files import Files
from sandcell._agents.codetool import AsyncCodeTool
from sandcell._base.errors import Error, UsageError

# This line of the description is untrue without a conversation, since each script then has a
# session of its own.
_VARIABLES_PERSIST = re.compile(r"^- Variables\b.* persist .*\n", re.MULTILINE)
_DEFAULT_MAX_CHARS = inspect.signature(AsyncCodeTool).parameters["max_chars"].default


def _checked_config(
    pool: AnyPool | None, options: AdapterOptions, direct: Iterable[str] = ()
) -> AdapterConfig:
    if options.get("replies"):
        raise UsageError("a server cannot end its client's turn; leave out replies=")
    return AdapterConfig(pool, options, direct)


def _request_context() -> Context | None:
    try:
        return get_context()
    except RuntimeError:
        return None


class _Turns:
    """Has the requests for one conversation wait for each other, however long a script takes."""

    def __init__(self) -> None:
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    def is_taken(self, run: FastMCPRun) -> bool:
        return run.conversation() in self._locks

    @asynccontextmanager
    async def take(self, run: FastMCPRun) -> AsyncIterator[None]:
        """Open the run's conversation, if it has one, and close its session after the block."""
        name, lock = run.conversation(), asyncio.Lock()
        async with lock if name is None else self._locks.setdefault(name, lock):
            try:
                await run.open_async()
                yield
            finally:
                await run.code_tool.close()


class CodeMode(CatalogTransform):
    """Turns a server's tools into functions that scripts call. Each call has its own session.

    It takes `CodeTool`'s arguments, `inputs` and `on_output`. `policy`, `inputs` and `conversation`
    may be functions of the request's `Context`. `conversation=True` takes the client's MCP session.
    `direct` names the tools that stay ordinary ones.
    """

    def __init__(
        self,
        pool: AnyPool | None = None,
        *,
        direct: Iterable[str] = (),
        **options: Unpack[AdapterOptions],
    ) -> None:
        super().__init__()
        self._config, self._files = _checked_config(pool, options, direct), Files()
        self._turns = _Turns()

    async def transform_tools(self, tools: Sequence[Tool]) -> Sequence[Tool]:
        if _request_context() is None:
            # No client is asking: the server lists its tools as it starts.
            return tools
        run = await self._prepared()
        # Only an open conversation shows its uploads. A call will report why it cannot be opened.
        with suppress(Error):
            if not self._turns.is_taken(run):
                async with self._turns.take(run):
                    pass
        # After the transforms, the server itself drops the tools that this caller may not see.
        ordinary = [it for it in tools if it.name not in run.tools]
        return [self._tool(run), *(it for it in ordinary if not run.config.restricts(it.name))]

    async def get_tool(
        self, name: str, call_next: GetToolNext, *, version: VersionSpec | None = None
    ) -> Tool | None:
        if name == self._config.name:
            return None if in_script.get() else self._tool(None)
        if not in_script.get():
            context = _request_context()
            config = self._config if context is None else await self._config.for_run_async(context)
            if config.restricts(name):
                # A client can call a tool that is not listed.
                return None
        return await call_next(name, version=version)

    async def get_resource(
        self, uri: str, call_next: GetResourceNext, *, version: VersionSpec | None = None
    ) -> Resource | None:
        return await self._files.get_resource(uri, call_next, version=version)

    def _tool(self, run: FastMCPRun | None) -> Tool:
        async def run_code(code: str) -> ToolResult:
            run = await self._prepared()
            async with self._turns.take(run):
                return run.answer(await run.call_async(code), self._files)

        tool = Tool.from_function(run_code, name=self._config.name, output_schema=None)
        if run is not None:
            # The context goes here because a transform cannot change the server's instructions.
            code = self._config.schema["properties"]["code"]
            code = code | {"description": f"{code['description']}\n{run.context}"}
            tool.parameters = self._config.schema | {"properties": {"code": code}}
            tool.description = run.description
            if run.config.conversation is None:
                tool.description = _VARIABLES_PERSIST.sub("", run.description, count=1)
        return tool

    async def _prepared(self) -> FastMCPRun:
        """Make a run whose scripts have the tools that this caller may see."""
        context = get_context()
        visible = await self.get_tool_catalog(context)
        tools = {it.name: it for it in visible if it.name not in self._config.direct}
        run = FastMCPRun(await self._config.for_run_async(context), context, tools)
        await run.set_tools_async([describe_tool(it) for it in tools.values()])
        return run


class SandboxProvider:
    """For the `sandbox_provider=` of FastMCP's own `CodeMode`. Each script has its own session.

    It takes the arguments of sandcell's `CodeMode`, but for `direct`. Its scripts reach the server
    through one function, `call_tool`, so rules for single tools need that class.
    """

    def __init__(self, pool: AnyPool | None = None, **options: Unpack[AdapterOptions]) -> None:
        self._config, self._files = _checked_config(pool, options), Files()
        self._turns = _Turns()

    async def run(
        self,
        code: str,
        *,
        inputs: dict[str, Any] | None = None,
        external_functions: dict[str, Callable[..., Any]] | None = None,
    ) -> Any:
        """Run a script, and return its value. If it has none, or one too large, or has images,
        return its text and images instead."""
        context = _request_context()
        config = await self._config.for_run_async(context)
        run = FastMCPRun(config, context, {})
        run.inputs = config.inputs | (inputs or {})
        known = {*_names(config.options.get("tools")), *_names(external_functions)}
        if unknown := sorted(config.policy.rules.keys() - known):
            raise UsageError(
                f"the rule for {unknown[0]!r} cannot be kept, since these scripts reach every tool "
                "through call_tool; use sandcell.fastmcp.CodeMode in place of FastMCP's own"
            )
        async with self._turns.take(run):
            run.code_tool.set_extra_tools(external_functions)
            outcome = await run.call_async(code)
        if (result := outcome.result).error is not None:
            raise ToolError(result.text)
        if result.files and context is not None and self._files not in context.fastmcp.transforms:
            # A provider has no other way to answer for the links to the files.
            context.fastmcp.add_transform(self._files)
        max_chars = config.options.get("max_chars", _DEFAULT_MAX_CHARS)
        if result.value is None or outcome.media or not _fits(result.value, max_chars):
            return run.answer(outcome, self._files)
        if result.files and context is not None:
            structured = result.value if isinstance(result.value, dict) else None
            content = [*ToolResult(result.value).content, *run.links(result, self._files)]
            return ToolResult(content, structured)
        return result.value


def _names(tools: Any) -> Iterable[str]:
    return tools if isinstance(tools, Mapping) else [it.__name__ for it in tools or ()]


def _fits(value: object, max_chars: int) -> bool:
    try:
        return len(to_json(value).decode()) <= max_chars
    except PydanticSerializationError:
        return False
