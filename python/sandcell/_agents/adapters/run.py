"""One run of an agent: its own code tool, with the framework's tools in it."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from sandcell._agents.adapters.approvals import BEHIND_PAUSE, PAUSE_GONE, NotRun, Review
from sandcell._agents.adapters.config import AdapterConfig
from sandcell._agents.adapters.extras import Extras
from sandcell._agents.adapters.framework_tool import FrameworkTool
from sandcell._agents.adapters.media import DEPTH, ToolMedia, replaced
from sandcell._agents.adapters.outcome import Presenter, ScriptOutcome
from sandcell._agents.adapters.recorder import Recorder
from sandcell._agents.adapters.threads import in_thread
from sandcell._agents.codetool import AsyncCodeTool, CodeTool
from sandcell._base.errors import UsageError
from sandcell._core.files import Image
from sandcell._core.questions import LATER, PendingCall
from sandcell._core.result import Paused, Rejected, Result, ScriptError
from sandcell._tools.described import schema_tool

# A model may send several scripts in one turn, so each one's calls find their own in the context.
_extras: ContextVar[Extras] = ContextVar("sandcell_extras")


class AgentRun:
    """Each adapter has a subclass, whose `invoke` calls a tool in the framework's way."""

    code_tool_class: type[CodeTool | AsyncCodeTool] = AsyncCodeTool
    validate = False
    """Whether sandcell checks arguments, because the framework's errors tell a model too little."""
    subject: str | None = None
    """What the instructions call the sandbox, if the model sees no tool whose name would do."""
    lifetime = "Variables last until you answer the user."
    """What the model is told if there is no conversation. The code tool itself tells of one."""
    has_approvals = False
    """Whether the framework can store a run that waits for a person, and resume it."""
    final: Callable[..., object] | None = None
    """The function with which a script gives the final answer, if the framework has one."""
    recorder: Recorder
    """Set by `begin`, which a server does not call."""

    def __init__(self, config: AdapterConfig) -> None:
        self.config = config
        self.code_tool: Any = self.code_tool_class(config.pool, **config.options)
        self.description = self.context = ""
        self.is_open = False
        """Whether it has opened its conversation or its snapshot."""
        self.reply: str | None = None
        """The last script's accepted reply, which takes the place of the next model call."""
        self.ended = False
        self.inputs = config.inputs
        self.media = ToolMedia()
        self._has_inputs, self._turn = False, asyncio.Lock()
        self._blocking_turn = threading.Lock()
        self.can_pause = self.has_approvals and config.conversation is not None
        """Whether a script's questions go to the framework's flow of approvals."""
        self._is_paused = False
        self._tools_in_scripts: dict[str, tuple[FrameworkTool, Callable[..., Any]]] = {}
        self._may_pause: set[str] = set()
        self._fatal_error: BaseException | None = None

    def invoke(self, name: str, arguments: dict[str, Any]) -> Any:
        """Call one of the framework's tools. An override may be `async def`."""
        raise NotImplementedError

    def invoke_approved(self, name: str, arguments: dict[str, Any]) -> Any:
        """As `invoke`, for a call that a person has approved. It is needed if `has_approvals`."""
        raise NotImplementedError

    def picture(self, image: Image) -> Any:
        """One of a script's images, in the framework's own form."""
        raise NotImplementedError

    def attachment(self, plain: dict[str, Any]) -> Any:
        """An MCP server's sound or file in the framework's own form, or `None` if it has none."""
        return None

    def own_conversation(self) -> str:
        """The framework's id of the conversation. If it has none, raise `UsageError`."""
        raise NotImplementedError

    def conversation(self) -> str | None:
        given = self.config.conversation
        return self.own_conversation() if given is True else given

    def _origin(self) -> dict[str, Any]:
        """The code tool's options that say what it goes on from, if anything."""
        if (name := self.conversation()) is not None:
            # The caller's own approver comes first, and may put a call off itself.
            approver = self.config.options.get("approver") or (_later if self.can_pause else None)
            return {"conversation": name, "approver": approver}
        return {} if self.config.restore is None else {"restore": self.config.restore}

    def open(self) -> None:
        """Open the conversation or the snapshot, if any, so that `context` tells of its uploads."""
        with self._blocking_turn:
            if not self.is_open and (origin := self._origin()):
                self._adopt(self.new_code_tool(**origin).__enter__())

    async def open_async(self) -> None:
        if self.is_open or not (origin := self._origin()):
            return
        async with self._turn:
            if self.is_open:
                return
            code_tool = await in_thread(partial(self.new_code_tool, **origin))
            try:
                await code_tool.__aenter__()
                await in_thread(self._adopt, code_tool)
            except BaseException:
                await code_tool.close()
                raise

    async def release(self) -> None:
        """Save the conversation and let another agent have it, until the next `open_async`."""
        if self.is_open and self.config.conversation is not None:
            await self.code_tool.close()
            self.code_tool, self.is_open = await in_thread(self.new_code_tool), False

    def new_code_tool(self, **options: Any) -> Any:
        """One with the present tools of the framework's, and these options besides the usual."""
        code_tool = self.code_tool_class(self.config.pool, **self.config.options | options)
        self.give_tools(code_tool)
        return code_tool

    def give_tools(self, code_tool: Any) -> None:
        tools = [tool for _, tool in self._tools_in_scripts.values()]
        code_tool.set_extra_tools(tools, final=self.final)

    def _adopt(self, code_tool: Any) -> None:
        self.code_tool = code_tool
        self.write_context()
        self.is_open = True

    @property
    def in_script(self) -> bool:
        """Whether a script is waiting for this call. None waits for a proposal's, made later."""
        return self.extras.run is self

    @property
    def extras(self) -> Extras:
        """Where `invoke` leaves what a tool returned besides its value."""
        extras = _extras.get(None)
        return extras if extras is not None and extras.run is self else Extras()

    def with_plain_media(
        self, tool: str, value: object, convert: Callable[[Any], Any], depth: int = DEPTH
    ) -> Any:
        """A tool's value for a script. `convert` gives the plain data for a picture or a file of
        the framework's, and `None` for anything else."""

        def keep(original: object) -> object:
            if (plain := convert(original)) is not None:
                self.media.add(plain, original)
                self.extras.media[tool] += 1
            return plain

        return replaced(value, keep, depth) if self.in_script else value

    def set_tools(self, tools: Iterable[FrameworkTool]) -> None:
        """Give scripts these tools from now on. The first call waits for the pool to start."""
        before, now = self._tools_in_scripts, {}
        for it in tools:
            if it.name == self.config.name:
                raise UsageError(f"the agent has a tool named {it.name!r} already; rename it")
            known = before.get(it.name)
            now[it.name] = known if known and known[0] == it else (it, self.script_tool(it))
        if now == before and self.description:
            return
        self._tools_in_scripts = now
        self.give_tools(self.code_tool)
        self.description = self.code_tool.description
        self.write_context()

    def write_context(self) -> None:
        lines = [f"About {self.subject or self.config.name}:", self.code_tool.context]
        if self.config.conversation is None:
            lines.append(self.lifetime)
        if inputs := self.config.inputs:
            listed = ", ".join(f"`{name}` ({type(it).__name__})" for name, it in inputs.items())
            lines.append(f"These variables are already set: {listed}.")
        if names := sorted(filter(self._only_framework_can_approve, self._tools_in_scripts)):
            listed = ", ".join(f"`{it}`" for it in names)
            lines.append(f"These need approval, so call them as ordinary tools: {listed}.")
        if names := sorted(filter(self._waits_for_framework, self._tools_in_scripts)):
            listed = ", ".join(f"`{it}`" for it in names)
            lines.append(f"A script waits for a person's approval at each call of: {listed}.")
        self.context = "\n".join(lines)

    async def set_tools_async(self, tools: list[FrameworkTool]) -> None:
        await in_thread(self.set_tools, tools)

    def script_tool(self, tool: FrameworkTool) -> Callable[..., Any]:
        """Make the sandcell tool through which scripts call one of the framework's."""
        asks = self._asks_approver(tool)
        # A rule judges the arguments before the framework has validated them.
        has_rule = asks or self.config.restricts(tool.name)
        # A person should see the defaults too.
        is_shown = has_rule or (self.can_pause and tool.needs_approval)
        return schema_tool(
            tool.name,
            partial(self.invoke, tool.name),
            description=inspect.cleandoc(tool.description or ""),
            input_schema=tool.input_schema,
            returns=tool.output_schema if tool.returns is Any else tool.returns,
            vetted=not asks,
            validate=self.validate or has_rule,
            function=tool.function if is_shown else None,
            approved=partial(self.invoke_approved, tool.name) if self.can_pause else None,
        )

    def framework_tool(self, name: str) -> FrameworkTool:
        return self._tools_in_scripts[name][0]

    def is_approved_by_rule(self, name: str) -> bool:
        """Whether a script's call reaches the tool only after a person has said yes, so that the
        framework need not ask again."""
        vetted = not self._asks_approver(self.framework_tool(name))
        return self.config.policy.rule_for(name, vetted=vetted).mode in ("ask", "stage")

    def _asks_approver(self, tool: FrameworkTool) -> bool:
        return tool.needs_approval and self.config.options.get("approver") is not None

    def _only_framework_can_approve(self, name: str) -> bool:
        needs_approval = self.framework_tool(name).needs_approval
        return needs_approval and self.is_ordinary(name) and not self.is_approved_by_rule(name)

    def _waits_for_framework(self, name: str) -> bool:
        is_allowed = self.config.policy.rule_for(name).mode == "allow"
        waits = self.framework_tool(name).needs_approval and not self.is_approved_by_rule(name)
        return self.can_pause and is_allowed and waits and not self.is_ordinary(name)

    def is_ordinary(self, name: str) -> bool:
        """Whether the model may call it outside a script, where the framework can pause a run."""
        if name not in self._tools_in_scripts:
            return True
        must_leave_script = self.framework_tool(name).needs_approval and not self.can_pause
        return (must_leave_script or name in self._may_pause) and not self.config.restricts(name)

    def note_may_pause(self, name: str) -> None:
        """Offer a tool as an ordinary one too, because some of its calls pause the run."""
        self._may_pause.add(name)

    def cannot_pause(self, name: str) -> PermissionError:
        """The error for a script's call that the framework would have paused the run for."""
        self.note_may_pause(name)
        advice = " Call it as an ordinary tool, outside a script." * self.is_ordinary(name)
        return PermissionError(
            f"{name} needs an approval or an answer that it did not get.{advice}"
        )

    def put_to_person(self, name: str) -> object:
        """What `invoke` gives for a call that the framework wants approved before it runs."""
        if not (self.can_pause and self.in_script):
            raise self.cannot_pause(name)
        return LATER

    def questions_of(self, outcome: ScriptOutcome) -> list[PendingCall]:
        """Those that the framework must ask, if the script has paused."""
        return outcome.result.questions if self._waits_for_person(outcome.result) else []

    def _waits_for_person(self, result: Result) -> bool:
        return self.can_pause and isinstance(result.error, Paused)

    async def abort(self, error: BaseException) -> BaseException:
        """End the agent's run with `error`. The cell is destroyed, so no script can catch it."""
        self._fatal_error = self._fatal_error or error
        if (closing := self.code_tool.close()) is not None:
            await closing
        return error

    @contextmanager
    def _running_script(self) -> Iterator[Extras]:
        """Surround a call of the code tool, to record it and to raise what `abort` was given."""
        token = _extras.set(extras := Extras(self))
        try:
            with self.recorder.activate() if hasattr(self, "recorder") else nullcontext():
                yield extras
        finally:
            extras.run = None
            # A coroutine that is collected unfinished is closed in some other context.
            with suppress(ValueError):
                _extras.reset(token)
            if self._fatal_error is not None:
                raise self._fatal_error

    def call(self, code: str, reply: str | None = None, may_reply: bool = False) -> ScriptOutcome:
        """Run a script. Its reply may end the turn only if the model made no other call."""
        self.open()
        with self._blocking_turn:
            with self._running_script() as extras:
                result = self.code_tool.call(code, **self._arguments(reply, may_reply))
            return self._outcome(result, reply, extras)

    async def call_async(
        self, code: str, reply: str | None = None, may_reply: bool = False
    ) -> ScriptOutcome:
        await self.open_async()
        # Scripts take turns here, so that the second of a turn knows whether to set the inputs.
        async with self._turn:
            with self._running_script() as extras:
                result = await self.code_tool.call(code, **self._arguments(reply, may_reply))
            return self._outcome(result, reply, extras)

    def resume(self, review: Review) -> ScriptOutcome:
        """Go on with the script that was reviewed, which may pause again."""
        self.open()
        with self._blocking_turn:
            questions = self._questions_under(review)
            for answers, by in review.batches():
                with self._running_script() as extras:
                    result = self.code_tool.resume(answers, by=by, on_output=self.config.on_output)
                if not review.is_about(result.questions):
                    break
            return self._outcome(result, None, extras, review.reasons(questions))

    async def resume_async(self, review: Review) -> ScriptOutcome:
        await self.open_async()
        async with self._turn:
            questions, on_output = self._questions_under(review), self.config.on_output
            for answers, by in review.batches():
                with self._running_script() as extras:
                    result = await self.code_tool.resume(answers, by=by, on_output=on_output)
                if not review.is_about(result.questions):
                    break
            return self._outcome(result, None, extras, review.reasons(questions))

    def _questions_under(self, review: Review) -> list[PendingCall]:
        if not self.can_pause:
            raise UsageError("this run has a paused script; give the adapter its conversation=")
        questions: list[PendingCall] = self.code_tool.questions
        if not review.is_about(questions):
            raise NotRun(PAUSE_GONE)
        return questions

    def _arguments(self, reply: str | None, may_reply: bool) -> dict[str, Any]:
        if self._is_paused:
            # It would cancel the pause before anyone had seen the questions.
            raise NotRun(BEHIND_PAUSE)
        return {
            # A model may send a reply although the schema has no such argument.
            "reply": reply if may_reply and self.config.options.get("replies") else None,
            "inputs": None if self._has_inputs else self.inputs,
            "on_output": self.config.on_output,
        }

    def _outcome(
        self, result: Result, drafted: str | None, extras: Extras, remark: str = ""
    ) -> ScriptOutcome:
        self.reply = result.reply
        self._is_paused = self._waits_for_person(result)
        self._has_inputs = _set_inputs(result) or (self._has_inputs and result.state != "lost")
        presenter = Presenter(self.media, self.picture, self.attachment)
        return presenter.outcome(result, drafted, extras, remark)

    def take_reply(self) -> str | None:
        """Call this before each call of the model, which ends the scripts of its last turn."""
        reply, self.reply, self._is_paused = self.reply, None, False
        return reply

    def begin(self, name: str | None, *, traced: bool = True) -> None:
        self.recorder = Recorder(name, self.config.pool.store, traced)

    def end(self, error: BaseException | None = None) -> None:
        try:
            self.close()
        finally:
            self.ended = True
            self.recorder.end(error)

    def close(self) -> None:
        self.code_tool.close()

    async def end_async(self, error: BaseException | None = None) -> None:
        try:
            await self.code_tool.close()
        finally:
            self.ended = True
            await self.recorder.end_async(error)


def _later(_: PendingCall) -> object:
    return LATER


def _set_inputs(result: Result) -> bool:
    """Whether a script surely left its inputs as variables, which it may since have changed. One
    that is refused before its first line leaves none."""
    if (error := result.error) is None:
        return True
    has_raised = isinstance(error, ScriptError) and ", in <module>" in error.traceback
    return result.state == "kept" and (has_raised or isinstance(error, Rejected))
