"""One server's settings, read from the spellings that MCP clients write."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from sandcell._base.errors import UsageError
from sandcell._base.policy import Secret
from sandcell._tools.credentials import Credentials
from sandcell._tools.mcp import warn
from sandcell._tools.mcp.fields import Fields
from sandcell._tools.mcp.variables import Variables, bare_name

URLS = ("url", "serverUrl", "httpUrl")
_TRANSPORTS = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "remote": "http",
    "sse": "sse",
}
# Labels, and a client's own timeouts and approvals. They say nothing about how to reach a server.
_CLIENTS_OWN = re.compile(
    r"name|title|description|icon|version|source|gallery|dev|required|trust|autoApprove|alwaysAllow"
    r"|.*timeout.*|[$_/].*",
    re.IGNORECASE,
)


@dataclass(repr=False)
class OAuth:
    """How to log in. With no client, one is registered at the first login."""

    client_id: str | None = None
    client_secret: str | None = None
    scopes: list[str] | None = None
    redirect_uri: str | None = None


@dataclass(repr=False)
class Settings:
    name: str | None
    file: Path | None = None
    credentials: Credentials = field(default_factory=Credentials)
    transport: str = "stdio"
    transport_is_guessed: bool = False
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    oauth: OAuth | None = None
    only: list[str] | None = None
    without: list[str] = field(default_factory=list)
    switches: list[tuple[str, bool]] = field(default_factory=list)
    """Globs over `SERVER_TOOL`, from the top of the file. The last that matches decides."""
    mistake: str | None = None
    """Why the settings cannot be used, if they cannot."""

    def __str__(self) -> str:
        return "the MCP server" if self.name is None else f"the MCP server {self.name!r}"

    def full_name(self, tool: str) -> str:
        return tool if self.name is None else f"{self.name}_{tool}"

    def offers(self, tool: str) -> bool:
        switches = [on for glob, on in self.switches if fnmatchcase(self.full_name(tool), glob)]
        is_chosen = self.only is None or any(is_named(tool, it) for it in self.only)
        is_dropped = any(is_named(tool, it) for it in self.without) or switches[-1:] == [False]
        return is_chosen and not is_dropped


def is_named(tool: str, pattern: str) -> bool:
    return tool == pattern or fnmatchcase(tool, pattern)


def read_server(name: str | None, entry: object, file: Path | None) -> Settings | None:
    """None if the server is disabled. A mistake is noted in the result, and not raised."""
    server = Settings(name, file)
    if not isinstance(entry, Mapping):
        server.mistake = f'{server} needs settings, such as {{"command": ...}} or {{"url": ...}}'
        return server
    if isinstance(entry.get("command"), Mapping):
        # Zed has written the arguments and the environment inside the command.
        inner = dict(entry["command"])
        entry = {**entry, "command": inner.pop("path", None), **inner}
    folder = Path.cwd() if file is None else file.parent
    fields = Fields(entry, str(server), Variables(folder, server.credentials, str(server)))
    try:
        if fields.flag("disabled", False) or not fields.flag("enabled", True):
            return None
        _read_transport(fields, server)
        _read_choice(fields, server)
        (_read_remote if server.url else _read_local)(fields, server)
    except UsageError as error:
        server.mistake = str(error)
    else:
        _name_unread(fields, str(server))
    return server


def _name_unread(fields: Fields, owner: str) -> None:
    if unread := [it for it in fields.unread() if not _CLIENTS_OWN.fullmatch(it)]:
        warn(f"Ignored in the settings of {owner}, as unsupported: {', '.join(map(repr, unread))}")


def _read_transport(fields: Fields, server: Settings) -> None:
    command, url = fields.first("command"), (fields.text(*URLS) or "").strip()
    if bool(command) == bool(url):
        raise UsageError(f'{server} needs either a "command" or a "url"')
    guess = "stdio" if not url else "sse" if url.partition("?")[0].endswith("/sse") else "http"
    kind = fields.text("type", "transport", "transportType")
    server.transport = _TRANSPORTS.get(re.sub("[-_]", "", (kind or guess).lower()), "")
    if not server.transport or (server.transport == "stdio") == bool(url):
        fitting = '"http" or "sse"' if url else '"stdio"'
        raise UsageError(f"{server} has the type {kind!r}; with its settings it must be {fitting}")
    server.url, server.transport_is_guessed = url, bool(url) and kind in (None, "", "remote")


def _read_choice(fields: Fields, server: Settings) -> None:
    server.only = fields.texts("includeTools", "enabledTools", "enabled_tools")
    server.without = fields.texts("excludeTools", "disabledTools", "disabled_tools") or []
    tools = fields.first("tools")
    if isinstance(tools, Mapping):
        # This form holds settings for each tool, and is no list of the only ones.
        for name, it in tools.items():
            if it is False or (isinstance(it, Mapping) and it.get("enabled") is False):
                server.without.append(str(name))
    elif tools is True or (
        isinstance(tools, list) and any(isinstance(it, Mapping) for it in tools)
    ):
        # A manifest describes its tools in this way, and chooses none.
        warn(f'Ignored in the settings of {server}: "tools", which is no list of names')
    elif (names := fields.words("tools")) is not None and server.only is not None:
        server.only = [it for it in server.only if any(is_named(it, name) for name in names)]
    elif names is not None:
        server.only = names
    if tools == []:
        warn(f'{server} offers no tool, since its "tools" is empty; leave that out to offer all')


def _read_remote(fields: Fields, server: Settings) -> None:
    credentials = server.credentials
    credentials.note_url(server.url, f"the url of {server}")
    headers = fields.table("headers", "http_headers")
    for header, variable in fields.table("env_http_headers").items():
        if os.environ.get(str(variable), "").strip():
            headers[header] = Secret.env(str(variable))
    if variable := fields.text("bearer_token_env_var"):
        headers["Authorization"] = Secret.env(variable, prefix="Bearer ")
    server.headers = credentials.read_headers(headers, f"the headers of {server}")
    oauth = fields.inner("oauth", "auth")
    if isinstance(given := fields.first("auth"), str) and given != "oauth":
        warn(f'Ignored in the settings of {server}: "auth"; put a token in "headers" instead')
    has_own_key = any(it.lower() == "authorization" for it in server.headers)
    if has_own_key or fields.first("oauth") is False or not oauth.flag("enabled", True):
        return
    port = oauth.first("callbackPort", "callback_port")
    if port is not None and not (type(port) is int and 0 < port < 65_536):
        raise oauth.wrong(["callbackPort", "callback_port"], "the number of a port")
    server.oauth = OAuth(
        oauth.text("clientId", "client_id", "CLIENT_ID"),
        oauth.text("clientSecret", "client_secret", "CLIENT_SECRET"),
        oauth.words("scopes", "scope") or fields.words("scopes"),
        oauth.text("redirectUri") or (f"http://localhost:{port}/callback" if port else None),
    )
    credentials.suspect(server.oauth.client_secret or "")
    _name_unread(oauth, f"the login to {server}")


def _read_local(fields: Fields, server: Settings) -> None:
    if fields.first("envFile"):
        raise UsageError(f'{server} has an "envFile", which is not read; list its values in "env"')
    listed = fields.first("env_vars") or []
    if not isinstance(listed, list | tuple):
        raise fields.wrong(["env_vars"], "a list of names")
    names = [str(it.get("name") if isinstance(it, Mapping) else it) for it in listed]
    passed_on = {it: os.environ[it] for it in names if it in os.environ}
    env = passed_on | fields.table("env", "environment")
    server.env = server.credentials.read(env, f"the env of {server}")
    server.cwd = os.path.expanduser(fields.text("cwd") or "") or None
    server.command = _command(fields, server)
    for name in filter(None, map(bare_name, server.command)):
        warn(f"${name} in the command of {server} is not filled in; write ${{{name}}} for that")


def _command(fields: Fields, server: Settings) -> list[str]:
    arguments = fields.texts("args") or []
    if isinstance(fields.first("command"), list):
        words = fields.texts("command") or []
    else:
        words = [line := fields.text("command", bare=False) or ""]
        # Some clients take a whole command line here.
        if not (arguments or shutil.which(os.path.join(server.cwd or "", line))):
            try:
                words = shlex.split(line) or words
            except ValueError as error:
                raise UsageError(f"the command of {server} cannot be read: {error}") from None
    return [os.path.expanduser(words[0]), *words[1:], *arguments]
