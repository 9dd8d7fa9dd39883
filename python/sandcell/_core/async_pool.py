"""The pool for asyncio."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Self, Unpack

from sandcell._base.errors import UsageError
from sandcell._base.paths import StrPath
from sandcell._base.threads import in_thread
from sandcell._core.async_session import AsyncSession
from sandcell._core.batch import Batch
from sandcell._core.launcher import Isolation, Launcher
from sandcell._core.options import Options, SessionOptions, takes_session_options
from sandcell._core.result import Result
from sandcell._core.verify import Verify
from sandcell._records.store import Store
from sandcell._tools.parameters import import_pydantic


class AsyncPool:
    """`Pool` for asyncio. It starts at `async with`, or with its first session.

    ## The event loop

    An async session reads and writes on the caller's loop, and converts small values there. A
    worker converts a value of more than about 4,000 objects or 1 MiB, and any array or table, and
    lets the loop run meanwhile. So do not change a large input, or a tool's large result, until it
    has crossed. A session that floods calls or output gives way to other tasks every millisecond.

    Some work keeps Python's global lock whichever thread does it, and so still holds up the loop:

    - Pydantic validates and frees a model whole. Only a `list` or `Sequence` parameter goes in
      parts, so make a huge list a parameter of its own.
    - Python's garbage collector passes over all new lists and models at once. Pass a table in their
      place, or raise `gc.set_threshold`.
    - One huge `str` or `bytes` is received in one step. Have the script write it to `out/`.
    - One call into a library, such as `model_dump` or `json.loads`, cannot be divided.

    What is not awaited runs on the caller's own thread. Give it to `asyncio.to_thread` where it
    matters:

    - opening a `Store` or a `Document`, which includes passing a path as `store=`;
    - describing a new function as a tool, in `session()`, `run(tools=)` or `AsyncCodeTool()`. The
      first imports Pydantic, unless `async with AsyncPool()` has;
    - reading a large file of a result, or the arguments of a large call or proposal.
    """

    def __init__(
        self,
        *,
        preload: Iterable[str] | None = (),
        python: StrPath | None = None,
        isolation: Isolation = "auto",
        store: Store | StrPath | None = None,
        url: str | None = None,
        api_key: str | None = None,
        memory: int | str | None = None,
        image: str | None = None,
        runtime: str | None = None,
    ) -> None:
        self._launcher = Launcher(
            preload, python, isolation, store, url, api_key, memory, image, runtime
        )

    @property
    def isolation(self) -> str:
        """How its cells are confined: `"namespaces"` or `"landlock"`."""
        if self._launcher.started is None:
            raise UsageError("the pool has not started; use `async with`")
        return self._launcher.started.isolation()

    @property
    def store(self) -> Store | None:
        """Where its runs are recorded, if anywhere."""
        return self._launcher.public_store

    @takes_session_options()
    def session(
        self,
        **options: Unpack[SessionOptions],
    ) -> AsyncSession:
        """As `Pool.session`. It takes its cell at `async with`, or with its first run."""
        return AsyncSession(Options(**options), self._launcher)

    @takes_session_options()
    async def map(
        self,
        code: str,
        inputs: Iterable[Mapping[str, object]],
        *,
        verify: Verify | None = None,
        concurrency: int | None = None,
        progress: bool | None = None,
        **options: Unpack[SessionOptions],
    ) -> list[Result]:
        """As `Pool.map`. Cancelling it stops the batch."""
        batch = Batch(
            self._launcher, Options(**options), code, inputs, verify, concurrency, progress
        )
        return await batch.run(awaited=True)

    async def close(self) -> None:
        """Save the open conversations, kill every cell, and wait until nothing is left."""
        await in_thread(self._launcher.close)

    async def __aenter__(self) -> Self:
        # `session` cannot wait for a thread, so the import is done here, while the template starts.
        await asyncio.gather(in_thread(self._launcher.start), in_thread(import_pydantic))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
