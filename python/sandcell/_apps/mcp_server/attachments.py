"""The sounds and files that a script shows, as the content in which a tool would have sent them."""

from functools import partial

from mcp import types

from sandcell._agents.adapters.mcp_content import attachment
from sandcell._agents.adapters.media import displayed, sounds_and_files
from sandcell._base.text import quantity
from sandcell._base.threads import in_thread
from sandcell._core.result import Result
from sandcell._values import image_type

_MAX_COUNT = 20
_MAX_BYTES = 32 << 20


async def of_result(result: Result, version: str) -> tuple[list[types.ContentBlock], str]:
    """Like `of_value`, and with those that the script displayed."""
    shown = await in_thread(partial(displayed, result.files)) if result.files else []
    return await of_value([*shown, result.value] if shown else result.value, version)


async def of_value(value: object, version: str) -> tuple[list[types.ContentBlock], str]:
    """The content, and a note for the model on what did not fit."""
    # Pictures come as the run's images.
    found = [it for it in sounds_and_files(value) if not image_type(it["data"])]
    blocks: list[types.ContentBlock] = []
    room = _MAX_BYTES
    for plain in found:
        if len(plain["data"]) <= room and len(blocks) < _MAX_COUNT:
            room -= len(plain["data"])
            blocks.append(
                await in_thread(partial(attachment, plain, str(len(blocks) + 1), version))
            )
    if not (rest := len(found) - len(blocks)):
        return blocks, ""
    count = quantity(rest, "attachment")
    return blocks, f"Note: {count} in the value did not fit; write such data to a file in out/."
