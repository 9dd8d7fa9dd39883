"""Makes a run that may pause do the same again when it is replayed.

The host gives back the tools' replies. All else that can differ between two attempts goes on a
*tape*, which the host keeps with the calls:

- `clocks`: each reading of a clock, and each sleep;
- `randomness`: the seeds of random bytes, and the state of the global generators;
- `loops`: the order in which replies, timers and threads' results reach an event loop;
- `files` and `looks`: what the script found in its mounts and among its own files;
- `process`: the environment, the working folder and the like, as earlier scripts left them.

`needs` tells beforehand of a script that reads a variable which its replay would lack, and
`readers` of one that may read files in ways that the tape does not see.

There is no separate mode for a replay. What the tape still has is used, and the rest is live and
is added to the tape. `patches` puts all this in place only while such a run lasts.
"""

from __future__ import annotations

import os

from .. import _native
from . import clocks, files, looks, loops, patches, process, randomness, tape
from .loops import held_future
from .tape import lock

__all__ = ["begin", "end", "held_future", "is_on", "lock", "take"]

is_on = False
_has_begun = False


def begin(recorded: bytes, channel: _native.Channel, source: str = "") -> None:
    """Start a run that may pause. `recorded` is all that was taken in its earlier attempts."""
    global is_on, _has_begun
    if not _has_begun:
        _has_begun = True
        os.register_at_fork(after_in_child=_leave_in_child)
    is_on = True
    tape.begin(recorded)
    process.begin()
    clocks.begin()
    randomness.begin()
    loops.begin(channel)
    files.begin(channel, source)


def take() -> bytes:
    """What has been added to the tape. Call it before each call to the host, and hold `lock` until
    the bytes have been sent."""
    looks.check()
    files.check()
    tape.calls += 1
    if tape.calls <= tape.recorded_calls:
        clocks.catch_up()
        return b""
    now = clocks.steady.real() + clocks.steady.offset
    return tape.take(now) if tape.changed or now > tape.next_stamp else b""


def end() -> None:
    global is_on
    if is_on:
        is_on = False
        patches.undo()
        loops.end()
        tape.end()


def _leave_in_child() -> None:
    global is_on
    is_on = False
    patches.undo()
