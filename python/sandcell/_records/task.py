"""An agent's task: the runs, model calls and milestones that serve one request.

The core keeps its state and writes it to stores. This module adds the blocks and the spans.
"""

import asyncio
import atexit
import operator
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any, Self

from sandcell import _native
from sandcell._base.errors import UsageError
from sandcell._base.text import brief, explain, storable
from sandcell._base.threads import in_thread
from sandcell._records.store import Store, opened
from sandcell._records.telemetry import trace_activity
from sandcell._records.traces import UNTRACED_ACTIVITY, Activity, tool_spans

# A task that ends on an event loop is not waited for, so its last write must be waited for at exit.
atexit.register(_native.Task.flush_all)
# A child of `multiprocessing` skips `atexit`, but runs the hook that thread pools use.
with suppress(AttributeError, RuntimeError):
    threading._register_atexit(_native.Task.flush_all)  # type: ignore[attr-defined]


current_task: "ContextVar[Task | None]" = ContextVar("sandcell_task", default=None)


class Task:
    """Groups the runs that are made inside its `with` or `async with` block.

    It is recorded in `store`, and in the store of each pool that runs something in it. Pass
    `traced=False`, here or to a method, where a framework already makes spans for the same things.

    The current task is a context variable: asyncio tasks and sandcell's tools inherit it, and a
    thread of your own needs `contextvars.copy_context().run`. Pass `store=` to keep a task that
    runs no code. The names of tasks, models and milestones are recorded and traced as given.

    The end of the block waits up to 5 seconds for the task to be written, except a plain `with` on
    an event loop, which never waits. A write that fails is logged to the `sandcell` logger and
    tried again with the next one; it raises nothing.

    An accepted run marks the milestone `staged` if it has proposals, and `answered` if it released
    a reply.

    ## Spans

    - `invoke_agent NAME` has `gen_ai.agent.name`, `sandcell.task.id`; an event for each milestone.
    - `chat MODEL` has `gen_ai.request.model`, `gen_ai.usage.input_tokens`,
      `gen_ai.usage.output_tokens`, `sandcell.task.id`.
    - `sandcell.run` has `sandcell.run.verdict`, `.state`, `.calls` and `.id` (in the store),
      `sandcell.task.id`; the events `staged`, with `sandcell.proposal.ids`, and `answered`.
    - `sandcell.type_check` has `sandcell.type_check.finished`.
    - `execute_tool NAME` has `gen_ai.tool.name`, `.type` and `.call.id`, `sandcell.call.outcome`;
      for an approved proposal, the name and `sandcell.proposal.id`.
    - `GET`, `POST`, … has `http.request.method`, `http.response.status_code`, `server.address`,
      `server.port`, `url.full`, `sandcell.call.outcome`.
    - `sandcell.approval` has the `gen_ai.tool.name`, `gen_ai.tool.call.id` and
      `sandcell.call.outcome` of its call.

    The GenAI spans have `gen_ai.operation.name`. They follow OpenTelemetry's GenAI conventions,
    which are not yet stable; `gen_ai.provider.name` is left out, since sandcell does not know it.

    A span that failed has `error.type`: the exception's class, a limit such as `Limits.seconds`,
    `TypeCheckError`, `Rejected`, `CellLost`, an HTTP status from 400, or `unknown` for a call that
    outlived its run. A refused call is an error; a staged or cancelled one is not.

    - A tool's span includes its wait for approval, but not its wait for a turn under
      `Limits.concurrency`.
    - If an adapter calls tools through a framework that traces them, as an instrumented Pydantic AI
      agent does, the span is `sandcell.call NAME`, and the framework's `execute_tool` nests under
      it.
    - One span covers a request with its redirects. No trace header is sent to the server.
    - The spans of requests, and of calls that never reached the host, are exported when the run
      ends. If a run can make more than 2,048 of them, raise `OTEL_BSP_MAX_QUEUE_SIZE`.
    - A task or a model call gets no span if it starts directly inside another library's span for
      the same operation, or if an adapter knows that its framework makes one. If your model's
      client is instrumented, its span nests under that of `model_call`, and both report the tokens.

    If `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` asks for content, spans have more:

    - A run has `sandcell.run.code`, `.inputs`, `.value`, `.stdout`, `.stderr` and `.reply`.
    - A tool call has `gen_ai.tool.call.arguments` and `gen_ai.tool.call.result`.
    - A request has the query in `url.full`.
    - A failure has its message, as the status's description.

    Values are JSON. Each text is cut at 8,192 characters, and a value of over 64 KiB is left out. A
    request's headers and bodies are never attached, so neither are a policy's credentials. A login
    in a URL reads `REDACTED`, as does the value of a key, parameter or query field with a name like
    `password`, `token` or `api_key`. A secret that a script prints, or that has another name, is
    not recognised.

    ## Metrics

    - `sandcell.run.duration` is a histogram of seconds, verification included. It has
      `sandcell.run.verdict`, and `error.type`, which is `ScriptError` for any exception of a
      script.
    - `sandcell.run.active` counts the runs under way.
    - `sandcell.limit.hits` counts the runs that were stopped at a limit, with its field as
      `sandcell.limit`.
    - `sandcell.pool.cells` counts cells, with `spare` or `used` as `sandcell.cell.state`.
    - `sandcell.pool.waiting` counts the sessions that wait for a cell.

    The pool metrics add up the process's pools, from its first run or task onwards. A remote pool
    has no spare cells.
    """

    def __init__(
        self,
        name: str,
        *,
        store: Store | str | os.PathLike[str] | None = None,
        traced: bool = True,
    ) -> None:
        self._native, self._store = _native.Task(_name("a task", name)), store
        self._traced, self._activity, self._block = traced, UNTRACED_ACTIVITY, ExitStack()

    @staticmethod
    def current() -> "Task | None":
        """The innermost task that this code is inside of."""
        return current_task.get()

    @property
    def id(self) -> str:
        """Its id in the store."""
        return self._native.id()

    @property
    def name(self) -> str:
        """The name that it was given."""
        return self._native.name()

    def model_call(self, model: str, *, traced: bool = True) -> "ModelCall":
        """Times a request to a model, as a `with` or `async with` block. Set `input_tokens` and
        `output_tokens` on it before the block ends."""
        return ModelCall(self, _name("a model", model), traced)

    def milestone(self, name: str) -> None:
        """Mark this moment on the task's timeline."""
        self._native.milestone(_name("a milestone", name))
        self._activity.mark(name)

    @contextmanager
    def activate(self, *, traced: bool = True) -> Iterator[None]:
        """Make the runs of a block part of this task, in code that its own block does not
        surround, such as a framework's hook. `traced` is about the runs' tool calls."""
        self._native.check_started()
        with self._current(), tool_spans(by_framework=not traced):
            yield

    def __enter__(self) -> Self:
        self._open_store()
        self._native.start()
        if self._traced:
            self._activity = self._trace("invoke_agent", self.name)
        self._block.enter_context(self._current())
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._block.close()
        self._native.finish(None if error is None else type(error).__name__)
        self._activity.end(error)
        # Outside an event loop, wait until the task is in its stores.
        if asyncio._get_running_loop() is None:
            self._native.flush()

    async def __aenter__(self) -> Self:
        if isinstance(self._store, str | os.PathLike):
            await in_thread(self._open_store)
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)
        if self._native.is_recorded() and not isinstance(error, GeneratorExit):
            await in_thread(self._native.flush)

    def __repr__(self) -> str:
        return f"<Task {self.id} {self.name!r}>"

    def _open_store(self) -> None:
        if (store := self._store) is not None:
            self._native.record_in(opened(store))
            self._store = None

    @contextmanager
    def _current(self) -> Iterator[None]:
        token = current_task.set(self)
        try:
            with self._activity.current():
                yield
        finally:
            # A generator that is collected unfinished is closed in some other context.
            with suppress(ValueError):
                current_task.reset(token)

    def _trace(self, operation: str, name: str) -> Activity:
        return trace_activity(operation, name, {"sandcell.task.id": self.id})


class ModelCall:
    """One request to a model. `Task.model_call` makes it."""

    def __init__(self, task: Task, model: str, traced: bool) -> None:
        self._task, self._native, self._traced = task, task._native.model_call(model), traced
        self._activity, self._block = UNTRACED_ACTIVITY, ExitStack()
        self.model = model
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None

    def __enter__(self) -> Self:
        self._native.start()
        if self._traced and (task := self._task)._traced:
            # An adapter's hooks run outside the task's block.
            with nullcontext() if Task.current() is task else task._current():
                self._activity = task._trace("chat", str(self.model))
        self._block.enter_context(self._activity.current())
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._block.close()
        tokens = _count(self.input_tokens), _count(self.output_tokens)
        self._activity.end(error, tokens)
        failure = None if error is None else explain(error)
        self._native.finish(storable(str(self.model)), tokens, failure)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def _name(what: str, name: object) -> str:
    if not isinstance(name, str):
        raise UsageError(f"{what} needs a name, as text, not {brief(name)}")
    return storable(name)


def _count(tokens: Any) -> int | None:
    """A count of tokens. Anything else is left out, so that a provider cannot fail the agent."""
    if isinstance(tokens, float) and tokens.is_integer():
        tokens = int(tokens)
    with suppress(TypeError):
        if 0 <= (count := operator.index(tokens)) < 2**48:
            return count
    if tokens is not None:
        import logging

        logging.getLogger("sandcell").warning("%.80r is not a count of tokens; left out", tokens)
    return None
