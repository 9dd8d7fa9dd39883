"""Serves clients over streamable HTTP."""

import asyncio
import hmac
import ipaddress
import os
import socket
from contextlib import nullcontext
from typing import Any

import uvicorn
from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Message, Receive, Scope, Send

from sandcell._apps.console import Console
from sandcell._apps.mcp_server.clients import SESSION_HEADER
from sandcell._apps.mcp_server.saved import KEPT_SECONDS
from sandcell._apps.mcp_server.script import Context
from sandcell._apps.mcp_server.server import CodeServer
from sandcell._base.errors import UsageError

_KEY = "SANDCELL_MCP_KEY"
_SHORTEST_KEY = 16
# Many clients never end theirs, and each then stays for a day.
_MAX_PROTOCOL_SESSIONS = 50_000
_PATH, _STATELESS_PATH = "/mcp", "/mcp/stateless"


class Http:
    """Binds at once, so that a wrong address is found before anything has started."""

    def __init__(self, listen: str, idle: float, console: Console) -> None:
        # Remove the key from the environment, so that no tool or upstream server inherits it.
        self._console, self._key = console, os.environ.pop(_KEY, "").strip()
        self._idle = idle
        family, address = _resolve(listen)
        if not (self._key or ipaddress.ip_address(address[0]).is_loopback):
            raise UsageError(
                f"{listen} can be reached from other machines, so it needs a key: set {_KEY}, "
                "or listen on 127.0.0.1"
            )
        if self._key and len(self._key) < _SHORTEST_KEY:
            raise UsageError(f"{_KEY} must have {_SHORTEST_KEY} characters or more")
        try:
            self._socket = socket.create_server(address, family=family)
        except OSError as error:
            raise UsageError(
                f"cannot listen on {listen}: {os.strerror(error.errno or 0)}"
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = self._socket.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        self._url = f"http://{host}:{port}{_PATH}"
        names = ["127.0.0.1", "localhost", "[::1]", host]
        hosts = [*names, *(f"{it}:*" for it in names)]
        settings = TransportSecuritySettings(
            allowed_hosts=hosts,
            allowed_origins=[f"http://{it}:{port}" for it in names],
            # A key already stops DNS rebinding, and a proxy in front may use any host name.
            validate_host=not self._key,
        )
        self._guard = TransportSecurityMiddleware(settings)

    async def serve(self, server: CodeServer, stop: asyncio.Event) -> None:
        async def discover(context: Context, _: object) -> types.DiscoverResult:
            # On the usual path, offer only the revisions that have sessions, so that the model
            # need not carry a handle. Requests of newer revisions are still served on both paths.
            stateless = context.request and context.request.url.path.rstrip("/") == _STATELESS_PATH
            versions = MODERN_PROTOCOL_VERSIONS if stateless else HANDSHAKE_PROTOCOL_VERSIONS
            capabilities = server.get_capabilities(protocol_version=context.protocol_version)
            return types.DiscoverResult(
                supported_versions=list(versions), capabilities=capabilities
            )

        server.add_request_handler("server/discover", types.RequestParams, discover)
        self._clients, idle = server.clients, self._idle
        # The protocol's session outlasts the saved one, so that a late client is told what it lost.
        timeout = idle + KEPT_SECONDS + 3_600
        self._manager = StreamableHTTPSessionManager(
            server, session_idle_timeout=timeout, max_sessions=_MAX_PROTOCOL_SESSIONS
        )
        config = uvicorn.Config(
            self._handle,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        web = uvicorn.Server(config)
        # The command has its own signal handlers.
        web.capture_signals = nullcontext  # type: ignore[method-assign,assignment]
        async with asyncio.TaskGroup() as tasks:
            async with self._manager.run():
                tasks.create_task(web.serve([self._socket]))
                self._console.note(f"serving {self._url}")
                reaper = tasks.create_task(self._clients.end_idle(idle))
                await stop.wait()
            reaper.cancel()
            web.should_exit = True

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if refusal := await self._guard.validate_request(request) or self._refusal(request):
            return await refusal(scope, receive, send)
        session = request.headers.get(SESSION_HEADER, "")

        async def watch(message: Message) -> None:
            if message.get("status") == 200:
                if request.method == "DELETE":
                    self._clients.note_closed(session)
                elif request.method == "GET":
                    self._clients.note_stream(session, True)
                    streaming.append(True)
            await send(message)

        streaming: list[bool] = []
        try:
            await self._manager.handle_request(scope, receive, watch)
        finally:
            if streaming:
                self._clients.note_stream(session, False)

    def _refusal(self, request: Request) -> Response | None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(key.strip().encode("latin-1"), os.fsencode(self._key))
        if self._key and not (is_right and scheme.lower() == "bearer"):
            advice = f"Send the server's {_KEY} as the header `Authorization: Bearer KEY`."
            return PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})
        if request.scope["path"].rstrip("/") not in (_PATH, _STATELESS_PATH):
            return PlainTextResponse(f"MCP is served at {_PATH}.", 404)
        return None


def _resolve(listen: str) -> tuple[socket.AddressFamily, Any]:
    host, _, port = listen.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65_536):
        raise UsageError(f"--listen takes HOST:PORT, such as 127.0.0.1:8000, not {listen!r}")
    try:
        found = socket.getaddrinfo(host.strip("[]") or "127.0.0.1", port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {listen}: {error}") from None
    family, *_, address = min(found, key=lambda it: it[0] != socket.AF_INET)
    return family, address
