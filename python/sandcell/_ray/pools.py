"""The two pools, with Ray's recipe in place of the local one."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from sandcell._async_pool import AsyncPool
from sandcell._pool import Pool
from sandcell._ray.recipe import RayRecipe
from sandcell._recipe import Isolation, StrPath

if TYPE_CHECKING:
    from sandcell._store import Store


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
        store: "Store | StrPath | None" = None,
        resources: Mapping[str, float] | None = None,
    ) -> None:
        self._recipe = RayRecipe(preload, python, isolation, store, resources)
        self._native = self._recipe.start()


class AsyncRayPool(AsyncPool):
    """`RayPool` for asyncio."""

    def __init__(
        self,
        *,
        preload: Iterable[str] | None = (),
        python: StrPath | None = None,
        isolation: Isolation = "auto",
        store: "Store | StrPath | None" = None,
        resources: Mapping[str, float] | None = None,
    ) -> None:
        self._recipe = RayRecipe(preload, python, isolation, store, resources)
