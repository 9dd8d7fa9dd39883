"""Where a session waits, with no cell, for its client to come back.

With a store, each session over HTTP is a conversation there. Without one, an idle session is a
snapshot in the server's memory.
"""

import hashlib
import math
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from sandcell._apps.mcp_server.client import Client
from sandcell._base.errors import Error
from sandcell._base.policy import Budget
from sandcell._base.threads import in_thread
from sandcell._records.store import Store

KEPT_SECONDS = 24 * 3_600
MAX_BYTES = 512 << 20
MAX_SESSIONS = 1_000
_OWN_NAME = re.compile(r"mcp-client-[0-9a-f]{32}")
_SWEEP_SECONDS = 600


class InStore:
    outlasts_server = True

    def __init__(self, store: Store) -> None:
        self._store, self._swept = store, -math.inf

    async def has(self, key: str) -> bool:
        name = _name(key)
        return any(it.name == name for it in await in_thread(self._store.conversations))

    def take_options(self, key: str, budget: Budget | None) -> dict[str, Any]:
        """Those of a code tool that goes on with the key's session, or begins it."""
        return {"conversation": _name(key), "budget": budget}

    async def close_and_keep(self, key: str, client: Client) -> None:
        await client.close()

    async def drop(self, key: str) -> None:
        if await self.has(key):
            await in_thread(partial(self._store.forget, _name(key), keep_runs=True))

    async def drop_older(self, seconds: float) -> None:
        if time.monotonic() - self._swept > _SWEEP_SECONDS:
            self._swept = time.monotonic()
            # What a busy store or another server prevents now is done at the next sweep.
            with suppress(Error):
                await in_thread(partial(self._forget_older, seconds))

    def _forget_older(self, seconds: float) -> None:
        now = datetime.now(UTC)
        for it in self._store.conversations():
            is_old = it.updated is None or (now - it.updated).total_seconds() > seconds
            if is_old and _OWN_NAME.fullmatch(it.name) and not it.is_open:
                self._store.forget(it.name, keep_runs=True)


def _name(key: str) -> str:
    """The key is a secret, and names are listed."""
    return f"mcp-client-{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:32]}"


class _Saved(NamedTuple):
    snapshot: bytes | None
    """`None` once it is lost. The budget stays, so that a loss renews no ceiling."""
    budget: Budget | None
    used: float


class InMemory:
    outlasts_server = False

    def __init__(self) -> None:
        self._saved: dict[str, _Saved] = {}

    async def has(self, key: str) -> bool:
        return key in self._saved and self._saved[key].snapshot is not None

    def take_options(self, key: str, budget: Budget | None) -> dict[str, Any]:
        saved = self._saved.pop(key, None) or _Saved(None, budget or Budget(), 0)
        return {"restore": saved.snapshot, "budget": saved.budget}

    async def close_and_keep(self, key: str, client: Client) -> None:
        self._saved[key] = saved = _Saved(None, client.budget, client.used)
        try:
            await client.stop_scripts()
            if len(snapshot := await client.snapshot()) <= MAX_BYTES:
                self._saved[key] = _Saved(snapshot, saved.budget, saved.used)
        finally:
            self._keep_within_bounds()
            await client.close()

    def _keep_within_bounds(self) -> None:
        """Those that were saved first go first."""
        for key in list(self._saved)[:-MAX_SESSIONS]:
            del self._saved[key]
        total = sum(len(it.snapshot or b"") for it in self._saved.values())
        for key, it in self._saved.items():
            if total <= MAX_BYTES:
                break
            total -= len(it.snapshot or b"")
            self._saved[key] = _Saved(None, it.budget, it.used)

    async def drop(self, key: str) -> None:
        self._saved.pop(key, None)

    async def drop_older(self, seconds: float) -> None:
        since = time.monotonic() - seconds
        self._saved = {key: it for key, it in self._saved.items() if it.used > since}
