"""A store's records as JSON, and as a folder of JSON Lines."""

import contextlib
import dataclasses
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sandcell._base.errors import UsageError
from sandcell._records import entries
from sandcell._records.proposals import Proposal
from sandcell._records.store import Store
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


def export(store: Store, runs: Sequence[entries.RunSummary], folder: Path, whole: bool) -> int:
    """Write the runs oldest first, and count them. A `whole` export also has the audit entries
    of pruned runs, and the tasks that ran nothing."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    ids = set()
    with _lines(folder / "runs.jsonl") as add_run, _lines(folder / "calls.jsonl") as add_call:
        for summary in reversed(runs):
            try:
                run = of_record(store.run(summary.id))
            except UsageError:
                # Another process has pruned it.
                continue
            ids.add(summary.id)
            for call in run.pop("calls"):
                add_call({"run": summary.id} | call)
            add_run(run)
    with _lines(folder / "tasks.jsonl") as add:
        named = {run.task for run in runs}
        for task in reversed(store.tasks(limit=None)):
            if whole or task.id in named:
                add(of_record(task))
    with _lines(folder / "proposals.jsonl") as add:
        for proposal in store.proposals():
            if proposal.run in ids:
                add(of_proposal(proposal))
    with _lines(folder / "audit.jsonl") as add:
        for entry in store.audit():
            if whole or entry.run in ids:
                add(of_record(entry))
    return len(ids)


@contextlib.contextmanager
def _lines(path: Path) -> Iterator[Callable[[object], object]]:
    """Write a file of JSON Lines atomically, readable only by its owner, like the store."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}-")
    try:
        with open(descriptor, "w", encoding="ascii") as file:
            yield lambda document: file.write(dumps(document) + "\n")
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
