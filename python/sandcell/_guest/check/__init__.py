"""The type check, which runs in the cell before a script and sees its live variables."""

from collections.abc import Callable, Mapping
from typing import Any


def judge(
    contracts: str, report: Callable[[bool], None], source: str, variables: Mapping[str, Any]
) -> None:
    """Call `report` with whether the check came to its end, then raise `Mistakes` if it has any."""
    report(False)
