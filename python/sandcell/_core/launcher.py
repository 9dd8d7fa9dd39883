"""A pool's options, and the one native pool that they make. Both kinds of pool use this."""

import atexit
import os
import sys
import threading
from collections.abc import Iterable
from typing import Literal, TypeAlias

from sandcell import _native
from sandcell._base.errors import UsageError
from sandcell._base.paths import StrPath
from sandcell._records.store import Store
from sandcell._records.traces import open_pools

Isolation: TypeAlias = Literal["auto", "namespaces", "landlock"]

# The folder of this package, from which a template loads the code that runs in cells.
PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


@atexit.register
def _close_all() -> None:
    # The keeper would clean up anyway, but only after this process had gone.
    for pool in list(open_pools):
        pool.close()


def _check_texts(**options: object) -> None:
    for name, value in options.items():
        if not isinstance(value, str | None):
            raise UsageError(f"{name} must be text, not {type(value).__name__}")


def place_of_cells(url: str | None, image: str | None) -> tuple[str, str]:
    """A server's URL and a container's image. An argument outranks the environment."""
    if url or image:
        return url or "", image or ""
    url = os.environ.get("SANDCELL_URL", "").strip() if url is None else url
    image = os.environ.get("SANDCELL_IMAGE", "").strip() if image is None else image
    if url and image:
        raise UsageError("SANDCELL_URL and SANDCELL_IMAGE are both set; unset one of them")
    return url, image


class Launcher:
    # How often `map` tries an item whose connection broke before it had made any call.
    attempts = 1

    def __init__(
        self,
        preload: Iterable[str] | None,
        python: StrPath | None,
        isolation: Isolation,
        store: Store | StrPath | None,
        url: str | None = None,
        api_key: str | None = None,
        memory: int | str | None = None,
        image: str | None = None,
        runtime: str | None = None,
    ) -> None:
        # The engine knows "auto" as one of the names.
        names = ["auto"] if isinstance(preload, str) and preload == "auto" else preload
        names = () if names is None else names
        listed = isinstance(names, Iterable) and not isinstance(names, str)
        self.preload = list(names) if listed else []
        if not listed or not all(isinstance(it, str) for it in self.preload):
            raise UsageError(f'preload must be a list of module names, or "auto", not {preload!r}')
        _check_texts(url=url, api_key=api_key, image=image, runtime=runtime)
        (self.url, self._image), self._runtime = place_of_cells(url, image), runtime
        # Otherwise scripts would run here, beside the secrets that they were to be kept from.
        if api_key and url is None and not self.url:
            raise UsageError("api_key= needs a server; pass url=, or set SANDCELL_URL")
        self._api_key = (os.environ.get("SANDCELL_API_KEY") if api_key is None else api_key) or None
        given = None if python is None else os.fspath(python)
        _native.check_pool_options(given, self.url or None, self._image or None, runtime)
        if self.url and python is not None:
            raise UsageError(
                "python= cannot choose a server's interpreter, which `sandcell serve --python` "
                'does; leave it out, or pass url="" for cells on this machine'
            )
        self._python, self._isolation = given or sys.executable, str(isolation)
        self._memory = None if memory is None else str(memory)
        self._lock, self._closed = threading.Lock(), False
        self.started: _native.Pool | None = None
        self.packages: list[str] | None = None
        """Those that a model is told of, once a code tool has looked."""
        self.public_store = store if isinstance(store, Store | None) else Store(store)
        self.store = None if self.public_store is None else self.public_store._native

    def start(self) -> _native.Pool:
        """The pool. The first call waits for it."""
        if self.started is None or self._closed:
            with self._lock:
                if self._closed:
                    raise UsageError("the pool is closed")
                self.started = self.started or self._launch()
                open_pools.add(self.started)
        return self.started

    def _launch(self) -> _native.Pool:
        options = self.preload, self._isolation, self._memory
        if self.url:
            return _native.Pool.remote(self.url, self._api_key, *options)
        if self._image:
            return _native.Pool.in_container(self._image, self._runtime, *options)
        return _native.Pool(self._python, PACKAGE, *options)

    def installed_packages(self) -> list[str]:
        # Kept here too, so that a description can still be read once its pool is closed.
        if self.packages is None:
            self.packages = _native.installed_packages(self.start())
        return self.packages

    def cpus(self) -> int:
        return os.cpu_count() or 1

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self.started is not None:
            self.started.close()
