"""Starts the pool of `sandcell run` on a guess, while the command is still loading its own code.

Each takes about as long as the other. A pool that turns out not to be the one wanted is closed.
"""

import _thread
import os
import sys

from sandcell import _native

PACKAGE = os.path.dirname(os.path.abspath(__file__))

_starting = _thread.allocate_lock()
# At most one, after all that it was made from.
_started: list[tuple[object, _native.Pool]] = []


def begin(isolation: str) -> None:
    if not os.environ.get("SANDCELL_URL"):
        _starting.acquire()
        _thread.start_new_thread(_start, (isolation, dict(os.environ)))


def _start(isolation: str, environment: dict[str, str]) -> None:
    try:
        pool = _native.Pool(sys.executable, PACKAGE, [], isolation, True)
        _started.append(((sys.executable, [], isolation, environment), pool))
    except Exception:
        # The command meets it again when it asks for a pool, and reports it then.
        pass
    finally:
        _starting.release()


def take(python: str, preload: list[str], isolation: str) -> _native.Pool | None:
    with _starting:
        # A file of tools may have changed the environment, and with it TMPDIR or TZ.
        if _started and _started[0][0] == (python, preload, isolation, dict(os.environ)):
            return _started.pop()[1]
    return None


def cancel() -> None:
    with _starting:
        while _started:
            _started.pop()[1].close()
