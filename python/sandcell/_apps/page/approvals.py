"""Records the page's approvals at once, and applies them one at a time.

Under `sandcell ui` tools run on the thread that loaded them, as they do under `sandcell review`. In
an application they run on a worker, and `async` ones on the application's own loop.
"""

import asyncio
import threading
from collections.abc import Awaitable, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

from sandcell import _native
from sandcell._base import threads
from sandcell._base.errors import Error
from sandcell._records.proposals import Proposal
from sandcell._records.store import Store
from sandcell._tools import fingerprint
from sandcell._tools.tool import Tool


class Approvals:
    def __init__(self, store: Store, tools: Sequence[Tool]) -> None:
        self._tools = {it.name: it for it in tools}
        self._lock, self._making_queue = threading.Lock(), threading.Lock()
        self._turns: SimpleQueue[tuple[Store, str, Future[None]]] = SimpleQueue()
        self._unfinished: dict[str, Future[None]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._has_worker = False
        self.use_store(store)

    def use_store(self, store: Store) -> None:
        with self._lock:
            self._store = store
            self._native: _native.ApprovalQueue | None = None
            # Approvals that could not be claimed, as on a full disk.
            self._postponed: list[str] = []

    def use_loop(self, loop: asyncio.AbstractEventLoop) -> None:
        """Have approvals applied on a worker, with `async` tools on `loop`."""
        self._loop = loop

    def obstacle(self, id: str, tool: str, schema: str) -> str | None:
        """Why the proposal could not be applied now, if that is plain beforehand."""
        return self._queue().obstacle(id, tool, schema)

    def add(
        self, ids: list[str], by: str, note: str | None, only: list[int] | None = None
    ) -> tuple[list[str], dict[str, str]]:
        """Gives the proposals that are now approved, and the obstacles of any that stay pending."""
        with self._lock:
            approved, refused = self._queue().add(ids, by, note, only)
            self._line_up(approved)
        return approved, dict(refused)

    def resume(self) -> int:
        """Line up, and count, the earlier approvals that no living process is about to apply."""
        # The page's pulse must not wait for somebody's decision to be written.
        if not self._lock.acquire(blocking=False):
            return 0
        try:
            ids, self._postponed = self._postponed + self._queue().adopt(), []
            self._line_up(ids)
            return len(ids)
        finally:
            self._lock.release()

    def wait_for(self, id: str) -> None:
        """Wait until the proposal has had its turn, if it is in line here."""
        if done := self._unfinished.get(id):
            done.result()

    def count_waiting(self) -> int:
        return self._turns.qsize()

    def work(self) -> NoReturn:
        """Apply approvals on this thread until it is interrupted."""
        while True:
            try:
                # Poll, since a signal that arrives just before a wait, or on another thread, would
                # not interrupt it.
                store, id, done = self._turns.get(timeout=0.2)
            except Empty:
                continue
            try:
                self._apply(store, id, done)
            except KeyboardInterrupt:
                advice = "`sandcell review` lists it if its outcome is unknown"
                raise Error(f"stopped while applying the proposal {id}; {advice}") from None

    def _queue(self) -> _native.ApprovalQueue:
        """It is made at its first use, since a server may fork its workers from one application."""
        with self._making_queue:
            if self._native is None:
                marks = {name: fingerprint.of(it.parameters) for name, it in self._tools.items()}
                self._native = _native.ApprovalQueue(self._store._native, marks)
            return self._native

    def _line_up(self, ids: Iterable[str]) -> None:
        for id in ids:
            self._unfinished[id] = done = Future[None]()
            self._turns.put((self._store, id, done))
        if self._loop and not self._has_worker and not self._turns.empty():
            threads.submit(self._work_until_idle)
            self._has_worker = True

    def _work_until_idle(self) -> None:
        while True:
            with self._lock:
                if self._turns.empty():
                    self._has_worker = False
                    return
            # Away from the main thread, only a tool can have raised this.
            with suppress(KeyboardInterrupt):
                self._apply(*self._turns.get())

    def _apply(self, store: Store, id: str, done: Future[None]) -> None:
        failure = None
        try:
            if store is self._store:
                proposal = store._proposal(id)
                tools = [self._tools[proposal.tool]] if proposal.tool in self._tools else []
                Proposal(proposal._native, tools)._approve(None, self._await)
        except Error as error:
            failure = error
        except KeyboardInterrupt:
            raise
        except BaseException:
            # The tool exited or was cancelled, which the store has recorded as `unknown`.
            pass
        finally:
            with self._lock:
                if self._unfinished.get(id) is done:
                    del self._unfinished[id]
                if failure and store is self._store:
                    self._postponed.append(id)
            done.set_exception(failure) if failure else done.set_result(None)

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        loop = self._loop
        if loop is None or loop.is_closed():
            return threads.wait_for(awaitable)
        future = asyncio.run_coroutine_threadsafe(threads.awaited(awaitable), loop)
        while not future.done():
            # A loop that closes says nothing to those who wait for it.
            if wait([future], timeout=1).not_done and loop.is_closed():
                future.cancel()
        return future.result()
