"""What differs under gVisor. `make test-gvisor` runs these."""

import contextlib
import ctypes
import subprocess
import sys
import threading

import pytest

import sandcell
from tests.support.hosts import eventually, is_living, naming
from tests.support.machine import GVISOR, MOUNT_NAMESPACES

from .hosts import ORDINARY, SECRET, Host, Kind

pytestmark = [pytest.mark.skipif(not GVISOR, reason="this is not gVisor"), pytest.mark.one_mode]


def test_doctor_says_what_holds():
    out = subprocess.check_output([sys.executable, "-m", "sandcell", "doctor"], text=True)
    in_force, _, rest = out.partition("\nnamespaces: works\n")[2].partition("  missing:\n")
    assert "gVisor's kernel" in in_force
    assert "rollback goes by snapshot" in rest
    assert "briefly:\n    memory, disk (the total), threads, processes\n" in rest
    assert rest.endswith(
        "gVisor has no Landlock. Use the namespaces mode.\n\nauto picks namespaces\n"
    )


@pytest.mark.skipif(MOUNT_NAMESPACES, reason="this version of gVisor lets any user mount")
def test_an_ordinary_user_of_an_older_gvisor_is_told_what_to_change(installation):
    with Host(installation, Kind("auto", ORDINARY)) as host:
        refusal = host.call("start")
    assert refusal["error"] == "IsolationError"
    assert "Upgrade runsc" in refusal["message"]


@pytest.mark.parametrize("failure", ["1 / 0", "import os; os._exit(1)"])
def test_rollback_goes_by_snapshot(pool, failure):
    with pool.session(rollback="error") as session:
        session.run("x = [1]; open('out/a', 'w').write('1'); numbers = (n for n in x)")
        failed = session.run(
            f"x.append(2); open('out/a', 'w').write('2'); {failure}", raise_on_error=False
        )
        assert failed.state == "rolled_back"
        assert "`numbers`" in failed.text
        assert session.run("x, open('out/a').read()").value == ([1], "1")


@pytest.mark.parametrize(
    ("source", "error"), [("-1", "EPERM"), ("os.open('/dev/zero', os.O_RDWR)", "ENODEV")]
)
def test_shared_memory_that_could_not_be_counted_is_refused(host, source, error):
    attempt = f"import mmap; mmap.mmap({source}, 4096)"
    assert host.confined(attempt) == error
    assert host.unconfined(attempt) == "ok"


def test_no_memory_is_hidden_by_ending_the_first_thread(limited):
    script = """
import ctypes, os, threading, time
def grow():
    time.sleep(0.5)
    block = b'x' * 200_000_000
    time.sleep(10)
    os._exit(0)
if os.fork() == 0:
    threading.Thread(target=grow).start()
    ctypes.CDLL(None).pthread_exit(None)
os.waitstatus_to_exitcode(os.wait()[1])
"""
    result = limited(memory="64MiB", processes=1).run(script, raise_on_error=False)
    # A version that still lists the other thread has it measured, and any other has it killed.
    assert (result.error.limit == "memory") if result.error else (result.value == -9)


def test_a_tree_of_forks_past_the_limit_is_killed_whole(limited):
    name, give_name = naming()
    script = f"""
import os, time
{give_name}
first = os.getpid()
for _ in range(4):
    os.fork()
time.sleep(30)
os.getpid() == first or os._exit(0)
"""
    result = limited(processes=4).run(script, raise_on_error=False)
    assert (result.error.limit, result.state) == ("processes", "lost")
    assert eventually(lambda: not is_living(name), 10)


def test_a_cell_is_counted_once_among_many_processes(limited):
    # With a gap in the ids, gVisor lists those after the gap again in each call of a long listing.
    for _ in range(200):
        thread = threading.Thread()
        thread.start()
        thread.join()
    with contextlib.ExitStack() as stack:
        session = limited(processes=1)
        session.run("import subprocess, time; child = subprocess.Popen(['sleep', '200'])")
        for _ in range(80):
            stack.callback(stack.enter_context(subprocess.Popen(["sleep", "200"])).kill)
        assert session.run("time.sleep(0.1); child.poll()").value is None


def test_no_file_is_hidden_beneath_a_mount(session):
    session.run("import os; os.mkdir('/uploads'); held = os.open('/uploads', os.O_RDONLY)")
    session.add_file("a", b"x")
    refusal = session.run("os.mkdir('hidden', dir_fd=held)", raise_on_error=False)
    assert "FileNotFoundError" in refusal.text
    assert session.run("open('uploads/a').read()").value == "x"


def test_a_scripts_files_are_moved_aside_for_a_mount_and_still_count(session):
    session.run("import os; os.makedirs('/uploads/mine'); held = os.open('/uploads', os.O_RDONLY)")
    session.add_file("a", b"x")
    assert session.run("os.listdir('uploads'), os.listdir(held)").value == (["a"], ["mine"])
    deep = "for depth in range(1, 100): os.mkdir('a/' * depth, dir_fd=held)"
    assert session.run(deep, raise_on_error=False).error.limit == "disk"


def test_deep_folders_are_past_the_disk_limit_anywhere(session):
    script = "import os; os.makedirs('/tmp' + '/a' * 100)"
    assert session.run(script, raise_on_error=False).error.limit == "disk"


@contextlib.contextmanager
def memory_disk(folder):
    libc = ctypes.CDLL(None)
    assert libc.mount(b"test", bytes(folder), b"tmpfs", ctypes.c_ulong(0), None) == 0
    try:
        yield
    finally:
        libc.umount2(bytes(folder), 2)


def test_a_file_system_within_a_mount_is_read_only_and_hides_what_it_covers(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    (inner / "covered").write_text(SECRET)
    # A pool with a mount namespace does not see what is mounted after its start.
    with memory_disk(inner), sandcell.Pool() as pool:
        (inner / "file").write_text("x")
        session = pool.session(policy=sandcell.Policy(mounts={"data": tmp_path}))
        assert session.run("import os; os.listdir('data/inner')").value == ["file"]
        refusal = session.run("os.truncate('data/inner/file', 0)", raise_on_error=False)
        assert "Read-only file system" in refusal.text
        assert (inner / "file").read_text() == "x"
