"""A tool's pictures and files, as a script gets them."""

from base64 import b64encode
from contextlib import suppress
from typing import Any

from agents import (
    ToolOutputFileContent,
    ToolOutputFileContentDict,
    ToolOutputImage,
    ToolOutputImageDict,
)
from pydantic import BaseModel, ValidationError

from sandcell._agents.adapters.media import PDF, from_base64

MEDIA_CLASSES = (
    ToolOutputImage,
    ToolOutputImageDict,
    ToolOutputFileContent,
    ToolOutputFileContentDict,
)
_CLASS_OF: dict[str, type[BaseModel]] = {"image": ToolOutputImage, "file": ToolOutputFileContent}


def plain_media(item: Any) -> dict[str, Any] | None:
    if isinstance(item, ToolOutputImage | ToolOutputFileContent):
        plain = item.model_dump()
    elif _is_media_dict(item):
        plain = dict(item)
    else:
        return None
    for key in ("image_url", "file_url", "file_data"):
        if not isinstance(source := plain.get(key), str):
            continue
        is_encoded = key == "file_data" or source.startswith("data:")
        if is_encoded and (decoded := from_base64(source)):
            plain |= decoded
        else:
            plain["url"] = source
    return plain


def file_content(data: bytes, media_type: str) -> ToolOutputFileContent | None:
    """A PDF as a tool's output, which has no form for a sound."""
    if media_type != PDF:
        return None
    url = f"data:{PDF};base64,{b64encode(data).decode()}"
    return ToolOutputFileContent(file_data=url, filename="document.pdf")


def _is_media_dict(item: object) -> bool:
    if isinstance(item, dict) and isinstance(kind := item.get("type"), str):
        with suppress(KeyError, ValidationError):
            _CLASS_OF[kind].model_validate(item)
            return True
    return False
