"""Tasks interleave as they did, however quickly the replies come in the replay."""

import random

import pytest

pytestmark = pytest.mark.one_mode

SCRIPT = """
import asyncio, random, time
chance, log = random.Random(seed), []

async def work(name, depth):
    plan = random.Random(f"{seed} {name}")
    for step in range(plan.randint(1, 3)):
        kind, seconds = plan.randrange(9 if depth else 6), plan.random() / 100
        children = [(f"{name}.{step}.{n}", depth - 1) for n in range(3)]
        if kind == 0:
            await asyncio.sleep(seconds)
        elif kind == 1:
            try:
                await asyncio.wait_for(wait(f"{name}/{step}", seconds), 0.005)
            except TimeoutError:
                log.append("late")
        elif kind == 2:
            await asyncio.to_thread(time.sleep, seconds)
        elif kind == 3:
            task = asyncio.create_task(wait(f"{name}/{step}", seconds))
            while not task.done():
                await asyncio.sleep(0)
        elif kind == 4:
            note(name)
        elif kind == 5:
            await wait(f"{name}/{step}", seconds)
        elif kind == 6:
            await asyncio.gather(*(work(*it) for it in children))
        elif kind == 7:
            for result in asyncio.as_completed([work(*it) for it in children]):
                log.append(await result)
        else:
            pending = {asyncio.create_task(work(*it)) for it in children}
            while pending:
                done, pending = await asyncio.wait(pending, return_when="FIRST_COMPLETED")
                log.extend(it.result() for it in done)
        log.append((name, chance.random()))
    return name

await asyncio.gather(*(work(str(n), 2) for n in range(4)))
note(log)
"""


@pytest.mark.parametrize("seed", range(8))
def test_random_scripts_interleave_as_they_did(attempt, seed):
    chance = random.Random(seed)
    first = attempt(SCRIPT, before=f"seed = {seed}")
    for delay in (lambda _: 0, lambda _: chance.random() / 100):
        # Other addresses give another order to whatever goes by them.
        before = f"seed = {seed}; filler = [[object()] * n for n in range({chance.randrange(99)})]"
        assert attempt(SCRIPT, first.tape, before=before, delay=delay).calls[-1] == first.calls[-1]


def test_a_loop_of_the_scripts_own_is_replayed_too(attempt):
    script = """
        import asyncio
        async def main():
            return [await it for it in asyncio.as_completed([wait(n, n / 100) for n in range(4)])]
        note(asyncio.new_event_loop().run_until_complete(main()))
    """
    first = attempt(script)
    assert attempt(script, first.tape, delay=lambda it: 0.03 - it).calls[-1] == first.calls[-1]


def test_a_timer_that_was_running_at_the_tapes_end_goes_on(attempt):
    script = """
        import asyncio
        timer = asyncio.create_task(asyncio.sleep(3600))
        await asyncio.sleep(0.001)
        await wait("pause")
        await asyncio.sleep(0.001)
        timer.done()
    """
    assert attempt(script, attempt(script).tape).value is False


def test_a_script_that_leaves_the_tape_does_not_hang(attempt):
    script = "import asyncio\nawait asyncio.gather(*map(wait, range(count)))\nnote()"
    first = attempt(script, before="count = 9", delay=lambda _: 0.01)
    assert sorted(attempt(script, first.tape, before="count = 2").calls[:2]) == [0, 1]


def test_a_probe_is_answered_once_the_calls_that_are_coming_have_been_made(attempt):
    script = """
        import asyncio
        probes, made, answered = [True], [], asyncio.Event()
        _scope["channel"].take_probe = lambda: probes and probes.pop()
        _scope["channel"].idle = lambda: asyncio.get_running_loop().call_soon(answered.set)
        async def call_after(seconds):
            await asyncio.sleep(seconds)
            made.append(seconds)
        tasks = [asyncio.create_task(call_after(it)) for it in (0, 0.01, 3600)]
        await answered.wait()
        made
    """
    assert attempt(script).value == [0, 0.01]
