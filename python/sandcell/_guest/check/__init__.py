"""The type check, which runs in the cell before a script and sees its live variables.

It follows the script as an interpreter would, with `shapes` in place of values. The walker is built
in layers: `walk`, `access`, `calls`, `library`, `expressions`, `statements`. One quick pass clears
most scripts. If that finds something, thorough passes repeat until no shape changes any more, and
only what the last one finds is a mistake.
"""

import ast
import json
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from ..faults import Mistakes
from .findings import word
from .statements import Statements

_SECONDS = 1.0
# Parsing cannot be stopped at the deadline.
_MAX_SOURCE = 500_000
_MAX_PASSES = 12


def judge(
    contracts: str, report: Callable[[bool], None], source: str, variables: Mapping[str, Any]
) -> None:
    """Call `report` with whether the check came to its end, then raise `Mistakes` if it has any."""
    try:
        refusal = _examine(contracts, source.removeprefix("\ufeff"), variables)
    except Exception:
        refusal = None
    report(refusal is not None)
    if refusal:
        raise Mistakes(refusal)


def _examine(contracts: str, source: str, variables: Mapping[str, Any]) -> str | None:
    if len(source) > _MAX_SOURCE:
        return None
    deadline = time.monotonic() + _SECONDS
    # The compiler has given its warnings already.
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
    given = tree, json.loads(contracts), variables, deadline
    if not Statements(*given, thorough=False).run():
        return ""
    walk = Statements(*given, thorough=True)
    for _ in range(_MAX_PASSES):
        mistakes = walk.run()
        if not walk.heap.changed:
            return word(mistakes, source) if mistakes else ""
    return None


def rehearse() -> None:
    """Fill the interpreter's caches in the template, so that each cell need not."""
    _examine("{}", _REHEARSAL, {"rows": [{"n": 1}]})


_REHEARSAL = """
import asyncio
async def total(row, start=0):
    return {"n": start + row["n"]}
found = await asyncio.gather(*(total(row) for row in rows if row["n"] > 0))
for index, row in enumerate(sorted(found, key=lambda it: it["n"])):
    if row.get("n") and index:
        print(f"{row['n']}", [len(rows)])
"""
