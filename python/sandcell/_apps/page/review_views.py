"""Proposals and the audit log, as the page needs them."""

import json
from typing import Any

from sandcell import _native
from sandcell._apps import amounts
from sandcell._apps.page import summaries, values
from sandcell._apps.page.approvals import Approvals
from sandcell._apps.page.views import Record
from sandcell._records.entries import named_arguments
from sandcell._records.store import Store

# The page gets this many characters of a proposal's arguments, and a count of the rest.
_MAX_SHOWN = 500_000


class ReviewViews:
    def __init__(self, store: Store, approvals: Approvals) -> None:
        self._store, self._queries = store._native, _native.Views(store._native)
        self._approvals = approvals

    def queue(self, waiting: bool, key: int | None) -> Record:
        page = self._queries.queue(waiting, key)
        for row in page["rows"]:
            gist = _gist(row["tool"], named_arguments(row.pop("arguments")))
            row.update(gist=gist, **self._prospects(row))
        return page

    def batch(self, is_task: bool, id: str, after: int) -> Record:
        """The proposals of a run or a task, each with its arguments as the `cells` of a row."""
        batch = self._queries.batch(is_task, id, after)
        for row in batch["rows"]:
            arguments = named_arguments(row.pop("arguments")) or {}
            are_whole = row.pop("are_whole")
            del row["rule"]
            if row["schema"] == _native.DocumentSet.FINGERPRINT:
                # Only a redline says what these would do.
                arguments, are_whole = {"documents": _gist(row["tool"], arguments)}, False
            cells = {str(name): summaries.cell(value) for name, value in arguments.items()}
            row.update(
                cells=[{"name": name} | it for name, it in cells.items()],
                amounts=list(amounts.of(row.pop("bounded"), arguments)),
                is_cut=not are_whole or any("is_cut" in it for it in cells.values()),
                **self._prospects(row),
            )
        return batch

    def proposal(self, id: str, only: list[int] | None = None) -> Record:
        """Its `obstacle` is that of the edits in `only`, if that is given."""
        it = self._queries.case(id)
        proposal = self._store.proposal(it["id"])
        redline, arguments = _proposed(proposal)
        room = _MAX_SHOWN
        for argument in arguments:
            text = argument["text"]
            argument.update(text=text[:room], left_out=max(len(text) - room, 0))
            room -= len(argument["text"])
        it.update(self._prospects(it))
        if it["obstacle"] and only is not None:
            it["obstacle"] = proposal.only(only).changed_document()
        # New bytes are offered as a download instead.
        value = None if any(each["is_bytes"] for each in redline or []) else it["value"]
        return it | {
            "redline": redline,
            "arguments": arguments,
            "value": values.recorded(value, len(value or b"")),
            "edits": proposal.edits(False),
            "choice": proposal.choice(),
            "approvable": it["obstacle"] is None,
        }

    def proposal_text(self, id: str) -> bytes:
        """Every argument in full, for downloading."""
        _, arguments = _proposed(self._store.proposal(id))
        text = "\n\n".join(f"{json.dumps(it['name'])}:\n{it['text']}" for it in arguments)
        return text.encode(errors="backslashreplace")

    def audit(self, words: str, key: int | None) -> Record:
        page = self._queries.trail(words, key)
        for row in page["rows"]:
            row["gist"] = _gist(row["tool"], named_arguments(row.pop("arguments")))
        return page

    def _prospects(self, row: Record) -> Record:
        """Its `kind`, which says what a yes would do, and any `obstacle` to that."""
        schema, obstacle = row.pop("schema"), None
        if row["status"] in ("pending", "approved"):
            obstacle = self._approvals.obstacle(row["id"], row["tool"], schema)
        kind = "question" if schema == _native.Proposal.QUESTION else "proposal"
        return {"kind": kind, "obstacle": obstacle}


def _proposed(proposal: _native.Proposal) -> tuple[list[Record] | None, list[Record]]:
    """The redline of a document's edits, or else the arguments."""
    if (redline := proposal.redlines()) is not None:
        return redline, []
    named = named_arguments(proposal.arguments()) or {}
    return None, [_argument(name, value) for name, value in named.items()]


def _gist(tool: str, arguments: dict[Any, Any] | None) -> str | None:
    if arguments is None:
        return None
    return summaries.of_documents(tool, arguments) or summaries.line(arguments)


def _argument(name: str, value: object) -> Record:
    is_prose = type(value) is str and "\n" in value
    return {"name": name, "text": value if is_prose else values.pretty(value), "prose": is_prose}
