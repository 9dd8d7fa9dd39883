import contextlib

import pytest

import sandcell
from tests.conftest import start_pool


class Shop:
    """Tools that count their calls, and a conversation that each `open` takes up afresh."""

    def __init__(self, pools, store):
        self.pools, self.store, self.log = pools, store, []
        self.tools = {"look": self.look, "refund": self.refund, "note": self.note}
        self.rules = {"refund": "ask", "note": "stage"}

    def look(self, key: object) -> object:
        self.log.append(("look", key))
        if key == "missing":
            raise KeyError(key)
        return [key, len(self.log)]

    def refund(self, cents: int, why: object = None) -> str:
        self.log.append(("refund", cents))
        return f"paid {cents}"

    def note(self, amount: int) -> None:
        self.log.append(("note", amount))

    def open(self, approver=None, policy=None, **options):
        """Takes the pools in turn, so that no resume is in the pool that paused."""
        self.pools.reverse()
        policy = sandcell.Policy(rules=self.rules, **(policy or {}))
        options = {"conversation": "chat", "tools": self.tools, **options}
        return self.pools[0].session(policy=policy, approver=approver, **options)

    def pause(self, code, *, earlier=None, run=None, **options):
        with self.open(lambda _: sandcell.LATER, **options) as session:
            if earlier:
                session.run(earlier)
            return session.run(code, raise_on_error=False, **(run or {}))

    def resume(self, answer=True, *, run=None, **options):
        with self.open(**options) as session:
            answers = {} if answer is None else {it.id: answer for it in session.questions}
            return session.resume(answers, by="finance", raise_on_error=False, **(run or {}))


class Switch:
    """Makes a resume differ from the pause, through a file's mode, which nothing compares."""

    script = "import os\ndef is_late(): return bool(os.stat('data/switch').st_mode & 0o100)"

    def __init__(self, folder):
        folder.mkdir()
        self.file, self.policy = folder / "switch", {"mounts": {"data": folder}}
        self.file.touch()

    def flip(self):
        self.file.chmod(self.file.stat().st_mode ^ 0o100)


@pytest.fixture
def switch(tmp_path):
    return Switch(tmp_path / "data")


@pytest.fixture
def shop(isolation, location):
    with contextlib.ExitStack() as stack:
        pools = [stack.enter_context(start_pool(isolation, store=location)) for _ in range(2)]
        yield Shop(pools, sandcell.Store(location))
