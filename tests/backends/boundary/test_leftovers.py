"""A session leaves nothing for a later one."""

import ctypes
import os
import random
from pathlib import Path

import pytest

from tests.support.hosts import wait_until
from tests.support.machine import GVISOR

libc = ctypes.CDLL(None)


def test_a_later_session_finds_none_of_an_earlier_ones_files_or_state(host):
    places = "[f'{it}/left' for it in ('.', 'out', '/tmp', '/dev/shm', os.environ['HOME'])]"
    look = f"import json, os\n[*map(os.path.exists, {places}), hasattr(json, 'left')]"
    with host.session() as first:
        first.value(f"import json, os\njson.left = [open(it, 'w').close() for it in {places}]")
        assert first.value(look) == [True] * 6
        pid, work = first.pid(), first.value("os.getcwd()")

    with host.session() as later:
        assert later.value(look) == [False] * 6
    wait_until(lambda: pid not in host.family() and not os.path.exists(work))


@pytest.mark.parametrize("folder", ["/dev/shm", "/tmp"])
def test_nothing_is_left_in_the_hosts_shared_folders(host, folder):
    if GVISOR:
        # This is the sandbox's own folder, which `runsc do` may close to ordinary users.
        os.chmod(folder, 0o1777)
    path = Path(folder, f"sandcell-test-{os.urandom(8).hex()}")
    attempt = "c.creat(path, 0o600)"
    try:
        assert host.confined(attempt, path=path) == host.by_mode("ok", "EACCES")
        assert not path.exists()
        assert host.unconfined(attempt, path=path) == "ok"
        assert path.exists()
    finally:
        path.unlink(missing_ok=True)


# How each is made, found and removed.
IPC = {
    "memory": ("c.shmget(key, 1, 0o3600)", lambda key: libc.shmget(key, 0, 0), libc.shmctl),
    "queue": ("c.msgget(key, 0o3600)", lambda key: libc.msgget(key, 0), libc.msgctl),
    "semaphore": ("c.semget(key, 1, 0o3600)", lambda key: libc.semget(key, 0, 0), libc.semctl),
}


@pytest.mark.parametrize("kind", IPC)
def test_no_system_v_object_can_be_made(host, kind):
    attempt, find, control = IPC[kind]
    key = next(key for key in random.sample(range(1, 2**31), 9) if find(key) == -1)
    try:
        assert host.confined(attempt, key=key) == "ENOSYS"
        assert find(key) == -1
        assert host.unconfined(attempt, key=key) == "ok"
    finally:
        if (made := find(key)) != -1:
            control(made, 0, 0)


@pytest.mark.parametrize(
    "attempt",
    [
        # Both undo themselves: the keyring is the process's own, and ends with it.
        "syscall(248, 217, 'user', name, 'x', 1, -2)  # add_key",
        "c.mq_open(f'/{name}', os.O_CREAT, 0o600, None); c.mq_unlink(f'/{name}')",
    ],
    ids=["key", "queue"],
)
def test_no_key_or_message_queue_can_be_made(host, attempt):
    name = f"sandcell-test-{os.urandom(8).hex()}"
    assert host.confined(attempt, name=name) == "ENOSYS"
    if (control := host.unconfined(attempt, name=name)) in ("EPERM", "ENOSYS", "EACCES"):
        pytest.skip("no process here may")
    assert control == "ok"
