"""A host that shares one core with programs that never sleep."""

import os
import textwrap

import pytest

from tests.support import ROOT
from tests.support.hosts import eventually, host, living_with_name, naming
from tests.support.load import one_core

pytestmark = pytest.mark.local


def printed(code, isolation):
    opening = f"""
        import asyncio, textwrap
        sys.path.append({str(ROOT)!r})
        from tests.support.load import starved
        pool.close()
        os.sched_setaffinity(0, {one_core()})
        pool = sandcell.AsyncPool(isolation={isolation!r})
        async def main():
"""
    body = textwrap.indent(textwrap.dedent(code), " " * 12)
    with host(f"{opening}{body}\n        asyncio.run(main())", isolation) as process:
        return process.communicate(timeout=110)[0].splitlines()


@pytest.mark.one_mode
def test_waiting_for_a_core_does_not_count_against_the_time_limit(isolation):
    code = """
        session = pool.session(policy=sandcell.Policy(limits=sandcell.Limits(seconds=0.6)))
        await session.run("from time import process_time as cpu")
        work = "end = cpu() + {}\\nwhile cpu() < end: pass"
        with starved():
            result = await session.run(work.format(0.25), raise_on_error=False)
            print(result.error, result.duration > 0.6)
            result = await session.run(work.format(30), raise_on_error=False)
            print(result.error.limit, result.state, (await session.run("cpu() < 2")).value)
    """
    assert printed(code, isolation) == ["None True", "seconds kept True"]


@pytest.mark.one_mode
def test_an_interrupted_script_has_the_cpu_time_to_clean_up(isolation):
    code = """
        session = pool.session(policy=sandcell.Policy(limits=sandcell.Limits(seconds=0.1)))
        await session.run("import signal, time; cpu = time.process_time")
        script = textwrap.dedent('''
        try:
            time.sleep(30)
        finally:
            before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            end = cpu() + 0.12
            while cpu() < end: pass
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        ''')
        with starved():
            result = await session.run(script, raise_on_error=False)
        print(result.error.limit, result.state)
    """
    assert printed(code, isolation) == ["seconds kept"]


def test_a_burst_of_runs_keeps_every_checkpoint(isolation):
    code = """
        sessions = [pool.session(rollback="error") for _ in range(30)]
        async def in_each(code):
            results = await asyncio.gather(*(it.run(code, raise_on_error=False) for it in sessions))
            return {(it.state, it.value) for it in results}
        await in_each("from threading import Thread; x = bytearray(20 << 20)")
        with starved():
            print(await in_each("thread = Thread(); thread.start(); thread.join(); x[0] = 1"))
            print(await in_each("x[0] = 2; 1 / 0"))
        print(await in_each("x[0]"))
    """
    assert printed(code, isolation) == [
        "{('kept', None)}",
        "{('rolled_back', None)}",
        "{('kept', 1)}",
    ]


SPINNING_THREADS = """
import hashlib, os, threading, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
def spin(data=bytes(1 << 22), end=time.time() + 30):
    while time.time() < end: hashlib.sha256(data)
for _ in range(8): threading.Thread(target=spin, daemon=True).start()
"""


def test_waiting_for_its_own_threads_does_count(limited):
    session = limited(seconds=0.5)
    assert session.run(SPINNING_THREADS + "spin()", raise_on_error=False).error.limit == "seconds"
    assert session.run("time.process_time()").value < 2


def test_a_scripts_busy_threads_share_one_priority_below_the_hosts(pool):
    def niceness():
        (cell,) = living_with_name(name)
        threads = sorted(map(int, os.listdir(f"/proc/{cell}/task")), key=lambda it: it != cell)
        own = os.getpriority(os.PRIO_PROCESS, 0)
        return [os.getpriority(os.PRIO_PROCESS, it) - own for it in threads]

    def look():
        return eventually(lambda: min(niceness()[1:]) > 5) and niceness()[0]

    name, rename = naming()
    with pool.session(tools=[look]) as session:
        assert session.run(f"{rename}{SPINNING_THREADS}look()").value == 5
