"""The type check, which runs in the cell before a script and sees its live variables.

It follows the script as an interpreter would, with `shapes` in place of values. The walker is built
in layers: `walk`, `access`, `calls`, `library`, `expressions`, `statements`.
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..exceptions import Mistakes
from . import passes


def judge(
    contracts: str, report: Callable[[bool], None], source: str, variables: Mapping[str, Any]
) -> None:
    """Call `report` with whether the check came to its end, then raise `Mistakes` if it has any."""
    try:
        refusal = passes.examine(contracts, source.removeprefix("\ufeff"), variables)
    except Exception:
        refusal = None
    report(refusal is not None)
    if refusal:
        raise Mistakes(refusal)
