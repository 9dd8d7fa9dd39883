"""A server's result as the value that a script gets."""

import base64
import json
from typing import Any

from mcp import types

from sandcell._tools import error_pictures
from sandcell._tools.imported import parsed

_MAX_CHARS = 4_000
_BESIDE = "mcp_content"


class ToolError(RuntimeError):
    """The server's tool failed."""


def is_wrapped(tool: types.Tool) -> bool:
    """Whether the schema is that of a Python server which wraps its value as `{"result": ...}`."""
    schema = tool.output_schema or {}
    marked = schema.get("x-fastmcp-wrap-result") or str(schema.get("title")).endswith("Output")
    properties = schema.get("properties")
    return bool(marked) and isinstance(properties, dict) and list(properties) == ["result"]


def schema(tool: types.Tool) -> dict[str, Any] | None:
    if tool.output_schema is None or not is_wrapped(tool):
        return tool.output_schema
    inner = tool.output_schema["properties"]["result"]
    shared = {key: it for key, it in tool.output_schema.items() if key in ("$defs", "definitions")}
    return inner | shared if isinstance(inner, dict) else None


def value(result: types.CallToolResult, wrapped: bool) -> Any:
    if (structured := result.structured_content) is None:
        parts = [_part(it) for it in result.content]
        return parts if len(parts) > 1 else parts[0] if parts else None
    unwrap = wrapped and isinstance(structured, dict) and "result" in structured
    data = structured["result"] if unwrap else structured
    # Text is only another form of the data, but a picture or a file is something more.
    beside = [it for it in result.content if not isinstance(it, types.TextContent)]
    if not beside:
        return data
    if _lists(data, beside):
        blocks = iter(beside)
        return [it | _part(next(blocks)) if _is_block(it) else it for it in data]
    record = data if isinstance(data, dict) and _BESIDE not in data else {"result": data}
    return record | {_BESIDE: [_part(it) for it in beside]}


def _lists(data: object, blocks: list[Any]) -> bool:
    """Whether the data is a list of the blocks themselves, as Python servers send it."""
    listed = filter(_is_block, data) if isinstance(data, list) else ()
    return [it["type"] for it in listed] == [it.type for it in blocks]


def _is_block(item: object) -> bool:
    kinds = ("image", "audio", "resource", "resource_link")
    return isinstance(item, dict) and item.get("type") in kinds


def error_message(result: types.CallToolResult) -> str:
    texts = (getattr(getattr(it, "resource", it), "text", None) for it in result.content)
    text = "\n".join(filter(None, texts))
    if not text and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return text or "the tool failed, and gave no reason"


def error_attachments(result: types.CallToolResult) -> str:
    """Pass on the pictures of a failure, and return lines that tell of all but its text."""
    lines = []
    for it in result.content:
        inner = getattr(it, "resource", it)
        if isinstance(it, types.ImageContent) and _is_passed_on(it):
            lines.append("The error's picture is shown after this result.")
        elif isinstance(it, types.ResourceLink):
            lines.append(f"The error links to {it.uri}")
        elif not hasattr(inner, "text"):
            kind = getattr(inner, "mime_type", None) or "binary"
            lines.append(f"The error came with {kind} content, which cannot be shown.")
    return "".join(f"\n{it}" for it in dict.fromkeys(lines))


def _is_passed_on(picture: types.ImageContent) -> bool:
    try:
        return error_pictures.pass_on(_part(picture)["data"])
    except ValueError:
        return False


def shortened(message: str) -> str:
    return message if len(message) <= _MAX_CHARS else f"{message[:_MAX_CHARS]}..."


def _part(content: types.ContentBlock) -> Any:
    if isinstance(content, types.TextContent):
        return parsed(content.text)
    inner = content.resource if isinstance(content, types.EmbeddedResource) else content
    fields = inner.model_dump(
        mode="json", by_alias=True, exclude_none=True, exclude={"meta", "annotations"}
    )
    for key in {"data", "blob"} & set(fields):
        # Some servers leave out base64's padding. Extra padding does no harm, so always add it.
        fields["data"] = base64.b64decode(fields.pop(key) + "==")
    return {"type": content.type, **fields}
