"""The code tool for asyncio."""

from collections.abc import Awaitable, Mapping
from typing import Self, cast

from sandcell import _native
from sandcell._agents.codetool.base import BaseCodeTool
from sandcell._base.threads import in_thread
from sandcell._core.async_session import AsyncSession
from sandcell._core.driver import OnOutput, Script
from sandcell._core.questions import PendingCall
from sandcell._core.result import Result
from sandcell._core.snapshot import Snapshot, Upload
from sandcell._core.verify import is_awaitable
from sandcell._tools import error_pictures


class AsyncCodeTool(BaseCodeTool):
    """`CodeTool` for asyncio."""

    _is_async = True

    async def call(
        self,
        code: str,
        *,
        reply: str | None = None,
        inputs: Mapping[str, object] | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """As `CodeTool.call`. Cancelling it stops the script."""
        return await self._run(self._script(code, reply, inputs, on_output))

    @property
    def questions(self) -> list[PendingCall]:
        """As `AsyncSession.questions`."""
        session: AsyncSession = self._open(AsyncSession)
        return session.questions

    async def resume(
        self,
        answers: Mapping[str, bool] | None = None,
        *,
        by: str | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """As `CodeTool.resume`."""
        return await self._run(self._script("", None, None, on_output).resuming(answers, by))

    async def _run(self, script: Script) -> Result:
        session: AsyncSession = self._open(AsyncSession)
        with error_pictures.collecting() as pictures:
            result = await session._run(script)
        if is_awaitable(pending := self._deliver(result, pictures)):
            await cast(Awaitable[object], pending)
        if result._outcome.call_count():
            await self._read_totals()
        return result

    async def add_file(self, name: str, content: Upload) -> None:
        """As `CodeTool.add_file`."""
        await self._open(AsyncSession).add_file(name, content)
        await in_thread(self._about_uploads)

    async def snapshot(self) -> Snapshot:
        """As `CodeTool.snapshot`."""
        session: AsyncSession = self._open(AsyncSession)
        return await session.snapshot()

    def _engine(self) -> _native.Engine | None:
        listener = None if self._session is None else cast(AsyncSession, self._session)._listener
        return None if listener is None else listener.engine

    async def reset_totals(self) -> None:
        """As `CodeTool.reset_totals`."""
        if self._has_totals_of_its_own():
            await self._open(AsyncSession)._between_runs(lambda it: it.budget().start_again())

    async def close(self) -> None:
        """As `CodeTool.close`."""
        self._closed = True
        if self._session is not None:
            await self._session.close()

    async def __aenter__(self) -> Self:
        if self._launcher.packages is None:
            # So that reading `description` does not hold up the loop.
            await in_thread(self._launcher.installed_packages)
        if self._options.policy.mounts or self._has_documents or self._launcher.store:
            # Likewise for `context`, which reads files and the store.
            await in_thread(lambda: self.context)
        await self._open(AsyncSession).__aenter__()
        try:
            await self._read_totals()
            if self._continues and (engine := self._engine()) is not None and engine.uploads():
                await in_thread(self._about_uploads)
        except BaseException:
            # Nobody will call `__aexit__`, and the conversation must not stay held.
            await self.close()
            raise
        return self

    async def _read_totals(self) -> None:
        """Keeps `context` up to date, which on the loop must not read a stored budget itself."""
        budget, policy = self._budget(), self._options.policy._native
        if budget and self._catalogue.native.totals_left(policy, budget, False) is None:
            await in_thread(lambda: self._totals_left(may_wait=True))

    async def __aexit__(self, *_: object) -> None:
        await self.close()
