"""A cell that was stopped goes on, even if it was stopped at an awkward moment."""

import os
import signal

import pytest

from sandcell import Limits, Policy
from tests.support.hosts import eventually, living_with_name, naming
from tests.support.machine import unless_gvisor

pytestmark = pytest.mark.local

# The child opens a named pipe before it starts its program. So the fork stays under way, and its
# thread cannot stop, until something opens the other end.
BEGIN_A_FORK = """
import ctypes, errno, os, threading
def spawn():
    libc = ctypes.CDLL(None)
    libc.prctl(15, name.encode())
    actions, arguments = ctypes.create_string_buffer(256), (ctypes.c_char_p * 2)(b"true")
    libc.posix_spawn_file_actions_init(actions)
    libc.posix_spawn_file_actions_addopen(actions, 0, b"pipe", os.O_RDONLY, 0)
    # Under gVisor, a stop and a waking can interrupt the child's wait.
    for _ in range(100):
        if libc.posix_spawnp(None, b"true", actions, None, arguments, None) != errno.EINTR:
            break
os.mkfifo("pipe")
thread = threading.Thread(target=spawn)
thread.start()
wait_for_child()
"""
FINISH_IT = "os.open('pipe', os.O_RDWR); thread.join(); 'done'"


@pytest.fixture
def forking(pool):
    """A session that was stopped in the middle of a fork, at the end of its last run."""
    name, _ = naming()

    def wait_for_child() -> None:
        assert eventually(lambda: living_with_name(name))

    def stop_child() -> None:
        os.kill(*living_with_name(name), signal.SIGSTOP)

    policy = Policy(limits=Limits(processes=1, seconds=30))
    with pool.session(tools=[wait_for_child, stop_child], policy=policy) as session:
        session.run(BEGIN_A_FORK, inputs={"name": name})
        yield session


def test_a_cell_that_cannot_stop_whole_is_woken_all_the_same(forking):
    assert forking.run(FINISH_IT).value == "done"


@unless_gvisor("without a gate, the host does not know that a fork is under way")
def test_a_child_that_misses_the_waking_during_its_fork_is_woken_again(forking):
    # The tool does what Linux does to a child that appears between a stop and a waking.
    assert forking.run(f"stop_child(); {FINISH_IT}").value == "done"
