"""Has joblib fork its workers, and end them with each loop.

Its own workers are fresh interpreters. They would import everything again within the session's
limit on memory, need two more processes to watch them, and hold their places for minutes.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


def fork_them(backends: Any) -> None:
    """Adjust `backends`, which is `joblib._parallel_backends`."""

    def terminate(backend: Any) -> None:
        if backend._workers is not None:
            backend._workers.terminate()
        backend._workers = None
        backend.reset_batch_stats()

    backends.get_memmapping_executor = _Workers
    backends.LokyBackend.terminate = terminate


class _Workers:
    """As much of joblib's executor as its back end uses."""

    def __init__(
        self,
        count: int,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        **_: object,
    ) -> None:
        from concurrent.futures import ProcessPoolExecutor

        self._executor = ProcessPoolExecutor(count, None, initializer, initargs)
        # joblib tells it where to keep large arrays, which here are pickled like any others.
        self._temp_folder_manager = SimpleNamespace(set_current_context=lambda _: None)

    def submit(self, job: Callable[[], object]) -> Any:
        return self._executor.submit(_run, _Pickled(job))

    def terminate(self, kill_workers: bool = False) -> None:
        for process in [*(self._executor._processes or {}).values()] if kill_workers else ():
            process.kill()
        self._executor.shutdown()


class _Pickled:
    """Pickles a value as joblib does: lambdas by value, and memory maps by their file's name."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        import pickle
        from importlib import import_module

        arrays = import_module("joblib._memmapping_reducer")
        reducers, _ = arrays.get_memmapping_reducers(max_nbytes=None, unlink_on_gc_collect=False)
        dumps = import_module("joblib.externals.loky.backend.reduction").dumps
        return pickle.loads, (bytes(dumps(self._value, reducers=reducers)),)


def _run(job: Any) -> _Pickled:
    return _Pickled(job())
