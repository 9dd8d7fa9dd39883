"""Files and `ToolReturn`s, on their way from a tool to a script and from a script to the agent."""

import dataclasses
from contextlib import suppress
from typing import Any

from pydantic_ai import BinaryContent, FileUrl, ToolReturn, UploadedFile
from pydantic_ai.toolsets import ToolsetTool

from sandcell._agents.adapters.media import kind_of
from sandcell._agents.adapters.outcome import ScriptOutcome
from sandcell._agents.adapters.pydantic_ai.internals import nested_content

MEDIA_CLASSES = (BinaryContent, FileUrl, UploadedFile)


def plain_media(item: Any) -> dict[str, Any] | None:
    if not isinstance(item, MEDIA_CLASSES):
        return None
    names = (*(it.name for it in dataclasses.fields(item)), "identifier")
    plain = {it: getattr(item, it) for it in names if not it.startswith("_")}
    # A URL need not tell the type of its file.
    with suppress(ValueError):
        plain["mimeType"] = plain["media_type"] = item.media_type
    return {"type": kind_of(plain.get("mimeType") or plain["kind"].removesuffix("-url")), **plain}


def tool_return(outcome: ScriptOutcome, tools: dict[str, ToolsetTool[Any]]) -> Any:
    """The code tool's result, with all that the script's tools returned besides their values."""
    extras = outcome.extras
    value = [outcome.text, *outcome.media] if outcome.media else outcome.text
    if not (extras.for_model or extras.for_application or extras.for_framework):
        return value
    segments = [(tools[name].tool_def.capability_id, it) for name, it in extras.for_model]
    return ToolReturn(
        value,
        content=nested_content(segments) or None,
        metadata=_metadata(extras.for_application),
        tools=extras.for_framework or None,
    )


def _metadata(by_tool: dict[str, list[Any]]) -> object:
    """The UI adapter finds chunks only at the top of a list, so they are repeated there."""
    every = (it for calls in by_tool.values() for it in calls)
    items = (item for it in every for item in (it if isinstance(it, list | tuple) else [it]))
    chunks = [it for it in items if type(it).__module__.startswith("pydantic_ai.ui.")]
    return [by_tool, *chunks] if chunks else by_tool or None
