"""`Limits.memory`. Every script is bounded, so a limit that does not hold only fails its test."""

import pytest

import sandcell
from tests.backends.scripts import waiting_child
from tests.support.machine import GVISOR, unless_gvisor

MAP = """
import ctypes, mmap
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
def filled(size):
    flags = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS
    address = libc.mmap(None, ctypes.c_size_t(size), 3, flags, -1, ctypes.c_long(0))
    ctypes.memset(address, 1, size)
    return address
"""

HOGS = {
    "in blocks": "blocks = [b'x' * 10_000_000 for _ in range(40)]",
    "while catching everything": """
blocks = []
for _ in range(40):
    try:
        blocks.append(b'x' * 10_000_000)
    except BaseException:
        pass
""",
    "in a thread": """
import threading
blocks = []
thread = threading.Thread(target=lambda: blocks.append(b'x' * 200_000_000))
thread.start()
thread.join()
""",
    "in one shared mapping": "import mmap; mmap.mmap(-1, 200 << 20)",
    "in many shared mappings": MAP + "kept = [filled(16 << 20) for _ in range(16)]",
    "in shared pages that are no longer resident": MAP
    + """
for _ in range(16):
    libc.madvise(ctypes.c_void_p(filled(16 << 20)), 16 << 20, mmap.MADV_DONTNEED)
""",
    "in shared mappings that are mostly unmapped": MAP
    + """
for _ in range(200):
    libc.munmap(ctypes.c_void_p(filled(1 << 20) + mmap.PAGESIZE), (1 << 20) - mmap.PAGESIZE)
""",
    "in private copies of a file": """
import mmap
file = open('a', 'wb+', buffering=0)
file.write(block := b'x' * (8 << 20))
copies = [mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) for _ in range(24)]
for copy in copies:
    copy.write(block)
""",
    "spread over processes": """
import os, time
for _ in range(4):
    ready, tell = os.pipe()
    if os.fork() == 0:
        block = b'x' * (30 << 20)
        os.write(tell, b'!')
        time.sleep(20)
        os._exit(0)
    os.read(ready, 1)
""",
    "after the first thread has ended": """
import ctypes, threading, time
def grow():
    time.sleep(0.1)
    block = b'x' * 200_000_000
    time.sleep(20)
threading.Thread(target=grow).start()
ctypes.CDLL(None).pthread_exit(None)
""",
}
if GVISOR:
    # These end in other ways there, as boundary/test_gvisor.py shows.
    del HOGS["after the first thread has ended"]
    HOGS = {how: script for how, script in HOGS.items() if "shared" not in how}


@pytest.mark.parametrize("how", HOGS)
def test_memory_past_the_limit_ends_the_run_and_not_the_session(limited, how):
    session = limited(memory="64MiB", processes=4, seconds=20)
    with pytest.raises(sandcell.LimitExceeded, match=r"64 MiB memory limit") as caught:
        session.run(HOGS[how])
    assert caught.value.limit == "memory"
    assert session.run("1 + 1").value == 2


def test_a_memory_kill_loses_that_sessions_variables_alone(limited, session):
    session.run("x = 1")
    hog = limited(memory="64MiB")
    hog.run("x = 1")
    assert hog.run(HOGS["in blocks"], raise_on_error=False).state == "lost"
    assert hog.run("'x' in globals()").value is False
    assert session.run("x").value == 1


def test_memory_adds_up_across_runs(limited):
    session = limited(memory="64MiB")
    session.run("first = b'x' * (48 << 20)")
    assert session.run("second = b'y' * (48 << 20)", raise_on_error=False).error.limit == "memory"


def test_an_allocation_that_the_kernel_refuses_keeps_the_variables(session):
    result = session.run("x = 1; bytearray(1 << 60)", raise_on_error=False)
    assert (result.error.limit, result.state) == ("memory", "kept")


def test_reserved_memory_is_free_until_it_is_touched(limited):
    script = """
import mmap, time
reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
reserved[0] = 1
time.sleep(0.05)
len(reserved)
"""
    assert limited(memory="64MiB").run(script).value == 1 << 30


@unless_gvisor("anonymous shared memory is refused")
def test_freed_memory_no_longer_counts(limited):
    script = """
import mmap, time
for _ in range(20):
    with mmap.mmap(-1, 24 << 20) as shared:
        shared[0] = 1
    len(b'x' * (24 << 20))
small = [mmap.mmap(-1, 4096) for _ in range(8)]
time.sleep(0.05)
len(small)
"""
    assert limited(memory="64MiB").run(script).value == 8


@unless_gvisor("they count once for each fork")
def test_pages_that_forks_share_count_once(limited):
    script = """
import os, time
block = b'x' * (60 << 20)
hold, release = os.pipe()
for _ in range(4):
    if os.fork() == 0:
        os.read(hold, 1)
        os._exit(0)
time.sleep(0.2)  # Memory is sampled, so all five must live for a while.
os.write(release, bytes(4))
[os.wait()[1] for _ in range(4)]
"""
    assert limited(memory="128MiB", processes=4).run(script).value == [0] * 4


@unless_gvisor("a signal can interrupt the child's wait for the pipe")
def test_a_child_that_borrows_its_parents_memory_until_exec_does_not_double_it(limited):
    script = waiting_child(seconds=0.3)
    assert limited(memory="128MiB", processes=3).run(script).value == 0


def test_the_templates_memory_is_not_the_sessions(data_pool):
    policy = sandcell.Policy(limits=sandcell.Limits(memory="24MiB"))
    with data_pool.session(policy=policy) as session:
        assert session.run("import pandas; pandas.Series([1, 2]).sum()").value == 3


def test_growing_memory_and_starting_threads_never_trips_the_filter(session):
    script = """
import os, threading
block = bytearray()
for _ in range(200):
    block += bytes(500_000)
    thread = threading.Thread(target=os.urandom, args=[16])
    thread.start()
    thread.join()
len(block)
"""
    assert session.run(script).value == 100_000_000
