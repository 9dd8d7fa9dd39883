"""The functions through which a script calls the host."""

from __future__ import annotations

import asyncio
import builtins
import itertools
import os
import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, NoReturn, Self

from . import _native, replay
from .exceptions import FROM_HOST

_ABSENT = object()

_channel: _native.Channel | None = None
_numbers = itertools.count()
_futures: dict[int, asyncio.Future[_native.Reply]] = {}
_listening: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()
_classes: dict[tuple[str, type], type[Exception]] = {}
# For each tool that lasts one run: its function, and the variable's value that it hides.
_shadowed: dict[str, tuple[object, object]] = {}
_reports_cancellations = True


def connect(channel: _native.Channel) -> None:
    global _channel
    _channel = channel
    # Two processes on one stream would tear each other's frames.
    os.register_at_fork(after_in_child=lambda: globals().update(_channel=None))


def define(signatures: list[_native._Signature]) -> dict[str, Callable[..., Any]]:
    # Those of sandcell's own tools that have a dot in their name are not for scripts.
    offered = [it for it in signatures if not (it[4] and "." in it[0])]
    functions = (_function(*signature) for signature in offered)
    return {function.__name__: function for function in functions}


def define_for_run(variables: dict[str, Any], signatures: list[_native._Signature]) -> None:
    """Define tools until the run ends."""
    for alias, function in define(signatures).items():
        _shadowed[alias] = function, variables.get(alias, _ABSENT)
        variables[alias] = function


def begin_run() -> None:
    global _reports_cancellations
    _reports_cancellations = True


def stop_reporting_cancellations() -> None:
    """The run is ending. The host need not be told of each call that is cancelled for that."""
    global _reports_cancellations
    _reports_cancellations = False


def end_run(variables: dict[str, Any]) -> None:
    while _shadowed:
        alias, (function, hidden) = _shadowed.popitem()
        if variables.get(alias) is function:
            if hidden is _ABSENT:
                del variables[alias]
            else:
                variables[alias] = hidden
    while _futures:
        # Other threads' loops wait for these, and no reply will come.
        future = _futures.popitem()[1]
        with suppress(RuntimeError):
            future.get_loop().call_soon_threadsafe(future.cancel)


class _OptionallyAwaited:
    """The result of a tool that works with `await` and without."""

    def __await__(self) -> Generator[None, None, Self]:
        yield from ()
        return self


class _AwaitableList(_OptionallyAwaited, list["Any"]):
    # `asyncio.gather` hashes what it is given.
    __hash__ = object.__hash__  # type: ignore[assignment]


class _AwaitableText(_OptionallyAwaited, str):
    pass


def _function(
    name: str, alias: str, awaitable: bool, doc: str, own: bool, ends_script: bool
) -> Callable[..., Any]:
    def blocking(*args: object, **kwargs: object) -> Any:
        try:
            return call(name, args, kwargs)
        except Exception as error:
            # A script may print the traceback itself. A bare `raise` adds no frame to it.
            error.__traceback__ = None
            raise

    async def awaited(*args: object, **kwargs: object) -> Any:
        try:
            return await call_async(name, args, kwargs)
        except Exception as error:
            error.__traceback__ = None
            raise

    def either(*args: object, **kwargs: object) -> Any:
        value = call(name, args, kwargs)
        return _AwaitableList(value) if isinstance(value, list) else _AwaitableText(value)

    def ending(*args: object, **kwargs: object) -> NoReturn:
        blocking(*args, **kwargs)
        # `except Exception` does not catch this, and the run counts as a success.
        raise SystemExit

    function: Callable[..., Any] = either if own else awaited if awaitable else blocking
    if ends_script:
        function = ending
    function.__name__ = function.__qualname__ = alias
    outline, marker, rest = doc.partition("\n--\n\n")
    if marker and outline.startswith("("):
        doc = rest
        # `inspect` parses it only when asked, and only if it is ASCII.
        if outline.isascii():
            vars(function)["__text_signature__"] = outline
    function.__module__, function.__doc__ = "__main__", doc or None
    return function


def call(tool: str | None, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    """Call a tool, or with `None` make an HTTP request."""
    channel = _connected()
    if replay.is_on:
        _send_tape(channel)
    return _unpack(channel.call(next(_numbers), tool, (args, kwargs)))


async def call_async(tool: str | None, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    channel, loop, number = _connected(), asyncio.get_running_loop(), next(_numbers)
    if loop not in _listening:
        loop.add_reader(channel.fileno(), channel.poll)
        _listening.add(loop)
    if replay.is_on:
        _send_tape(channel)
        future = _futures[number] = replay.held_future(loop)
    else:
        future = _futures[number] = loop.create_future()
    try:
        channel.start(number, tool, (args, kwargs))
        if len(_futures) == 1 and _is_idle(loop):
            # A quick tool answers in less time than the loop takes to go to sleep and wake.
            channel.poll_briefly()
        reply = await future
    except asyncio.CancelledError:
        if _reports_cancellations:
            channel.cancel(number)
        raise
    except Exception:
        # The call could not be sent, so nothing must wait for its reply.
        future.cancel()
        raise
    finally:
        _futures.pop(number, None)
    return _unpack(reply)


def _send_tape(channel: _native.Channel) -> None:
    """The host must have all that led to a call before it runs that call."""
    with replay.lock:
        if added := replay.take():
            channel.tape(added)


def _is_idle(loop: object) -> bool:
    return not (getattr(loop, "_ready", True) or getattr(loop, "_scheduled", True))


def deliver(number: int, reply: _native.Reply) -> None:
    """Hand a reply to the coroutine that awaits it, from whichever thread read it."""
    if future := _futures.get(number):
        if future.get_loop() is asyncio._get_running_loop():
            _resolve(future, reply)
        else:
            with suppress(RuntimeError):
                future.get_loop().call_soon_threadsafe(_resolve, future, reply)


def _resolve(future: asyncio.Future[_native.Reply], reply: _native.Reply) -> None:
    if not future.done():
        future.set_result(reply)


def is_connected() -> bool:
    return _channel is not None


def _connected() -> _native.Channel:
    if _channel is None:
        raise RuntimeError("a child process cannot call tools; call them from the script itself")
    return _channel


def _unpack(reply: _native.Reply) -> Any:
    if raised := reply.raised:
        error = _exception(*raised, reply.value() or ())
        if isinstance(error, MemoryError | OSError):
            vars(error)[FROM_HOST] = True
        raise error
    return reply.value()


def _exception(name: str, base_name: str, message: str, args: tuple[object, ...]) -> Exception:
    """Rebuild a tool's exception, with its name, its message and its nearest built-in base."""
    base = getattr(builtins, base_name, None)
    if not (isinstance(base, type) and issubclass(base, Exception)):
        base = Exception
    if name == base.__name__:
        for attempt in (args, (message,)):
            with suppress(Exception):
                if str(error := base(*attempt)) == message and type(error) is base:
                    return error
    if issubclass(base, BaseExceptionGroup):
        base = Exception
    if (name, base) not in _classes:
        plain = {"__init__": Exception.__init__, "__str__": Exception.__str__}
        _classes[name, base] = type(name, (base,), {"__module__": "builtins", **plain})
    return _classes[name, base](message)
