"""The pool for asyncio."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Self

from sandcell._async_session import AsyncSession
from sandcell._errors import UsageError
from sandcell._options import Documents, Options, Rollback
from sandcell._policy import Budget, Policy
from sandcell._recipe import Isolation, Recipe, StrPath
from sandcell._result import Result
from sandcell._threads import in_thread
from sandcell._tools import Tools, ToolStyle
from sandcell._verify import Approver, Verify

if TYPE_CHECKING:
    from sandcell._store import Store


class AsyncPool:
    """`Pool` for asyncio. It starts at `async with`, or with its first session."""

    def __init__(
        self,
        *,
        preload: Iterable[str] | None = (),
        python: StrPath | None = None,
        isolation: Isolation = "auto",
        store: "Store | StrPath | None" = None,
        url: str | None = None,
        api_key: str | None = None,
    ) -> None:
        self._recipe = Recipe(preload, python, isolation, store, url, api_key)

    @property
    def isolation(self) -> str:
        """How its cells are confined: `"namespaces"` or `"landlock"`."""
        if self._recipe.started is None:
            raise UsageError("the pool has not started; use `async with`")
        return self._recipe.started.isolation()

    def session(
        self,
        *,
        tools: Tools | None = None,
        policy: Policy | None = None,
        tool_style: ToolStyle = "mirror",
        type_check: bool = False,
        rollback: Rollback = None,
        approver: Approver | None = None,
        budget: Budget | None = None,
        documents: "Documents | None" = None,
    ) -> AsyncSession:
        """As `Pool.session`. It takes its cell at `async with`, or with its first run."""
        options = Options(
            tools, policy, tool_style, type_check, rollback, approver, budget, documents
        )
        return AsyncSession(options, self._recipe)

    async def map(
        self,
        code: str,
        inputs: Iterable[Mapping[str, object]],
        *,
        tools: Tools | None = None,
        policy: Policy | None = None,
        tool_style: ToolStyle = "mirror",
        type_check: bool = False,
        rollback: Rollback = None,
        approver: Approver | None = None,
        budget: Budget | None = None,
        documents: "Documents | None" = None,
        verify: Verify | None = None,
        concurrency: int | None = None,
        progress: bool | None = None,
    ) -> list[Result]:
        """As `Pool.map`. Cancelling it stops the batch."""
        from sandcell._batch import Batch

        options = Options(
            tools, policy, tool_style, type_check, rollback, approver, budget, documents
        )
        batch = Batch(self._recipe, options, code, inputs, verify, concurrency, progress)
        return await batch.run(awaited=True)

    async def close(self) -> None:
        """Kill every cell, and wait until nothing is left."""
        await in_thread(self._recipe.close)

    async def __aenter__(self) -> Self:
        await in_thread(self._recipe.start)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
