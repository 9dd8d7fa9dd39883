"""A host that is suspended, or whose event loop is held up by something else."""

import asyncio
import signal
import time
from pathlib import Path

import pytest

from sandcell import Limits, Policy
from tests.support.hosts import eventually, host, living_with_name, naming

pytestmark = pytest.mark.local


def state_of(name):
    (cell,) = living_with_name(name)
    return Path(f"/proc/{cell}/stat").read_text().rpartition(") ")[2][0]


def test_a_cell_stops_with_its_host_and_then_goes_on_with_its_time_left(isolation):
    name, rename = naming()
    work = "end = time.process_time() + 1\nwhile time.process_time() < end: pass"
    script = f"{rename}; import time; print('running', flush=True)\n{work}\n'done'"
    code = f"""
        session = pool.session(policy=sandcell.Policy(limits=sandcell.Limits(seconds=2)))
        result = session.run({script!r}, on_output=lambda _, text: print(text, end=""))
        print(result.value, sum(pool.session().run("1").value for _ in range(10)))
    """
    with host(code, isolation) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGSTOP)
        assert eventually(lambda: state_of(name) == "T", seconds=10)
        # This takes the run past its limit by the wall clock.
        time.sleep(2.2)
        process.send_signal(signal.SIGCONT)
        assert process.communicate(timeout=60)[0] == "done 10\n"


@pytest.mark.parametrize(
    ("script", "value"),
    [("1", 1), ("len(print('x' * 10**6) or 'a')", 1), ("bytes(10**6)", bytes(10**6)), ("one()", 1)],
    ids=["ended", "printing", "returning", "calling"],
)
async def test_a_script_that_waits_for_a_late_host_is_not_timed_out(async_pool, script, value):
    policy = Policy(limits=Limits(seconds=0.5))
    async with async_pool.session(policy=policy, tools={"one": lambda: 1}) as session:
        asyncio.get_running_loop().call_soon(time.sleep, 1)
        assert (await session.run(script)).value == value


@pytest.mark.parametrize(
    "script", ["sum(range(10**10))", "print(1, flush=True); sum(range(10**10))"]
)
async def test_a_late_host_gives_a_script_no_cpu_time(async_pool, script):
    def stall():
        seen.append(eventually(lambda: state_of(name) == "T", seconds=10))

    (name, rename), seen = naming(), []
    async with async_pool.session(policy=Policy(limits=Limits(seconds=0.5))) as session:
        await session.run(rename)
        asyncio.get_running_loop().call_soon(stall)
        result = await session.run(script, raise_on_error=False)
    assert (seen, result.error.limit) == ([True], "seconds")
