"""Finds the servers in a client's file of settings."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sandcell._base.errors import UsageError
from sandcell._tools.imported import is_path, read_text
from sandcell._tools.mcp import warn
from sandcell._tools.mcp.settings import URLS, Settings, read_server

_LISTS = ("mcpServers", "servers", "mcp_servers", "context_servers", "amp.mcpServers", "mcp")
_EXAMPLE = '{"mcpServers": {"time": {"command": "mcp-server-time"}}}'
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*+[]}])")
# Names the configuration files that started this process and its ancestors, to catch a loop.
_ANCESTRY = "SANDCELL_MCP_ANCESTRY"


def read(config: object) -> list[Settings]:
    """The servers' settings. A mistake in any of them is raised."""
    servers = read_each(config)
    if mistake := next((it.mistake for it in servers if it.mistake), None):
        raise UsageError(mistake)
    return servers


def read_each(config: object) -> list[Settings]:
    """The servers' settings, each with its own `mistake`. Only one in the whole is raised."""
    if isinstance(config, Mapping):
        return _servers(config, "the MCP settings", None)
    if not isinstance(config, os.PathLike) and not (isinstance(config, str) and is_path(config)):
        raise UsageError(
            'MCPTools takes a dict, such as {"url": ...} or {"command": ...}, or the path of a '
            "JSON file"
        )
    name = os.fspath(config)
    path = Path(name).expanduser().absolute()
    parse = _parse_toml if path.suffix.lower() == ".toml" else _parse_json
    document = parse(read_text(name), name)
    ancestry = [*filter(None, os.environ.get(_ANCESTRY, "").split("\n")), str(path.resolve())]
    if ancestry[-1] in ancestry[:-1]:
        raise UsageError(f"a server in {name} loads that file again, without end; disable it there")
    servers = [it for it in _servers(document, name, path) if not _serves(it, path)]
    for server in servers:
        server.env[_ANCESTRY] = "\n".join(ancestry)
    return servers


def _parse_json(text: str, name: str) -> object:
    # Editors allow comments and a last comma. Replacing them with spaces keeps the line and
    # column of an error correct.
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda it: it[1] or re.sub(r"[^\n]", " ", it[0]), text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not valid JSON: {error}") from None


def _parse_toml(text: str, name: str) -> object:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not valid TOML: {error}") from None


def _serves(server: Settings, path: Path) -> bool:
    """Whether the entry runs `sandcell mcp --config` on this same file, which would never end."""
    words = [part for word in server.command for part in word.split("=", 1)]
    named = words[words.index("--config") + 1 :][:1] if "--config" in words else []
    files = (Path(server.cwd or "", os.path.expanduser(it)).resolve() for it in named)
    return "mcp" in words and path.resolve() in files


def _is_server(value: object) -> bool:
    keys = ("command", *URLS)
    return isinstance(value, Mapping) and any(isinstance(value.get(it), str | list) for it in keys)


def _servers(document: object, source: str, path: Path | None) -> list[Settings]:
    entries = _entries(document, source)
    top = document if entries is not document and None not in entries else {}
    # Gemini CLI chooses among the servers beside their list.
    chosen = _table(top, "mcp")
    allowed, excluded = chosen.get("allowed"), chosen.get("excluded")
    names = [
        it
        for it in sorted(entries, key=str)
        if (not isinstance(allowed, list) or it in allowed)
        and not (isinstance(excluded, list) and it in excluded)
    ]
    servers = [it for name in names if (it := read_server(name, entries[name], path))]
    # OpenCode turns tools off there, by their full names.
    switches = [(glob, on is not False) for glob, on in _table(top, "tools").items()]
    switches += [(glob, it != "deny") for glob, it in _table(top, "permission").items()]
    for server in servers:
        server.switches = switches
    if any(_table(it, "mcpServers") for it in _table(top, "projects").values()):
        warn(f'Ignored in {source}, as unsupported: the servers under "projects"')
    return servers


def _entries(document: object, source: str) -> Mapping[Any, object]:
    entries: Any = document
    if _is_server(document):
        entries = {None: document}
    elif not (isinstance(document, Mapping) and any(map(_is_server, document.values()))):
        entries = None
    while isinstance(document, Mapping) and (
        keys := [it for it in _LISTS if it in document and not _is_server(document[it])]
    ):
        entries = document = document[keys[0]]
    if not isinstance(entries, Mapping):
        raise UsageError(f"there are no servers in {source}; write them as in {_EXAMPLE}")
    return entries


def _table(document: object, key: str) -> Mapping[str, Any]:
    found = document.get(key) if isinstance(document, Mapping) else None
    return found if isinstance(found, Mapping) else {}
