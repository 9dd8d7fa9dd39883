"""Loads the tools of MCP servers. The server that `sandcell mcp` runs is in `_apps/mcp_server`."""

import logging


def warn(message: str) -> None:
    logging.getLogger("sandcell").warning("%s", message)
