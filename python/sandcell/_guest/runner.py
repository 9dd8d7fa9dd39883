"""Runs scripts in one namespace, and turns each into a value or a fault."""

from __future__ import annotations

import contextvars
import os
import sys
import warnings
from collections import ChainMap
from collections.abc import Callable, Mapping
from types import CodeType, CoroutineType, FrameType, ModuleType
from typing import Any

from .._values import Opaque, describe
from . import _native, faults, loop, notebook, scripts, streams, threads, tools
from .exceptions import Interrupted
from .notebook import displays, figures, magic_helpers
from .rewriting import VALUE

_Check = Callable[[str, Mapping[str, Any], str], None]

_CO_COROUTINE = 0x80


class Runner:
    """The host's interrupt raises only while `_interruptible`, so it cannot break the reporting."""

    def __init__(self) -> None:
        self.module = ModuleType("__main__")
        self.variables = vars(self.module)
        self.variables["__builtins__"] = sys.modules["builtins"]
        self._context = contextvars.Context()
        self._count = 0
        self._interruptible = False
        self._interrupted = False
        self.forked = False
        self._last_value: object = None
        self.before_run: Callable[[], None] | None = None
        self.after_success: Callable[[], None] | None = None

    def interrupt(self, _signal: int, _frame: FrameType | None) -> None:
        if self._interruptible:
            self._interrupted = True
            raise Interrupted

    def note_fork(self) -> None:
        self.forked = True
        loop.restore_in_child()

    def recall(self) -> None:
        """Put the last run's value in `_last`, where the host has told a model to look for it."""
        self.variables["_last"] = self._last_value

    def run(
        self, code: str, inputs: Callable[[], Any], check: _Check | None, limit: int
    ) -> _native.Encoded | _native._Fault:
        self._count += 1
        self._interrupted, self._last_value = False, None
        value, error = self.attempt(self._execute, code, inputs, check)
        if self.forked:
            # A child of `os.fork` has reached the end of the script, where CPython would exit.
            os._exit(faults.exit_status(error))
        if isinstance(error, SystemExit) and error.code in (None, 0):
            error = None
        if error is not None:
            self.attempt(threads.stop, interruptible=False)
        # Each step can run the script's own code, and so can fail or be interrupted.
        late = self.attempt(self._clean_up)[1]
        if self._interrupted:
            loop.discard()
            figures.discard()
        if error is None and (error := late) is None:
            encoded, error = self.attempt(_deliver, value, limit)
            if error is None and self.after_success is not None:
                error = self.attempt(self.after_success)[1]
            if error is None:
                if encoded.size() >= _native.RECALLED_FROM:
                    self._last_value = value
                return encoded  # type: ignore[no-any-return]
        return self.fault(error)

    def fault(self, error: BaseException) -> _native._Fault:
        # The host signals until it gets an answer. A later signal must not abort this report.
        interruptible = not isinstance(error, Interrupted)
        fault: _native._Fault | None = self.attempt(
            faults.describe, error, interruptible=interruptible
        )[0]
        # Describing it calls the exception's own methods, which may have failed or hung.
        return fault or _name_only(error)

    def attempt(
        self, step: Callable[..., Any], *args: Any, interruptible: bool = True
    ) -> tuple[Any, BaseException | None]:
        """Call `step`, and return its result and its exception, one of which is None."""
        try:
            self._interruptible = interruptible
            result = step(*args)
            self._interruptible = False
        except BaseException as error:
            self._interruptible = False
            return None, error
        return result, None

    def _execute(self, source: str, inputs: Callable[[], Any], check: _Check | None) -> object:
        (script, python), given = scripts.prepare(source, self._count), inputs() or {}
        notebook.provide_names(source, self.variables)
        if check is not None:
            check(python, ChainMap(given, self.variables), source)
        self.variables.update(given)
        if self.before_run is not None:
            self.before_run()
        if script.co_flags & _CO_COROUTINE:
            # An interrupt before the task's first step would leave it half made, and Python would
            # warn of it in a later run. It is safe to ignore one here, as the host sends another.
            self._interruptible = False
            value = loop.run_script(self._run_async(script), self._context)
        else:
            value = self._context.run(eval, script, self.variables)
        value = self.variables.pop(VALUE, value)
        if type(value) is CoroutineType or loop.is_pending(value):
            print("The value has not been awaited; put `await` before it.", file=sys.stderr)
            # Python's own warning would point at this line.
            with warnings.catch_warnings(action="ignore"):
                value = _opaque(value)
        return value

    async def _run_async(self, script: CodeType) -> object:
        self._interruptible = True
        return await eval(script, self.variables)

    def _clean_up(self) -> None:
        magic_helpers.end_run()
        tools.stop_reporting_cancellations()
        loop.cancel_tasks()
        if not self._interrupted:
            figures.end_run()
        streams.flush()


def _name_only(error: BaseException) -> _native._Fault:
    return "script", type(error).__name__[:1000].encode(errors="replace").decode(), "", "", None


def _deliver(value: object, limit: int) -> _native.Encoded:
    """Encode the value, and show what a notebook would show of it."""
    encoded = _encode(value, limit)
    if value is not None:
        displays.show_value(value, encoded.take_displays())
    return encoded


def _encode(value: object, limit: int) -> _native.Encoded:
    try:
        return _native.Encoded(value, limit)
    except _native.TooLarge:
        raise
    except (ValueError, BufferError):
        # It contains itself, or is nested too deeply.
        return _native.Encoded(_opaque(value), limit)


def _opaque(value: object) -> object:
    return Opaque(*describe(value))
