"""Records a run in one real cell and replays it in another, with no host to pause it."""

import asyncio
import textwrap
from dataclasses import dataclass

import pytest

# It stands between the guest and its channel, and keeps the tape that the host would.
BEGIN = """
import sys
guest = sys.modules["_sandcell._guest"]
class Channel:
    def __init__(self): self.real, self.chunks = guest.tools._channel, []
    def __getattr__(self, name): return getattr(self.real, name)
    def tape(self, added): self.chunks.append(added)
guest.tools._channel = channel = Channel()
serve = guest.runner.Runner.run
def run(*arguments):
    guest.runner.Runner.run = serve
    guest.replay.begin(tape, channel)
    return serve(*arguments)
guest.runner.Runner.run = run
"""


@dataclass
class Attempt:
    value: object
    calls: list
    tape: bytes


@pytest.fixture
def attempt(pool):
    """Runs a script that has the tools `note(value)`, which blocks, and `wait(name, seconds)`."""

    def attempt(script, tape=b"", before="", pool=pool, delay=lambda seconds: seconds, **options):
        calls = []

        def note(value=None):
            calls.append(value)

        async def wait(name, seconds=0):
            calls.append(name)
            await asyncio.sleep(delay(seconds))
            return name

        with pool.session(tools=[note, wait], **options) as session:
            session.run(textwrap.dedent(before))
            session.run(
                f"_scope = {{'tape': _tape}}; exec({BEGIN!r}, _scope)", inputs={"_tape": tape}
            )
            value = session.run(textwrap.dedent(script)).value
            added = session.run("b''.join(_scope['channel'].chunks)").value
        return Attempt(value, calls, tape + added)

    return attempt
