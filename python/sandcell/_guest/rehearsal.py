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
import sys
import warnings
from collections.abc import Iterable
from itertools import takewhile

from .. import _native
from . import check, documents, faults, loop, rewriting
from .inheritance import forget_seed, make_own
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
_TABLES = (
    """
import io, os, pandas
text = "key,kind,amount\\n" + "".join(f"k{n % 97},{'ab'[n % 2]},{n / 8}\\n" for n in range(2000))
table = pandas.read_csv(io.StringIO(text))
""",
    "chosen = table[(table.amount > 0) & (table.kind != 'a') & table.key.isin(table.key[:50])]",
    "totals = chosen.groupby('key').amount.sum()",
    "table['share'] = (table.amount - table.key.map(totals).fillna(0)).round(2)",
    "joined = table.merge(totals.reset_index(), on='key').sort_values('share')",
    "joined.head().to_csv(os.devnull, index=False)",
)

_has_tables = False


def in_template(template: _native.Template, runner: Runner) -> None:
    global _has_tables
    _has_tables = "pandas" in sys.modules and _leaves_fit(template, _TABLES)
    _run(_TABLES * 2 * _has_tables)
    _run(["object()", *["1 + 1"] * 20])
    forget_seed()
    for _ in range(8):
        make_own(os.environ["HOME"], runner)
        _run([_CHECKED], contracts="{}")


def in_spare(channel: _native.Channel, work: str, expects_mounts: bool) -> None:
    """A session with files to read is likely to use pandas, if the pool has preloaded that."""
    if channel.stays_quiet(_PAUSE):
        scripts = ["1 + 1", *_TABLES * (expects_mounts and _has_tables)]
        _run(takewhile(lambda _: channel.stays_quiet(0), scripts), work)


def before_checking(channel: _native.Channel, work: str) -> None:
    if channel.stays_quiet(_PAUSE):
        _run([_CHECKED], work, "{}")


def _leaves_fit(template: _native.Template, scripts: Iterable[str]) -> bool:
    """Tried in a fork, since some version or setting of a library may start a thread."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            _run(scripts)
            status = template.unfit() is not None
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def _run(scripts: Iterable[str], work: str = os.devnull, contracts: str | None = None) -> None:
    runner = Runner()
    runner.loop = loop
    for script in scripts:
        channel, other_end = _native.Channel.rehearsal(script, contracts)
        orders = Orders(channel, runner, work)
        orders.get_ready()
        # They would come out with the session's first run.
        with warnings.catch_warnings(action="ignore"):
            orders.take(1024)
        os.close(other_end)
    runner.variables.clear()
