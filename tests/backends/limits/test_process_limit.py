"""`Limits.processes`, and what holds for the processes that it allows."""

import contextlib
import uuid
from pathlib import Path

import pytest

import sandcell
from tests.support.hosts import eventually, processes
from tests.support.machine import unless_gvisor

exact = unless_gvisor("the limit is sampled, and a cell past it is killed")

WAYS = {
    "fork": ("import os\nif os.fork() == 0: os._exit(3)\nos.wait()[1] >> 8", 3),
    "subprocess": ("import subprocess; subprocess.check_output(['echo', 'a'])", b"a\n"),
    "python": (
        "import subprocess, sys; subprocess.check_output([sys.executable, '-c', 'print(1)'])",
        b"1\n",
    ),
    "system": ("import os; os.system('exit 3')", 3 << 8),
    "pipeline": ("import os; os.popen('echo a | tr a b | cat').read()", "b\n"),
    "asyncio": (
        "import asyncio; await (await asyncio.create_subprocess_shell('exit 3')).wait()",
        3,
    ),
    "executor": (
        "from concurrent.futures import ProcessPoolExecutor\n"
        "list(ProcessPoolExecutor(2).map(abs, [-1, -2]))",
        [1, 2],
    ),
    "pool": (
        """
import multiprocessing
def double(n):
    return 2 * n
with multiprocessing.Pool(2) as pool:
    doubled = pool.map(double, [1, 2])
doubled
""",
        [2, 4],
    ),
    "queue": (
        """
import multiprocessing
queue = multiprocessing.get_context("spawn").Queue()
multiprocessing.Process(target=queue.put, args=["a"]).start()
queue.get()
""",
        "a",
    ),
    "shared value": (
        """
import multiprocessing
number = multiprocessing.Value("i", 0)
child = multiprocessing.Process(target=setattr, args=[number, "value", 7])
child.start()
child.join()
number.value
""",
        7,
    ),
    "shared memory": (
        """
from multiprocessing import Process, shared_memory
block = shared_memory.SharedMemory(create=True, size=16)
def write(name):
    other = shared_memory.SharedMemory(name)
    other.buf[0] = 7
child = Process(target=write, args=[block.name])
child.start()
child.join()
block.unlink()
block.buf[0]
""",
        7,
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_allowed_processes_work_quietly(limited, way):
    script, expected = WAYS[way]
    assert limited(processes=4).run(script).text == f"Value:\n{expected!r}"


# Pools of workers need no process, since they can do their jobs serially.
@pytest.mark.parametrize("way", [it for it in WAYS if it not in ("executor", "pool")])
@exact
def test_by_default_a_process_is_refused_by_name(session, way):
    with pytest.raises(sandcell.LimitExceeded, match=r"Limits\.processes") as caught:
        session.run(WAYS[way][0])
    assert (caught.value.limit, caught.value.result.state) == ("processes", "kept")


@exact
def test_the_process_after_the_last_is_refused(limited):
    session = limited(processes=3)
    script = """
import subprocess
children = []
for _ in range(20):
    children.append(subprocess.Popen(["sleep", "30"]))
"""
    assert session.run(script, raise_on_error=False).error.limit == "processes"
    # Three had started, and they end with the run that failed.
    assert session.run("[child.wait(20) for child in children]").value == [-9] * 3


@exact
def test_a_process_that_was_waited_for_makes_room_at_once(limited):
    script = "import subprocess; sum(subprocess.call('true') for _ in range(100))"
    assert limited(processes=1).run(script).text == "Value:\n0"


@exact
def test_a_tree_of_forks_stops_at_the_limit(limited):
    script = """
import os, time
first, (reports, report) = os.getpid(), os.pipe()
for _ in range(6):
    try:
        os.fork()
    except OSError:
        pass
if os.getpid() != first:
    os.write(report, b"!")
    os.close(report)
    time.sleep(30)
    os._exit(0)
os.close(report)
len(open(reports, "rb").read())
"""
    assert limited(processes=10).run(script).value == 10


@exact
def test_orphans_count(limited):
    script = """
import subprocess
for started in range(20):
    subprocess.run("sleep 30 &", shell=True, check=True)
"""
    session = limited(processes=4)
    assert session.run(script, raise_on_error=False).error.limit == "processes"
    assert session.run("started").value == 3


@unless_gvisor("no start waits for the host")
def test_a_shell_can_fork_while_its_children_end(limited):
    script = """
import subprocess
sum(subprocess.call(["sh", "-c", "true | true | true | cat | cat"]) != 0 for _ in range(100))
"""
    assert limited(processes=16).run(script).text == "Value:\n0"


def test_a_child_is_confined_like_the_cell(limited, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hidden")
    script = "import subprocess; subprocess.getstatusoutput(f'cat {path}')"
    status, output = limited(processes=2).run(script, inputs={"path": str(secret)}).value
    assert status == 1
    assert output.endswith(("Permission denied", "No such file or directory"))
    allowed = limited(processes=2, mounts={"data": tmp_path})
    assert allowed.run(script, inputs={"path": "data/secret"}).value == (0, "hidden")


def states(marker):
    """The state of each process that has `marker` as an argument."""
    found = []
    for pid, process in processes().items():
        with contextlib.suppress(OSError):
            if marker.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                found.append(process.state)
    return found


@pytest.fixture
def marker():
    """A number of seconds by which a test knows its own `sleep`."""
    return f"60.{uuid.uuid4().int % 10**12}"


def test_children_are_stopped_between_runs_and_end_with_the_session(limited, marker):
    session = limited(
        processes=1, tools={"look": lambda: eventually(lambda: states(marker) == ["S"])}
    )
    start = f"import subprocess; subprocess.Popen(['sleep', '{marker}'], start_new_session=True)"
    assert session.run(f"{start}; look()").value
    assert eventually(lambda: states(marker) == ["T"])
    assert session.run("look()").value
    session.close()
    assert eventually(lambda: not states(marker))


def test_a_timeout_leaves_no_child(limited, marker):
    session = limited(processes=3, seconds=2)
    shell = f"sleep {marker} & sleep {marker} & echo started; wait"
    result = session.run(f"import os; x = 1; os.system({shell!r})", raise_on_error=False)
    assert (result.error.limit, result.stdout) == ("seconds", "started\n")
    assert eventually(lambda: not states(marker))
    assert session.run("x, os.system('sleep 0.5 | sleep 0.5')").value == (1, 0)
