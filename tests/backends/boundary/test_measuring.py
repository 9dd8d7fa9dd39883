"""A cell cannot mislead the host about what it uses, whatever the kernel lets the host find out."""

import pytest

from tests.backends.scripts import waiting_child
from tests.support.machine import unless_gvisor

from .hosts import KINDS

SOME = ("namespaces", "namespaces-no-listener", "landlock-docker-ordinary")
pytestmark = pytest.mark.parametrize(
    "host", [name for name in KINDS if name in SOME] or [*KINDS], indirect=True
)

NAME = "import ctypes; ctypes.CDLL(None).prctl(15, name)\n"
GROW = "import time; block = b'x' * (150 << 20); time.sleep(5)"


@pytest.mark.parametrize("name", [b"\nVmRSS: 1", b"\nRssAnon: 1", b"\nState:\nVmRSS:"])
def test_the_name_of_a_process_hides_no_memory(host, name):
    with host.session(memory="64MiB") as session:
        assert session.run(NAME + GROW, name=name).limit == "memory"


def test_the_name_of_a_process_hides_no_threads(host):
    script = """
import threading, time
for _ in range(8):
    threading.Thread(target=time.sleep, args=[5], daemon=True).start()
time.sleep(5)
"""
    with host.session(threads=4) as session:
        assert session.run(NAME + script, name=b"\nThreads: 1").limit == "threads"


def test_a_mapped_files_name_hides_no_memory(host):
    # Added to the true figures, this many KiB would wrap their sum round to less than the limit.
    script = """
import mmap, time
first = b'x' * (50 << 20)
file = open(f"x\\nAnonymous: {2**54 - (50 << 10)}", "w+b")
file.truncate(1)
mapping = mmap.mmap(file.fileno(), 1)
second = b'x' * (35 << 20)
time.sleep(5)
"""
    with host.session(memory="72MiB") as session:
        assert session.run(script).limit == "memory"


@pytest.mark.parametrize("wait", ["time.sleep(0.1)", "pass"])
def test_forks_that_look_alike_count_each(host, wait):
    # Each process is the child of the last. They grow in turn, so most look alike at any time.
    script = f"""
import os, time
end = time.monotonic() + 8
if os.fork() == 0:
    for turn in range(1, 7):
        if turn == 6 or os.fork():
            break
    time.sleep(0.2 * turn)
    block = b'x' * (40 << 20)
    while time.monotonic() < end:
        {wait}
    time.sleep(5)
    os._exit(0)
time.sleep(8)
"""
    with host.session(memory="225MiB", processes=6, seconds=60) as session:
        assert session.run(script).limit == "memory"


@unless_gvisor("a signal can interrupt the child's wait for the pipe")
def test_a_child_that_waits_in_its_parents_memory_does_not_count(host):
    script = waiting_child(seconds=1.5)
    with host.session(memory="128MiB", processes=3) as session:
        assert session.value(script) == 0


def test_a_large_cell_can_start_programs(host):
    script = """
import subprocess
block = b'x' * (90 << 20)
{subprocess.call(["true"]) for _ in range(20)} == {0}
"""
    with host.session(memory="160MiB", processes=2) as session:
        assert session.value(script)
