"""Host programs in processes of their own, for tests that signal, fork or kill one."""

import contextlib
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple


@contextlib.contextmanager
def host(code, isolation, **environment):
    """Starts `code` with `pool` open. Its standard input and output are pipes."""
    opening = f"import os, sys, time, sandcell\npool = sandcell.Pool(isolation={isolation!r})\n"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", opening + textwrap.dedent(code)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **environment},
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class Process(NamedTuple):
    name: str
    state: str
    parent: int


def processes():
    """Each process of the machine, by its id. Any may end while it is read, or have any name."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            stat = os.fsdecode(Path(f"/proc/{pid}/stat").read_bytes())
            name, _, rest = stat.partition("(")[2].rpartition(")")
            state, parent = rest.split()[:2]
            found[int(pid)] = Process(name, state, int(parent))
    return found


def living():
    """The name and the parent of each process that has not ended, by its id."""
    return {pid: (it.name, it.parent) for pid, it in processes().items() if it.state not in "ZX"}


def descendants(pid, *, zombies=False):
    """Their names by their ids, the nearest first."""
    # The kernel's own lists of children skip some while others end.
    listed = {its: it for its, it in processes().items() if zombies or it.state not in "ZX"}
    found = [pid]
    for ancestor in found:
        found.extend(child for child, it in listed.items() if it.parent == ancestor)
    return {child: listed[child].name for child in found[1:]}


def eventually(condition, seconds=30):
    """Waits for the condition to hold, and returns its last value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return value


def wait_until(condition):
    """Waits for the condition to hold, and returns its value. It fails the test after a minute."""
    value = eventually(condition, 60)
    assert value, "the condition never came to hold"
    return value


def naming():
    """A unique name, and a line of script that gives it to the process that runs the line."""
    name = os.urandom(6).hex()
    return name, f"import ctypes; ctypes.CDLL(None).prctl(15, b'{name}')"


def living_with_name(name):
    """The ids of the processes of this name that have not ended."""
    return [pid for pid, (its, _) in living().items() if its == name]


def is_living(name):
    return bool(living_with_name(name))
