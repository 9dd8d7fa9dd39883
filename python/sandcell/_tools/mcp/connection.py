"""One connection to an MCP server, and what is known of the requests sent over it."""

import asyncio
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.oauth import OAuthError, UserAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from sandcell._native import VERSION
from sandcell._tools.mcp import login
from sandcell._tools.mcp.repairs import repair
from sandcell._tools.mcp.settings import Settings

_MAX_EVENT_BYTES = 256 << 20


@dataclass
class Delivery:
    """What HTTP tells of one request, which the SDK does not pass on."""

    accepted: bool = False
    refusal: int | None = None
    """The status with which the server refused it, unless it had accepted it before."""


# The SDK sends each request in its caller's context, which is how a response finds its delivery.
_delivery: ContextVar[Delivery | None] = ContextVar("delivery", default=None)


@contextmanager
def delivering(delivery: Delivery) -> Iterator[None]:
    """Note in `delivery` what becomes of the request that is sent in this block."""
    token = _delivery.set(delivery)
    try:
        yield
    finally:
        _delivery.reset(token)


class Refused(OAuthError):
    """An SSE server refused a message. The SDK would stop sending, and leave the caller waiting.

    Its base class is the SDK's only public one that fails a request and keeps the connection.
    """


class Connection:
    """A single task holds the connection, since the SDK needs one task to open and close it."""

    def __init__(self, settings: Settings, transport: str) -> None:
        self._settings, self.transport = settings, transport
        self._scope, self._settled = anyio.CancelScope(), asyncio.Event()
        self._client: Client | None = None
        self._auth: UserAuth | None = None
        self._failure: Exception = ConnectionError("it was closed")
        self._leave, self._calls, self._token = asyncio.Event(), 0, ""
        self.is_retired = False
        """Whether new calls need a new connection."""
        self.heard = time.monotonic()
        """When the server's last message came."""
        self.refusal: int | None = None
        """The status of the last HTTP response, if it failed."""
        self.holder = asyncio.create_task(self._hold())

    @property
    def was_ready(self) -> bool:
        return self._client is not None

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """The SDK's client. Retiring the connection does not end it before this block ends."""
        self._calls += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise self._failure
            yield self._client
        finally:
            self._calls -= 1
            if self.is_retired:
                self.retire()

    def retire(self) -> None:
        """End the connection once the calls under way have had their answers."""
        self.is_retired = True
        if not self._calls:
            self.end()

    def end(self) -> None:
        self.is_retired = True
        self._leave.set()
        if self._client is None:
            self._scope.cancel()

    async def close(self) -> None:
        self.end()
        await asyncio.wait([self.holder])

    async def _hold(self) -> None:
        identity = types.Implementation(name="sandcell", version=VERSION)
        # This task began in the context of a call, but its requests are not that call's.
        _delivery.set(None)
        try:
            with self._scope:
                self._auth = await login.if_readable(self._settings)
                async with Client(
                    self._watched_transport(),
                    client_info=identity,
                    validate_tool_results=False,
                    cache=None,
                    middleware=[repair],
                ) as self._client:
                    self._settled.set()
                    await self._leave.wait()
        except Exception as error:
            self._failure = error
        finally:
            self.is_retired = True
            self._settled.set()

    @asynccontextmanager
    async def _watched_transport(self) -> AsyncIterator[Any]:
        async with self._transport() as (reader, writer):
            yield _Watched(reader, self._note_message, self.retire), writer

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        it, most = self._settings, _MAX_EVENT_BYTES
        if self.transport == "stdio":
            command, *args = it.command
            server = StdioServerParameters(command=command, args=args, env=it.env, cwd=it.cwd)
            # In a notebook `sys.stderr` has no descriptor for a child to inherit.
            errors: Any = sys.__stderr__ or subprocess.DEVNULL
            async with stdio_client(server, errors) as streams:
                yield streams
        elif self.transport == "sse":
            async with sse_client(
                it.url, httpx_client_factory=self._http_client, max_sse_event_size=most
            ) as streams:
                yield streams
        else:
            async with (
                self._http_client() as http,
                streamable_http_client(
                    it.url,
                    http_client=http,
                    max_sse_event_size=most,
                    keep_open_on_network_error=True,
                ) as streams,
            ):
                yield streams

    def _http_client(self, *_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._settings.headers,
            auth=self._auth,
            # A call has its own deadline, and an event stream may be silent for any time.
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._note_response]},
        )

    def _note_message(self) -> None:
        self.heard = time.monotonic()

    async def _note_response(self, response: httpx2.Response) -> None:
        request, status = response.request, response.status_code
        self.refusal = None if response.is_success else status
        token = request.headers.get("authorization", "")
        if self._auth is not None and token != self._token:
            self._token = token
            self._settings.credentials.suspect(token)
        if request.method != "POST":
            return
        if (delivery := _delivery.get()) is not None:
            delivery.accepted |= response.is_success
            delivery.refusal = None if delivery.accepted else status
        # A login answers these two by refreshing its token.
        is_for_login = self._auth is not None and status in (401, 403)
        if self.transport == "sse" and response.is_error and not is_for_login:
            raise Refused(f"it answered HTTP {status}")


class _Watched:
    """A transport's stream of messages, which reports each of them and its own end.

    The SDK notices the end only when the next call fails, too late to tell whether that one ran.
    """

    def __init__(
        self, stream: Any, on_message: Callable[[], None], on_end: Callable[[], None]
    ) -> None:
        self._stream, self._on_message, self._on_end = stream, on_message, on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        message = await anext(self._stream)
        self._on_message()
        return message

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._on_end()
        await self._stream.aclose()
