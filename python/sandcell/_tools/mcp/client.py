"""Lists and calls the tools of one MCP server. All of it runs on the imported tools' loop.

A call is sent a second time only if the server is known to have refused it the first time.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, OAuthUnavailableError
from mcp.shared.exceptions import ConnectionClosedError

from sandcell._base.errors import UsageError
from sandcell._tools import imported
from sandcell._tools.mcp import login, results, warn
from sandcell._tools.mcp.connection import Connection, Delivery, Refused, delivering
from sandcell._tools.mcp.server_tool import ServerTool
from sandcell._tools.mcp.settings import Settings, is_named

_MAX_PAGES = 1_000
# The protocol says 404 for a session that a server does not know, but many servers say 400.
_UNKNOWN_SESSION = (400, 404)
# These tell of a login, or of trouble that will pass, and so say nothing of the session.
_NOT_OF_THE_SESSION = (401, 429, 502, 503, 504)
_WRONG_TRANSPORT = (400, 404, 405)
# A proxy may drop a silent event stream and tell neither side, so one is tested before it is used.
_SILENT_SECONDS = 30.0
_PING_SECONDS = 5.0


class ServerDown(UsageError):
    """A server at a URL cannot be reached, or says that it has trouble which may pass."""


class ServerClient:
    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self._redact, self._transport = settings.credentials.redact, settings.transport
        self._link: Connection | None = None
        self._links: set[Connection] = set()
        self._closed = False

    async def open(self) -> list[ServerTool]:
        """Start the server, and list its tools."""
        settings = self._settings
        try:
            async with asyncio.timeout(self._timeout):
                listed, instructions = await self._list_over_either_transport()
        except Exception as error:
            if self._link is not None:
                self._link.end()
            kind = ServerDown if self._is_down(error) else UsageError
            kind = login.LoginNeeded if self._needs_login(error) else kind
            late = f"it did not answer in {self._timeout:g} s"
            why = late if isinstance(error, TimeoutError) else self._explain(error)
            raise kind(f"cannot load the tools of {settings}: {why}") from None
        for name in settings.only or []:
            if name != "*" and not any(is_named(it.name, name) for it in listed):
                warn(f"The settings of {settings} name the tool {name!r}, which it does not have")
        instructions = self._redact(instructions)
        return [self._tool(it, instructions) for it in listed if settings.offers(it.name)]

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(link.close() for link in self._links))

    def _connect(self) -> Connection:
        if self._closed:
            raise ConnectionError(f"{self._settings} is closed, since its `with` block has ended")
        if self._link is None or self._link.is_retired:
            link = self._link = Connection(self._settings, self._transport)
            self._links.add(link)
            link.holder.add_done_callback(lambda _: self._links.discard(link))
        return self._link

    async def _list_over_either_transport(self) -> tuple[list[types.Tool], str]:
        """Clients take a bare URL for either transport, so their settings do not say which."""
        first = self._connect()
        try:
            return await _list(first)
        except Exception:
            may_be_other = self._settings.transport_is_guessed and not first.was_ready
            if may_be_other and first.refusal in _WRONG_TRANSPORT:
                self._transport = "sse" if first.transport == "http" else "http"
                second = self._connect()
                with suppress(Exception):
                    return await _list(second)
                second.end()
                self._link, self._transport = first, first.transport
            raise

    def _tool(self, tool: types.Tool, instructions: str) -> ServerTool:
        wrapped = results.is_wrapped(tool)

        async def invoke(arguments: dict[str, Any]) -> Any:
            result = await imported.finish(self._call(tool.name, arguments))
            if result.is_error:
                parts = results.error_message(result), results.error_attachments(result)
                raise results.ToolError("".join(map(results.shortened, map(self._redact, parts))))
            return self._redact(results.value(result, wrapped))

        return ServerTool(
            self._settings.full_name(tool.name),
            invoke,
            instructions=instructions,
            description=self._redact(tool.description or tool.title or ""),
            input_schema=self._redact(tool.input_schema),
            output_schema=self._redact(results.schema(tool)),
            group=self._settings.name,
            vetted=bool(tool.annotations and tool.annotations.read_only_hint),
        )

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        link, delivery = self._connect(), None
        try:
            async with asyncio.timeout(self._timeout):
                if not await _is_alive(link):
                    link.retire()
                    link = self._connect()
                async with link.client() as client:
                    delivery = Delivery()
                    try:
                        with delivering(delivery):
                            return await client.call_tool(name, arguments)
                    except (MCPError, OAuthError):
                        if not await _has_lost_session(client, delivery):
                            raise
                        link.retire()
                        if delivery.refusal not in _UNKNOWN_SESSION:
                            raise
                link, delivery = self._connect(), None
                async with link.client() as client:
                    with delivering(delivery := Delivery()):
                        return await client.call_tool(name, arguments)
        except Exception as error:
            raise self._failure(error, link, delivery) from None

    def _failure(self, error: Exception, link: Connection, delivery: Delivery | None) -> Exception:
        """What a script is told of a call that failed. Without a `delivery` it was never sent."""
        server = self._settings
        if isinstance(error, TimeoutError):
            if not link.was_ready:
                link.end()
            fate = "did not run" if delivery is None else "may have run"
            return TimeoutError(f"{server} did not answer in {self._timeout:g} s; the tool {fate}")
        why = self._explain(error)
        if isinstance(error, OAuthUnavailableError):
            return results.ToolError(f"{server} refused the call: {why}")
        if self._needs_login(error) or (delivery and delivery.refusal == 401):
            # The next connection reads the login afresh.
            link.retire()
            why = why if self._needs_login(error) else self._refusal(401)
            return results.ToolError(f"{server} refused the call: {why}")
        if delivery is not None and not isinstance(error, ConnectionClosedError):
            if (status := delivery.refusal or 0) >= 400:
                detail = "" if isinstance(error, Refused) else f" ({why})"
                why = f"{server} answered HTTP {status}{detail}. The tool may have run."
            return results.ToolError(why)
        link.retire()
        is_unreachable = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        was_sent = delivery is not None and (delivery.accepted or not is_unreachable)
        return ConnectionError(
            f"lost {server}: {why}. The tool {'may have run' if was_sent else 'did not run'}. "
            "The next call connects afresh."
        )

    def _is_down(self, error: BaseException) -> bool:
        status = self._refusal_at_start() or 0
        passing = (TimeoutError, httpx2.TransportError, OAuthUnavailableError)
        may_pass = isinstance(_cause(error), passing) or status == 429 or status >= 500
        return may_pass and bool(self._settings.url)

    def _needs_login(self, error: BaseException) -> bool:
        was_refused = self._refusal_at_start() == 401 and self._settings.oauth is not None
        return was_refused or isinstance(_cause(error), AuthorizationRequiredError)

    def _refusal_at_start(self) -> int | None:
        return None if self._link is None or self._link.was_ready else self._link.refusal

    def _refusal(self, status: int) -> str:
        if status == 401 and self._settings.oauth is not None:
            advice = f"to log in, the user must run {login.command(self._settings)} in a terminal"
            return f"it answered HTTP 401; {advice}. If it takes a key instead, check its headers"
        return f"it answered HTTP {status}; check its url and headers"

    def _explain(self, error: BaseException) -> str:
        error = _cause(error)
        if isinstance(error, AuthorizationRequiredError):
            lacks_scope = error.reason == "insufficient_scope"
            scopes = error.challenge.scopes if lacks_scope and error.challenge else ()
            text = f"its login {'does not allow this' if lacks_scope else 'has expired'}; "
            text += f"the user must run {login.command(self._settings, scopes)} in a terminal"
        elif isinstance(error, OAuthUnavailableError):
            text = f"its login cannot be renewed just now: {error}"
        elif status := self._refusal_at_start():
            text = self._refusal(status)
        elif isinstance(error, ConnectionClosedError) and self._settings.command:
            text = "its process ended; what it printed is on the host's stderr"
        elif isinstance(error, OSError) and error.filename:
            text = f"cannot start it: {error.strerror}: {error.filename}"
        elif isinstance(error, httpx2.HTTPStatusError):
            # The error's own message would show the URL, whose path may be a credential.
            text = f"it answered HTTP {error.response.status_code}"
        elif isinstance(error, MCPError | Refused | UsageError):
            text = str(error)
        else:
            text = f"{type(error).__name__}: {error}".removesuffix(": ")
        return results.shortened(self._redact(text))


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    is_wrapped = isinstance(error, ConnectionClosedError)
    return (error.__cause__ or error) if is_wrapped else error


async def _is_alive(link: Connection) -> bool:
    if link.transport != "sse" or time.monotonic() - link.heard < _SILENT_SECONDS:
        return True
    heard = link.heard
    # Any answer will do, even one that says that the server knows no such request.
    with suppress(MCPError, OAuthError, TimeoutError):
        async with link.client() as client, asyncio.timeout(_PING_SECONDS):
            await client.session.send_ping()
    return link.heard > heard and not link.is_retired


async def _has_lost_session(client: Client, delivery: Delivery) -> bool:
    """Whether a call failed because the server does not know us, as after a restart."""
    if delivery.refusal is None or delivery.refusal in _NOT_OF_THE_SESSION:
        return False
    # The status could be about this one call, which may then have run. If a request that is
    # surely right gets it too, it is about the session.
    with delivering(probe := Delivery()), suppress(MCPError, OAuthError):
        await client.list_tools()
    return probe.refusal == delivery.refusal


async def _list(link: Connection) -> tuple[list[types.Tool], str]:
    """The server's tools, and its instructions."""
    async with link.client() as client:
        tools = {} if client.server_capabilities.tools is None else await _read_pages(client)
        return [tools[name] for name in sorted(tools)], client.instructions or ""


async def _read_pages(client: Client) -> dict[str, types.Tool]:
    # An empty cursor leads to a next page like any other. But some servers send one on their last
    # page, and answer it with their first page again or with an error.
    tools: dict[str, types.Tool] = {}
    cursor: str | None = None
    followed: set[str] = set()
    for _ in range(_MAX_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except (MCPError, Refused) as error:
            if cursor != "" or isinstance(error, ConnectionClosedError):
                raise
            return tools
        has_news = any(it.name not in tools for it in page.tools)
        tools |= {it.name: it for it in page.tools}
        if (cursor := page.next_cursor) is None or (cursor in followed and not has_news):
            return tools
        followed.add(cursor)
    raise MCPError(types.INTERNAL_ERROR, f"its list has not ended after {_MAX_PAGES:,} pages")
