"""A run that cannot be rolled back says why, as far as its back end can know."""

import contextlib
import os
import select
import signal
import subprocess
import sys

import pytest

import sandcell
from sandcell import Limits, Policy
from tests.support.servers import serving

FILL_DISK = "for n in range(4): open(str(n), 'wb').write(bytes(1 << 19))"
DISK = "it was given up, because it shared the files that were past the disk limit"
LATE = "the cell did not make it in time, perhaps because of a hook that a script installed"
# Stalls the cell once, just before it would make its checkpoint, until the host has given up.
STALL = """
import sys, time
def stall(frame, event, function):
    if event == 'c_call' and function.__name__ == 'next_run':
        sys.setprofile(None)
        time.sleep(3)
sys.setprofile(stall)
"""
SPIN = STALL.replace("time.sleep(3)", "while time.process_time() < 2: pass")


@pytest.fixture(scope="module")
def local():
    with sandcell.Pool(isolation="landlock") as pool:
        yield pool


@pytest.fixture(scope="module")
def remote():
    with serving() as server, server.pool() as pool:
        yield pool


def reason(pool, first, second, tools=None):
    policy = Policy(limits=Limits(disk="1MiB"))
    with pool.session(rollback="error", policy=policy, tools=tools) as session:
        session.run(first)
        text = session.run(second, raise_on_error=False).text
    return text.partition("There was no checkpoint to roll back to; ")[2].partition(". ")[0]


@pytest.mark.parametrize(
    ("first", "second", "why"),
    [
        ("x = 1", FILL_DISK, DISK),
        (STALL, "1 / 0", LATE),
        (SPIN, "1 / 0", LATE),
    ],
    ids=["disk", "asleep", "spinning"],
)
def test_a_local_cell_gives_the_reason(local, first, second, why):
    assert reason(local, first, second) == why


def test_a_checkpoint_that_died_is_not_blamed_on_threads(local):
    def kill_checkpoint(cell):
        with open(f"/proc/{cell}/task/{cell}/children") as children:
            [checkpoint] = map(int, children.read().split())
        with open(os.pidfd_open(checkpoint)) as ended:
            os.kill(checkpoint, signal.SIGKILL)
            assert select.select([ended], [], [], 30)[0]

    script = "kill_checkpoint(os.getpid()); 1 / 0"
    assert reason(local, "import os", script, [kill_checkpoint]) == "its process had ended"


def test_a_cell_that_dies_just_before_its_checkpoint_is_replaced(tmp_path):
    """The store is locked, so the cell dies while its run is being recorded."""

    def kill_soon(cell):
        code = f"""
import os, sqlite3, time
store = sqlite3.connect({str(tmp_path / "runs.db")!r})
store.execute("begin immediate")
print(flush=True)
time.sleep(0.5)
os.kill({cell}, 9)
time.sleep(0.5)"""
        other = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
        stack.enter_context(other).stdout.readline()

    with (
        contextlib.ExitStack() as stack,
        sandcell.Pool(isolation="landlock", store=tmp_path / "runs.db") as pool,
        pool.session(rollback="crash", tools=[kill_soon]) as session,
    ):
        session.run("import os; kill_soon(os.getpid())", raise_on_error=False)
        assert session.run("'os' in globals()").value is False


@pytest.mark.parametrize(
    ("first", "second", "why"),
    [
        (
            STALL,
            "1 / 0",
            "the server does not say why, but often other threads or processes were alive, "
            "or memory was short",
        ),
        ("x = 1", FILL_DISK, DISK),
    ],
    ids=["late", "disk"],
)
def test_a_remote_cell_gives_only_a_reason_that_it_knows(remote, first, second, why):
    assert reason(remote, first, second) == why


def test_a_lost_connection_is_not_blamed_on_threads():
    with serving() as server, server.pool() as pool:
        tools = {"kill_server": lambda: server.process.kill()}
        why = reason(pool, "import time", "kill_server(); time.sleep(30)", tools)
    assert why == "the connection to the server was lost"
