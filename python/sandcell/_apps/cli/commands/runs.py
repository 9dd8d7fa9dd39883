"""`sandcell runs`: list, show, trace, export and prune recorded runs.

An id can be shortened to its first four characters. `--export` writes `runs.jsonl`, `calls.jsonl`,
`tasks.jsonl`, `proposals.jsonl` and `audit.jsonl`.

`trace` finds the newest run that wrote a file's bytes, whatever the file is now called, and exits 2
if no run did. It prints the sources, the check, the approvals and the earlier scripts of the
session or conversation, back to where that was branched or restored from a snapshot.

`prune` deletes the runs that neither of its options keeps.
"""

import argparse
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sandcell._apps.cli import export, listings, run_record, store_flag, task_listing, trace
from sandcell._apps.console import Console
from sandcell._apps.display import brief, seconds, table, when
from sandcell._base.errors import UsageError
from sandcell._base.text import quantity
from sandcell._records import entries
from sandcell._records.store import VERDICTS, Store

_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--verdict", choices=VERDICTS, metavar="VERDICT", help=f"only: {', '.join(VERDICTS)}")
    add("--limit", type=int, metavar="N", help=f"the newest N (default: {_LISTED}; all, to export)")
    add("--export", metavar="DIR", help="write the runs here, as JSON Lines")
    actions = parser.add_subparsers(title="actions", metavar="[ACTION]", dest="action")
    show = actions.add_parser("show", help="print all that was kept of one run")
    show.add_argument("id", metavar="ID", help="the run's id, or the start of it")
    origin = actions.add_parser("trace", help="print the run that made a file, and what it read")
    origin.add_argument("file", metavar="FILE", help="a file that a run wrote, under any name")
    tasks = actions.add_parser("tasks", help="list agents' tasks, or print one task's timeline")
    tasks.add_argument("id", metavar="ID", nargs="?", help="the task's id, or the start of it")
    prune = actions.add_parser("prune", help="delete old runs, but none that awaits a person")
    prune.add_argument("--days", type=int, metavar="N", help="keep the runs of the last N days")
    prune.add_argument("--keep", type=int, metavar="N", help="keep the newest N runs")
    tasks.add_argument(
        "--limit", type=int, metavar="N", default=argparse.SUPPRESS, help="the newest N"
    )
    for each in (parser, show, origin, tasks, prune):
        store_flag.add_argument(each)
        listings.add_json_argument(each)


def main(options: argparse.Namespace, console: Console) -> int:
    for flag in ("verdict", "limit", "export"):
        applies = not options.action or (options.action, flag) == ("tasks", "limit")
        if not applies and getattr(options, flag) is not None:
            raise UsageError(f"--{flag} does not apply to `runs {options.action}`; leave it out")
    store, as_json = store_flag.existing(options), hasattr(options, "json")
    limit = _LISTED if options.limit is None else options.limit
    if options.action == "show":
        console.stdout.line(run_record.show(store, options.id, as_json))
    elif options.action == "trace":
        trace.show(store, options.file, as_json, console)
    elif options.action == "tasks" and options.id is not None:
        console.stdout.line(task_listing.show(store, options.id, as_json))
    elif options.action == "tasks":
        listings.print_records(
            console,
            as_json,
            store.tasks(limit=limit),
            task_listing.listing,
            f"tasks in {store._shown}",
        )
    elif options.action == "prune":
        count = _prune(store, options.days, options.keep)
        listings.print_count(console, as_json, "pruned", count, f"pruned {quantity(count, 'run')}")
    elif options.export is not None:
        runs = store.runs(verdict=options.verdict, limit=options.limit)
        everything = options.verdict is None and options.limit is None
        count = export.export(store, runs, Path(os.path.expanduser(options.export)), everything)
        sentence = f"exported {quantity(count, 'run')} to {options.export}"
        listings.print_count(console, as_json, "exported", count, sentence)
    else:
        runs = store.runs(verdict=options.verdict, limit=limit)
        what = f"{options.verdict or 'recorded'} runs in {store._shown}"
        listings.print_records(console, as_json, runs, _listing, what)
    return 0


def _prune(store: Store, days: int | None, keep: int | None) -> int:
    if days is None and keep is None:
        raise UsageError("say what to keep, with --days N, --keep N or both")
    if days is not None and not 0 <= days <= 36_500:
        raise UsageError(f"--days must be from 0 to 36500, not {days}")
    before = None if days is None else datetime.now(UTC) - timedelta(days=days)
    return store.prune(before=before, keep=keep)


def _listing(runs: Sequence[entries.RunSummary]) -> str:
    rows = (
        (
            run.id,
            when(run.started),
            run.verdict,
            brief(run.error_class or "", 24),
            seconds(run.duration),
            str(run.call_count),
            brief(run.code, 40),
        )
        for run in runs
    )
    return table(["ID", "STARTED", "VERDICT", "ERROR", "TIME", "CALLS", "CODE"], rows)
