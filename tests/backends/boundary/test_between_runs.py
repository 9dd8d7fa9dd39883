"""Between runs, a cell uses no CPU and calls no tool."""

import os
import time
from pathlib import Path

import pytest

from tests.support.hosts import wait_until

from .hosts import stat_of

# Each leaves `work` going, which gives up by itself after 20 seconds.
WORK = """
import os, signal, threading, time
def work(*_):
    end = time.monotonic() + 20
    while time.monotonic() < end:
        os.pwrite(beat, os.urandom(8), 0)
        time.sleep(0.001)
beat = os.open("beat", os.O_CREAT | os.O_WRONLY, 0o600)
"""
LEFT_RUNNING = {
    "thread": "threading.Thread(target=work, daemon=True).start()",
    "process": "os.fork() or (work(), os._exit(0))",
    "daemon": """
if os.fork() == 0:
    os.setsid()
    os.setpgid(0, 0)
    os.fork() or work()
    os._exit(0)
os.wait()
""",
    "timer": """
signal.signal(signal.SIGALRM, lambda *_: os.pwrite(beat, os.urandom(8), 0))
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
""",
}


def is_stopped(host, cell):
    group, states = stat_of(cell)[2], set()
    for pid in host.family():
        try:
            if stat_of(pid)[2] == group:
                states |= {stat_of(thread)[0] for thread in os.listdir(f"/proc/{pid}/task")}
        except (FileNotFoundError, ProcessLookupError):
            pass
    return states - {"Z"} == {"T"}


@pytest.mark.parametrize("what", LEFT_RUNNING)
def test_what_a_script_leaves_running_stands_still_until_the_next_run(host, what):
    with host.session(processes=3) as session:
        cell = session.pid()
        beat = Path(f"/proc/{cell}/cwd/beat")
        session.value(f"{WORK}{LEFT_RUNNING[what]}\nwhile not os.stat('beat').st_size: pass")

        wait_until(lambda: is_stopped(host, cell))
        last = beat.read_bytes()
        time.sleep(0.05)
        assert beat.read_bytes() == last
        assert is_stopped(host, cell)

        # The control: it was alive all along.
        session.value("while open('beat', 'rb').read() == last: time.sleep(0.001)", last=last)


def test_a_thread_calls_no_tool_between_runs(host):
    script = """
import contextlib, threading, time
def pester():
    for _ in range(5000):
        with contextlib.suppress(Exception):
            note("called")
            called.set()
        time.sleep(0.001)
called = threading.Event()
threading.Thread(target=pester, daemon=True).start()
called.wait()
"""
    with host.session() as session:
        session.value(script)
        assert "called" in host.call("take_notes")
        time.sleep(0.1)
        assert host.call("take_notes") == []


SIGCONT = 18
WAKERS = {
    "c.kill(os.getpid(), signal)": "EPERM",
    "syscall(200, 130, os.getpid(), signal)  # tkill": "EPERM",
    "syscall(234, 131, os.getpid(), os.getpid(), signal)  # tgkill": "EPERM",
    "c.kill(os.getpid(), ctypes.c_long(1 << 32 | signal))": "EPERM",
    "c.sigqueue(os.getpid(), signal, None)": "ENOSYS",
    "c.timer_create(1, (ctypes.c_int * 16)(0, 0, signal), bytes(8))": "ENOSYS",
    "c.fcntl(os.pipe()[0], 10, signal)  # F_SETSIG": "EINVAL",
    "c.prctl(1, ctypes.c_long(signal))  # PR_SET_PDEATHSIG": "EINVAL",
    "syscall(56, 220, signal, 0, 0, 0, 0) or os._exit(0)  # a child's last signal": "EPERM",
}


def test_a_cell_cannot_arrange_to_be_woken(host):
    with host.session(processes=1) as session:
        assert {it: session.attempt(it, signal=SIGCONT) for it in WAKERS} == WAKERS
    controls = {it: host.unconfined(it, signal=SIGCONT) for it in WAKERS}
    assert controls == dict.fromkeys(WAKERS, "ok")
