"""`sandcell review`: read, approve and reject proposals.

By itself it prints each `unknown`, `approved` and `pending` proposal, with its whole arguments or
its redline. An id can be shortened to its first four characters.

`approve` and `reject` take several ids, or `--run ID`. They first print the proposals with their
count and the sum of each argument that a rule bounds, and at a terminal they ask. If an id names
nothing, nothing is decided. Each proposal runs at most once and has its own audit entries, and one
that fails does not stop the rest. They exit 1 unless each proposal ends as `applied`, or as
`rejected`. With `--json`, several ids or a run give a list.

`--only` takes the numbers that are printed beside the edits to a document. `preview` saves each
document under a new name, and replaces no file. It also saves the result of edits to a document
that was given as bytes.
"""

import argparse
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from sandcell._apps import edits
from sandcell._apps.cli import (
    approval_prompt,
    by_flag,
    listings,
    record_json,
    store_flag,
    tool_flags,
)
from sandcell._apps.cli.proposal_text import describe, outcome, tables
from sandcell._apps.console import Console
from sandcell._base.errors import Error, UsageError
from sandcell._base.text import inert
from sandcell._records.proposals import Proposal, Status
from sandcell._records.store import Store
from sandcell._tools.tool import gather_tools

_WAITING: tuple[Status, ...] = ("unknown", "approved", "pending")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="[ACTION]", dest="action")
    approve = actions.add_parser("approve", help="run proposals' tools, or make their edits")
    reject = actions.add_parser("reject", help="refuse proposals for good")
    resolve = actions.add_parser("resolve", help="settle a proposal whose outcome is unknown")
    preview = actions.add_parser("preview", help="save documents as their edits leave them")
    for each in (approve, reject):
        each.add_argument("ids", metavar="ID", nargs="*", help="proposals' ids, or their starts")
    for each in (resolve, preview):
        each.add_argument("id", metavar="ID", help="the proposal's id, or the start of it")
    for each in (approve, preview):
        each.add_argument(
            "--only", metavar="N,N-N", action="append", help="only the edits with these numbers"
        )
    preview.add_argument(
        "--out", metavar="FOLDER", default=".", help="where to save (default: here)"
    )
    store_flag.add_argument(preview)
    resolve.add_argument(
        "outcome", metavar="OUTCOME", choices=["applied", "failed"], help="applied or failed"
    )
    # Each flag may come before the action or after it.
    unset = argparse.SUPPRESS
    for each in (parser, approve, reject, resolve):
        add = each.add_argument
        if each is not resolve:
            tool_flags.add_arguments(each)
            add("--run", metavar="ID", default=unset, help="all that this run has waiting")
        by_flag.add_argument(each)
        if each is not approve:
            add("--reason", metavar="TEXT", default=unset, help="why, for the audit log")
        store_flag.add_argument(each)
        listings.add_json_argument(each)


def main(options: argparse.Namespace, console: Console) -> int:
    console.reserve_stdout()
    store, as_json = store_flag.existing(options), hasattr(options, "json")
    if options.action is None:
        _list(store, getattr(options, "run", None), console, as_json)
        return 0

    only = edits.indexes(",".join(options.only)) if getattr(options, "only", None) else None
    if options.action == "preview":
        _preview(store._proposal(options.id), only, Path(options.out), console)
        return 0

    by = by_flag.chosen(options)
    reason = getattr(options, "reason", None)
    if options.action == "resolve":
        settled = store.resolve(
            options.id, by=by, applied=options.outcome == "applied", note=reason
        )
        console.stdout.line(
            record_json.dumps(record_json.of_proposal(settled)) if as_json else outcome(settled)
        )
        return 0

    approves, chosen = options.action == "approve", _chosen(store, options)
    is_single = len(options.ids) == 1
    if only is not None:
        if not is_single:
            raise UsageError("--only names the edits of one proposal; give one id")
        chosen[0]._choose(only)
    # An approval that a page recorded and has not applied can be applied from here.
    # A question's can be taken back until its run is resumed.
    undecided = [
        it
        for it in chosen
        if it.status == "pending"
        or (it.status == "approved" and (approves or it._native.is_question()))
    ]
    for it in chosen:
        if it not in undecided:
            console.note(f"{it.id} is already {it.status}, so nothing was done")
    needed = [it.tool for it in undecided if approves and _needs_tool(it)]
    if needed and not tool_flags.given(options):
        raise UsageError(f"approving runs {needed[0]!r}; pass --tools FILE.py, which defines it")
    if undecided and not is_single and not _confirmed(options.action, undecided, console):
        console.note("nothing was decided")
        return 1

    if approves:
        decided = _approve(chosen, undecided, by, only, options, console)
    else:
        decided = (it.reject(by=by, reason=reason) for it in chosen)
    for it in decided:
        if not as_json:
            console.stdout.line(outcome(it))
    if as_json:
        records = [record_json.of_proposal(it) for it in chosen]
        console.stdout.line(record_json.dumps(records[0] if is_single else records))
    return int(any(it.status != (_approved(it) if approves else "rejected") for it in chosen))


def _needs_tool(proposal: Proposal) -> bool:
    return not (proposal._native.edits_documents() or proposal._native.is_question())


def _approved(proposal: Proposal) -> str:
    """Its status after an approval that has worked. Only its own run makes a question's call."""
    return "approved" if proposal._native.is_question() else "applied"


def _chosen(store: Store, options: argparse.Namespace) -> list[Proposal]:
    """Every id is looked up first, so that a mistyped one stops the command before it decides."""
    if bool(options.ids) == hasattr(options, "run"):
        raise UsageError(f"say what to {options.action}: give either proposals' ids or --run ID")
    if options.ids:
        return list({it.id: it for it in map(store._proposal, options.ids)}.values())
    if found := [it for it in store.proposals(run=options.run) if it.status in _WAITING[1:]]:
        return found
    raise UsageError(f"the run {inert(options.run)} has no proposal that waits for a decision")


def _confirmed(action: str, proposals: Sequence[Proposal], console: Console) -> bool:
    """State the count and the total, and ask if there is a person to ask."""
    console.stderr.line(tables(proposals))
    return not os.isatty(0) or approval_prompt.confirm(console, f"{action.capitalize()} them all?")


def _approve(
    chosen: Sequence[Proposal],
    undecided: Sequence[Proposal],
    by: str,
    only: list[int] | None,
    options: argparse.Namespace,
    console: Console,
) -> Iterator[Proposal]:
    """Gives each proposal once it has had its turn. One that fails does not stop the rest."""
    if not undecided:
        yield from chosen
        return
    with tool_flags.loaded(options) as functions:
        tools = gather_tools(functions, "mirror")
        for it in chosen:
            if len(options.ids) == 1:
                console.stderr.line(describe(it))
            try:
                Proposal(it._native, tools).approve(by=by, only=only)
            except (Error, SystemExit) as error:
                if len(chosen) == 1:
                    raise
                console.note(f"{it.id}: {inert(str(error))}")
            # The store has the tool's value as plain data, which JSON can carry.
            yield it._refresh()


def _preview(proposal: Proposal, only: list[int] | None, folder: Path, console: Console) -> None:
    for name, content in proposal.preview(only=only).items():
        path = folder / edits.file_name(proposal, name)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # A reviewer may have worked in an earlier copy.
            with path.open("xb") as file:
                file.write(content)
        except OSError as error:
            raise UsageError(
                f"cannot write {inert(str(path))}: {error.strerror}; pass another --out"
            ) from None
        console.stdout.line(inert(str(path)))


def _list(store: Store, run: str | None, console: Console, as_json: bool) -> None:
    waiting = [it for status in _WAITING for it in store.proposals(status=status, run=run)]
    if as_json:
        console.stdout.line(record_json.dumps([record_json.of_proposal(it) for it in waiting]))
    elif not waiting:
        console.note(f"nothing to review in {store._shown if run is None else 'that run'}")
    else:
        console.stdout.line(tables(waiting) if run else "\n\n".join(map(describe, waiting)))
