"""Records the readings of clocks and the sleeps, and gives them back."""

from __future__ import annotations

import datetime
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from . import patches, tape

_Handler = Callable[..., Any]

# After this many readings in one place, a clock ticks by `_STEP` until it is `_COARSE` behind.
# Equal steps take no room on the tape.
_EXACT_READINGS = 10_000
_STEP, _COARSE = 1_000, 1_000_000
# These read clocks only to wait for something real, and keep the readings to themselves.
_WAITERS = {"concurrent", "multiprocessing", "queue", "selectors", "subprocess", "threading"}


class Clock:
    """Its readings are in nanoseconds."""

    def __init__(self, number: int, never_goes_back: bool = False) -> None:
        self._number, self._never_goes_back = number, never_goes_back
        self.real: Callable[[], int] = partial(time.clock_gettime_ns, number)
        self.offset = self._last = 0

    def now(self) -> int:
        return self.real() + self.offset

    def read(self, frame: FrameType | None) -> int:
        if _is_waiter(frame):
            return self.real()
        if (stream := tape.stream_at(self._number, frame)) is None:
            return self.now()
        if (step := stream.recall()) is not None:
            now: int = stream.last + step
        else:
            now = self.now()
            if now < self._last and self._never_goes_back:
                self.offset += self._last - now
                now = self._last
            elif stream.position > _EXACT_READINGS and _STEP <= now - self._last < _COARSE:
                now = self._last + _STEP
            stream.record(now - stream.last)
        stream.last = self._last = now
        return now


wall = Clock(time.CLOCK_REALTIME)
steady = Clock(time.CLOCK_MONOTONIC, never_goes_back=True)
_BY_NAME = {
    "time": wall,
    "monotonic": steady,
    "perf_counter": steady,
    "process_time": Clock(time.CLOCK_PROCESS_CPUTIME_ID, never_goes_back=True),
    "thread_time": Clock(time.CLOCK_THREAD_CPUTIME_ID),
}
_BY_NUMBER = {clock._number: clock for clock in _BY_NAME.values()}


def begin() -> None:
    for name, clock in _BY_NAME.items():
        patches.redirect(getattr(time, name), partial(_seconds, clock))
        patches.redirect(getattr(time, f"{name}_ns"), partial(_nanoseconds, clock))
    patches.redirect(time.clock_gettime, partial(_numbered, 1e9))
    patches.redirect(time.clock_gettime_ns, partial(_numbered, None))
    for function in (time.ctime, time.gmtime, time.localtime):
        patches.redirect(function, _of_seconds)
    patches.redirect(time.asctime, partial(_of_fields, 0))
    patches.redirect(time.strftime, partial(_of_fields, 1))
    patches.redirect(time.sleep, _sleep)
    patches.redirect(datetime.datetime.now, lambda _: _now)
    patches.redirect(datetime.datetime.utcnow, lambda _: _utc_now)
    patches.redirect(datetime.date.today, lambda _: _today)
    patches.when_imported("numpy", lambda it: patches.redirect(it.datetime64, _datetime64))
    for number, clock in _BY_NUMBER.items():
        clock.real = partial(patches.original_of(time.clock_gettime_ns), number)
    catch_up()


def catch_up() -> None:
    """Let the monotonic clock go on from where the tape ends, however long ago that was."""
    if tape.last_stamp:
        steady.offset = tape.last_stamp - steady.real()


def _caller() -> FrameType | None:
    """The frame that called the handler. A thread that C started may have none."""
    return sys._getframe(1).f_back


def _is_waiter(frame: FrameType | None) -> bool:
    return frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] in _WAITERS


def _seconds(clock: Clock, _original: object) -> _Handler:
    return lambda _: clock.read(_caller()) / 1e9


def _nanoseconds(clock: Clock, _original: object) -> _Handler:
    return lambda _: clock.read(_caller())


def _numbered(divisor: float | None, original: Any) -> _Handler:
    def read(module: object, *arguments: Any) -> float:
        # This raises the usual errors for a wrong argument.
        original(module)(*arguments)
        (number,) = arguments
        if number not in _BY_NUMBER:
            _BY_NUMBER[number] = clock = Clock(number)
            clock.real = partial(patches.original_of(time.clock_gettime_ns), number)
        now = _BY_NUMBER[number].read(_caller())
        return now / divisor if divisor else now

    return read


def _of_seconds(original: Any) -> _Handler:
    def convert(module: object, *given: object) -> object:
        if not given or (len(given) == 1 and given[0] is None):
            given = (wall.read(_caller()) // 10**9,)
        return original(module)(*given)

    return convert


def _of_fields(others: int, original: Any) -> _Handler:
    def convert(module: object, *given: object) -> object:
        if len(given) == others:
            given += (time.localtime(wall.read(_caller()) // 10**9),)
        return original(module)(*given)

    return convert


def _sleep(original: Any) -> _Handler:
    def sleep(module: object, *seconds: object) -> None:
        stream = None if _is_waiter(caller := _caller()) else tape.stream_at("sleep", caller)
        was_slept = stream is not None and stream.recall()
        # The script may be giving its threads time to do their work, which they must do again.
        if not was_slept or (threading.active_count() > 1 and not tape.job.name):
            original(module)(*seconds)
        if stream is not None and not was_slept:
            stream.record(True)

    return sleep


def _moment(frame: FrameType | None) -> float:
    return wall.read(frame) // 1000 / 1e6


def _now(cls: Any, tz: object = None) -> object:
    return cls.fromtimestamp(_moment(_caller()), tz)


def _utc_now(cls: Any) -> object:
    return cls.fromtimestamp(_moment(_caller()), datetime.UTC).replace(tzinfo=None)


def _today(cls: Any) -> object:
    return cls.fromtimestamp(_moment(_caller()))


def _datetime64(original: Any) -> _Handler:
    def make(cls: type, *given: object, **named: object) -> object:
        word = given[0].lower() if given and type(given[0]) is str else ""
        if word == "now":
            fields = time.gmtime(_moment(_caller()))
            given = time.strftime("%Y-%m-%dT%H:%M:%S", fields), *given[1:]
        elif word == "today":
            given = time.strftime("%Y-%m-%d", time.localtime(_moment(_caller()))), *given[1:]
        return original(cls)(*given, **named)

    return make
