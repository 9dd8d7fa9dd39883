"""Pictures, sounds and files, as scripts get them from a framework's tools.

A script gets each as plain data. The framework's own object is kept, and goes to the model if the
script ends with that data. So the model is sent only links that a tool really returned,
and a script cannot make the framework or the provider download an address of its choice.

A tool's picture, sound, file or link reaches a script as a dict: its `type`, and `data` as bytes or
a `url`, with the `mimeType` if that is known. The fields that the tool gave it stay as they are; if
its `data` is base64, the bytes are under `bytes`. The model sees it if the script ends with it or,
unless it is a link, passes it to `display`, alone or inside a list or a dict. Otherwise the model
is only told that it is there, so a script can sift a hundred screenshots and show one. Only links
that a tool returned are passed on, never one that a script made up. The sounds and PDFs of
`MCPTools` pass too. Where a framework has no form for one, as the OpenAI Agents SDK has none for a
sound, the model is told.

Chat Completions takes only text from a tool. There the pictures follow in a message of the user's,
which is added to the request and not to the history.
"""

import base64
import mimetypes
import operator
import re
import threading
import types
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any, NotRequired

from pydantic import with_config

# Before Python 3.12, Pydantic refuses the one in `typing`.
from typing_extensions import TypedDict

from sandcell._core.files import File

# A search for media gives up after this many other values, so that a large table costs no time.
_MAX_SEARCHED = 1_000
_MAX_KEPT = 256
DEPTH = 8
PDF = "application/pdf"
# The cell's `display` saves a tool's sound or file under such a name.
_DISPLAYED = re.compile(r"attachment-(\d{1,9})\.\w+")
_MAX_DISPLAYED_BYTES = 32 << 20
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,50}/[\w.+-]{1,100}(; ?[\w.+-]{1,20}=[\w.+-]{1,20})?", re.ASCII)
ANY_TYPE = "application/octet-stream"
_SCALARS = (str, int, float, bool, type(None))


@with_config(extra="allow")
class Media(TypedDict):
    """A picture, sound or file. To see it yourself, end a script with it."""

    type: str
    mimeType: NotRequired[str]
    data: NotRequired[bytes]
    url: NotRequired[str]


def displayed(files: Mapping[str, File]) -> list[dict[str, Any]]:
    """The tools' sounds and files that a script passed to `display`, in that order. Those that do
    not fit are left out, and remain among the run's files."""
    numbers = {name: int(found[1]) for name in files if (found := _DISPLAYED.fullmatch(name))}
    parts, room = [], _MAX_DISPLAYED_BYTES
    for name in sorted(numbers, key=numbers.__getitem__)[:_MAX_KEPT]:
        if files[name].size <= room:
            room -= files[name].size
            media_type = (mimetypes.guess_type(name)[0] or ANY_TYPE).replace("audio/x-", "audio/")
            kind = "audio" if kind_of(media_type) == "audio" else "resource"
            parts.append({"type": kind, "data": files[name].read_bytes(), "mimeType": media_type})
    return parts


def sounds_and_files(value: object) -> list[dict[str, Any]]:
    """Those in a value that have the form in which `MCPTools` gives them, each once."""
    found: dict[bytes, dict[str, Any]] = {}

    def note(item: Any) -> None:
        match item:
            case {"type": str("audio" | "resource"), "data": bytes(data)} if data:
                found.setdefault(data, item)

    replaced(value, note)
    return list(found.values())


def attachments(value: object) -> list[dict[str, Any]]:
    """A value's sounds and files, but for pictures, each with a type that a request can hold."""
    found = []
    for item in sounds_and_files(value):
        # The script may have written this field itself.
        stated = item.get("mimeType")
        is_valid = isinstance(stated, str) and _MEDIA_TYPE.fullmatch(stated)
        found.append(item | {"mimeType": stated if is_valid else ANY_TYPE})
    return [it for it in found if kind_of(it["mimeType"]) != "image"]


def is_for_models(media_type: str) -> bool:
    """Whether models take it. A provider refuses a whole request for a type that it never takes."""
    return kind_of(media_type) in ("audio", "video") or media_type == PDF


def kind_of(media_type: str | None) -> str:
    kind = (media_type or "").partition("/")[0].lower()
    return kind if kind in ("image", "audio", "video") else "file"


def from_base64(encoded: str) -> dict[str, Any]:
    """The `data` in base64 text or in a data URL, and the `mimeType` that a URL states. Anything
    else gives an empty dict."""
    fields: dict[str, Any] = {}
    if encoded.startswith("data:"):
        head, _, encoded = encoded.partition(";base64,")
        fields["mimeType"] = head.removeprefix("data:")
    with suppress(ValueError):
        # Some leave out base64's padding. Extra padding does no harm, so always add it.
        if encoded and ":" not in encoded:
            return fields | {"data": base64.b64decode(encoded + "==")}
    return {}


def replaced(value: Any, convert: Callable[[Any], Any], depth: int = DEPTH) -> Any:
    """Put `convert(item)` in place of each item for which that is not `None`, also within lists,
    tuples and dicts down to `depth`. If there is no such item, the result is `value` itself."""
    remaining = _MAX_SEARCHED

    def visit(item: Any, level: int) -> Any:
        nonlocal remaining
        kind = type(item)
        if kind not in _SCALARS and (converted := convert(item)) is not None:
            return converted
        remaining -= 1
        if kind not in (dict, list, tuple) or level == depth:
            return item
        copy = None
        for key, old in item.items() if kind is dict else enumerate(item):
            if remaining <= 0:
                break
            if (new := visit(old, level + 1)) is not old:
                copy = copy or (dict(item) if kind is dict else list(item))
                copy[key] = new
        return item if copy is None else kind(copy)

    return visit(value, 0)


def with_media(annotation: Any, classes: tuple[Any, ...], replacement: Any = Media) -> Any:
    """A result's type as a script sees it, with `replacement` in place of these classes."""
    if isinstance(annotation, type) and not set(classes).isdisjoint(annotation.__mro__):
        return replacement
    origin, old = typing.get_origin(annotation), typing.get_args(annotation)
    new = tuple(with_media(it, classes, replacement) for it in old)
    if all(map(operator.is_, old, new)):
        return annotation
    if origin in (typing.Union, types.UnionType):
        return reduce(operator.or_, new)
    return new[0] if origin is typing.Annotated else origin[new]


class ToolMedia:
    """The framework's objects for the latest media that tools have returned in an agent's run."""

    def __init__(self) -> None:
        # Each has its original, and whether it is the bytes of a picture.
        self._kept: dict[bytes | str, tuple[Any, bool]] = {}
        self._lock = threading.Lock()

    def add(self, plain: Any, original: object) -> None:
        if not (key := _key(plain)):
            return
        kind = "image" if plain is key else kind_of(plain.get("mimeType") or plain["type"])
        with self._lock:
            self._kept.pop(key, None)
            self._kept[key] = original, kind == "image" and isinstance(key, bytes)
            if len(self._kept) > _MAX_KEPT:
                del self._kept[next(iter(self._kept))]

    def original(self, plain: object) -> Any:
        """The object that this data was made from, or `None`."""
        return self._find(plain)[0]

    def within(self, value: object, *, pictures: bool = True) -> list[Any]:
        """The originals of those that a script's value holds, with or without the pictures."""
        found: dict[int, Any] = {}

        def note(item: object) -> object:
            original, is_picture = self._find(item)
            if original is not None and (pictures or not is_picture):
                found[id(original)] = original
            return None if original is None else item

        if self._kept:
            replaced(value, note)
        return list(found.values())

    def _find(self, plain: object) -> tuple[Any, bool]:
        return self._kept.get(_key(plain) or "", (None, False))


def _key(plain: object) -> bytes | str | None:
    if isinstance(plain, dict) and "type" in plain:
        keys = (plain.get(it) for it in ("bytes", "data", "url", "uri", "file_id"))
        return next((it for it in keys if isinstance(it, bytes | str)), None)
    return plain if isinstance(plain, bytes) else None
