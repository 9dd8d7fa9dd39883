"""Runs scripts of our own before a session's, so that the session's do not wait.

In the template this fills caches, and lets the interpreter rewrite code as it warms up, which in
a cell would copy that code's pages. In a cell it copies the pages that are written all the same.
"""

# What a template for one cell leaves to be imported on demand.
# ruff: noqa: F401
import asyncio
import difflib
import os
import queue

from .. import _native
from . import check, documents, loop, rewriting
from .inheritance import make_own
from .orders import Orders
from .runner import Runner

# A cell that the host has a use for within this time should not keep it waiting for a rehearsal.
_PAUSE = 0.002
_CHECKED = """
import asyncio
rows = [{"n": 1}]
async def total(row, start=0):
    return {"n": start + row["n"]}
found = await asyncio.gather(*(total(row) for row in rows if row["n"] > 0))
lines = []
for index, row in enumerate(sorted(found, key=lambda it: it["n"])):
    if row.get("n") and index:
        lines.append(f"{row['n']}")
len(lines)
"""


def in_template(runner: Runner) -> None:
    home = os.environ["HOME"]
    _run("object()", None, os.devnull)
    for _ in range(20):
        _run("1 + 1", None, os.devnull)
    for _ in range(8):
        make_own(home, runner)
        _run(_CHECKED, "{}", os.devnull)


def in_cell(channel: _native.Channel, work: str, *, checked: bool) -> None:
    if channel.stays_quiet(_PAUSE):
        _run(*((_CHECKED, "{}") if checked else ("1 + 1", None)), work)


def _run(code: str, contracts: str | None, work: str) -> None:
    channel, other_end = _native.Channel.rehearsal(code, contracts)
    runner = Runner()
    runner.loop = loop
    orders = Orders(channel, runner, work)
    orders.get_ready()
    orders.take(1024)
    os.close(other_end)
