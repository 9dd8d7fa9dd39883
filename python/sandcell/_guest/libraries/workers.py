"""Sizes pools of worker processes to the session's limit, and runs their jobs serially at none.

A script asks for workers to go faster, and its result does not depend on how many it gets.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from typing import Any

from ..hooks import replace_function, when_imported
from . import joblib_workers, managers, serial

_POLARS_JOBS = r"collect(_all)?|_collect_eager|(read|sink|write)_\w+"
_POLARS_HANGS = (
    "polars would hang in this process, which is a fork of one that has used it. "
    "Use a threading.Thread or a multiprocessing.Pool; polars uses several cores by itself."
)

_limit = 0


def install() -> None:
    when_imported("multiprocessing.pool", _fit_pool)
    when_imported("concurrent.futures.process", _fit_executor)
    when_imported("joblib._parallel_backends", _fit_joblib)
    when_imported("multiprocessing.managers", _fit_managers)
    when_imported("torch", _fit_torch)


def allow(processes: int) -> None:
    global _limit
    _limit = processes
    when_imported("polars", _refuse_polars_in_forks)
    # A worker cannot know what its siblings have started, so pools inside it are serial.
    os.register_at_fork(after_in_child=lambda: globals().update(_limit=0))


def _room() -> int:
    """How many more processes the limit allows, counting those that `multiprocessing` knows of."""
    # Workers are forks, and in a fork polars waits for ever for threads that it no longer has.
    if not _limit or "polars" in sys.modules:
        return 0
    import multiprocessing

    tracker = sys.modules.get("multiprocessing.resource_tracker")
    is_tracking = tracker is not None and tracker._resource_tracker._pid is not None
    return max(_limit - len(multiprocessing.active_children()) - is_tracking, 0)


def _refuse_polars_in_forks(polars: Any) -> None:
    """Raise where polars would hang: in a `Process` whose parent has started polars' threads."""
    users: set[int] = set()

    def guarded(original: Any) -> Any:
        @functools.wraps(original)
        def function(*args: object, **kwargs: object) -> object:
            module = sys.modules.get("multiprocessing")
            if users and os.getpid() not in users and module and module.parent_process():
                raise RuntimeError(_POLARS_HANGS)
            users.add(os.getpid())
            return original(*args, **kwargs)

        return function

    for owner in (polars, polars.DataFrame, polars.LazyFrame):
        for name in [it for it in vars(owner) if re.fullmatch(_POLARS_JOBS, it)]:
            replace_function(owner, name, guarded(getattr(owner, name)))


def _fit(pool: Any, serial_pool: type, keyword: str) -> None:
    """Make the class `pool` give a `serial_pool` if there is no room, and else fit the room.
    `keyword` names its first argument, the number of workers. Subclasses are left alone."""
    original = pool.__init__

    @functools.wraps(original)
    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        if type(self) is pool:
            wanted = args[0] if args else kwargs.pop(keyword, None)
            wanted = len(os.sched_getaffinity(0)) if wanted is None else wanted
            args = (min(wanted, _room()), *args[1:])
            # An executor whose workers are forks cannot replace them, so each does many jobs.
            kwargs.pop("max_tasks_per_child", None)
        original(self, *args, **kwargs)

    def create(cls: type, *_: object, **__: object) -> object:
        return object.__new__(serial_pool if cls is pool and not _room() else cls)

    pool.__init__, pool.__new__ = initialize, staticmethod(create)


def _fit_pool(module: Any) -> None:
    _fit(module.Pool, serial.pool_class(module), "processes")


def _fit_executor(module: Any) -> None:
    _fit(module.ProcessPoolExecutor, serial.executor_class(module), "max_workers")


def _fit_joblib(backends: Any) -> None:
    def fit(backend: Any, helpers: int) -> None:
        original = backend.effective_n_jobs

        def effective_n_jobs(self: object, n_jobs: int | None) -> int:
            # With one job at a time, joblib starts no worker.
            return max(min(int(original(self, n_jobs)), _room() - helpers), 1)

        backend.effective_n_jobs = effective_n_jobs

    fit(backends.LokyBackend, helpers=0)
    # This one also starts a process that tracks its temporary files.
    fit(backends.MultiprocessingBackend, helpers=1)
    joblib_workers.fork_them(backends)


def _fit_managers(module: Any) -> None:
    original = module.BaseManager.start

    @functools.wraps(original)
    def start(self: Any, *args: Any, **kwargs: Any) -> None:
        (original if _limit else serial.start_manager)(self, *args, **kwargs)

    module.BaseManager.start = start
    module.listener_client["pickle"] = managers.Listener, managers.connect


def _fit_torch(torch: Any) -> None:
    from multiprocessing.reduction import ForkingPickler

    loader = torch.utils.data.DataLoader
    original = loader.__iter__

    def iterate(self: Any) -> object:
        if self._iterator is None:
            self.num_workers = min(self.num_workers, _room())
            self.timeout = self.timeout if self.num_workers else 0
        return original(self)

    loader.__iter__ = iterate
    # torch hands a tensor to another process as shared memory, through a socket. A cell has none,
    # so tensors are copied, but for those that the script has shared itself.
    reducers = vars(ForkingPickler)["_extra_reducers"]
    for kind, reduce in [*reducers.items()]:
        if reduce.__module__ == "torch.multiprocessing.reductions":
            del reducers[kind]
            if issubclass(kind, torch.Tensor):
                reducers[kind] = _reduce_tensor
    torch.UntypedStorage._new_shared = classmethod(
        lambda cls, size, **options: cls(size, **options)
    )


def _reduce_tensor(tensor: Any) -> object:
    if tensor.is_shared():
        raise RuntimeError("a cell cannot send a tensor in shared memory; send tensor.clone()")
    return tensor.__reduce_ex__(4)
