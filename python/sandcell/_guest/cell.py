"""A cell's life: get ready, take a session, and run its scripts one by one."""

from __future__ import annotations

import contextvars
import io
import os
import signal
import sys
import tempfile
import warnings
from asyncio import Future
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import CoroutineType, FrameType, ModuleType
from typing import Any, NoReturn

from .. import _native, _values
from . import (
    check,
    faults,
    figures,
    listings,
    loop,
    network,
    paths,
    scripts,
    strays,
    streams,
    tools,
)
from .documents import Desk
from .faults import Interrupted
from .handles import Handles
from .place import Place

_Check = Callable[[str, Mapping[str, Any]], None]


class Runner:
    """Runs scripts in one namespace, and turns each into a value or a fault."""

    def __init__(self, work: str) -> None:
        self.place, self.handles = Place(work), Handles(f"{work}/out")
        self.module = ModuleType("__main__")
        self.variables = vars(self.module)
        self.variables["__builtins__"] = sys.modules["builtins"]
        self._context = contextvars.Context()
        self._count = 0
        self._armed = False
        self._interrupted = False
        self.forked = False
        self._last_value: object = None
        self.before_run: Callable[[], None] | None = None
        self.after_success: Callable[[], None] | None = None

    def interrupt(self, _signal: int, _frame: FrameType | None) -> None:
        if self._armed:
            self._interrupted = True
            raise Interrupted

    def recall(self, wanted: bool) -> None:
        """Let go of the last run's value, or name it if a model has been told to read it."""
        if wanted:
            self.variables["_last"] = self._last_value
        if self._last_value is not None:
            self._last_value = None

    def run(
        self, code: str, inputs: Callable[[], Any], check: _Check | None, limit: int
    ) -> _native.Encoded | _native._Fault:
        self._count += 1
        self._interrupted = False
        value, error = self._attempt(self._execute, code, inputs, check)
        if self.forked:
            # A child of `os.fork` has reached the end of the script, where CPython would exit.
            os._exit(faults.exit_status(error))
        if isinstance(error, SystemExit) and error.code in (None, 0):
            error = None
        if error is not None:
            self._attempt(strays.stop, armed=False)
        # Each step can run the script's own code, and so can fail or be interrupted.
        late = self._attempt(self._wind_down)[1]
        if self._interrupted:
            loop.discard()
            figures.discard()
        if error is None and (error := late) is None:
            encoded, error = self._attempt(_encode, value, limit)
            if error is None and self.after_success is not None:
                error = self._attempt(self.after_success)[1]
            if error is None:
                if encoded.size() >= _native.RECALLED_FROM:
                    self._last_value = value
                return encoded  # type: ignore[no-any-return]
        # The host repeats its interruption, which must not cost the report of the first.
        armed = not isinstance(error, Interrupted)
        fault: _native._Fault | None = self._attempt(faults.describe, error, armed=armed)[0]
        return fault or faults.describe_briefly(error)

    def _attempt(
        self, step: Callable[..., Any], *args: Any, armed: bool = True
    ) -> tuple[Any, BaseException | None]:
        try:
            self._armed = armed
            result = step(*args)
            self._armed = False
        except BaseException as error:
            self._armed = False
            return None, error
        return result, None

    def _execute(self, source: str, inputs: Callable[[], Any], check: _Check | None) -> object:
        script, given = scripts.prepare(source, self._count), inputs() or {}
        if check is not None:
            check(source, ChainMap(given, self.variables))
        self.variables.update(given)
        if self.before_run is not None:
            self.before_run()
        if script.is_async:
            # Interrupted before its first step, the task would be left half made, and Python
            # would complain of it in a later run's output. The host repeats its interruption.
            self._armed = False
            value = loop.run_script(self._run_async(script), self._context)
        else:
            value = self._context.run(script.run, self.variables)
        if type(value) is CoroutineType or (isinstance(value, Future) and not value.done()):
            print("The value has not been awaited; put `await` before it.", file=sys.stderr)
            # Python's own warning would point at this line.
            with warnings.catch_warnings(action="ignore"):
                value = _values.Opaque(*_values.describe(value))
        return value

    async def _run_async(self, script: scripts.Script) -> object:
        self._armed = True
        return await script.run_async(self.variables)

    def _wind_down(self) -> None:
        tools.stop_withdrawing()
        loop.cancel_tasks()
        if not self._interrupted:
            figures.show_all()
        for stream in (sys.stdout, sys.stderr):
            # Ours hold nothing back, but a script may have put others in their place.
            if getattr(stream, "write_through", False) is not True:
                with suppress(Exception):
                    stream.flush()
        streams.flush_files()


def _encode(value: object, limit: int) -> _native.Encoded:
    try:
        return _native.Encoded(value, limit)
    except _native.TooLarge:
        raise
    except (ValueError, BufferError):
        # It contains itself, or is nested too deeply.
        return _native.Encoded(_values.Opaque(*_values.describe(value)), limit)


def rehearse() -> None:
    """Run the usual path once. In the template this fills caches; in a spare it copies the pages
    that a first run would otherwise have to wait for."""
    channel, other_end = _native.Channel.rehearsal("0")
    _serve_run(channel, Runner(os.devnull), 1024)
    os.close(other_end)


def serve(cell: _native.Cell, readable: list[str]) -> NoReturn:
    folder = cell.folder()
    _make_own(folder)
    loop.install()
    streams.install()
    runner = Runner(f"{folder}/work")
    sys.modules["__main__"] = runner.module
    signal.signal(_native.INTERRUPT_SIGNAL, runner.interrupt)
    os.register_at_fork(after_in_child=lambda: setattr(runner, "forked", True))
    paths.configure(folder, readable)

    channel = cell.seal(tools.deliver)
    tools.connect(channel)
    rehearse()
    signatures, mounts, has_network, limit, documents = channel.open()
    paths.add_mounts(mounts)
    listings.configure(f"{folder}/work", (name for name, _ in mounts))
    if has_network:
        runner.variables["fetch"] = network.fetch
    runner.variables.update(tools.define(signatures))
    if documents:
        desk = Desk(documents)
        runner.variables.update(desk.variables)
        runner.before_run, runner.after_success = desk.begin_run, desk.submit

    while True:
        _serve_run(channel, runner, limit)


def _serve_run(channel: _native.Channel, runner: Runner, limit: int) -> None:
    code, inputs, signatures, after_failure, contracts, recall = channel.next_run()
    runner.recall(recall)
    strays.begin_run(after_failure)
    tools.begin_run(runner.variables, signatures)
    figures.begin_run(channel)
    if getattr(sys.stdout, "closed", False) or getattr(sys.stderr, "closed", False):
        # A script that closes them would otherwise silence the rest of its session.
        with suppress(OSError):
            _open_streams()
    streams.forget_warnings()
    runner.place.begin_run(after_failure)
    runner.handles.begin_run(after_failure)
    checker = None if contracts is None else partial(check.judge, contracts, channel.checked)
    result = runner.run(code, inputs.value, checker, limit)
    runner.place.end_run(failed=isinstance(result, tuple))
    runner.handles.end_run()
    tools.end_run(runner.variables)
    if isinstance(result, tuple):
        channel.fail(result)
    else:
        channel.succeed(result)


def _make_own(folder: str) -> None:
    """Replace what this process inherited and must not share with the template's other forks."""
    os.environ.update(HOME=f"{folder}/home", TMPDIR=f"{folder}/tmp")
    tempfile.tempdir = None
    sys.argv[:] = [""]
    # As for a script file, modules in the working folder can be imported.
    sys.path.insert(0, f"{folder}/work")
    sys.dont_write_bytecode = True
    # The old ones were opened on the template's log, and believe that they can seek.
    _open_streams()
    if generator := sys.modules.get("numpy.random"):
        generator.seed()


def _open_streams() -> None:
    sys.stdout = sys.__stdout__ = _reopen(1, "surrogateescape")  # type: ignore[misc]
    sys.stderr = sys.__stderr__ = _reopen(2, "backslashreplace")  # type: ignore[misc]


def _reopen(descriptor: int, errors: str) -> io.TextIOWrapper:
    # Unbuffered, so that output keeps its order with C's and survives a crash.
    raw = streams.Output(descriptor, "w", closefd=False)
    stream = io.TextIOWrapper(raw, "utf-8", errors, write_through=True)
    stream.mode = "w"  # type: ignore[misc]
    return stream
