"""The session for asyncio. A run's I/O happens on the caller's own loop."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any, Self, TypeVar

from sandcell import _native
from sandcell._base.errors import UsageError
from sandcell._base.threads import begin, in_thread
from sandcell._core.driver import Driver, OnOutput, Script, refuse_reentry
from sandcell._core.launcher import Launcher
from sandcell._core.listener import Listener
from sandcell._core.options import Options
from sandcell._core.questions import PendingCall, pending_calls
from sandcell._core.result import Result
from sandcell._core.snapshot import Bytes, Snapshot, Upload, add_file
from sandcell._core.verify import Verify
from sandcell._tools.tool import Tools

_T = TypeVar("_T")
# A script that floods its session is served for this long before other tasks have a turn.
_TURN_SECONDS = 0.001


class AsyncSession:
    """`Session` for asyncio. `AsyncPool.session` makes one."""

    def __init__(self, options: Options, launcher: Launcher) -> None:
        self._options, self._launcher, self._turn = options, launcher, asyncio.Lock()
        self._listener: Listener | None = None
        # Work on the engine that a cancelled caller left running on a thread.
        self._unfinished: Future[Any] | None = None
        self._closed = False

    def _budget(self) -> _native.Budget | None:
        return None if self._listener is None else self._listener.engine.budget()

    async def _prepare(self) -> Listener:
        if self._listener is None and not self._closed:
            pool = self._launcher.started or await in_thread(self._launcher.start)
            if isinstance(self._options.restore, Bytes):
                await in_thread(self._options.snapshot)
            self._listener = Listener(self._options.engine(pool, self._launcher.store))
        if self._listener is None or self._closed:
            await self.close()
            raise UsageError("the session is closed")
        if self._unfinished:
            await self._on_thread(lambda: None)
        if self._listener.engine.is_checkpointing():
            await self._listener.next()
        if not self._listener.engine.prepare_quickly():
            await self._on_thread(self._listener.engine.prepare)
        return self._listener

    async def _on_thread(self, work: Callable[[], _T]) -> _T:
        """Does `work` on a thread, after any work that a cancelled caller left there."""
        self._unfinished = future = begin(work, after=self._unfinished)
        try:
            return await asyncio.wrap_future(future)
        finally:
            if future.done():
                self._unfinished = None

    async def run(
        self,
        code: str,
        *,
        inputs: Mapping[str, object] | None = None,
        tools: Tools | None = None,
        verify: Verify | None = None,
        reply: str | None = None,
        on_output: OnOutput | None = None,
        raise_on_error: bool = True,
    ) -> Result:
        """As `Session.run`. Cancelling it stops the script. `on_output` may be `async def`."""
        script = Script(code, inputs, tools, verify, reply, on_output, raise_on_error)
        return await self._run(script)

    @property
    def questions(self) -> list[PendingCall]:
        """As `Session.questions`. A conversation's are known once the session has been entered."""
        if self._listener is not None:
            return pending_calls(self._listener.engine.questions())
        if self._options.spec["conversation"] is not None:
            raise UsageError("the session has yet to open its conversation; use `async with`")
        return []

    async def resume(
        self,
        answers: Mapping[str, bool] | None = None,
        *,
        by: str | None = None,
        verify: Verify | None = None,
        on_output: OnOutput | None = None,
        raise_on_error: bool = True,
    ) -> Result:
        """As `Session.resume`. If it is cancelled before any new call, the run stays paused."""
        script = Script("", verify=verify, on_output=on_output, raise_on_error=raise_on_error)
        return await self._run(script.resuming(answers, by))

    async def _run(self, script: Script) -> Result:
        refuse_reentry(self)
        driver = Driver(script, self._options, asyncio.get_running_loop())
        async with self._turn:
            with driver.trace() as trace:
                listener = await self._prepare()
                engine = listener.engine
                try:
                    driver.enter(self, engine)
                    if driver.starts_quickly():
                        outcome = driver.start()
                    else:
                        start = partial(copy_context().run, driver.start_slowly)
                        outcome = await self._on_thread(start)
                    outcome = outcome or await self._answer_steps(listener, driver)
                    trace.ended(outcome)
                except GeneratorExit:
                    self._closed = True
                    listener.abandon()
                    raise
                except BaseException:
                    engine.cancel()
                    trace.ended(await self._on_thread(engine.abandon))
                    raise
                finally:
                    driver.close()
                    listener.stop()
            if outcome.is_quick_to_decode():
                return driver.result(outcome)
            return await in_thread(partial(driver.result, outcome))

    async def _answer_steps(self, listener: Listener, driver: Driver) -> _native.Outcome:
        step, since = await listener.next(), time.monotonic()
        while True:
            if step is ...:
                step = await self._on_thread(listener.next_on_thread)
            if isinstance(step, _native.Outcome):
                return step
            if (pending := driver.answer(step)) is not None:
                await pending
            if time.monotonic() - since > _TURN_SECONDS:
                await asyncio.sleep(0)
                since = time.monotonic()
            if (polled := listener.poll()) is None:
                polled, since = await listener.next(), time.monotonic()
            step = polled

    async def add_file(self, name: str, content: Upload) -> None:
        """As `Session.add_file`."""
        await self._between_runs(lambda engine: add_file(engine, name, content))

    async def snapshot(self) -> Snapshot:
        """As `Session.snapshot`."""
        return Snapshot._of(await self._between_runs(_native.Engine.snapshot))

    async def _between_runs(self, work: Callable[[_native.Engine], _T]) -> _T:
        refuse_reentry(self)
        async with self._turn:
            listener = await self._prepare()
            listener.stop()
            return await self._on_thread(partial(work, listener.engine))

    async def close(self) -> None:
        """Give up the cell, once any conversation is saved. The results' files stay readable."""
        self._closed = True
        if self._listener and (closing := self._listener.close()):
            await asyncio.wrap_future(closing)

    async def __aenter__(self) -> Self:
        async with self._turn:
            try:
                await self._prepare()
            except BaseException:
                # Nobody will call `__aexit__`, and the conversation must not stay held.
                if self._listener and self._options.spec["conversation"] is not None:
                    self._listener.close()
                    self._listener = None
                raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __del__(self) -> None:
        # A loop that still listens would keep the cell alive.
        if listener := getattr(self, "_listener", None):
            listener.abandon()
