"""Sends images to the host, as PNGs of a size that models take."""

from __future__ import annotations

import io
import os
import zlib
from typing import Any

from ..._values import image_type
from .. import _native, notices
from ..hooks import when_imported
from . import display_files

# Models scale larger pictures down anyway.
MAX_SIDE = 1568
# Providers refuse a whole request for one image that is larger than this.
_MAX_SIDE_UNSCALED = 8000
# Decoding takes up to four bytes a pixel, which count against the session's memory.
_MAX_PIXELS = 40_000_000
_PNG_END = b"IEND\xaeB`\x82"

_channel: _native.Channel | None = None
_count = 0
# The hashes of this run's images.
_sent: set[int] = set()


def install() -> None:
    os.register_at_fork(after_in_child=lambda: globals().update(_channel=None))
    when_imported("PIL.Image", lambda module: setattr(module.Image, "show", _show_method))


def begin_run(channel: _native.Channel) -> None:
    global _channel, _count
    _channel, _count = channel, 0
    _sent.clear()


def has_room() -> bool:
    """Whether one more image can be shown. If not, the model is told why."""
    if _channel is None:
        notices.tell("A child process cannot show images; save them to out/.")
    elif _count >= _native.MAX_IMAGES:
        notices.tell(
            f"Only {_native.MAX_IMAGES} images are shown for a run; save the rest to out/."
        )
    return _channel is not None and _count < _native.MAX_IMAGES


def _show_method(picture: Any, title: object = None) -> None:
    show_picture(picture)


def show_picture(picture: Any, again: bool = True) -> None:
    """Show an image of Pillow's. Unless `again`, one that this run has shown is left out."""
    if has_room():
        is_clear = {"A", "a"} & set(picture.getbands()) or "transparency" in picture.info
        _send(_fit(_in_byte_range(picture).convert("RGBA" if is_clear else "RGB")), again)


def _in_byte_range(picture: Any) -> Any:
    """Pillow would show 16-bit greys as all white, and fractions as all black."""
    if picture.mode != "F" and not picture.mode.startswith("I"):
        return picture
    picture = picture.convert("F")
    low, high = picture.getextrema()
    if (low >= 0 and 1 < high <= 255) or low == high:
        return picture
    scale = 255 / (high - low)
    return picture.point(lambda level: level * scale - low * scale)


def show_file(data: bytes, again: bool = True) -> None:
    """Show the content of an image's file, in any format that Pillow reads."""
    if not has_room():
        return
    kind = image_type(data)
    try:
        from PIL import Image, ImageOps
    except ImportError:
        return _show_without_pillow(data, kind, again)
    if kind == "png":
        data = _without_damaged_extras(data)
    try:
        picture = Image.open(io.BytesIO(data))
        # A JPEG can be decoded at a fraction of its size.
        picture.draft(None, (MAX_SIDE, MAX_SIDE))
        if picture.width * picture.height > _MAX_PIXELS:
            raise ValueError(f"it has more than {_MAX_PIXELS:,} pixels; show a smaller copy")
        # A provider would refuse the whole request for one damaged image.
        picture.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        why = "its format is unknown" if "BytesIO" in str(error) else error
        return notices.tell(f"An image of {len(data):,} bytes cannot be shown: {why}.")
    if kind == "png" and len(data) <= _native.MAX_IMAGE_BYTES and max(picture.size) <= MAX_SIDE:
        _send(data, again)
    else:
        # A camera stores its picture sideways, with a tag that says how to turn it.
        show_picture(ImageOps.exif_transpose(picture), again)


def _without_damaged_extras(png: bytes) -> bytes:
    """Viewers skip an optional chunk whose checksum is wrong, but Pillow refuses the whole file."""
    kept, start = [png[:8]], 8
    while start < len(png) and png[start + 4 : start + 8] != b"IDAT":
        chunk = png[start : start + 12 + int.from_bytes(png[start : start + 4])]
        is_optional = chunk[4:5].islower()
        if not is_optional or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        start += len(chunk)
    return b"".join(kept) + png[start:]


def _show_without_pillow(data: bytes, kind: str | None, again: bool) -> None:
    side = max(int.from_bytes(data[16:20]), int.from_bytes(data[20:24]))
    is_small = len(data) <= _native.MAX_IMAGE_BYTES and side <= _MAX_SIDE_UNSCALED
    if kind == "png" and is_small and data.endswith(_PNG_END):
        _send(data, again)
    else:
        saved = display_files.save("An image", data, kind or "bin")
        notices.tell(f"{saved} To show it would take Pillow, which is not installed.")


def _fit(picture: Any) -> bytes:
    side = MAX_SIDE
    while True:
        picture.thumbnail((side, side))
        picture.save(png := io.BytesIO(), "PNG")
        if png.tell() <= _native.MAX_IMAGE_BYTES:
            return png.getvalue()
        side = max(picture.size) * 3 // 4


def _send(png: bytes, again: bool) -> None:
    global _count
    if (again or hash(png) not in _sent) and has_room() and _channel:
        _count += 1
        _sent.add(hash(png))
        _channel.show(png)
