"""One script under way, and the requests that wait for it.

In MCP's revisions before 2026-07-28, a server asks for an approval while the request is open. In
later ones it answers the request with its questions, and the client sends the answers in a new
request. So one script can outlast several requests.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeAlias

from mcp import types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from sandcell._apps import display
from sandcell._base.text import inert, storable
from sandcell._base.threads import in_thread
from sandcell._core.questions import PendingCall
from sandcell._tools.exposed import exposed

Context: TypeAlias = ServerRequestContext[Any, Any]

# Output is reported this often. Questions that arise within one interval are sent together.
_REPORT_SECONDS = 0.1
# Clients give up on a request that shows no progress.
_HEARTBEAT_SECONDS = 2.0
_MAX_REPORTED = 2_000
# Some clients accept a form with no fields by themselves. This field has no default, which a client
# could fill in, so only a person sets it.
_FORM = {
    "type": "object",
    "properties": {"allow": {"type": "boolean", "title": "Allow this call"}},
    "required": ["allow"],
}


def is_modern(context: Context) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def can_ask(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


class RunningScript:
    def __init__(
        self,
        work: "Callable[[RunningScript], Coroutine[Any, Any, types.CallToolResult]]",
        context: Context,
        call_seconds: float | None,
    ) -> None:
        self._call_seconds, self._printed = call_seconds, ""
        self._context, self._unreported, self._reports = context, "", 0
        self._waiting: list[tuple[str, asyncio.Future[bool]]] = []
        self._asked: dict[str, asyncio.Future[bool]] = {}
        self._one_question = asyncio.Lock()
        self.ticket: str | None = None
        """While questions are open, the secret that the client must send with its answers."""
        self.asked_at = 0.0
        self.has_begun = False
        self.remark = ""
        """What the model should know of the answers."""
        self.task = asyncio.create_task(work(self))

    def note_output(self, _stream: str, text: str) -> None:
        self._unreported = (self._unreported + text)[-_MAX_REPORTED:]
        self._printed = (self._printed + text)[-_MAX_REPORTED:]

    async def ask(self, call: PendingCall) -> bool:
        shown = await in_thread(lambda: display.arguments(exposed(call.arguments)))
        question = f"A script asks to call {inert(call.tool)} with:\n{shown}\nAllow it?"
        context = self._context
        if not can_ask(context):
            return False
        if is_modern(context):
            answer = asyncio.get_running_loop().create_future()
            self._waiting.append((question, answer))
            return bool(await answer)
        async with self._one_question:
            reply = await context.session.elicit_form(question, _FORM, context.request_id)
        return self._allows(reply)

    def answer(self, context: Context, replies: types.InputResponses | None) -> None:
        self._context, self.ticket = context, None
        for key, answer in self._asked.items():
            if not answer.done():
                answer.set_result(self._allows((replies or {}).get(key)))

    def _allows(self, reply: object) -> bool:
        if not (isinstance(reply, types.ElicitResult) and reply.action == "accept"):
            return False
        if (reply.content or {}).get("allow") is True:
            return True
        self.remark = (
            'Note: a question was answered without setting "Allow this call", which is a no.'
        )
        return False

    async def wait(self) -> types.CallToolResult | types.InputRequiredResult:
        """Report progress until the script ends or has questions. Cancelling this stops it."""
        try:
            reported = time.monotonic()
            deadline = reported + (self._call_seconds or math.inf)
            while not self.task.done():
                if (now := time.monotonic()) > deadline:
                    return self._give_up()
                await asyncio.wait([self.task], timeout=_REPORT_SECONDS)
                if self._one_question.locked():
                    # The client knows that its user is being asked.
                    deadline += time.monotonic() - now
                if self._unreported or time.monotonic() - reported > _HEARTBEAT_SECONDS:
                    reported = time.monotonic()
                    await self._report()
                if questions := [it for it in self._waiting if not it[1].done()]:
                    return self._return_questions(questions)
        except BaseException:
            self.task.cancel()
            raise
        if self.task.cancelled():
            return failure("The script was stopped. Tools that it had called may have run.")
        return self.task.result()

    def _give_up(self) -> types.CallToolResult:
        self.task.cancel()
        fate = "The script did not begin, since an earlier one was running. Send it again."
        if self.has_begun:
            fate = (
                "The script was stopped. Tools that it had called may have run. "
                "Split the work into shorter scripts, and send them one at a time."
            )
        printed = f"Its output ended with:\n{self._printed}" if self._printed else ""
        limit = f"This call reached its time limit of {self._call_seconds:g} s."
        return failure(storable(f"{limit} {fate}\n{printed}".rstrip()))

    async def _report(self) -> None:
        message, self._unreported = self._unreported.rstrip("\n"), ""
        self._reports += 1
        await self._context.session.report_progress(self._reports, None, message or None)

    def _return_questions(
        self, questions: list[tuple[str, asyncio.Future[bool]]]
    ) -> types.InputRequiredResult:
        self._waiting, self._asked, requests = [], {}, dict[str, types.InputRequest]()
        for question, answer in questions:
            # A random key keeps an answer to an earlier question from matching this one.
            self._asked[key := secrets.token_hex(8)] = answer
            form = types.ElicitRequestFormParams(message=question, requested_schema=_FORM)
            requests[key] = types.ElicitRequest(params=form)
        self.ticket, self.asked_at = secrets.token_urlsafe(24), time.monotonic()
        return types.InputRequiredResult(input_requests=requests, request_state=self.ticket)


def failure(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
