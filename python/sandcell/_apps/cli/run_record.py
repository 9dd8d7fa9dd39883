"""One recorded run as `sandcell runs show` prints it, in parts that a trace also has."""

from collections.abc import Iterator, Sequence

from sandcell._apps import display
from sandcell._apps.cli import record_json
from sandcell._apps.display import block, brief, proposed, seconds, table, when, whole
from sandcell._base.text import inert
from sandcell._records import entries
from sandcell._records.proposals import Proposal
from sandcell._records.store import Store


def show(store: Store, id: str, as_json: bool) -> str:
    run = store.run(id)
    proposals = store.proposals(run=run.id)
    audit = audit_of(store, run.id)
    if not as_json:
        return "\n\n".join(_sections(run, proposals, audit))
    related = {
        "proposals": [record_json.of_proposal(it) for it in proposals],
        "audit": [record_json.of_record(it) for it in audit],
    }
    return record_json.dumps(record_json.of_record(run) | related)


def audit_of(store: Store, id: str) -> list[entries.AuditEntry]:
    """The audit entries of the run with this whole id."""
    return [entries.audit_entry(it) for it in store._native.audit(id, 0)]


def _sections(
    run: entries.RunRecord, proposals: Sequence[Proposal], audit: Sequence[entries.AuditEntry]
) -> Iterator[str]:
    facts = {
        "Run": run.id,
        "Session": run.session,
        "Task": run.task or "",
        "Started": when(run.started),
        "Time": seconds(run.duration),
        "Verdict": run.verdict + (f" ({run.error_class})" if run.error_class else ""),
        "Check": check(run),
        "Tools": _tool_style(run),
        "Payloads": "" if run.payloads else "not recorded",
    }
    yield labelled(facts)
    texts = {
        "Code": run.code,
        "Inputs": whole(run.inputs) if run.inputs else None,
        "Stdout": run.stdout,
        "Stderr": run.stderr,
        "Error": run.traceback or run.error,
        "Value": None if run.value is None else whole(run.value),
        "Reply": run.reply,
    }
    yield from (f"{title}\n{block(text)}" for title, text in texts.items() if text)
    if run.calls:
        yield table(["CALL", "OUTCOME", "TIME", "RESULT"], map(_call, run.calls))
    if run.files:
        yield table(
            ["FILE", "BYTES", "SHA-256"], ((f.name, str(f.size), f.sha256) for f in run.files)
        )
    yield from sources(run)
    yield from decisions(proposals, audit)
    yield f"Policy\n{block(run.policy)}"


def _tool_style(run: entries.RunRecord) -> str:
    """A script fails under another style than its own, so say how to run it again."""
    style = display.tool_style(run.policy)
    return f"{style}; to run it again, pass --tool-style {style}" if style else ""


def _call(call: entries.CallRecord) -> tuple[str, ...]:
    if isinstance(call.kwargs, dict):
        given = [*map(whole, call.args), *(f"{k}={whole(v)}" for k, v in call.kwargs.items())]
    else:
        given = [repr(call.kwargs)]
    result = call.error or (whole(call.result) if call.outcome == "ok" else "")
    text = f"{call.tool}({', '.join(given)})"
    return brief(text, 56), call.outcome, seconds(call.duration), brief(result, 48)


def labelled(facts: dict[str, str]) -> str:
    """A line for each fact that is not empty."""
    return "\n".join(f"{name:<9}{inert(fact)}" for name, fact in facts.items() if fact)


def check(run: entries.RunRecord) -> str:
    """The check that judged the run, or nothing if none did."""
    if run.verifier is None:
        return "" if run.verification is None else "its name was not recorded"
    name, sha256 = run.verifier.name, run.verifier.sha256
    return f"{name}, in a file with SHA-256 {sha256}" if sha256 else name


def decisions(proposals: Sequence[Proposal], audit: Sequence[entries.AuditEntry]) -> Iterator[str]:
    """Each proposal, and a table of who decided what."""
    for it in proposals:
        yield f"Proposal {it.id}  {inert(it.tool)}  {it.status}\n{proposed(it)}"
    if audit:
        rows = (
            (when(it.time), it.by, it.action, it.tool, it.proposal or f"call {it.call}", it.reason)
            for it in audit
        )
        yield table(["WHEN", "BY", "ACTION", "TOOL", "OF", "REASON"], rows)


def sources(run: entries.RunRecord, but: set[entries.Source] | None = None) -> Iterator[str]:
    """A table of the files that the run could read, and what that leaves out."""
    listed = [it for it in run.sources if but is None or it not in but]
    rows = [(it.name, str(it.size), it.sha256 or "not hashed") for it in listed]
    lines = [table(["SOURCE", "BYTES", "SHA-256"], rows)] if rows else []
    if lines := [*lines, *map(inert, run.source_notes)]:
        yield "\n".join(lines)
