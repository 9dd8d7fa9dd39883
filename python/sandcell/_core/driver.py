"""Answers the engine's steps for one run.

The engine decides which step comes next. The blocking and the async session differ only in how
they wait for it.
"""

import asyncio
import keyword
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

from sandcell import _native
from sandcell._base.errors import PolicyError, UsageError
from sandcell._base.text import brief, storable
from sandcell._base.threads import in_thread, wait_for
from sandcell._core.dispatch import Dispatcher
from sandcell._core.options import Options
from sandcell._core.result import Result
from sandcell._core.verifier import identify
from sandcell._core.verify import Verify, is_awaitable, objection, reason, truth
from sandcell._records.proposals import person
from sandcell._records.task import current_task
from sandcell._records.telemetry import trace_run
from sandcell._records.traces import UNTRACED, RunTrace
from sandcell._tools.tool import Tool, Tools, gather_tools

OnOutput: TypeAlias = Callable[[Literal["stdout", "stderr"], str], object]

_LONG_SCRIPT = 1 << 20

# The runs that the current code is a tool or a callback of. A context can outlast its run by far,
# so it holds only a list with the run's session, which is emptied when the run ends.
_enclosing: ContextVar[tuple[list[object], ...]] = ContextVar("sandcell_runs", default=())


@dataclass(slots=True)
class Script:
    """A script, and what goes with it into one run."""

    code: str
    inputs: Mapping[str, object] | None = None
    tools: Tools | None = None
    verify: Verify | None = None
    reply: str | None = None
    on_output: OnOutput | None = None
    raise_on_error: bool = True
    verification: "_native._Verification" = "always"
    """Which runs `verify` is asked about."""
    reply_tool: str | None = None
    """A tool whose result takes the place of `reply`."""
    max_chars: int | None = None
    """If a model is going to read the result's `text`, the most that it may have."""
    answers: tuple[list[tuple[str, bool]], str | None] | None = None
    """If this is to resume the paused run, the answers to its questions and who gave them."""

    def resuming(self, answers: Mapping[str, bool] | None, by: str | None) -> "Script":
        """The same, but for going on with the paused run, whose own code and inputs count."""
        answers = {} if answers is None else answers
        is_valid = isinstance(answers, Mapping) and all(
            isinstance(id, str) and truth(answer) is not None for id, answer in answers.items()
        )
        if not is_valid:
            example = "{question.id: True}"
            raise UsageError(f"answers must be a dict such as {example}, not {brief(answers)}")
        given = [(storable(id), bool(answer)) for id, answer in answers.items()]
        return replace(self, answers=(given, None if by is None else person(by)))


def check_inputs(inputs: object) -> None:
    if not isinstance(inputs, Mapping):
        raise UsageError("inputs must be a dict of values by variable name")
    for name in inputs:
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
            raise UsageError(f"the input {name!r} needs a name that a variable can have")


def refuse_reentry(session: object) -> None:
    """A run inside a run of the same session would wait for its turn for ever."""
    if any(session in run for run in _enclosing.get()):
        raise UsageError("a tool or a check cannot run a script in its own session; open another")


class Driver:
    def __init__(
        self, script: Script, options: Options, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        """`loop` is the caller's own, or `None` in a blocking session."""
        on_output, verify, reply = script.on_output, script.verify, script.reply
        if not (on_output is None or callable(on_output)):
            raise UsageError(f"on_output must be a function of (stream, text), not {on_output!r}")
        if not (verify is None or callable(verify)):
            raise UsageError(f"verify must be a function that takes a result, not {verify!r}")
        if not (reply is None or isinstance(reply, str)):
            raise UsageError(f"reply must be text, not {type(reply).__name__}")
        if reply is not None and storable(reply) != reply:
            raise UsageError("reply is not valid Unicode: it has half of a surrogate pair")
        if not isinstance(script.code, str):
            raise UsageError(f"the script must be text, not {type(script.code).__name__}")
        if script.inputs is not None:
            check_inputs(script.inputs)
        self._script, self._options, self._awaited = script, options, loop is not None
        self._run_tools = gather_tools(script.tools, options.style)
        self._tools = options.tools + self._run_tools
        self._dispatcher = Dispatcher(self._tools, options.approver, loop)
        self._trace = UNTRACED
        self._verify_raised: Exception | None = None
        self._verifier: tuple[str, str | None] | None = None
        self._running_in: list[object] = []

    def trace(self) -> RunTrace:
        """A context manager for the whole run, which includes waiting for a cell."""
        script, task = self._script, current_task.get()
        task_id = None if task is None else task.id
        self._trace = trace_run(script.code, script.inputs, self._tools, task_id)
        return self._trace

    def enter(self, session: object, engine: _native.Engine) -> None:
        """Makes the caller's context part of the run, until `close`."""
        self._engine, self._answer_call = engine, self._trace.calls(self._dispatcher.answer)
        self._running_in.append(session)
        self._token = _enclosing.set((*_enclosing.get(), self._running_in))

    def starts_quickly(self) -> bool:
        """Whether `start` may be called on an event loop. If not, a thread calls `start_slowly`."""
        script = self._script
        if script.answers is not None or self._engine.is_paused():
            return False
        is_small = len(script.code) < _LONG_SCRIPT and _native.is_quick_to_encode(script.inputs)
        return is_small and not self._lacking_contracts()

    def start_slowly(self) -> _native.Outcome | None:
        for tool in self._lacking_contracts():
            # If the script does call it, `start` raises this again.
            with suppress(Exception):
                _ = tool.parameters.contract
        return self.start()

    def _lacking_contracts(self) -> list[Tool]:
        """The tools that the type check may need described, which the first time takes a while."""
        code, tools = self._script.code, self._tools if self._options.type_check else ()
        return [it for it in tools if "contract" not in vars(it.parameters) and it.name in code]

    def start(self) -> _native.Outcome | None:
        """Gives the outcome if no script starts, as when a paused run still lacks an answer."""
        script, specs = self._script, [tool.spec for tool in self._run_tools]
        verification = "never" if script.verify is None else script.verification
        if script.answers is not None:
            return self._engine.resume(*script.answers, specs, verification, script.reply_tool)
        task = current_task.get()
        try:
            self._engine.start(
                script.code,
                script.inputs or None,
                specs,
                self._options.type_check,
                None if task is None else task._native,
                verification,
                script.reply,
                script.reply_tool,
            )
        except PolicyError:
            raise
        except UnicodeEncodeError as error:
            raise UsageError(f"the script is not valid Unicode: {error}") from None
        except (TypeError, ValueError) as error:
            raise UsageError(f"the inputs cannot reach the script: {error}") from error
        return None

    def answer(self, step: Any) -> Awaitable[object] | None:
        """Answers any step but the last. The session must wait for what this returns."""
        if isinstance(step, _native.Call):
            return self._answer_call(step)
        if step[0] == "cancel":
            self._dispatcher.cancel(step[1])
        elif step[0] == "verify":
            self._dispatcher.close()
            _, run, candidate = step
            if self._awaited:
                return self._verify_async(run, candidate)
            self._verify(run, candidate)
        elif (on_output := self._script.on_output) is not None:
            pending: Any = on_output(*step)
            return pending if is_awaitable(pending) else None
        return None

    def _verify(self, run: int, candidate: _native.Outcome) -> None:
        with self._trace.verification():
            answer = self._call_verify(candidate)
            try:
                answer = wait_for(answer) if is_awaitable(answer) else answer
            except Exception as error:
                self._verify_raised = error
            self._conclude_verify(run, answer)

    async def _verify_async(self, run: int, candidate: _native.Outcome) -> None:
        with self._trace.verification():
            answer = await in_thread(partial(copy_context().run, self._call_verify, candidate))
            try:
                answer = await answer if is_awaitable(answer) else answer
            except Exception as error:
                self._verify_raised = error
            self._conclude_verify(run, answer)

    def _call_verify(self, candidate: _native.Outcome) -> Any:
        assert self._script.verify is not None
        result = Result(candidate, self._tools, self._awaited)
        if result.id is not None:
            self._verifier = identify(self._script.verify)
        # An exception is kept and not raised, since a future cannot carry a StopIteration.
        try:
            return self._script.verify(result)
        except Exception as error:
            self._verify_raised = error

    def _conclude_verify(self, run: int, answer: object) -> None:
        raised = self._verify_raised
        if self._verifier is not None:
            self._engine.name_verifier(*self._verifier)
        self._engine.answer_verify(run, objection(answer) if raised is None else reason(raised))

    def close(self) -> None:
        """Stops the tools that are still running."""
        if self._running_in:
            self._running_in.clear()
            self._dispatcher.close()
            # A coroutine that is collected unfinished is closed in some other context.
            with suppress(ValueError):
                _enclosing.reset(self._token)

    def result(self, outcome: _native.Outcome) -> Result:
        result = Result(outcome, self._tools, self._awaited)
        if self._script.max_chars is not None:
            result._max_chars = self._script.max_chars
            # Making the text stores an oversized value in `_last`, which must precede the next run.
            _ = result.text
        if result.error is not None:
            result.error.__cause__ = self._verify_raised
            if self._script.raise_on_error:
                raise result.error
        return result
