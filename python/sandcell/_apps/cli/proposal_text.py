"""Proposals, as `sandcell review` prints them."""

from collections.abc import Sequence

from sandcell._apps import amounts, display
from sandcell._base.text import inert
from sandcell._records.proposals import Proposal


def tables(proposals: Sequence[Proposal]) -> str:
    """A table for each tool, with every argument whole, and then the totals."""
    by_tool: dict[str, list[Proposal]] = {}
    for it in proposals:
        by_tool.setdefault(it.tool, []).append(it)
    return "\n\n".join([*map(_table, by_tool.values()), "\n".join(amounts.totals(proposals))])


def _table(proposals: Sequence[Proposal]) -> str:
    if proposals[0]._native.edits_documents():
        return "\n\n".join(map(describe, proposals))
    arguments = [it.arguments for it in proposals]
    names = list(dict.fromkeys(name for each in arguments for name in each))
    rows = [
        [it.id, it.tool, it.status, *(display.whole(each[n]) if n in each else "" for n in names)]
        for it, each in zip(proposals, arguments, strict=True)
    ]
    # A table would pad every row to the longest argument.
    if any(len(cell) > 200 for row in rows for cell in row):
        return "\n\n".join(map(describe, proposals))
    return display.table(["ID", "TOOL", "STATUS", *map(inert, names)], rows)


def describe(proposal: Proposal) -> str:
    verb = "asked" if proposal._native.is_question() else "staged"
    lines = [
        f"{proposal.id}  {inert(proposal.tool)}  {proposal.status}  "
        f"{verb} {display.when(proposal.staged)} by run {proposal.run}",
        display.proposed(proposal),
    ]
    if proposal.error:
        lines.append(f"  ({inert(proposal.error)})")
    elif verb == "asked":
        lines.append("  (its script is paused, and goes on when the application resumes it)")
    elif changed := proposal._native.changed_document():
        lines.append(f"  (it cannot be applied: {inert(changed)})")
    return "\n".join(lines)


def outcome(proposal: Proposal) -> str:
    value, status = proposal.value, proposal.status
    if value and proposal._native.edits_documents():
        kept = f"in the store; `sandcell review preview {proposal.id}` saves it"
        is_given = {it["name"]: it["is_bytes"] for it in proposal._native.redlines() or []}
        value = {name: kept if is_given[name] else it for name, it in value.items()}
    choice = proposal._native.choice()
    detail = proposal.error or ("" if value is None else display.whole(value))
    headline = f"{proposal.id} {status}" + (f", {choice}" if choice else "")
    return headline + (f": {inert(detail)}" if detail else "")
