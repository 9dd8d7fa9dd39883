"""The two pools, with Ray's launcher in place of the local one."""

from collections.abc import Iterable, Mapping

from sandcell._base.paths import StrPath
from sandcell._compat.ray.launcher import RayLauncher
from sandcell._core.async_pool import AsyncPool
from sandcell._core.launcher import Isolation
from sandcell._core.pool import Pool
from sandcell._records.store import Store


class RayPool(Pool):
    """A `Pool` over the Ray cluster that `ray.init` has joined. Each node needs sandcell.

    `resources` is what one session reserves, in Ray's terms; the default is `{"CPU": 0.1}`.
    `python` is a path on the nodes; the default is the interpreter of Ray's workers.
    """

    def __init__(
        self,
        *,
        preload: Iterable[str] | None = (),
        python: StrPath | None = None,
        isolation: Isolation = "auto",
        store: Store | StrPath | None = None,
        resources: Mapping[str, float] | None = None,
    ) -> None:
        self._launcher = RayLauncher(preload, python, isolation, store, resources)
        self._native = self._launcher.start()


class AsyncRayPool(AsyncPool):
    """`RayPool` for asyncio."""

    def __init__(
        self,
        *,
        preload: Iterable[str] | None = (),
        python: StrPath | None = None,
        isolation: Isolation = "auto",
        store: Store | StrPath | None = None,
        resources: Mapping[str, float] | None = None,
    ) -> None:
        self._launcher = RayLauncher(preload, python, isolation, store, resources)
