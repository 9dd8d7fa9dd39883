"""Real pauses, each resumed in a new pool, whose interpreter has other addresses."""

import asyncio

import pytest

import sandcell

from .test_order import SCRIPT
from .test_values import CHANGING, IMPORTS

pytestmark = pytest.mark.local


@pytest.fixture
def pause_and_resume(tmp_path):
    """Gives the argument that was asked about, which the resumed script must pass again."""

    def pause_and_resume(before, script):
        paid = []

        async def wait(name, seconds=0):
            await asyncio.sleep(seconds)
            return name

        options = {
            "conversation": "chat",
            "tools": {"wait": wait, "note": lambda value: None, "pay": lambda it: paid.append(it)},
            "policy": sandcell.Policy(rules={"pay": "ask", "*": "allow"}),
            "approver": lambda call: sandcell.LATER,
        }
        with sandcell.Pool(store=tmp_path / "runs.db") as pool, pool.session(**options) as session:
            session.run(before)
            (question,) = session.run(script, raise_on_error=False).questions
        with sandcell.Pool(store=tmp_path / "runs.db") as pool, pool.session(**options) as session:
            session.resume({question.id: True}, by="finance")
        assert paid == [question.arguments["it"]]
        return paid[0]

    return pause_and_resume


def test_values_and_live_sets_are_the_same_at_the_resume(pause_and_resume):
    before = f"{IMPORTS}\nnames = {{None, *map(str, range(300))}}\n"
    before += "for n in range(280): names.remove(str(n))"
    script = f"names.update('abc')\npay(repr([{CHANGING}, names.pop(), [*names]]))"
    assert "datetime.datetime(" in pause_and_resume(before, script)


@pytest.mark.parametrize("seed", range(3))
def test_tasks_interleave_in_the_same_way_at_the_resume(pause_and_resume, seed):
    assert pause_and_resume(f"seed = {seed}", f"{SCRIPT}\npay(repr(log))") != "[]"
