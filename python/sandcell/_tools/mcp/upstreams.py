"""The servers of a client's own settings, any of which may be missing without harm to the rest."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import httpx2
from mcp.client.oauth import OAuthError

from sandcell._base.errors import UsageError
from sandcell._tools import imported
from sandcell._tools.mcp import login, warn
from sandcell._tools.mcp.client import ServerClient, ServerDown
from sandcell._tools.mcp.settings import Settings

_SSE_LOG = logging.getLogger("mcp.client.sse")
# A request waits for another try at a server only if the last one failed within this time.
_QUICK_SECONDS = 1.0


@dataclass(frozen=True)
class Absence:
    """Why a server's tools are missing."""

    reason: str
    may_end: bool
    """Whether the server can still join, since it is slow, is down or waits for a login."""


@dataclass(frozen=True)
class Roster:
    """The state of the servers at one moment. It is replaced whole, so any thread may read it."""

    tools: dict[str, Callable[..., Any]] = field(default_factory=dict)
    absent: dict[str, Absence] = field(default_factory=dict)


class Upstreams:
    """The servers start with the `with` block, which waits for none, and run until it ends."""

    def __init__(self, servers: list[Settings], timeout: float) -> None:
        self._servers = [(it, ServerClient(it, timeout)) for it in servers]
        self._starting: set[asyncio.Task[None]] = set()
        self._refused: dict[str, str | None] = {}
        """For each server that waits for a login, the token with which it was last tried."""
        self._down: dict[str, bool] = {}
        """For each server that is down and not being tried, whether its last try failed quickly."""
        self.roster = Roster()
        self.taken: set[str] = set()
        """The names of other tools. A server that has one of them is left out."""

    def __enter__(self) -> Self:
        _SSE_LOG.addFilter(_is_news)
        imported.start(self._start_all()).result()
        return self

    def __exit__(self, *_: object) -> None:
        imported.start(self._close()).result()
        _SSE_LOG.removeFilter(_is_news)

    def wait(self, seconds: float | None = None) -> Roster:
        """Wait until no server is starting, but no longer than `seconds`."""
        imported.start(self._wait(seconds)).result()
        return self.roster

    async def try_again(self, seconds: float) -> Roster:
        """Start the servers that were down, and those to which the user has logged in by now, and
        give them `seconds`."""
        if self._refused or self._down:
            await imported.finish(self._try_again(seconds))
        return self.roster

    async def _start_all(self) -> None:
        for server, client in self._servers:
            if server.mistake:
                self._leave_out(server, server.mistake)
            else:
                self._start(server, client)

    def _start(self, server: Settings, client: ServerClient) -> asyncio.Task[None]:
        self._note(server, Absence(f"{server} is still starting", may_end=True))
        return self._try(server, client)

    def _try(self, server: Settings, client: ServerClient) -> asyncio.Task[None]:
        task = asyncio.create_task(self._open(server, client))
        self._starting.add(task)
        task.add_done_callback(self._starting.discard)
        return task

    async def _open(self, server: Settings, client: ServerClient) -> None:
        token, began = await _token(server), time.monotonic()
        try:
            tools = {it.__name__: it for it in await client.open()}
        except login.LoginNeeded as error:
            self._refused[_key(server)] = token
            self._leave_out(server, str(error), may_end=True)
        except ServerDown as error:
            self._down[_key(server)] = time.monotonic() - began < _QUICK_SECONDS
            self._leave_out(server, str(error), may_end=True)
        except UsageError as error:
            self._leave_out(server, str(error))
        else:
            if shared := tools.keys() & (self.taken | self.roster.tools.keys()):
                self._leave_out(server, f"{server} has a tool {min(shared)!r} too; rename one")
                await client.close()
            else:
                absent = {key: it for key, it in self.roster.absent.items() if key != _key(server)}
                self.roster = Roster(self.roster.tools | tools, absent)

    def _leave_out(self, server: Settings, reason: str, *, may_end: bool = False) -> None:
        if self.roster.absent.get(_key(server)) != (absence := Absence(reason, may_end)):
            warn(f"Left out a server: {reason}")
            self._note(server, absence)

    def _note(self, server: Settings, absence: Absence) -> None:
        self.roster = replace(self.roster, absent=self.roster.absent | {_key(server): absence})

    async def _try_again(self, seconds: float) -> None:
        started = []
        for server, client in self._servers:
            key = _key(server)
            if key in self._down:
                task = self._try(server, client)
                started += [task] * self._down.pop(key)
            token = await _token(server) if key in self._refused else None
            # Another request may have started it while the token was read.
            if token is not None and self._refused.get(key, token) != token:
                del self._refused[key]
                started.append(self._start(server, client))
        if started:
            await asyncio.wait(started, timeout=seconds)

    async def _wait(self, seconds: float | None) -> None:
        if self._starting:
            await asyncio.wait(self._starting, timeout=seconds)

    async def _close(self) -> None:
        for task in self._starting:
            task.cancel()
        await self._wait(None)
        await asyncio.gather(*(client.close() for _, client in self._servers))


def _is_news(record: logging.LogRecord) -> bool:
    """The SDK prints a long traceback for a stream that breaks, which the next call mends."""
    return not (record.exc_info and isinstance(record.exc_info[1], httpx2.TransportError))


def _key(server: Settings) -> str:
    return server.name or ""


async def _token(server: Settings) -> str | None:
    try:
        auth = await login.stored(server)
        tokens = auth and await auth.get_tokens()
    except (UsageError, OAuthError):
        # Connecting reports it.
        return None
    return tokens.access_token if tokens else None
