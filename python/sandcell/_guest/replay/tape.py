"""The tape, which is a set of streams of values.

Each place that asks has a stream of its own. A library may read the clock more often in one attempt
than in another, as when it fills a cache, and must not use up what the script read elsewhere.

As bytes it is a series of marshalled chunks, one for each `take` that had something to say. A chunk
has the number of calls so far, the monotonic time, and for each stream its new values, each
followed by how often it came in a row.
"""

from __future__ import annotations

import hashlib
import io
import marshal
import threading
from collections import deque
from types import FrameType
from typing import Any

from .. import PACKAGE_FOLDER
from ..scripts import FILE_PREFIX

# The last version of `marshal` that does not depend on counts of references.
_MARSHAL = 2
# A chunk that would only tell the time is left out if the last one is newer than this.
_STAMP_NANOSECONDS = 5_000_000
_UNRECORDED = (PACKAGE_FOLDER, "<frozen importlib")

lock = threading.RLock()
# The monotonic time at the end of the recorded tape.
last_stamp = 0
# The calls to the host that this attempt has made, and that the recorded tape tells of.
calls = recorded_calls = 0
# The streams that have new values, and the time after which a chunk is due even without any.
changed: list[Stream] = []
next_stamp = 0

_streams: dict[tuple[object, ...], Stream] = {}
_recorded: dict[bytes, deque[Any]] = {}


class _Job(threading.local):
    """Threads take jobs in no fixed order, so each job has streams of its own."""

    name = b""


job = _Job()


class Stream:
    __slots__ = ("_added", "_recorded", "last", "name", "position")

    def __init__(self, key: tuple[object, ...]) -> None:
        self.name = hashlib.shake_128(ascii(key).encode()).digest(8)
        # How many values have been recalled or recorded.
        self.position = 0
        # For a clock's stream, the sum of its values, which are differences.
        self.last = 0
        self._recorded = _recorded.pop(self.name, None)
        self._added: list[Any] = []

    def peek(self) -> Any:
        """The next value from an earlier attempt, or None."""
        return self._recorded[0] if self._recorded else None

    def recall(self) -> Any:
        if not (recorded := self._recorded):
            return None
        with lock:
            value = recorded[0]
            recorded[1] -= 1
            if not recorded[1]:
                recorded.popleft()
                recorded.popleft()
            self.position += 1
        return value

    def record(self, value: object) -> None:
        with lock:
            self.position += 1
            if not (added := self._added):
                changed.append(self)
            elif added[-2] == value:
                added[-1] += 1
                return
            added += value, 1

    def abandon(self) -> None:
        """The run has left the recorded path, so the rest is of no use."""
        self._recorded = None


def begin(recorded: bytes) -> None:
    global calls, recorded_calls, next_stamp, last_stamp
    end()
    calls = recorded_calls = next_stamp = last_stamp = 0
    chunks = io.BytesIO(recorded)
    while chunks.tell() < len(recorded):
        recorded_calls, last_stamp, streams = marshal.load(chunks)
        for name, values in streams:
            _recorded.setdefault(name, deque()).extend(values)


def end() -> None:
    _streams.clear()
    _recorded.clear()
    changed.clear()


def take(now: int) -> bytes:
    global next_stamp
    with lock:
        streams = [(it.name, it._added) for it in changed]
        for stream in changed:
            stream._added = []
        changed.clear()
    next_stamp = now + _STAMP_NANOSECONDS
    return marshal.dumps((calls, now, streams), _MARSHAL)


def stream_named(*key: object) -> Stream:
    return _streams.get(key) or _streams.setdefault(key, Stream(key))


def stream_at(kind: object, frame: FrameType | None) -> Stream | None:
    """The stream for the script's line that led to `frame`, and the functions on the way.

    There is none for our own code, nor for an import, which only one attempt may have to make.
    """
    if frame is not None and frame.f_code.co_filename.startswith(_UNRECORDED):
        return None
    key = [kind, job.name]
    while frame is not None:
        code = frame.f_code
        key.append(code.co_qualname)
        if code.co_filename.startswith(FILE_PREFIX):
            key.append(frame.f_lineno)
            break
        if code.co_filename.startswith("<frozen importlib"):
            return None
        frame = frame.f_back
    return stream_named(*key)
