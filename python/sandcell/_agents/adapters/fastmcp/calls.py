"""Takes a script's call through the server, and its result to the script and on to the client."""

import inspect
import json
import secrets
from contextvars import ContextVar
from typing import Any

from fastmcp.exceptions import ToolError
from fastmcp.server.context import Context
from fastmcp.server.sessions import current_principal, session_storage_key
from fastmcp.tools import Tool, ToolResult
from fastmcp.tools.base import InputRequiredToolResult
from mcp.types import (
    AudioContent,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from sandcell._agents.adapters import mcp_content
from sandcell._agents.adapters.config import AdapterConfig
from sandcell._agents.adapters.fastmcp.files import Files
from sandcell._agents.adapters.framework_tool import FrameworkTool
from sandcell._agents.adapters.media import from_base64
from sandcell._agents.adapters.outcome import ScriptOutcome
from sandcell._agents.adapters.run import AgentRun
from sandcell._agents.adapters.values import from_text
from sandcell._base.errors import UsageError
from sandcell._core.files import Image
from sandcell._core.result import Result

# A result that is not an object is sent under the key `result`, and its schema has this mark.
_WRAPPED = "x-fastmcp-wrap-result"
in_script: ContextVar[bool] = ContextVar("sandcell_in_script", default=False)
# Over stdio a process has one client, whatever the revision of the protocol.
_STDIO = f"stdio-{secrets.token_hex(16)}"


class FastMCPRun(AgentRun):
    lifetime = "Each script starts afresh, with no variables of the last."

    def __init__(
        self, config: AdapterConfig, context: Context | None, tools: dict[str, Tool]
    ) -> None:
        super().__init__(config)
        self._server, self.tools = None if context is None else context.fastmcp, tools
        self._request = context

    def own_conversation(self) -> str:
        context = self._request
        if context is not None and context.transport == "stdio":
            return _STDIO
        if context is None or not _has_session(context):
            raise UsageError(
                "conversation=True needs an MCP session, and this request has none; give the "
                "adapter a function that names the conversation, such as by the caller's token"
            )
        principal, session = current_principal(), context.session_id
        return session if principal is None else session_storage_key(principal, session)

    async def invoke(self, name: str, arguments: dict[str, Any]) -> object:
        assert self._server is not None
        token = in_script.set(True)
        try:
            result = await self._server.call_tool(name, arguments)
        finally:
            in_script.reset(token)
        if isinstance(result, InputRequiredToolResult):
            raise PermissionError(f"{name} needs the user's input, which a script cannot give")
        meta = {key: it for key, it in (result.meta or {}).items() if key != "fastmcp"}
        self.extras.tell_application(name, meta or None)
        structured = result.structured_content
        if structured is None and not result.is_error:
            parts = self.with_plain_media(name, list(result.content), _plain_media)
            parts = [from_text(it.text) if isinstance(it, TextContent) else it for it in parts]
            return parts if len(parts) > 1 else parts[0] if parts else None
        beside = [it for it in result.content if not isinstance(it, TextContent)]
        for block in beside:
            self.extras.tell_model(name, block)
        if structured is None or result.is_error:
            text = "\n".join(it.text for it in result.content if isinstance(it, TextContent))
            if not text and structured is not None:
                text = json.dumps(structured, ensure_ascii=False)
            raise ToolError(text or "the tool failed, and gave no reason")
        if (self.tools[name].output_schema or {}).get(_WRAPPED) and "result" in structured:
            return structured["result"]
        if beside:
            return {"mcp_content": self.with_plain_media(name, beside, _plain_media)} | structured
        return structured

    def picture(self, image: Image) -> ImageContent:
        return mcp_content.picture(image)

    def attachment(self, plain: dict[str, Any]) -> AudioContent | EmbeddedResource:
        return mcp_content.attachment(plain, secrets.token_hex(8), self._version())

    def links(self, result: Result, files: Files) -> list[ResourceLink | TextContent]:
        """Keep the run's files, and tell the client where they are."""
        links, lines = mcp_content.links_or_lines(files.add(result.files), self._version())
        return [*links, *(TextContent(text=it) for it in lines)]

    def _version(self) -> str | None:
        request = None if self._request is None else self._request.request_context
        return None if request is None else request.protocol_version

    def answer(self, outcome: ScriptOutcome, files: Files) -> ToolResult:
        result, text, media, extras = outcome
        shown = {id(it) for it in (*media, *self.media.within(result.value))}
        beside = [it for _, it in extras.for_model if id(it) not in shown]
        return ToolResult(
            [TextContent(type="text", text=text), *media, *beside, *self.links(result, files)],
            meta={"sandcell/tools": extras.for_application} if extras.for_application else None,
            is_error=result.error is not None,
        )


def _has_session(context: Context) -> bool:
    """Without one, FastMCP makes up a new `session_id` for each request."""
    request = context.request_context
    if request is None or request.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return False
    if context.transport != "streamable-http":
        return True
    return request.request is not None and "mcp-session-id" in request.request.headers


def _plain_media(block: object) -> dict[str, Any] | None:
    """A part of a result other than text, in the form that `MCPTools` gives it. That code is
    private, and adapters use only what is public."""
    if not isinstance(block, ImageContent | AudioContent | EmbeddedResource | ResourceLink):
        return None
    inner = block.resource if isinstance(block, EmbeddedResource) else block
    fields = inner.model_dump(
        mode="json", by_alias=True, exclude_none=True, exclude={"meta", "annotations"}
    )
    for key in {"data", "blob"} & set(fields):
        fields["data"] = from_base64(fields.pop(key)).get("data", b"")
    return {"type": block.type, **fields}


def describe_tool(tool: Tool) -> FrameworkTool:
    output = tool.output_schema
    if output is not None and output.get(_WRAPPED):
        output = {**output["properties"]["result"], "$defs": output.get("$defs", {})}
    function = getattr(tool, "fn", None)
    return FrameworkTool(
        tool.name, tool.description, tool.parameters, output, function and inspect.unwrap(function)
    )
