"""Runs the tools that one run calls, each in the right place, and answers the cell."""

import contextvars
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Any

from sandcell import _native, _threads
from sandcell._tools import Tool, unpack_arguments

if TYPE_CHECKING:
    import asyncio
    from inspect import BoundArguments

_PLAIN = (str, bytes, int, float, bool, type(None))


class Dispatcher:
    def __init__(self, tools: Sequence[Tool], loop: "asyncio.AbstractEventLoop | None") -> None:
        """`loop` is the caller's own, or `None` in a blocking session."""
        self._tools, self._loop = tools, loop
        self._blocking = loop is None
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._closed = False

    def start(self, call: _native.Call) -> None:
        tool = self._tools[call.tool]
        if tool.parameters.is_async and not self._blocking:
            self._start_task(call, partial(_invoke, tool, call))
        elif tool.parameters.is_async:
            self._post(self._start_task, call, partial(_invoke, tool, call))
        elif self._blocking and not tool.spec[1]:
            # Ctrl-C and `sys.exit` on the caller's own thread are meant for the caller.
            self._serve(tool, call, Exception)
        else:
            context = contextvars.copy_context()
            try:
                _threads.submit(partial(context.run, self._serve, tool, call, BaseException))
            except RuntimeError as error:
                call.refuse("RuntimeError", f"the host could not start the tool: {error}")

    def cancel(self, call: int) -> None:
        """The script no longer waits for it. A tool on a thread cannot be stopped."""
        if self._loop is not None:
            self._post(lambda: call in self._tasks and self._tasks[call].cancel())

    def close(self) -> None:
        self._closed = True
        if self._blocking and self._loop is not None:
            self._post(self._cancel_all)
        else:
            self._cancel_all()

    def _cancel_all(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def _post(self, action: Callable[..., object], *args: object) -> None:
        self._loop = self._loop or _threads.background_loop()
        self._loop.call_soon_threadsafe(action, *args)

    def _serve(self, tool: Tool, call: _native.Call, caught: type[BaseException]) -> None:
        try:
            value = _invoke(tool, call)
            if hasattr(type(value), "__await__"):
                # A plain decorator around an `async def`.
                self._post(self._start_task, call, lambda: value)
            else:
                _succeed(call, value)
        except caught as error:
            _fail(call, error)

    def _start_task(self, call: _native.Call, begin: Callable[[], Awaitable[object]]) -> None:
        assert self._loop is not None
        task = self._tasks[call.id] = self._loop.create_task(_serve_async(call, begin))
        task.add_done_callback(partial(self._task_done, call))
        if self._closed:
            task.cancel()

    def _task_done(self, call: _native.Call, task: "asyncio.Task[None]") -> None:
        del self._tasks[call.id]
        if task.cancelled():
            call.cancelled()


class _Refused(Exception):
    """The call has been answered already, and the tool did not run."""


async def _serve_async(call: _native.Call, begin: Callable[[], Awaitable[object]]) -> None:
    try:
        _succeed(call, await begin())
    except BaseException as error:
        from asyncio import CancelledError

        # Ctrl-C comes only to the main thread, and is meant for the loop's owner.
        ctrl_c = isinstance(error, KeyboardInterrupt) and current_thread() is main_thread()
        if ctrl_c or isinstance(error, CancelledError | GeneratorExit):
            raise
        _fail(call, error)


def _invoke(tool: Tool, call: _native.Call) -> Any:
    try:
        bound = tool.parameters.bind(*unpack_arguments(call.arguments()))
    except (TypeError, ValueError) as error:
        advice = f"It takes {tool.parameters}."
        call.refuse("TypeError", _text(f"{tool.name}(): {str(error)[:2000]}. {advice}"))
        raise _Refused from None
    if call.guarded and not call.authorize(_numbers(bound)):
        raise _Refused
    return tool.function(*bound.args, **bound.kwargs)


def _numbers(bound: "BoundArguments") -> dict[str, object]:
    """The arguments that a ceiling can apply to, as the tool will get them."""
    from decimal import Decimal

    bound.apply_defaults()
    return {k: v for k, v in bound.arguments.items() if isinstance(v, int | float | Decimal)}


def _succeed(call: _native.Call, value: object) -> None:
    try:
        call.succeed(value)
    except TypeError as error:
        raise TypeError(f"the tool ran, but its result cannot reach the script: {error}") from None


def _fail(call: _native.Call, error: BaseException) -> None:
    if isinstance(error, _Refused):
        return
    kind = type(error)
    base = next(it for it in kind.__mro__ if it.__module__ == "builtins")
    args = error.args
    if isinstance(error, OSError) and error.filename is not None:
        args = (error.errno, error.strerror, error.filename)
    # Only a built-in exception is rebuilt from its arguments, and its message shows them anyway.
    plain = kind is base and all(type(it) in _PLAIN for it in args)
    try:
        message = _text(str(error))
    except Exception:
        message = ""
    call.fail(kind.__name__, base.__name__, message, args if plain else ())


def _text(message: str) -> str:
    return message.encode(errors="backslashreplace").decode()
