"""`Limits.threads`."""

import pytest

import sandcell
from tests.support.machine import unless_gvisor

exact = unless_gvisor("the limit is sampled, and a cell past it is killed")

PRELUDE = """
import threading
release = threading.Event()
def start(target=release.wait):
    thread = threading.Thread(target=target)
    thread.start()
    return thread
"""


@pytest.mark.parametrize("most", [0, 1, 8])
@exact
def test_the_thread_after_the_last_is_refused(limited, most):
    session = limited(threads=most)
    session.run(PRELUDE + f"threads = [start() for _ in range({most})]")
    with pytest.raises(sandcell.LimitExceeded, match=r"Limits\.threads") as caught:
        session.run("start()")
    assert (caught.value.limit, caught.value.result.state) == ("threads", "kept")
    assert session.run("threading.active_count()").value == most + 1


@exact
def test_a_script_that_catches_the_refusal_gets_no_thread_and_a_note(limited):
    script = """
import ctypes
libc, handle = ctypes.CDLL(None), ctypes.c_ulong()
[libc.pthread_create(ctypes.byref(handle), None, libc.pause, None) for _ in range(20)]
"""
    result = limited(threads=4).run(script)
    assert result.value == [0] * 4 + [11] * 16
    assert "refused: Limits.threads is 4" in result.text


@exact
def test_a_thread_that_was_joined_makes_room_at_once(limited):
    result = limited(threads=1).run(PRELUDE + "for n in range(200): start(int).join()\nn")
    assert result.text == "Value:\n199"


@exact
def test_threads_that_race_for_the_last_places_get_exactly_those(limited):
    script = """
barrier, started = threading.Barrier(7), []
def race():
    barrier.wait()
    for _ in range(4):
        try:
            started.append(start())
        except RuntimeError:
            pass
    barrier.wait()
    release.wait()
for _ in range(6):
    start(race)
barrier.wait()
barrier.wait()
len(started)
"""
    for _ in range(3):
        assert limited(threads=16).run(PRELUDE + script).value == 10


def test_a_thread_pool_that_is_too_large_names_the_limit(limited):
    script = """
import time
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(8) as pool:
    list(pool.map(time.sleep, [1] * 8))
"""
    assert limited(threads=2).run(script, raise_on_error=False).error.limit == "threads"


@exact
def test_a_childs_threads_count_too(limited):
    script = """
import os
start(); start()
if os.fork() == 0:
    count = 0
    try:
        for _ in range(8):
            start()
            count += 1
    finally:
        os._exit(count)
os.waitstatus_to_exitcode(os.wait()[1])
"""
    assert limited(threads=5, processes=1).run(PRELUDE + script).value == 3


def test_an_error_that_only_mentions_threads_stays_the_scripts_own(session):
    with pytest.raises(sandcell.ScriptError, match="can't start new thread"):
        session.run('raise RuntimeError("can\'t start new thread")')
