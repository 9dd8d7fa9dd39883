"""The type check, which runs in the cell before a script and sees its live variables.

It follows the script as an interpreter would, with `shapes` in place of values. The walker is built
in layers: `walk`, `access`, `calls`, `library`, `expressions`, `statements`. `rehearse` imports
them, which a cell cannot, so the command's template for one unchecked script starts without them.
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..faults import Mistakes


def judge(
    contracts: str, report: Callable[[bool], None], source: str, variables: Mapping[str, Any]
) -> None:
    """Call `report` with whether the check came to its end, then raise `Mistakes` if it has any."""
    try:
        from .passes import examine

        refusal = examine(contracts, source.removeprefix("\ufeff"), variables)
    except Exception:
        refusal = None
    report(refusal is not None)
    if refusal:
        raise Mistakes(refusal)


def rehearse() -> None:
    """Load the check in the template, and fill the interpreter's caches so that no cell need."""
    from .passes import examine

    for _ in range(8):
        examine("{}", _REHEARSAL, {"rows": [{"n": 1}]})


_REHEARSAL = """
import asyncio
async def total(row, start=0):
    return {"n": start + row["n"]}
found = await asyncio.gather(*(total(row) for row in rows if row["n"] > 0))
for index, row in enumerate(sorted(found, key=lambda it: it["n"])):
    if row.get("n") and index:
        print(f"{row['n']}", [len(rows)])
"""
