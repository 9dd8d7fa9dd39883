"""A run's pictures, sounds and files in MCP's forms, for the MCP server and FastMCP's adapter."""

import base64
import mimetypes
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from mcp import MCPError, types

from sandcell._agents.adapters.media import ANY_TYPE
from sandcell._agents.adapters.values import as_base64
from sandcell._core.files import File, Image

# Each run whose files are kept holds one file open on the host.
_MAX_RUNS = 100
_MAX_READ = 32 << 20
_FIRST_VERSION_WITH_AUDIO = "2025-03-26"
_FIRST_VERSION_WITH_LINKS = "2025-06-18"
# A script may have written these fields itself.
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}(;[ -~]{1,100})?", re.ASCII)
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,50}:[!-~]{1,2000}")


def picture(image: Image) -> types.ImageContent:
    return types.ImageContent(data=as_base64(image), mime_type=image.media_type)


def attachment(
    plain: dict[str, Any], name: str, version: str | None
) -> types.AudioContent | types.EmbeddedResource:
    """A sound or a file for a client of that version, if it is known. `name` is for one that has
    no address of its own."""
    encoded = base64.b64encode(plain["data"]).decode()
    media_type = _matching(_MEDIA_TYPE, plain.get("mimeType")) or ANY_TYPE
    if plain["type"] == "audio" and (version is None or version >= _FIRST_VERSION_WITH_AUDIO):
        return types.AudioContent(data=encoded, mime_type=media_type)
    uri = _matching(_URI, plain.get("uri")) or f"sandcell://value/{name}"
    file = types.BlobResourceContents(uri=uri, mime_type=media_type, blob=encoded)
    return types.EmbeddedResource(resource=file)


def links_or_lines(
    links: list[types.ResourceLink], version: str | None
) -> tuple[list[types.ResourceLink], list[str]]:
    """The links, or for a client too old to read one, a line of text for each."""
    if version is None or version >= _FIRST_VERSION_WITH_LINKS:
        return links, []
    return [], [f"Resource: {it.uri}" for it in links]


def _matching(pattern: re.Pattern[str], text: object) -> str | None:
    return text if isinstance(text, str) and pattern.fullmatch(text) else None


class KeptFiles:
    """The files of the latest runs, by their addresses."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._runs: list[tuple[int, dict[str, File]]] = []

    def add(self, files: dict[str, File], secret: str) -> list[types.ResourceLink]:
        """Keep a run's files in place of older ones with their addresses. Whoever knows an address
        may read its file, so each has the secret in it."""
        added = {f"sandcell://{secret}/out/{_quoted(name)}": it for name, it in files.items()}
        for _, older in self._runs:
            for uri in older.keys() & added.keys():
                del older[uri]
        runs = [*self._runs, (sum(it.size for it in files.values()), added)]
        runs = [it for it in runs if it[1]][-_MAX_RUNS:]
        while len(runs) > 1 and sum(size for size, _ in runs) > self._max_bytes:
            del runs[0]
        self._runs = runs
        return [types.ResourceLink(**_described(uri, it)) for uri, it in added.items()]

    def listing(self) -> list[types.Resource]:
        files = (file for _, run in self._runs for file in run.items())
        return [types.Resource(**_described(uri, it)) for uri, it in files]

    def find(self, uri: str) -> File | None:
        return next((run[uri] for _, run in self._runs if uri in run), None)


def read(file: File, advice: str = "") -> str | bytes:
    """Its text, or else its bytes. `advice` ends the refusal of one that is too large."""
    if file.size > _MAX_READ:
        raise MCPError(
            types.INVALID_PARAMS,
            f"{file.name} is larger than {_MAX_READ >> 20} MiB; have a script split it{advice}",
        )
    data, kind = file.read_bytes(), media_type_of(file)
    if kind is None or kind.startswith("text/") or kind.endswith(("json", "xml")):
        with suppress(UnicodeError):
            if b"\0" not in data:
                return data.decode()
    return data


def media_type_of(file: File) -> str | None:
    media_type, packing = mimetypes.guess_type(f"/{_quoted(file.name)}")
    return ANY_TYPE if packing else media_type


def _described(uri: str, file: File) -> dict[str, Any]:
    return {"uri": uri, "name": file.name, "size": file.size, "mime_type": media_type_of(file)}


def _quoted(name: str) -> str:
    return quote(name, errors="replace")
