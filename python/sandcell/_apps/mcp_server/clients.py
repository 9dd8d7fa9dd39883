"""Which session a request belongs to, and when each ends.

Over stdio there is one session. Over HTTP, MCP's revisions up to 2025-11-25 send a session's id in
a header. Those since 2026-07-28 have no sessions, so each result names a handle, which the model
passes as an argument of its next call.
"""

import asyncio
import logging
import secrets
import time
from collections import deque

from sandcell._apps.mcp_server.client import Client, ClientSettings
from sandcell._apps.mcp_server.saved import KEPT_SECONDS, InMemory, InStore
from sandcell._apps.mcp_server.script import Context, is_modern
from sandcell._base.errors import Error
from sandcell._base.policy import Budget

SESSION_HEADER = "mcp-session-id"

# The prefixes keep a handle, which a model sends, from matching a key of another kind.
_HANDLE, _SESSION, _ONLY = "handle:", "session:", "stdio"
_MAX_REMEMBERED = 1_000


class Refused(Exception):
    """The call has no session to run in. The message is for the model."""


def needs_handle(context: Context) -> bool:
    return context.request is not None and is_modern(context)


class Clients:
    def __init__(self, settings: ClientSettings, most: int) -> None:
        self._settings, self._most = settings, most
        self._clients: dict[str, Client] = {}
        self._ended: deque[str] = deque(maxlen=_MAX_REMEMBERED)
        self._closing: dict[str, asyncio.Task[None]] = {}
        store = settings.pool.store
        self._saved = InMemory() if store is None else InStore(store)
        # All handles share a budget, or a model could reset its ceilings by leaving its handle out.
        self._handles_budget = Budget()

    def own(self, context: Context) -> Client | None:
        """The client that the transport identifies, if it identifies one."""
        return None if needs_handle(context) else self._clients.get(_key(context))

    def reachable(self, context: Context) -> list[Client]:
        """The clients in which to look for a file's URI or a script's ticket. Both are secrets."""
        if needs_handle(context):
            return [it for key, it in self._clients.items() if key.startswith(_HANDLE)]
        return [it] if (it := self.own(context)) else []

    async def for_call(self, context: Context, handle: str | None) -> tuple[Client, str]:
        """The session, and what the model should be told about it."""
        if not needs_handle(context):
            key = _key(context)
            client, is_new = await self._find(key, context, None, must_exist=False)
            client.evictable = False
            if not (is_new and key in self._ended):
                return client, ""
            self._ended.remove(key)
            return client, "Note: the session had ended while idle, so earlier variables are gone."
        is_known, handle = bool(handle), handle or secrets.token_urlsafe(16)
        client, _ = await self._find(_HANDLE + handle, context, self._handles_budget, is_known)
        client.evictable = not is_known
        return client, f'To keep these variables, pass session="{handle}" in the next call.'

    def note_stream(self, session: str, is_open: bool) -> None:
        """Note whether a client's event stream is open. Many never close their session, so one
        that has dropped its stream may be evicted."""
        if client := self._clients.get(_SESSION + session):
            client.evictable = not is_open

    def note_closed(self, session: str) -> None:
        self._end(_SESSION + session, save=False)

    async def end_idle(self, idle: float) -> None:
        """Keep saving and closing the sessions that have been idle for `idle` seconds, until
        cancelled."""
        while True:
            await self._saved.drop_older(idle + KEPT_SECONDS)
            await asyncio.sleep(min(idle / 4, 10))
            for key, it in list(self._clients.items()):
                if not it.is_busy and time.monotonic() - it.used > idle:
                    self._end(key, save=True)

    async def close(self) -> None:
        for key in list(self._clients):
            # A handle still names its session after a restart. The protocol's own id does not.
            self._end(key, save=key.startswith(_HANDLE) and self._saved.outlasts_server)
        await asyncio.gather(*self._closing.values())

    async def _find(
        self, key: str, context: Context, budget: Budget | None, must_exist: bool
    ) -> tuple[Client, bool]:
        """The key's client, and whether its session begins here, with no variables."""
        is_saved = False
        while key not in self._clients and key != _ONLY:
            if closing := self._closing.get(key):
                await asyncio.wait([closing])
                continue
            is_saved = (must_exist or key.startswith(_SESSION)) and await self._saved.has(key)
            if key not in self._closing:
                break
        if key in self._clients:
            return self._clients[key], False
        if must_exist and not is_saved:
            raise Refused(
                "That session has ended, or never was, so nothing ran. "
                "Leave `session` out to start a new one, which has no variables."
            )
        self._make_room()
        options = {} if key == _ONLY else self._saved.take_options(key, budget)
        client = self._clients[key] = Client(self._settings, context, alone=key == _ONLY, **options)
        if is_saved and key in self._ended:
            self._ended.remove(key)
        return client, not is_saved

    def _make_room(self) -> None:
        if len(self._clients) < self._most:
            return
        spare = [key for key, it in self._clients.items() if it.evictable and not it.is_busy]
        if not spare:
            raise Refused(
                f"The server has {self._most} sessions, its --max-sessions, so nothing ran. "
                "Try again when one has ended."
            )
        self._end(min(spare, key=lambda it: self._clients[it].used), save=True)

    def _end(self, key: str, *, save: bool) -> None:
        client, earlier = self._clients.pop(key, None), self._closing.get(key)
        if save:
            self._ended.append(key)

        async def end() -> None:
            try:
                if earlier is not None:
                    await earlier
                if client is not None:
                    await (self._saved.close_and_keep(key, client) if save else client.close())
                if not (save or key == _ONLY):
                    await self._saved.drop(key)
            except Error as error:
                logging.getLogger("sandcell").warning("A session did not end cleanly: %s", error)
            finally:
                if self._closing[key] is closing:
                    del self._closing[key]

        closing = self._closing[key] = asyncio.create_task(end())


def _key(context: Context) -> str:
    if context.request is None:
        return _ONLY
    return _SESSION + str(context.request.headers[SESSION_HEADER])
