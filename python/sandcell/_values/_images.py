"""Recognises an image's bytes within a value, so that they are shown and not spelled out."""

import binascii
import re
from collections.abc import Callable
from typing import Any

# The same as those of `image_format` in the protocol's crate.
_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<tiff>II\*\0|MM\0\*)|(?P<bmp>BM....\0\0\0\0..\0\0)",
    re.DOTALL,
)
_FILE_KINDS = ("audio", "video", "file", "resource")
_MAX_SPELLED = 200


class Label:
    """Stands in a container for one of its parts, and is its text in the container's `repr`."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def image_type(data: object) -> str | None:
    """Such as "png", if `data` is the content of an image's file."""
    match = _SIGNATURES.match(data) if isinstance(data, bytes | bytearray) else None
    return match.lastgroup if match else None


def image_label(data: Any) -> str | None:
    kind = image_type(data)
    return kind and f"<{kind.upper()} image, {len(data):,} bytes>"


def file_bytes(record: dict[Any, Any]) -> bytes | None:
    """Its bytes, if this is how a tool returns a sound or a file that is no picture."""
    kind, data = record.get("type"), _data_of(record)
    return data if type(kind) is str and kind in _FILE_KINDS and not image_type(data) else None


def _data_of(record: dict[Any, Any]) -> bytes | None:
    data = record.get("bytes", record.get("data"))
    return data if type(data) is bytes else None


def media_labelled(record: dict[Any, Any]) -> dict[Any, Any]:
    """A tool's picture, sound or file with labels in place of what nobody can read: its bytes, and
    the copy in base64 that some frameworks add. Any other dict is given as it is."""
    if "type" not in record or not (data := _data_of(record)):
        return record
    start = binascii.b2a_base64(data[:48], newline=False).decode().rstrip("=")

    def shorten(item: object, depth: int) -> object:
        if type(item) is dict and depth:
            return {key: shorten(it, depth - 1) for key, it in item.items()}
        if item is data and len(data) > _MAX_SPELLED and file_bytes(record):
            return Label(f"<{len(data):,} bytes>")
        is_copy = type(item) is str and len(item) > len(data) and start in item[:300]
        return Label("<the same in base64>") if is_copy else item

    return {key: shorten(item, 1) for key, item in record.items()}


def replace_parts(value: Any, replace: Callable[[Any], object]) -> object:
    """A copy of nested dicts, lists and tuples, with `replace` applied to all else in them."""
    if type(value) is dict:
        return {key: replace_parts(item, replace) for key, item in media_labelled(value).items()}
    if type(value) in (list, tuple):
        return type(value)([replace_parts(item, replace) for item in value])
    return replace(value)
