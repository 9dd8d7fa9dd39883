"""A session's file, as the contents of an MCP resource."""

import base64

from mcp import types

from sandcell._agents.adapters import mcp_content
from sandcell._core.files import File


def contents(uri: str, file: File) -> types.TextResourceContents | types.BlobResourceContents:
    data = mcp_content.read(file, ", or start the server with --out DIR")
    media_type = mcp_content.media_type_of(file)
    if isinstance(data, str):
        return types.TextResourceContents(uri=uri, mime_type=media_type, text=data)
    blob = base64.b64encode(data).decode()
    return types.BlobResourceContents(uri=uri, mime_type=media_type, blob=blob)
