"""`sandcell runs trace`: from a file's bytes to the run that made it, and all that led to that."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sandcell._apps.cli import record_json
from sandcell._apps.cli.run_record import audit_of, check, decisions, labelled, sources
from sandcell._apps.console import Console
from sandcell._apps.display import block, when
from sandcell._base.errors import UsageError
from sandcell._base.text import inert, quantity
from sandcell._records import entries
from sandcell._records.proposals import Proposal
from sandcell._records.store import Store


@dataclass(frozen=True)
class _Trace:
    name: str | None
    """The file's path in `out/`, or `None` if it was a figure."""
    run: entries.RunRecord
    earlier: list[entries.RunRecord]
    """The session's runs before it, oldest first. Their variables may have gone into the file."""
    proposals: list[Proposal]
    audit: list[entries.AuditEntry]
    others: list[str]
    """The ids of older runs that wrote the same bytes."""


def show(store: Store, path: str, as_json: bool, console: Console) -> None:
    origins = store._native.trace(os.path.expanduser(path))
    if not origins:
        raise UsageError(
            f"no run in {store._shown} made the bytes of {path}; it has been changed or saved "
            "again since, or its run has been pruned or is in another store"
        )
    trace = _follow(store, origins)
    console.stdout.line(_as_json(trace) if as_json else "\n\n".join(_sections(trace)))


def _follow(store: Store, origins: list[dict[str, str]]) -> _Trace:
    run, earlier = store.run(origins[0]["run"]), []
    for it in reversed(store.runs(session=run.session, before=run.started, limit=None)):
        # Another process may have pruned it.
        with suppress(UsageError):
            earlier.append(store.run(it.id))
    ids = [it.id for it in (*earlier, run)]
    return _Trace(
        origins[0]["name"],
        run,
        earlier,
        [it for id in ids for it in store.proposals(run=id)],
        [it for id in ids for it in audit_of(store, id)],
        list(dict.fromkeys(it["run"] for it in origins if it["run"] != run.id)),
    )


def _as_json(trace: _Trace) -> str:
    return record_json.dumps(
        {
            "name": trace.name,
            "run": record_json.of_record(trace.run),
            "earlier": [record_json.of_record(it) for it in trace.earlier],
            "proposals": [record_json.of_proposal(it) for it in trace.proposals],
            "audit": [record_json.of_record(it) for it in trace.audit],
            "others": trace.others,
        }
    )


def _sections(trace: _Trace) -> Iterator[str]:
    run, others = trace.run, trace.others
    more = f" and {len(others) - 5:,} more" if len(others) > 5 else ""
    facts = {
        "File": "a figure" if trace.name is None else f"out/{trace.name}",
        "Run": run.id,
        "Session": run.session,
        "Task": run.task or "",
        "Started": when(run.started),
        "Verdict": run.verdict,
        "Check": check(run) or "none",
        "Python": run.python or "not recorded",
        "Also by": ", ".join(others[:5]) + more,
    }
    yield labelled(facts)
    seen = set(run.sources)
    for it in trace.earlier:
        yield f"Earlier script {it.id}  {when(it.started)}  {it.verdict}\n{block(it.code)}"
        yield from _inputs(it)
        # The script may have read a version that is gone by the time of the file's own run.
        yield from sources(it, but=seen)
        seen.update(it.sources)
    yield f"Script\n{block(run.code)}"
    yield from _inputs(run)
    yield from sources(run)
    yield from decisions(trace.proposals, trace.audit)
    if run.packages:
        versions = ", ".join(f"{name} {version}" for name, version in run.packages.items())
        yield f"Packages\n{block(versions)}"


def _inputs(run: entries.RunRecord) -> Iterator[str]:
    """What the run was given besides files."""
    if run.inputs_sha256:
        yield f"Inputs with SHA-256 {run.inputs_sha256}"
    if run.calls:
        tools = ", ".join(dict.fromkeys(it.tool for it in run.calls))
        yield f"{quantity(len(run.calls), 'call')} to {inert(tools)}: `sandcell runs show {run.id}`"
