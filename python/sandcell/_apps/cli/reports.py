"""What a run has left for a person to deal with."""

import argparse
import shlex
from collections import Counter

from sandcell._apps.cli import tool_flags
from sandcell._apps.console import Console
from sandcell._apps.display import proposed
from sandcell._base.text import inert, quantity
from sandcell._core.result import Result
from sandcell._records.store import is_url


def list_consequences(result: Result, console: Console) -> None:
    """List the calls that a failed run made, which a person must know before running it again."""
    for title, outcomes in (
        ("had already run", ("ok", "error")),
        ("may have run", ("unknown", "cancelled")),
        ("staged and now discarded", ("staged",)),
    ):
        if counts := Counter(it.tool for it in result.calls if it.outcome in outcomes):
            calls = (f"{quantity(n, 'call')} to {inert(tool)}" for tool, n in counts.items())
            console.note(f"{title}: {', '.join(calls)}")


def list_proposals(result: Result, options: argparse.Namespace, console: Console) -> None:
    if not result.proposals:
        return
    console.note(f"staged {quantity(len(result.proposals), 'proposal')}")
    for it in result.proposals:
        console.stderr.line(f"{it.id}  {inert(it.tool)}\n{proposed(it)}")
    if options.no_store:
        console.note("nothing was kept to approve; run it again without --no-store")
    else:
        given = getattr(options, "store", None)
        store = [] if given is None else ["--store", "URL" if is_url(given) else given]
        command = shlex.join(
            ["sandcell", "review", "approve", "ID", *tool_flags.given(options), *store]
        )
        console.note(f"to apply one: {command}")
