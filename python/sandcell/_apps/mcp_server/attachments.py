"""The sounds and files that a script shows, as the content in which a tool would have sent them."""

import base64
import re
from functools import partial

from mcp import types

from sandcell._agents.adapters.media import displayed, replaced
from sandcell._base.text import quantity
from sandcell._base.threads import in_thread
from sandcell._core.result import Result
from sandcell._values import image_type

_MAX_COUNT = 20
_MAX_BYTES = 32 << 20
_FIRST_VERSION_WITH_AUDIO = "2025-03-26"
# A script may have written these fields itself.
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}(;[ -~]{1,100})?", re.ASCII)
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,50}:[!-~]{1,2000}")


async def of_result(result: Result, version: str) -> tuple[list[types.ContentBlock], str]:
    """Like `of_value`, and with those that the script displayed."""
    shown = await in_thread(partial(displayed, result.files)) if result.files else []
    return await of_value([*shown, result.value] if shown else result.value, version)


async def of_value(value: object, version: str) -> tuple[list[types.ContentBlock], str]:
    """The content, and a note for the model on what did not fit."""
    found: dict[bytes, dict[str, object]] = {}

    def note(item: object) -> object:
        if not (isinstance(item, dict) and type(data := item.get("data")) is bytes):
            return None
        kind = item.get("type")
        # Pictures come as the run's images.
        if isinstance(kind, str) and kind in ("audio", "resource") and not image_type(data):
            found[data] = item
        return None

    replaced(value, note)
    blocks: list[types.ContentBlock] = []
    room = _MAX_BYTES
    for data, fields in found.items():
        if len(data) <= room and len(blocks) < _MAX_COUNT:
            room -= len(data)
            blocks.append(await in_thread(partial(_block, data, fields, len(blocks) + 1, version)))
    if not (rest := len(found) - len(blocks)):
        return blocks, ""
    count = quantity(rest, "attachment")
    return blocks, f"Note: {count} in the value did not fit; write such data to a file in out/."


def _block(data: bytes, fields: dict[str, object], number: int, version: str) -> types.ContentBlock:
    encoded = base64.b64encode(data).decode()
    media_type = _matching(_MEDIA_TYPE, fields.get("mimeType")) or "application/octet-stream"
    if fields["type"] == "audio" and version >= _FIRST_VERSION_WITH_AUDIO:
        return types.AudioContent(data=encoded, mime_type=media_type)
    uri = _matching(_URI, fields.get("uri")) or f"sandcell://value/{number}"
    file = types.BlobResourceContents(uri=uri, mime_type=media_type, blob=encoded)
    return types.EmbeddedResource(resource=file)


def _matching(pattern: re.Pattern[str], text: object) -> str | None:
    return text if isinstance(text, str) and pattern.fullmatch(text) else None
