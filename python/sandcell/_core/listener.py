"""Waits for an engine's steps on an event loop, and closes the engine without stalling the loop."""

import asyncio
import os
from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import suppress
from types import EllipsisType
from typing import TypeAlias

from sandcell import _native
from sandcell._base.threads import begin, in_thread

# `...` means that the step must be taken from `Listener.next_on_thread`.
Polled: TypeAlias = "_native._Step | EllipsisType"

# After this many reads with no step, a large value is on its way. Checking it will take a while.
_MOST_READS = 16


class Listener:
    """Closing the engine frees its descriptor, so the loop must always let go of that first."""

    def __init__(self, engine: _native.Engine) -> None:
        self.engine = engine
        self._descriptor, self._process = -1, os.getpid()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._waiter: asyncio.Future[Polled] | None = None
        self._reads, self._closed = 0, False
        self._closing: Future[None] | None = None

    def poll(self) -> "Polled | None":
        return ... if self._closed else self.engine.poll()

    def next(self) -> Awaitable[Polled]:
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self.stop()
            if self._closed:
                return self._next_by_thread()
            # A conversation that finds its cell warm takes over that cell's descriptor.
            self._descriptor = self.engine.fileno()
            try:
                loop.add_reader(self._descriptor, self._readable)
            except NotImplementedError:
                return self._next_by_thread()
            self._loop = loop
        self._waiter, self._reads = loop.create_future(), 0
        return self._waiter

    def next_on_thread(self) -> "_native._Step":
        if self._closing is not None:
            self._closing.result()
        return self.engine.next()

    async def _next_by_thread(self) -> Polled:
        """For a loop that watches no descriptors, as the default one of Windows."""
        while (step := self.poll()) is None:
            await in_thread(self.engine.wait)
        return step

    def _readable(self) -> None:
        self._reads += 1
        if self._waiter is None or self._waiter.done():
            self.stop()
        elif (step := self.engine.poll()) is not None:
            self._waiter.set_result(step)
        elif self._reads == _MOST_READS:
            self._waiter.set_result(...)

    def stop(self) -> None:
        """Lets go of the loop, until the next wait."""
        if self._loop is not None:
            self._loop.remove_reader(self._descriptor)
            self._loop = None

    def close(self) -> Future[None] | None:
        """Closes the engine. If that may wait for a disk, gives the future of a thread's work."""
        if not self._closed:
            self._closed = True
            self.stop()
            if not self.engine.closes_quickly():
                # There may be no thread to be had.
                with suppress(RuntimeError):
                    self._closing = begin(self.engine.close)
            if self._closing is None:
                self.engine.close()
            if self._waiter is not None and not self._waiter.done():
                self._waiter.set_result(...)
        return self._closing

    def abandon(self) -> None:
        """Like `close`, for the garbage collector, which may call it on any thread at any point."""
        # A fork shares the loop's registrations with its parent.
        if self._closed or self._process != os.getpid():
            return
        loop = self._loop or asyncio._get_running_loop()
        if loop is not None and loop.is_running():
            loop.call_soon_threadsafe(self.close)
        else:
            self._closed = True
            self.stop()
            self.engine.close()
