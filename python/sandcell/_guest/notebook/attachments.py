"""Saves the sounds and files that a script displays. The host passes on those of tools."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..._values import file_bytes
from .. import notices
from . import display_files

_MAX_FILES = 20
_MAX_SEARCHED = 1_000
_SIGNATURES = {
    "pdf": rb"%PDF-",
    "wav": rb"RIFF....WAVE",
    "mp3": rb"ID3[\x02-\x04]\0",
    "ogg": rb"OggS\0",
    "flac": rb"fLaC[\0\x80]",
}


def save_those_in(thing: object) -> bool:
    """Return whether `thing` is itself the bytes of one, so that nothing is left to print."""
    found = dict(_search(thing))
    for data, (suffix, is_a_tools) in islice(found.items(), _MAX_FILES):
        what = f"The {suffix.upper()} file"
        if is_a_tools:
            notices.tell(display_files.save(what, data, suffix, display_files.ATTACHMENT))
        else:
            notices.tell(f"{display_files.save(what, data, suffix)} You cannot see or hear it.")
    if len(found) > _MAX_FILES:
        notices.tell(f"Only {_MAX_FILES} sounds and files of a value are displayed.")
    return bool(found) and type(thing) in (bytes, io.BytesIO)


def _search(thing: object) -> Iterator[tuple[bytes, tuple[str, bool]]]:
    """Each one's bytes, with its suffix and whether it has the form in which tools give it."""
    parts: list[Any] = [thing]
    for part in parts:
        room = max(_MAX_SEARCHED - len(parts), 0)
        if type(part) is io.BytesIO and not part.closed:
            part = part.getvalue()
        if type(part) is bytes and (suffix := _suffix_by_content(part)):
            yield part, (suffix, False)
        elif type(part) is dict and (data := file_bytes(part)):
            yield data, (_suffix_by_content(data) or _suffix_by_type(part.get("mimeType")), True)
        elif type(part) in (dict, list, tuple):
            parts += islice(part.values() if type(part) is dict else part, room)


def _suffix_by_content(data: bytes) -> str | None:
    return next((it for it, sign in _SIGNATURES.items() if re.match(sign, data, re.DOTALL)), None)


def _suffix_by_type(media_type: object) -> str:
    import mimetypes

    bare = str(media_type).partition(";")[0].strip().lower()
    # Python knows some types, such as that of WAV, only by their older names.
    known = mimetypes.guess_extension
    return (known(bare) or known(bare.replace("/", "/x-")) or ".bin")[1:]
