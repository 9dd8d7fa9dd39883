"""Answers the steps of one run's tool calls, running the host's code in the right place.

A `def` tool that a blocking session's script does not await runs on the caller's own thread, and
so does its approver. Any other `def` gets a worker thread. An `async def` runs on the caller's
loop, or in a blocking session on the background loop. Large arguments and results are converted on
a worker, so that the loop goes on meanwhile.
"""

import asyncio
import concurrent.futures
import copy
import logging
import weakref
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from threading import current_thread, main_thread
from typing import Any

from sandcell import _native
from sandcell._base import threads
from sandcell._base.text import storable
from sandcell._core.questions import LATER, PendingCall
from sandcell._core.verify import Approver, is_awaitable, truth
from sandcell._tools import fingerprint
from sandcell._tools.arguments import as_sent, shown_arguments
from sandcell._tools.exposed import exposed
from sandcell._tools.parameters import Bound, Parameters
from sandcell._tools.schema_tool import SchemaTool
from sandcell._tools.tool import Tool, unpack_arguments

_PLAIN = (str, bytes, int, float, bool, type(None))
# The parameters of the tools that have been called before, and so have set up their validation.
_called: weakref.WeakSet[object] = weakref.WeakSet()


class Dispatcher:
    def __init__(
        self,
        tools: Sequence[Tool],
        approver: Approver | None,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        """`loop` is the caller's own, or `None` in a blocking session."""
        self._tools, self._approver, self._loop = tools, approver, loop
        self._blocking, self._depth = loop is None, threads.depth()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._questions: dict[int, concurrent.futures.Future[object]] = {}
        self._closed = False

    def answer(self, call: _native.Call) -> Awaitable[None] | None:
        """The session must wait for what this returns before it answers the next step, so that
        gathered calls begin, and spend the budget, in their order."""
        tool = self._tools[call.tool]
        if not self._blocking and _would_stall(tool, call):
            # Without a thread to be had, the loop must do it after all.
            with suppress(RuntimeError):
                return threads.in_thread(partial(copy_context().run, self._begin, tool, call, True))
        self._begin(tool, call, False)
        return None

    def _begin(self, tool: Tool, call: _native.Call, on_worker: bool) -> None:
        begin = partial(_invoke, tool, call)
        try:
            if call.must_bind:
                begin = partial(self._follow_steps, tool, call, _bind(tool, call))
            elif on_worker:
                begin = partial(_call, tool, _validated(tool, call))
        except Exception as error:
            return _fail(call, error)
        if on_worker:
            _called.add(tool.parameters)
        if tool.parameters.is_async and not call.must_bind:
            if self._blocking or on_worker:
                self._post(self._start_task, call, begin)
            else:
                self._start_task(call, begin)
        elif self._blocking and not tool.awaitable:
            # Ctrl-C and `sys.exit` on the caller's own thread are meant for the caller.
            self._serve(call, begin, Exception)
        else:
            try:
                threads.submit(partial(copy_context().run, self._serve, call, begin, BaseException))
            except RuntimeError as error:
                call.refused("RuntimeError", f"the host could not start the tool: {error}")

    def _follow_steps(self, tool: Tool, call: _native.Call, bound: Bound) -> Any:
        """This waits for a person and for the store, so it never runs on an event loop."""
        while (step := call.next_step()) == "ask":
            call.decided(self._ask(tool, call, bound))
        if step is None:
            raise _Closed
        if (
            isinstance(function := tool.function, SchemaTool)
            and function.approved
            and call.needs_yes()
        ):
            return function.approved(bound.kwargs)
        return _call(tool, bound)

    def _ask(self, tool: Tool, call: _native.Call, bound: Bound) -> bool | None:
        """`None` stands for `LATER`. Anything else but a clear yes is a no."""
        assert self._approver is not None
        try:
            answer: Any = self._approver(
                PendingCall(tool.name, copy.deepcopy(shown_arguments(bound)))
            )
            if is_awaitable(answer):
                question = asyncio.run_coroutine_threadsafe(
                    threads.awaited(answer), self._get_loop()
                )
                self._questions[call.id] = question
                if self._closed:
                    question.cancel()
                answer = question.result()
            if answer is LATER:
                return None
            if truth(answer) is None:
                raise TypeError(f"an approver must return True, False or LATER, not {answer!r}")
        except concurrent.futures.CancelledError:
            return False
        except Exception:
            logging.getLogger("sandcell").exception("The approver failed, which counts as a no")
            return False
        finally:
            self._questions.pop(call.id, None)
        return bool(answer)

    def cancel(self, call: int) -> None:
        """The script no longer waits for the call. A tool on a thread cannot be stopped."""
        if question := self._questions.get(call):
            question.cancel()
        if self._loop is not None:
            self._post(lambda: call in self._tasks and self._tasks[call].cancel())

    def close(self) -> None:
        self._closed = True
        if self._loop is None:
            return
        for question in list(self._questions.values()):
            question.cancel()
        if self._blocking:
            self._post(self._cancel_all)
        else:
            self._cancel_all()

    def _cancel_all(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def _get_loop(self) -> asyncio.AbstractEventLoop:
        self._loop = self._loop or threads.background_loop(self._depth)
        return self._loop

    def _post(self, action: Callable[..., object], *args: object) -> None:
        self._get_loop().call_soon_threadsafe(action, *args)

    def _serve(
        self, call: _native.Call, begin: Callable[[], Any], caught: type[BaseException]
    ) -> None:
        try:
            value = begin()
            if is_awaitable(value):
                # An `async def` that has passed its rule, or one inside a plain decorator.
                # `begin` goes along, so that it keeps the arguments until the tool has ended.
                self._post(self._start_task, call, lambda _=begin: value)
            else:
                _succeed(call, value)
        except caught as error:
            _fail(call, error)

    def _start_task(self, call: _native.Call, begin: Callable[[], Awaitable[object]]) -> None:
        task = self._tasks[call.id] = self._get_loop().create_task(_serve_async(call, begin))
        task.add_done_callback(partial(self._task_done, call))
        if self._closed:
            task.cancel()

    def _task_done(self, call: _native.Call, task: asyncio.Task[None]) -> None:
        # A call that starts over to be approved has a second task.
        if self._tasks.get(call.id) is task:
            del self._tasks[call.id]
        if task.cancelled():
            call.cancelled()


class _Closed(Exception):
    """The call has been answered already, and the tool did not run."""


async def _serve_async(call: _native.Call, begin: Callable[[], Awaitable[object]]) -> None:
    try:
        if (value := await begin()) is LATER or _native.is_quick_to_encode(value):
            _succeed(call, value)
        else:
            await _succeed_on_worker(call, value)
    except BaseException as error:
        # Ctrl-C comes only to the main thread, and is meant for the loop's owner.
        ctrl_c = isinstance(error, KeyboardInterrupt) and current_thread() is main_thread()
        if ctrl_c or isinstance(error, asyncio.CancelledError | GeneratorExit):
            raise
        _fail(call, error)


async def _succeed_on_worker(call: _native.Call, value: object) -> None:
    try:
        encoding = threads.in_thread(partial(copy_context().run, _succeed, call, value))
    except RuntimeError:
        # There is no thread to be had.
        return _succeed(call, value)
    # The tool has run, so it is too late to record the call as cancelled.
    while not encoding.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([encoding])
    encoding.result()


def _would_stall(tool: Tool, call: _native.Call) -> bool:
    """Whether the call's arguments would be validated on the loop, and that may take long."""
    parameters, must_bind = tool.parameters, call.must_bind
    if not (must_bind or parameters.is_async):
        return False
    # A fingerprint, or the validator of a JSON Schema, is made at the first call.
    is_ready = (type(parameters) is Parameters and not must_bind) or parameters in _called
    return not (is_ready and call.is_quick_to_decode())


def _validated(tool: Tool, call: _native.Call) -> Bound:
    try:
        return tool.parameters.bind(*unpack_arguments(call.arguments()))
    except (TypeError, ValueError) as error:
        advice = f"It takes {tool.parameters}."
        call.refused("TypeError", storable(f"{tool.name}(): {str(error)[:2000]}. {advice}"))
        raise _Closed from None


def _bind(tool: Tool, call: _native.Call) -> Bound:
    """Answers the bind step, and gives the arguments of a call that is still open after it."""
    bound = _validated(tool, call)
    try:
        shown = exposed(shown_arguments(bound, call.unique()))
        if (encoded := call.approved_instead_of(shown)) is not None:
            # If these do not fit either, the engine fails the run.
            with suppress(TypeError, ValueError):
                approved = _native.Store.decode(encoded)
                bound = tool.parameters.bind(*as_sent(tool.parameters, approved))
                shown = exposed(shown_arguments(bound, approved))
        if call.bound(shown, fingerprint.of(tool.parameters)):
            return bound
    except (TypeError, ValueError) as error:
        why = f"{tool.name}() has a rule, which needs arguments that are plain data: {error}"
        call.refused("TypeError", storable(why))
    raise _Closed


def _invoke(tool: Tool, call: _native.Call) -> Any:
    return _call(tool, _validated(tool, call))


def _call(tool: Tool, bound: Bound) -> Any:
    return tool.function(*bound.args, **bound.kwargs)


def _succeed(call: _native.Call, value: object) -> None:
    if value is LATER:
        # The tool has done nothing, since the call needs approval.
        return call.decided(None)
    try:
        call.returned(value)
    except TypeError as error:
        raise TypeError(f"the tool ran, but its result cannot reach the script: {error}") from None


def _fail(call: _native.Call, error: BaseException) -> None:
    if isinstance(error, _Closed):
        return
    kind = type(error)
    base = next(it for it in kind.__mro__ if it.__module__ == "builtins")
    args = error.args
    if isinstance(error, OSError) and error.filename is not None:
        args = (error.errno, error.strerror, error.filename)
    # Only a built-in exception is rebuilt from its arguments, and its message shows them anyway.
    plain = kind is base and all(type(it) in _PLAIN for it in args)
    try:
        message = storable(str(error))
    except Exception:
        message = ""
    call.raised(kind.__name__, base.__name__, message, args if plain else ())
