"""A cell cannot signal, trace or inspect a process outside it, and has no privileges."""

import contextlib
import os
import re
import resource
from pathlib import Path

import pytest

from tests.support.hosts import wait_until
from tests.support.machine import GVISOR

from .hosts import stat_of

# No process here handles SIGURG, and by default it does nothing.
SIGNALS = {
    "c.kill(pid, 0)": "ESRCH ESRCH",
    "c.kill(pid, 23)": "ESRCH ESRCH",
    "c.kill(-group, 0)": "ESRCH ESRCH",
    "syscall(200, 130, pid, 0)  # tkill": "ESRCH ESRCH",
    "syscall(234, 131, pid, pid, 0)  # tgkill": "ESRCH ESRCH",
    "c.sigqueue(pid, 0, None)": "ENOSYS ENOSYS",
    "syscall(434, 434, pid, 0)  # pidfd_open": "ENOSYS ENOSYS",
    "c.fcntl(os.pipe()[0], 8, pid)  # F_SETOWN": "EINVAL EINVAL",
}
TRACING = {
    "syscall(101, 117, 0x4206, pid, 0, 0)  # PTRACE_SEIZE, which stops nothing": "ENOSYS ENOSYS",
    "syscall(310, 270, pid, 0, 0, 0, 0, 0)  # process_vm_readv": "ENOSYS ENOSYS",
    "c.open(f'/proc/{pid}/mem', os.O_RDONLY)": "ENOENT EACCES",
}
INSPECTING = {
    "c.open(f'/proc/{pid}/status', os.O_RDONLY)": "ENOENT EACCES",
    "c.open(f'/proc/{pid}/fd', os.O_RDONLY)": "ENOENT EACCES",
    "c.readlink(f'/proc/{pid}/cwd', bytes(99), 99)": "ENOENT EACCES",
    "c.readlink(f'/proc/{pid}/fd/1', bytes(99), 99)": "ENOENT EACCES",
    "c.open(f'/proc/{pid}/fd/1', os.O_PATH)": "ENOENT EACCES",
    "c.prlimit(pid, 7, None, bytes(16))": "ESRCH ESRCH",
    "c.getpgid(pid)": "ESRCH ESRCH",
    "os.sched_getaffinity(pid)": "ESRCH ESRCH",
    "os.sched_setaffinity(pid, cores)": "ESRCH ESRCH",
    "os.setpriority(os.PRIO_PROCESS, pid, nice)": "ENOSYS ENOSYS",
    "c.clock_gettime(~pid << 3 | 2, bytes(16))": "EINVAL EINVAL",
}


@pytest.fixture(params=["host", "keeper", "template", "cell"])
def target(request, host):
    with host.session() as other:
        pids = {
            "host": lambda: host.pid,
            "keeper": lambda: host.find("sandcell-keeper"),
            "template": lambda: host.find("sandcell-templ"),
            "cell": other.pid,
        }
        pid = pids[request.param]()
        before = condition(pid)
        yield {
            "pid": pid,
            "group": int(stat_of(pid)[2]),
            "cores": os.sched_getaffinity(pid),
            "nice": os.getpriority(os.PRIO_PROCESS, pid),
        }
        assert condition(pid) == before
        assert other.value("1 + 1") == 2


def condition(pid):
    if GVISOR:
        return status_of(pid)["TracerPid"], resource.prlimit(pid, resource.RLIMIT_NOFILE)
    return status_of(pid)["TracerPid"], Path(f"/proc/{pid}/limits").read_text()


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def assert_denied(host, attempts, target, control=None):
    if GVISOR:
        # It may lack these calls, and then no control could succeed.
        attempts = {k: v for k, v in attempts.items() if not k.endswith(("pidfd_open", "_readv"))}
    with host.session() as session:
        found = {attempt: session.attempt(attempt, **target) for attempt in attempts}
    assert found == {attempt: host.by_mode(*it.split()) for attempt, it in attempts.items()}
    controls = {attempt: host.unconfined(attempt, **control or target) for attempt in attempts}
    assert controls == dict.fromkeys(attempts, "ok")


def test_no_process_outside_can_be_signalled(host, target):
    assert_denied(host, SIGNALS, target)


def test_no_process_outside_can_be_traced(host, target):
    # Yama would stop the control too, except on the host, which allows it.
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    assert_denied(host, TRACING, target, {"pid": host.pid} if yama.exists() else None)


def test_no_process_outside_can_be_inspected_or_adjusted(host, target):
    assert_denied(host, INSPECTING, target)


def test_a_cell_can_signal_its_own_processes(host):
    attempt = """
import subprocess
child = subprocess.Popen(["sleep", "20"])
child.terminate()
assert child.wait() == -15
"""
    assert host.confined(attempt) == "ok"


def test_a_cell_and_what_it_runs_have_no_capabilities(host):
    with host.session(processes=1) as session:
        cell = session.pid()
        session.value("import subprocess; child = subprocess.Popen(['sleep', '20'])")
        wait_until(lambda: "sleep" in host.family().values())
        child = host.find("sleep")
        for status in map(status_of, (cell, child)):
            if GVISOR:
                # It has no ambient capabilities, and no program gains privileges there.
                status = {"CapAmb": "0", "NoNewPrivs": "1"} | status
            assert {int(status[f"Cap{it}"], 16) for it in ("Inh", "Prm", "Eff", "Amb")} == {0}
            assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_root_in_a_cell_is_bound_by_a_files_mode(host):
    if host.kind.uid != 0:
        pytest.skip("only root could pass over it")
    folder = host.folder({"closed": "x"})
    (folder / "closed").chmod(0)
    attempt = "c.open(f'{folder}/closed', os.O_RDONLY)"
    assert host.confined(attempt, {"data": folder}, folder="data") == "EACCES"
    assert host.unconfined(attempt, folder=folder) == "ok"


def test_a_cell_cannot_make_namespaces_to_gain_capabilities_in(host):
    attempts = {
        "c.unshare(0x10000000)": "ENOSYS",
        "os.waitpid(syscall(56, 220, 0x10000011, 0, 0, 0, 0) or os._exit(0), 0)": "EPERM",
    }
    for attempt, expected in attempts.items():
        assert host.confined(attempt) == expected
        if host.mode == "namespaces":
            assert host.unconfined(attempt) == "ok"


def test_a_cell_inherits_no_descriptor_of_the_host_or_the_pool(host):
    def files(pid):
        found = {}
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                # Under gVisor, the host sees a cell's root as a folder.
                found[int(link.name)] = re.sub(r".*/roots/\d+/root", "", os.readlink(link))
        return found

    with host.session() as session, host.session() as other:
        session.run("import asyncio\nawait asyncio.sleep(0)")
        held = files(session.pid())
        others = [host.pid, host.find("sandcell-keeper"), host.find("sandcell-templ"), other.pid()]
        sockets = {file for pid in others for file in files(pid).values() if "socket" in file}

    assert f"{host.cwd}/secret" in files(host.pid).values()
    assert held.pop(0) == "/dev/null"
    assert [held.pop(1)[:5], held.pop(2)[:5]] == host.by_mode(["/dev/"] * 2, ["pipe:"] * 2)
    # The channel, and the pair that wakes the event loop.
    assert [file[:7] for file in held.values()] == ["socket:"] * 3
    assert sockets.isdisjoint(held.values())
