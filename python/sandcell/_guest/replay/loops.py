"""Records the order in which things from outside reach an event loop, and repeats it.

Those things are replies, timers and the results of threads. Each is numbered when it is asked for,
and is held back when it arrives. When the loop has nothing else to do, all that have arrived are
let in as one batch, whose numbers go on the tape. A replay lets in the same batches: it waits for
their replies, and fires their timers at once.
"""

from __future__ import annotations

import asyncio
import heapq
import itertools
import sys
from asyncio import BaseEventLoop, futures, tasks
from collections.abc import Callable, Iterable
from typing import Any

from .. import _native
from . import clocks, patches, tape

# A loop that is never idle, as under `while …: await sleep(0)`, gets a batch after so many turns.
_BUSY_TURNS = 32
# When the host wants to pause, timers may take this long to lead to calls that go with the rest.
_PATIENCE_SECONDS = 1.0

_run_once = vars(BaseEventLoop)["_run_once"]
_Future: Any = asyncio.Future
_set_result = _Future.set_result

_channel: _native.Channel
_gates: dict[object, _Gate] = {}
_task_numbers = itertools.count()


def begin(channel: _native.Channel) -> None:
    global _channel, _task_numbers
    _channel, _task_numbers = channel, itertools.count()
    patches.replace(BaseEventLoop, "_run_once", lambda loop: _gate_of(loop).turn())
    patches.replace(BaseEventLoop, "time", _time)
    patches.replace(BaseEventLoop, "call_at", _call_at)
    patches.replace(futures, "wrap_future", _wrap_future)
    patches.replace(tasks, "Task", Task)
    patches.replace(tasks, "set", _set_or_sequence)
    patches.when_imported("concurrent.futures.thread", _name_jobs)


def end() -> None:
    """Another thread's loop may outlast the run, and must not wait for a batch."""
    for gate in _gates.values():
        gate.is_open = True
        for number in [*gate.arrived]:
            if not gate.loop.is_closed():
                gate.loop.call_soon_threadsafe(gate.let_in, [number])
    _gates.clear()


def held_future(loop: asyncio.AbstractEventLoop) -> asyncio.Future[Any]:
    """A future for a reply, which gets its result only when that is let in."""
    gate = _gates.get(loop)
    if gate is None:
        if not isinstance(loop, BaseEventLoop):
            return loop.create_future()
        gate = _gate_of(loop)
    future: Any = Future(loop=loop)
    gate.expect(future)
    return future  # type: ignore[no-any-return]


def _gate_of(loop: Any) -> _Gate:
    return _gates.get(loop) or _gates.setdefault(loop, _Gate(loop))


class _Gate:
    """Holds back what arrives for one loop."""

    def __init__(self, loop: Any) -> None:
        self.loop = loop
        self.is_open = False
        self.count = 0
        # How many threads' jobs have yet to end.
        self.jobs = 0
        self.waiting: dict[int, Any] = {}
        # For each number, the function that lets it in, and that function's second argument.
        self.arrived: dict[int, tuple[Callable[[Any, Any], object], object]] = {}
        self._busy_turns = 0
        self._answer_by: float | None = None
        loops = tape.stream_named("loops", tape.job.name)
        loops.position += 1
        self._batches = tape.stream_named("batches", loops.name, loops.position)

    def expect(self, item: Any) -> None:
        item.gate, item.number = self, self.count
        self.waiting[self.count] = item
        self.count += 1

    def turn(self) -> None:
        """One turn of the loop."""
        loop = self.loop
        if loop._ready:
            self._busy_turns += 1
        if (self._busy_turns >= _BUSY_TURNS or not loop._ready) and not loop._stopping:
            self._busy_turns = 0
            if self._batches.peek() is None or not self._repeat_batch():
                self._record_batch()
            if not loop._ready:
                self._answer_probe()
        _run_once(loop)

    def expects_one_result(self) -> bool:
        """Whether only one thing can happen next, so that the tape need not say what did."""
        if len(self.waiting) != 1 or self.loop._ready:
            return False
        return not isinstance(next(iter(self.waiting.values())), _Timer)

    def let_in(self, batch: Iterable[int]) -> None:
        waiting, arrived = self.waiting, self.arrived
        for number in batch:
            if (item := waiting.pop(number, None)) is not None:
                deliver, value = arrived.pop(number, _FIRE)
                deliver(item, value)

    def forget(self, number: int) -> None:
        self.waiting.pop(number, None)
        self.arrived.pop(number, None)

    def _record_batch(self) -> None:
        if tape.last_stamp:
            self._put_back_early_timers()
        batch = (*self.arrived,)
        if (batch or self.loop._ready) and self.waiting and not self.expects_one_result():
            self._batches.record(batch)
        self.let_in(batch)

    def _repeat_batch(self) -> bool:
        """Let in the next recorded batch, if it is time. Return False if the tape has no say."""
        loop = self.loop
        while self.waiting and not self.expects_one_result():
            batch = self._batches.peek()
            if batch is None:
                return False
            if any(number >= self.count for number in batch):
                if loop._ready:
                    return True
                # It would wait for ever for what the script has not asked for.
                self._batches.abandon()
                return False
            self._wait_for([it for it in batch if isinstance(self.waiting.get(it), Future)])
            self._batches.recall()
            self.let_in(batch)
            if loop._ready:
                return True
        return False

    def _wait_for(self, numbers: list[int]) -> None:
        """Turn the loop until these have arrived, and keep back the work that was ready."""
        ready = self.loop._ready
        postponed = [ready.popleft() for _ in range(len(ready))]
        try:
            for number in numbers:
                while number in self.waiting and number not in self.arrived:
                    if not ready:
                        self._answer_probe()
                    _run_once(self.loop)
        finally:
            ready.extendleft(reversed(postponed))

    def _put_back_early_timers(self) -> None:
        """The clock goes back to the tape's end when a replay gets there."""
        now = clocks.steady.now() / 1e9 + self.loop._clock_resolution
        for number in [*self.arrived]:
            if isinstance(timer := self.waiting[number], _Timer) and timer.when() > now:
                del self.arrived[number]
                timer.schedule()

    def _answer_probe(self) -> None:
        """Tell a host that wants to pause when the script can do nothing until a reply comes."""
        if self._answer_by is None:
            # A thread that is blocked in a call answers by itself.
            if self.jobs or not _channel.take_probe():
                return
            self._answer_by = clocks.steady.now() / 1e9 + _PATIENCE_SECONDS
        timers = (it for it in self.waiting.values() if isinstance(it, _Timer))
        if all(timer.when() > self._answer_by for timer in timers):
            self._answer_by = None
            _channel.idle()


class Future(_Future):  # type: ignore[misc]
    """Its name shows in `repr`, and so is the same as its base's."""

    __slots__ = ("gate", "number")

    def set_result(
        self, value: object, deliver: Callable[[Any, Any], object] = _set_result
    ) -> None:
        gate = self.gate
        # A quick reply can come before its future is awaited, and then saves the loop a turn.
        is_quick = len(gate.waiting) == 1 and not self._callbacks and gate.expects_one_result()
        if is_quick or gate.is_open:
            gate.forget(self.number)
            deliver(self, value)
        else:
            gate.arrived[self.number] = deliver, value

    def set_exception(self, error: BaseException) -> None:
        self.set_result(error, _Future.set_exception)

    def cancel(self, msg: object = None) -> bool:
        self.gate.forget(self.number)
        return bool(super().cancel(msg))


class _Job(Future):
    """The result of a thread's job."""

    __slots__ = ()

    def __hash__(self) -> int:
        return int(self.number)


def _wrap_future(future: Any, *, loop: Any = None) -> Any:
    if asyncio.isfuture(future):
        return future
    gate = _gate_of(loop or asyncio.get_event_loop())
    job = _Job(loop=gate.loop)
    gate.expect(job)
    gate.jobs += 1
    job.add_done_callback(lambda _: setattr(gate, "jobs", gate.jobs - 1))
    futures._chain_future(future, job)  # type: ignore[attr-defined]
    return job


class _Timer(asyncio.TimerHandle):
    __slots__ = ("gate", "number")
    gate: _Gate
    number: int

    def schedule(self) -> None:
        heapq.heappush(self.gate.loop._scheduled, self)
        self._scheduled = True

    def cancel(self) -> None:
        self.gate.forget(self.number)
        super().cancel()

    def fire(self, _: object) -> None:
        self.gate.loop.call_soon(self._run_callback)

    def _run(self) -> None:
        if self.number in self.gate.waiting:
            self.gate.arrived[self.number] = _FIRE
            if self.gate.is_open:
                self.gate.let_in([self.number])

    def _run_callback(self) -> None:
        if not self.cancelled():
            super()._run()


_FIRE = _Timer.fire, None


def _call_at(loop: Any, when: float, callback: Any, *args: object, context: Any = None) -> _Timer:
    if when is None:
        raise TypeError("when cannot be None")
    loop._check_closed()
    timer = _Timer(when, callback, args, loop, context)
    _gate_of(loop).expect(timer)
    timer.schedule()
    return timer


def _time(_loop: object) -> float:
    caller = sys._getframe(1)
    if caller.f_code is _run_once.__code__:
        return clocks.steady.now() / 1e9
    return clocks.steady.read(caller) / 1e9


class Task(asyncio.Task[Any]):
    """It is hashed by its number and not its address, so that a set of tasks has a fixed order."""

    # A method of this name would cost a call of Python for each look-up.
    __slots__ = ("__hash__",)

    def __new__(cls, *_: object, **__: object) -> Task:
        task: Any = _new_task(cls)
        task.__hash__ = next(_task_numbers).__index__
        return task  # type: ignore[no-any-return]


_new_task = asyncio.Task.__new__


def _set_or_sequence(items: Iterable[object] = ()) -> object:
    """`as_completed` starts its coroutines in the order of a set, which goes by their addresses."""
    unique = dict.fromkeys(items)
    return set(unique) if all(map(asyncio.isfuture, unique)) else unique


def _name_jobs(module: Any) -> None:
    submit = module.ThreadPoolExecutor.submit

    def submit_named(executor: object, function: Any, /, *args: object, **kwargs: object) -> Any:
        if (stream := tape.stream_at("job", sys._getframe(1))) is None:
            return submit(executor, function, *args, **kwargs)
        stream.position += 1
        name = stream.name + stream.position.to_bytes(8)
        return submit(executor, _run_job, name, function, args, kwargs)

    patches.replace(module.ThreadPoolExecutor, "submit", submit_named)


def _run_job(name: bytes, function: Any, args: Any, kwargs: Any) -> object:
    tape.job.name = name
    try:
        return function(*args, **kwargs)
    finally:
        tape.job.name = b""
