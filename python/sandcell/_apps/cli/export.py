"""A store's records as a folder of JSON Lines."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sandcell._apps.cli.record_json import dumps, of_proposal, of_record
from sandcell._base.errors import UsageError
from sandcell._records import entries
from sandcell._records.store import Store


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
