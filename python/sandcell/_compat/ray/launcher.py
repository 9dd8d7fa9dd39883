"""A pool's options, for a pool that asks Ray where each session goes."""

import os
import weakref
from collections.abc import Iterable, Mapping

import ray

from sandcell import _native
from sandcell._base.errors import UsageError
from sandcell._base.paths import StrPath
from sandcell._compat.ray.placement import Placement
from sandcell._core.launcher import Isolation, Launcher
from sandcell._records.store import Store

# One event loop on the driver serves all of a batch's calls, so more runs at once gain nothing.
_MAX_CPUS = 128


class RayLauncher(Launcher):
    attempts = 4

    def __init__(
        self,
        preload: Iterable[str] | None,
        python: StrPath | None,
        isolation: Isolation,
        store: Store | StrPath | None,
        resources: Mapping[str, float] | None,
    ) -> None:
        super().__init__(preload, None, isolation, store, url="", image="")
        resources = {"CPU": 0.1} if resources is None else resources
        amounts = list(resources.values()) if isinstance(resources, Mapping) else []
        if not amounts or not all(isinstance(it, int | float) and it > 0 for it in amounts):
            raise UsageError(
                f"resources must give amounts above 0, as {{'CPU': 0.1}} does, not {resources!r}"
            )
        python = None if python is None else os.fspath(python)
        self._placement = Placement(dict(resources), (python, self.preload, self._isolation))

    def _launch(self) -> _native.Pool:
        pool = _native.Pool.located(self._placement.locate, self.preload, self._isolation)
        # The cells that conversations have left warm hold reservations too.
        weak = weakref.ref(pool)
        self._placement.make_room = lambda: (it := weak()) and it.drop_warm_cell()
        # Connect now, so that a preload which the nodes lack fails here and not in every session.
        try:
            pool.isolation()
        except BaseException:
            self._placement.close()
            raise
        return pool

    def cpus(self) -> int:
        return min(int(ray.cluster_resources().get("CPU", 0)), _MAX_CPUS)

    def close(self) -> None:
        # A pool that is still starting would hold this up until Ray had found it a node.
        self._placement.stop_placing()
        super().close()
        self._placement.close()
