"""One script over many inputs, with a fresh cell for each. Both kinds of pool run this."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from sandcell import _native
from sandcell._base.errors import PoolFull, ServerError, UsageError
from sandcell._base.policy import Budget
from sandcell._base.threads import in_thread
from sandcell._core.async_session import AsyncSession
from sandcell._core.driver import check_inputs
from sandcell._core.launcher import Launcher
from sandcell._core.options import Options
from sandcell._core.result import Result
from sandcell._core.verify import Verify

Inputs = Mapping[str, object]


def _progress_bar() -> Any:
    # Importing it looks for a notebook, and may warn, so only a batch does that.
    from tqdm.auto import tqdm

    # The first bar would otherwise import `multiprocessing` for this.
    tqdm.get_lock()  # type: ignore[no-untyped-call]
    return tqdm


class Batch:
    def __init__(
        self,
        launcher: Launcher,
        options: Options,
        code: str,
        inputs: Iterable[Inputs],
        verify: Verify | None,
        concurrency: int | None,
        progress: bool | None,
    ) -> None:
        if not (concurrency is None or (type(concurrency) is int and concurrency > 0)):
            raise UsageError(f"concurrency must be a whole number above 0, not {concurrency!r}")
        if isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable):
            raise UsageError("inputs must be a list with a dict of variables for each item")
        if options.spec["conversation"] is not None:
            fix = "pass restore= to start each item from the same snapshot"
            raise UsageError(f"the items of a batch cannot share a conversation; {fix}")
        self._items = list(inputs)
        options.budget = options.budget or Budget()
        self._launcher, self._options, self._code, self._verify = launcher, options, code, verify
        self._concurrency, self._progress = concurrency, progress
        # How many items have a cell, and what is set when the next of them lets go of it.
        self._holders, self._freed = 0, asyncio.Event()

    async def run(self, *, awaited: bool) -> list[Result]:
        """`awaited` is whether the results' proposals are to be decided with `await`."""
        await in_thread(self._check_items)
        await in_thread(self._options.snapshot)
        tqdm = await in_thread(_progress_bar)
        await in_thread(self._launcher.start)
        results: dict[int, Result] = {}
        waiting, failed = enumerate(self._items), 0
        hidden = None if self._progress is None else not self._progress

        async def work() -> None:
            nonlocal failed
            for index, item in waiting:
                result = results[index] = await self._run_item(item)
                result._awaited = awaited
                if result.error is not None:
                    failed += 1
                    bar.set_postfix(failed=failed, refresh=False)
                bar.update()

        width = self._concurrency or max(8, 2 * await in_thread(self._launcher.cpus))
        with tqdm(total=len(self._items), unit="run", disable=hidden) as bar:
            workers = []
            try:
                for _ in range(min(width, len(self._items))):
                    workers.append(asyncio.create_task(work()))
                    # Opening all the sessions in one turn would hold up the loop.
                    await asyncio.sleep(0)
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)
        return [results[index] for index in range(len(results))]

    def _check_items(self) -> None:
        """This precedes all runs, since a mistake found later would cost the results so far."""
        for index, item in enumerate(self._items):
            try:
                check_inputs(item)
                _native.check_value(dict(item), self._options.policy.limits.value)
            except (UsageError, TypeError, ValueError) as error:
                raise UsageError(f"item {index} of inputs: {error}") from None

    async def _run_item(self, item: Inputs) -> Result:
        for _ in range(self._launcher.attempts):
            try:
                async with self._session() as session:
                    result = await session.run(
                        self._code, inputs=item, verify=self._verify, raise_on_error=False
                    )
            except (PoolFull, ServerError) as error:
                result = Result(_native.Outcome.without_cell(str(error)), [], True)
            if not result._outcome.disconnected() or result.calls:
                break
        return result

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[AsyncSession]:
        """A batch may fill its pool by itself, so an item that is refused waits for another."""
        session = AsyncSession(self._options, self._launcher)
        try:
            while True:
                freed = self._freed
                try:
                    await session._prepare()
                    break
                except (PoolFull, ServerError):
                    if not (self._holders or freed.is_set()):
                        raise
                    await freed.wait()
            self._holders += 1
            try:
                yield session
            finally:
                self._holders -= 1
                self._freed.set()
                self._freed = asyncio.Event()
        finally:
            await session.close()
