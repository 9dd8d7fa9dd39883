"""Pools of processes that have none, and do each job in the thread that submits it.

A job and its result are still pickled, so that a job which changes its arguments changes copies,
as it would in a worker.
"""

from __future__ import annotations

import functools
import io
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

_Outcome = tuple[bool, Any]
_QUICK_SECONDS = 0.05
_NO_TIMEOUT = (
    "A job outlasted its timeout, which cannot fire: with no room for processes, each job runs to "
    "its end when it is submitted. For a timeout, use a ThreadPoolExecutor."
)

# What managers have made, by id. Jobs get these objects themselves, and not copies.
_shared: dict[int, object] = {}


def _copy(value: object) -> Any:
    import pickle
    from multiprocessing.reduction import ForkingPickler

    if not _shared:
        return pickle.loads(ForkingPickler.dumps(value))

    class Pickler(ForkingPickler):
        def persistent_id(self, part: object) -> int | None:
            return id(part) if id(part) in _shared else None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int) -> object:
            return _shared[key]

    return Unpickler(io.BytesIO(Pickler.dumps(value))).load()


def _attempt(*job: object) -> _Outcome:
    """Run a function with its arguments and keywords. Gives whether it returned, and what."""
    try:
        function, args, kwargs = _copy(job)
        return True, _copy(function(*args, **kwargs))
    except Exception as error:
        return False, error


def _warn_of_timeout(result: Any, method: str, began: float) -> Any:
    """Make a finished job's `method` say so if the job has outlasted the timeout that it gets."""
    original, took = getattr(result, method), time.monotonic() - began

    def wait(timeout: float | None = None) -> Any:
        if timeout and took > timeout:
            warnings.warn(_NO_TIMEOUT, RuntimeWarning, stacklevel=2)
        return original(timeout)

    # This makes a cycle, which would keep the results of many quick jobs in memory for longer.
    if took > _QUICK_SECONDS:
        setattr(result, method, wait)
    return result


class _Results:
    """What `imap` returns. A job runs when its result is wanted, since there may be no last one."""

    def __init__(self, outcomes: Iterator[_Outcome]) -> None:
        self._outcomes = outcomes

    def finish(self) -> None:
        self._outcomes = iter([*self._outcomes])

    def __iter__(self) -> Self:
        return self

    def __next__(self, timeout: float | None = None) -> Any:
        returned, value = next(self._outcomes)
        if returned:
            return value
        raise value

    next = __next__


def pool_class(module: Any) -> type:
    """A serial subclass of the `Pool` in `module`, which is `multiprocessing.pool`."""

    class Jobs:
        """Takes the place of the queue from which a pool's workers get their jobs."""

        def __init__(self, results: dict[int, Any]) -> None:
            self._results = results

        def put(self, batch: tuple[Iterable[Any], object]) -> None:
            for number, index, *job in batch[0]:
                self._results[number]._set(index, _attempt(*job))

    class Pool(module.Pool):  # type: ignore[misc]
        def __init__(
            self,
            processes: int | None = None,
            initializer: Callable[..., object] | None = None,
            initargs: Iterable[object] = (),
            maxtasksperchild: int | None = None,
            context: object = None,
        ) -> None:
            self._state = module.RUN
            if processes is not None and processes < 1:
                raise ValueError("Number of processes must be at least 1")
            self._cache: dict[int, Any] = {}
            self._taskqueue, self._processes, self._pool = Jobs(self._cache), 1, [None]
            self._unfinished: list[_Results] = []
            if initializer is not None:
                initializer(*initargs)

        def apply_async(self, *args: object, **kwargs: object) -> Any:
            began = time.monotonic()
            return _warn_of_timeout(super().apply_async(*args, **kwargs), "get", began)

        def _map_async(self, *args: object, **kwargs: object) -> Any:
            began = time.monotonic()
            return _warn_of_timeout(super()._map_async(*args, **kwargs), "get", began)

        def imap(self, func: object, iterable: Iterable[object], chunksize: int = 1) -> _Results:
            self._check_running()
            self._unfinished.append(_Results(_attempt(func, [it], {}) for it in iterable))
            return self._unfinished[-1]

        imap_unordered = imap

        def close(self) -> None:
            if self._state == module.RUN:
                self._state = module.CLOSE

        def terminate(self) -> None:
            self._state = module.TERMINATE
            self._unfinished.clear()

        def join(self) -> None:
            if self._state == module.RUN:
                raise ValueError("Pool is still running")
            while self._unfinished:
                self._unfinished.pop(0).finish()

        def __del__(self) -> None:
            """There is nothing to warn of, since an open pool holds no process."""

    return Pool


def executor_class(module: Any) -> type:
    """A serial subclass of the executor in `module`, which is `concurrent.futures.process`."""

    class ProcessPoolExecutor(module.ProcessPoolExecutor):  # type: ignore[misc]
        def __init__(
            self,
            max_workers: int | None = None,
            mp_context: object = None,
            initializer: Callable[..., object] | None = None,
            initargs: Iterable[object] = (),
            *,
            max_tasks_per_child: int | None = None,
        ) -> None:
            if max_workers is not None and max_workers < 1:
                raise ValueError("max_workers must be greater than 0")
            self._max_workers, self._is_open = 1, True
            if initializer is not None:
                initializer(*initargs)

        def submit(self, function: object, /, *args: object, **kwargs: object) -> Any:
            if not self._is_open:
                raise RuntimeError("cannot schedule new futures after shutdown")
            future, began = module._base.Future(), time.monotonic()
            returned, value = _attempt(function, args, kwargs)
            (future.set_result if returned else future.set_exception)(value)
            return _warn_of_timeout(future, "result", began)

        def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
            self._is_open = False

    return ProcessPoolExecutor


def start_manager(
    manager: Any, initializer: Callable[..., object] | None = None, initargs: Iterable[object] = ()
) -> None:
    """Have a `multiprocessing` manager make its objects in this process."""
    made: list[int] = []

    def make(kind: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        value = kind(*args, **kwargs)
        _shared[id(value)] = value
        made.append(id(value))
        return value

    def shutdown() -> None:
        manager._state.value = manager._state.SHUTDOWN
        while made:
            _shared.pop(made.pop(), None)

    if initializer is not None:
        initializer(*initargs)
    for name, (kind, *_) in manager._registry.items():
        if kind is not None:
            setattr(manager, name, functools.partial(make, kind))
    manager._state.value, manager.shutdown = manager._state.STARTED, shutdown
