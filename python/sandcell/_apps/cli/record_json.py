"""A store's records as JSON."""

import dataclasses
import json
from typing import Any

from sandcell._records import entries
from sandcell._records.proposals import Proposal
from sandcell._tools.plain import plain


def dumps(document: object) -> str:
    return json.dumps(document, allow_nan=False)


def of_record(record: Any) -> dict[str, Any]:
    names = (it.name for it in dataclasses.fields(record) if not it.name.startswith("_"))
    return {name: _of_field(name, getattr(record, name)) for name in names}


def _of_field(name: str, value: Any) -> object:
    if name in ("calls", "files", "images", "model_calls", "milestones", "sources"):
        return [of_record(it) for it in value]
    if isinstance(value, entries.Interval | entries.Verifier):
        return of_record(value)
    return plain(value)


def of_proposal(proposal: Proposal) -> dict[str, Any]:
    return {
        "id": proposal.id,
        "run": proposal.run,
        "staged": plain(proposal.staged),
        "tool": proposal.tool,
        "arguments": plain(proposal.arguments),
        "edits": [vars(it) for it in proposal.edits],
        "rule": proposal._record["rule"],
        "status": proposal.status,
        "value": plain(proposal.value),
        "error": proposal.error,
    }
