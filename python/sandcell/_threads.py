"""The host's own threads. All are daemons: a tool that never returns must not block the exit."""

import os
import queue
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

_T = TypeVar("_T")
_IDLE_SECONDS = 30


class _Threads:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self.idle = threading.Semaphore(0)
        self.lock = threading.Lock()
        self.loop: asyncio.AbstractEventLoop | None = None


_threads = _Threads()
os.register_at_fork(after_in_child=lambda: globals().update(_threads=_Threads()))


def submit(job: Callable[[], object]) -> None:
    """Run `job` at once on a worker. `Limits.concurrency` bounds how many a run can hold."""
    if not _threads.idle.acquire(blocking=False):
        threading.Thread(target=_work, name="sandcell-worker", daemon=True).start()
    _threads.jobs.put(job)


def _work() -> None:
    while True:
        try:
            job = _threads.jobs.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            # Failing this, a job has just been promised to an idle worker.
            if _threads.idle.acquire(blocking=False):
                return
            continue
        job()
        del job
        _threads.idle.release()


def in_thread(function: Callable[[], _T]) -> "asyncio.Future[_T]":
    """Like `asyncio.to_thread`, but never queued behind the application's own work."""
    import asyncio

    return asyncio.wrap_future(begin(function))


def begin(function: Callable[[], _T], after: "Future[Any] | None" = None) -> "Future[_T]":
    """Run `function` on a worker, once `after` is done. It cannot be cancelled."""
    from concurrent.futures import Future

    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def job() -> None:
        try:
            if after is not None:
                after.exception()
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    submit(job)
    return future


def wait_for(awaitable: Awaitable[_T]) -> _T:
    """Await it on the background loop, for a caller that has none."""
    import asyncio

    future = asyncio.run_coroutine_threadsafe(asyncio.wait_for(awaitable, None), background_loop())
    try:
        return future.result()
    finally:
        future.cancel()


def background_loop() -> "asyncio.AbstractEventLoop":
    """The one loop on which blocking sessions run `async def` tools, so that a client which a
    tool keeps between calls stays on the loop that it was made on."""
    import asyncio

    with _threads.lock:
        if _threads.loop is None:
            _threads.loop = loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="sandcell-loop", daemon=True).start()
        return _threads.loop
