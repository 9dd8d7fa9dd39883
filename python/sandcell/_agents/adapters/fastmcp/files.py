"""The files that scripts wrote, as resources. They outlast the session that made them."""

import secrets

from fastmcp.exceptions import ResourceError
from fastmcp.resources import Resource
from fastmcp.server.transforms import GetResourceNext, Transform
from fastmcp.utilities.versions import VersionSpec
from mcp import MCPError
from mcp.types import ResourceLink

from sandcell._agents.adapters import mcp_content
from sandcell._agents.adapters.media import ANY_TYPE
from sandcell._core.files import File

_MAX_BYTES = 1 << 30
_MAX_LINKS = 100


class Files(Transform):
    """Serves the files of the latest runs. They are never listed, and each run's addresses have a
    secret of their own, so only the client that was given a link can read its file."""

    def __init__(self) -> None:
        self._kept = mcp_content.KeptFiles(_MAX_BYTES)

    def add(self, files: dict[str, File]) -> list[ResourceLink]:
        return self._kept.add(files, secrets.token_hex(16))[:_MAX_LINKS] if files else []

    async def get_resource(
        self, uri: str, call_next: GetResourceNext, *, version: VersionSpec | None = None
    ) -> Resource | None:
        if (file := self._kept.find(uri)) is None:
            return await call_next(uri, version=version)

        def read() -> str | bytes:
            try:
                return mcp_content.read(file)
            except MCPError as error:
                # A server that masks its errors still shows this kind.
                raise ResourceError(error.message) from None

        media_type = mcp_content.media_type_of(file) or ANY_TYPE
        return Resource.from_function(read, uri, name=file.name, mime_type=media_type)
