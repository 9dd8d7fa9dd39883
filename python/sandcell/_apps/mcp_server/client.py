"""One client's session: its variables, its files and its runs."""

import asyncio
import contextvars
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcp import types

from sandcell._agents.adapters.mcp_content import KeptFiles, links_or_lines, picture
from sandcell._agents.codetool.short import ShortCodeTool
from sandcell._apps.mcp_server import attachments
from sandcell._apps.mcp_server.script import Context, RunningScript, can_ask, failure
from sandcell._apps.mcp_server.upstream_news import UpstreamNews
from sandcell._apps.out_folder import OutFolder
from sandcell._base.errors import Error
from sandcell._base.policy import Budget, Policy
from sandcell._base.text import storable
from sandcell._base.threads import in_thread
from sandcell._core.async_pool import AsyncPool
from sandcell._core.questions import PendingCall
from sandcell._core.result import Result
from sandcell._records.task import Task
from sandcell._tools.mcp.upstreams import Roster, Upstreams

_MAX_LINKS = 50
# A client never says that it has dropped a question. If its next call comes this long after the
# question, the two are not of one batch, so the script that waits for the answer is stopped.
_SAME_BATCH_SECONDS = 2.0


@dataclass(frozen=True)
class ClientSettings:
    """The pool, tools and options that every client's session is made from."""

    pool: AsyncPool
    policy: Policy
    code_tool: Callable[..., ShortCodeTool]
    """Makes a code tool, given any options that are the client's own."""
    out: OutFolder | None
    announce: Callable[[Result], None]
    upstreams: Upstreams
    at_start: Roster
    """The servers whose tools `code_tool` has. Others may join later."""
    call_seconds: float | None
    """After this long a call is answered, even if its script has not ended."""
    budget: Budget | None = None
    """The stored budget that all clients share, if there is one."""


class Client:
    def __init__(
        self,
        settings: ClientSettings,
        context: Context,
        *,
        alone: bool,
        budget: Budget | None = None,
        **options: Any,
    ) -> None:
        """A client that is not `alone` on the server saves its files in a subfolder of its own.
        `options` are for its code tool."""
        self._settings, self._turn = settings, asyncio.Lock()
        approver = self._ask if can_ask(context) else None
        self.budget = settings.budget or budget
        self._tool = settings.code_tool(approver=approver, budget=self.budget, **options)
        self.news = UpstreamNews(settings.upstreams, settings.at_start, self._tool)
        hello = context.session.client_params
        name = f"MCP client {hello.client_info.name[:100] if hello else ''}".strip()
        self._task = Task(name, store=settings.pool.store)
        # The task outlasts this request, so its block gets a context of its own.
        self._task_context = contextvars.copy_context()
        self._task_context.run(self._task.__enter__)
        self._out = settings.out
        if settings.out is not None and not alone:
            self._out = OutFolder(str(settings.out.path / self._task.id))
        self._runs: list[RunningScript] = []
        self.files, self._secret = KeptFiles(settings.policy.limits.disk), secrets.token_hex(16)
        self.used = time.monotonic()
        self.evictable = False
        """Whether it may end early, to make room for another."""

    @property
    def is_busy(self) -> bool:
        return any(not it.task.done() and it.ticket is None for it in self._runs)

    def start(self, code: str, context: Context, remark: str) -> RunningScript:
        """Start a script. `remark` is added to the text of its result."""
        for it in self._runs:
            if it.ticket is not None and time.monotonic() - it.asked_at > _SAME_BATCH_SECONDS:
                it.ticket = None
                it.task.cancel()
        self._runs = [it for it in self._runs if it.ticket is not None or not it.task.done()]
        work = partial(self._work, code, context.protocol_version, remark)
        run = RunningScript(work, context, self._settings.call_seconds)
        self._runs.append(run)
        return run

    def script_with_ticket(self, ticket: str) -> RunningScript | None:
        return next((it for it in self._runs if it.ticket == ticket), None)

    async def stop_scripts(self) -> None:
        for it in self._runs:
            it.task.cancel()
        await asyncio.gather(*(it.task for it in self._runs), return_exceptions=True)

    async def snapshot(self) -> bytes:
        return await in_thread(partial(bytes, await self._tool.snapshot()))

    async def close(self) -> None:
        await self.stop_scripts()
        try:
            await self._tool.close()
        finally:
            await in_thread(partial(self._task_context.run, self._task.__exit__, None, None, None))

    async def _ask(self, call: PendingCall) -> bool:
        return await self._running.ask(call)

    async def _work(
        self, code: str, version: str, remark: str, run: RunningScript
    ) -> types.CallToolResult:
        try:
            async with self._turn:
                self._running = run
                news = await self.news.catch_up()
                run.has_begun = True
                with self._task.activate():
                    result = await self._tool.call(code, on_output=run.note_output)
                await in_thread(partial(self._settings.announce, result))
                attached, unsent = await attachments.of_result(result, version)
                remarks = [await self._save(result), unsent, run.remark, news, remark]
                answer = self._present(result, remarks, version)
                answer.content += attached
                return answer
        except Error as error:
            return failure(
                storable(f"The server failed, not the script: {error}\n{remark}").strip()
            )
        finally:
            self.used = time.monotonic()

    async def _save(self, result: Result) -> str:
        if self._out is None or result.error or not (result.files or result.images):
            return ""
        try:
            await in_thread(partial(self._out.save, result))
        except Error as error:
            return f"Note: {error}"
        return f"Saved for the user in {self._out.path}"

    def _present(self, result: Result, remarks: list[str], version: str) -> types.CallToolResult:
        files = self.files.add(result.files, self._secret)[:_MAX_LINKS]
        links, uris = links_or_lines(files, version)
        text = storable("\n".join(filter(None, [result.text, *uris, *remarks])))
        content: list[types.ContentBlock] = [types.TextContent(text=text)]
        content += map(picture, result.images)
        content += links
        return types.CallToolResult(content=content, is_error=result.error is not None)
