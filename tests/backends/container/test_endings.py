"""The container ends with its host, and leaves nothing, however the host ends."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.containers import IMAGE
from tests.support.hosts import descendants, eventually, host, living

BUSY = """
import threading
def begun():
    print("begun")
script = "import time; begun(); time.sleep(100)"
session = pool.session(tools=[begun], policy=sandcell.Policy(limits=sandcell.Limits(seconds=100)))
threading.Thread(target=session.run, args=[script], daemon=True).start()
exec(input())
time.sleep(100)
"""
# The fork keeps the container's streams open. It ends with its standard input.
FORK = "os.fork() or (sys.stdin.read(), os._exit(0)); os.kill(os.getpid(), 9)"


def tell(process, statement):
    print(statement, file=process.stdin, flush=True)


def kill_with_the_engines_command(process):
    process.send_signal(signal.SIGSTOP)
    (command,) = (pid for pid, (_, parent) in living().items() if parent == process.pid)
    os.kill(command, signal.SIGKILL)
    process.kill()


ENDINGS = {
    "exit": lambda it: tell(it, "sys.exit()"),
    "exit without clean-up": lambda it: tell(it, "os._exit(1)"),
    "SIGTERM to its group": lambda it: os.killpg(it.pid, signal.SIGTERM),
    "SIGKILL": lambda it: it.kill(),
    "SIGKILL to the engine's command too": kill_with_the_engines_command,
    "SIGKILL with a fork left": lambda it: tell(it, FORK),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_it_ends_with_the_host(podman, ending):
    with host(BUSY, "auto", SANDCELL_IMAGE=IMAGE) as process:
        assert process.stdout.readline() == "begun\n"
        facts = podman.container_of(process.pid)
        inside = {facts["State"]["Pid"], *descendants(facts["State"]["Pid"])}
        (volume,) = (it["Source"] for it in facts["Mounts"])
        assert len(inside) > 3 and os.path.exists(volume)

        ENDINGS[ending](process)
        process.wait(30)
        assert eventually(lambda: not inside & living().keys())
        assert eventually(lambda: not os.path.exists(volume))
        assert eventually(lambda: not podman.containers_of(process.pid))


def test_it_ends_with_a_host_that_is_killed_while_it_starts(podman):
    program = f"import sandcell, time; sandcell.Pool(image={IMAGE!r}); time.sleep(100)"
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        try:
            assert eventually(lambda: podman.containers_of(process.pid))
        finally:
            process.kill()
    assert eventually(lambda: not podman.containers_of(process.pid), 60)


def test_ctrl_c_ends_one_that_never_greets(podman):
    silent = podman.variant("silent", command="exec sleep 100")
    # A shell's background job, as these tests may be, inherits an ignored SIGINT.
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program += f"import sandcell; sandcell.Pool(image={silent!r})"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as process:
        try:
            assert eventually(lambda: podman.containers_of(process.pid))
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert not podman.containers_of(process.pid)


def test_it_outlives_ctrl_c_at_the_terminal_and_the_exit_of_a_fork(podman):
    code = """
        import signal
        session = pool.session()
        session.run("x = 42")
        os.wait() if os.fork() else sys.exit()
        signal.signal(signal.SIGINT, lambda *_: None)
        os.killpg(os.getpid(), signal.SIGINT)
        time.sleep(1)
        print(session.run("x").value)
    """
    with host(code, "auto", SANDCELL_IMAGE=IMAGE) as process:
        assert process.stdout.read() == "42\n"
