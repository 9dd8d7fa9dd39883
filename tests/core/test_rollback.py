"""Checkpoints bring back a session's variables, and give a script nothing that it lacked."""

import contextlib
import os
import signal
import time

import pytest

import sandcell
from sandcell import Limits, Policy
from tests.support.hosts import eventually, naming, processes

SEGFAULT = "import ctypes; ctypes.string_at(0)"
CRASHES = {
    "segfault": (SEGFAULT, sandcell.CellLost),
    "exit": ("import os; os._exit(3)", sandcell.CellLost),
    "memory": ("b = [b'x' * 10**7 for _ in range(60)]", sandcell.LimitExceeded),
    "stuck in C": ("sum(range(10**11))", sandcell.LimitExceeded),
}


@pytest.fixture
def opened(pool):
    with contextlib.ExitStack() as stack:

        def open_session(rollback="crash", tools=None, **limits):
            policy = Policy(limits=Limits(**limits))
            return stack.enter_context(pool.session(rollback=rollback, tools=tools, policy=policy))

        yield open_session


def attempt(session, code, **options):
    return session.run(code, raise_on_error=False, **options)


def processes_named(name):
    """The id and state of each living process to which a script of ours gave that name."""
    named = {pid: it.state for pid, it in processes().items() if it.name == name}
    return {pid: state for pid, state in named.items() if state not in "ZX"}


def awake(name):
    return [pid for pid, state in processes_named(name).items() if state != "T"]


def name_cell(session):
    name, rename = naming()
    session.run(rename)
    return name


@pytest.mark.parametrize("crash", CRASHES)
def test_variables_are_as_before_the_run_that_crashed(opened, crash):
    code, error = CRASHES[crash]
    session = opened(memory="200MiB", seconds=2 if crash == "stuck in C" else 60)
    session.run("rows = [1]")
    result = attempt(session, f"rows.append(2); new = 1\n{code}")
    assert (type(result.error), result.state) == (error, "rolled_back")
    assert "Variables are as they were before this script." in result.text
    later = session.run("rows, 'new' in globals()")
    assert (later.value, later.state) == (([1], False), "kept")


def test_it_works_again_and_again_without_repeating_a_call(opened):
    calls = []
    session = opened(tools={"note": calls.append})
    session.run("n = 0")
    for turn in range(10):
        session.run("n += 1")
        for _ in range(2):
            result = attempt(session, f"n += 100; note({turn})\n{SEGFAULT}")
            assert (result.state, [call.outcome for call in result.calls]) == (
                "rolled_back",
                ["ok"],
            )
    assert session.run("n").value == 10
    assert calls == [turn for turn in range(10) for _ in range(2)]


def test_async_tools_output_and_random_carry_on(opened):
    async def double(n: int) -> int:
        return n * 2

    session = opened(tools=[double])
    session.run("import asyncio, random; await double(1); await asyncio.to_thread(int)")
    result = attempt(session, f"print(random.random()); await double(2)\n{SEGFAULT}")
    assert result.state == "rolled_back"
    later = session.run("print(random.random()); await asyncio.gather(double(3), double(4))")
    assert (later.stdout, later.value) == (result.stdout, [6, 8])


def test_a_large_frame_survives(data_pool):
    with data_pool.session(rollback="crash") as session:
        session.run("import numpy, pandas; df = pandas.DataFrame(numpy.ones((6_250_000, 10)))")
        assert attempt(session, f"df.iloc[0, 0] = 5; del df\n{SEGFAULT}").state == "rolled_back"
        assert session.run("df.iloc[0, 0], int(df.memory_usage(index=False).sum())").value == (
            1,
            500_000_000,
        )


def test_an_exception_keeps_variables_unless_asked_otherwise(opened):
    for rollback, state, x in (("crash", "kept", 2), ("error", "rolled_back", 1)):
        session = opened(rollback)
        session.run("x = 1")
        assert attempt(session, "x = 2; 1 / 0").state == state
        # The next checkpoint has whatever that left.
        assert attempt(session, SEGFAULT).state == "rolled_back"
        assert session.run("x").value == x


def test_a_rejected_run_is_rolled_back_with_its_files(opened):
    session = opened("error")
    session.run("x = 1; open('out/a', 'w').write('1')")
    script = "x = 2; open('out/a', 'w').write('2'); open('scratch', 'w').write('2')"
    assert attempt(session, script, verify=lambda _: False).state == "rolled_back"
    assert session.run("x, open('out/a').read(), open('scratch').read()").value == (1, "1", "2")


def test_the_first_run_rolls_back_to_nothing(opened):
    session = opened("error", tools={"one": lambda: 1})
    assert attempt(session, "x = 1; 1 / 0").state == "rolled_back"
    assert session.run("'x' in globals(), one()").value == (False, 1)


def test_a_session_forks_again_once_its_threads_have_ended(opened):
    thread = "import threading; stop = threading.Event(); t = threading.Thread(target=stop.wait)"
    session = opened("error")
    session.run("x = 1")
    session.run(f"{thread}; t.start(); x = 2")
    session.run("stop.set(); t.join()")
    assert attempt(session, f"x = 3; {SEGFAULT}").state == "rolled_back"
    # A thread cannot be saved, so only a fork could have kept this one.
    assert session.run("x, t.is_alive()").value == (2, False)
    session.run(f"{thread}; t.start()")
    assert attempt(session, f"x = 4; {SEGFAULT}").state == "rolled_back"
    assert session.run("x, 't' in globals()").value == (2, False)


def test_a_checkpoint_is_stopped_alone_and_gone_at_the_end(opened):
    def look():
        seen.append(eventually(lambda: len(awake(name)) == 1 and len(processes_named(name)) == 2))

    seen = []
    session = opened(processes=1, tools={"look": look})
    name = name_cell(session)
    for _ in range(5):
        session.run("import os; os.system('true'); look()")
        assert eventually(lambda: list(processes_named(name).values()) == ["T", "T"])
    assert seen == [True] * 5
    session.close()
    assert eventually(lambda: not processes_named(name))


def test_a_cell_killed_between_runs_loses_nothing(opened):
    def find_cell():
        assert eventually(lambda: len(awake(name)) == 1)
        return awake(name)[0]

    session = opened(tools=[find_cell])
    name = name_cell(session)
    cell = session.run("x = 1; find_cell()").value
    assert eventually(lambda: list(processes_named(name).values()) == ["T", "T"])
    os.kill(cell, signal.SIGKILL)
    assert eventually(lambda: cell not in processes())
    time.sleep(0.3)
    result = session.run("x")
    assert (result.value, result.state) == (1, "kept")


def test_a_checkpoint_gives_a_script_no_process(opened):
    session = opened()
    session.run("import os")
    with pytest.raises(sandcell.LimitExceeded) as caught:
        session.run("os.fork() or os._exit(0)")
    assert caught.value.limit == "processes"


def test_a_script_that_takes_the_checkpoints_fork_for_itself_loses_it(opened):
    name = os.urandom(6).hex()
    # The hook runs once the script has ended, in place of the code that makes a checkpoint.
    theft = f"""
import ctypes, os, sys, time
def steal(frame, event, function):
    if event == 'c_call' and function.__name__ == 'next_run':
        sys.setprofile(None)
        for _ in range(2000):
            try:
                if os.fork() == 0:
                    ctypes.CDLL(None).prctl(15, b'{name}')
                    time.sleep(30)
                    os._exit(0)
                time.sleep(0.8)
                return
            except OSError:
                time.sleep(0.005)
sys.setprofile(steal)
"""
    session = opened(tools={"thieves": lambda: len(awake(name))})
    session.run(theft)
    assert eventually(lambda: processes_named(name))
    assert session.run("import time; time.sleep(0.2); thieves()").value == 0
    assert eventually(lambda: not processes_named(name))


def test_what_a_checkpoint_holds_counts_as_memory(opened):
    def is_alone():
        return eventually(lambda: len(processes_named(name)) == 1, seconds=10)

    session = opened(memory="300MiB", tools=[is_alone])
    name = name_cell(session)
    session.run("a = b'a' * (200 << 20)")
    result = attempt(session, f"del a; b = b'b' * (200 << 20); print(is_alone()); {SEGFAULT}")
    assert (result.stdout, result.state) == ("True\n", "lost")
    assert "memory" in result.text


@pytest.mark.local
def test_a_script_that_fits_without_its_checkpoint_runs_and_is_told(opened):
    session = opened(memory="128MiB")
    session.run("import time; rows = [str(i) * 6 for i in range(850_000)]")
    for _ in range(2):
        result = session.run("n = sum(map(len, rows)); time.sleep(0.3)")
        assert "this script ran without a checkpoint" in result.text
    assert attempt(session, SEGFAULT).state == "rolled_back"
    assert "checkpoint" not in session.run("len(rows)").text


def test_a_script_that_runs_away_keeps_its_checkpoint_beside_large_variables(opened):
    session = opened(memory="200MiB")
    session.run("a = b'a' * (120 << 20); rows = [str(i) for i in range(100_000)]")
    result = attempt(session, "sum(map(len, rows)); b = [b'x' * 10**6 for _ in range(600)]")
    assert (result.error.limit, result.state) == ("memory", "rolled_back")


@pytest.mark.local
def test_the_templates_pages_do_not_count_against_a_session_with_a_checkpoint(data_pool):
    policy = Policy(limits=Limits(memory="48MiB"))
    with data_pool.session(rollback="crash", policy=policy) as session:
        session.run("import time; kept = []")
        for _ in range(10):
            result = session.run("kept.append(b'1' * (4 << 20)); time.sleep(0.02)")
            assert "checkpoint" not in result.text


def test_a_full_disk_is_not_rolled_back_into(opened):
    session = opened(disk="1MiB")
    session.run("x = 1")
    result = attempt(session, "for n in range(4): open(str(n), 'wb').write(bytes(1 << 19))")
    assert (result.error.limit, result.state) == ("disk", "lost")


async def test_an_async_session_rolls_back(async_pool):
    async with async_pool.session(rollback="crash") as session:
        await session.run("x = 1")
        result = await session.run(f"x = 2\n{SEGFAULT}", raise_on_error=False)
        assert (result.state, (await session.run("x")).value) == ("rolled_back", 1)


def test_a_wrong_setting_is_named(pool):
    with pytest.raises(sandcell.UsageError, match="rollback must be None, 'crash' or 'error'"):
        pool.session(rollback=True)


@pytest.mark.parametrize("end", ["1/0", SEGFAULT])
def test_an_open_file_is_read_on_from_where_it_was(opened, end):
    session = opened("error")
    session.run("open('rows', 'w').write('row\\n' * 50000); file = open('rows'); next(file)")
    session.run("for _ in range(9999): next(file)")
    for _ in range(2):
        assert attempt(session, f"file.read(); {end}").state == "rolled_back"
    assert session.run("sum(1 for _ in file)").value == 40000


def test_a_checkpoint_that_came_too_late_is_not_held_against_the_next_script(pool):
    stall_forks = """
import ctypes
libc = ctypes.CDLL(None)
libc["__register_atfork"](None, None, libc.pause, None)
"""
    with pool.session(rollback="crash") as session:
        session.run(stall_forks)
        for _ in range(2):
            assert session.run("import time; time.sleep(0.1); 1").value == 1
