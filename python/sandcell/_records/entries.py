"""What a store gives back. A payload that was not kept is an `Opaque` that gives its size."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from sandcell import _native
from sandcell._base.errors import StoreError
from sandcell._tools.tool import unpack_arguments
from sandcell._values import Opaque

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NOT_RECORDED = "not recorded"


@dataclass(frozen=True, slots=True)
class RunSummary:
    id: str
    session: str
    started: datetime
    duration: float | None
    verdict: str
    """`accepted`, `failed`, `rejected`, `cancelled`, `paused` or `running`; `unknown` if its host
    died."""
    error_class: str | None
    """The exception's name, a limit such as `Limits.seconds`, `Rejected` or `CellLost`."""
    error: str | None
    code: str = field(repr=False)
    call_count: int
    task: str | None


@dataclass(frozen=True, slots=True)
class ConversationSummary:
    name: str
    session: str
    """The `session` of its runs."""
    updated: datetime | None
    """When it was saved last, unless it has yet to be."""
    size: int
    """The bytes of the variables and files in that save."""
    runs: int
    """How many scripts it had run by then."""
    is_open: bool


@dataclass(frozen=True, slots=True)
class Interval:
    start: float
    """Seconds from the start of the run."""
    duration: float


@dataclass(frozen=True, slots=True)
class Milestone:
    name: str
    time: datetime
    run: str | None
    """The id of the run that marked it, or `None` if the host did."""


@dataclass(frozen=True, slots=True)
class CallRecord:
    index: int
    tool: str
    start: float
    duration: float
    outcome: str
    error: str | None
    args: Any
    kwargs: Any
    result: Any
    approval: Interval | None
    """When it waited for a person's approval, if it did."""


@dataclass(frozen=True, slots=True)
class FileRecord:
    name: str
    size: int
    sha256: str
    kept: bool
    _source: tuple[_native.Store, str] = field(repr=False, compare=False)

    def read_bytes(self) -> bytes:
        store, run = self._source
        return _kept(store.file(run, self.name), repr(self.name))


@dataclass(frozen=True, slots=True)
class ImageRecord:
    index: int
    size: int
    sha256: str
    kept: bool
    _source: tuple[_native.Store, str] = field(repr=False, compare=False)

    def read_bytes(self) -> bytes:
        """The figure as PNG."""
        store, run = self._source
        return _kept(store.image(run, self.index), f"figure {self.index}")


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    """Its path in a script, such as `data/ledger.csv`, or a document's variable."""
    size: int
    sha256: str | None


@dataclass(frozen=True, slots=True)
class Verifier:
    name: str
    sha256: str | None
    """The hash of the file that defines it."""


@dataclass(frozen=True, slots=True, repr=False)
class RunRecord(RunSummary):
    state: str | None
    policy: str
    payloads: bool
    """Whether the store was recording inputs, values and output, or only their sizes."""
    inputs: Any
    inputs_sha256: str | None
    value: Any
    value_sha256: str | None
    stdout: str | None
    stderr: str | None
    traceback: str | None
    reply: str | None
    calls: tuple[CallRecord, ...]
    files: tuple[FileRecord, ...]
    images: tuple[ImageRecord, ...]
    milestones: tuple[Milestone, ...]
    check: Interval | None
    verification: Interval | None
    sources: tuple[Source, ...]
    """The files that it could read."""
    source_notes: tuple[str, ...]
    """A sentence on each way in which `sources` falls short, such as what it leaves out."""
    python: str | None
    packages: dict[str, str]
    """The version of each package that it could import."""
    verifier: Verifier | None
    """The host's check that judged it."""


@dataclass(frozen=True, slots=True)
class ModelCallRecord:
    model: str
    started: datetime
    duration: float
    input_tokens: int | None
    output_tokens: int | None
    error: str | None


@dataclass(frozen=True, slots=True)
class TaskRecord:
    id: str
    name: str
    started: datetime
    duration: float | None
    status: str
    """`running`, `finished` or `failed`; `unknown` if its host died."""
    error_class: str | None
    model_calls: tuple[ModelCallRecord, ...] = field(repr=False)
    milestones: tuple[Milestone, ...] = field(repr=False)


@dataclass(frozen=True, slots=True)
class AuditEntry:
    time: datetime
    by: str
    action: str
    run: str
    proposal: str | None
    call: int | None
    """The call's index, for an approver's answer."""
    tool: str
    arguments_sha256: str | None
    reason: str | None
    """The person's reason or note, or why it failed, is stale or is unknown."""
    id: int = 0
    """Its place in the log, which `store.audit(after=)` takes."""
    arguments: dict[Any, Any] | None = field(default=None, compare=False)
    """What was decided, by name or else by position, and shortened if long. It outlasts a prune."""


def summary(record: dict[str, Any]) -> RunSummary:
    return RunSummary(**record | _timing(record))


def run(store: _native.Store, record: dict[str, Any]) -> RunRecord:
    source = store, record["id"]
    decoded = {
        "inputs": payload(**record["inputs"]) or {},
        "value": payload(**record["value"]),
        "calls": tuple(map(_call, record["calls"])),
        "files": tuple(_file(it, source) for it in record["files"]),
        "images": tuple(ImageRecord(**it, _source=source) for it in record["images"]),
        "milestones": _milestones(record),
        "check": None if record["check"] is None else _interval((0, record["check"])),
        "verification": _interval(record["verification"]),
        "sources": tuple(Source(**it) for it in record["sources"]),
        "source_notes": tuple(record["source_notes"]),
        "verifier": record["verifier"] and Verifier(**record["verifier"]),
    }
    return RunRecord(**record | _timing(record) | decoded)


def task(record: dict[str, Any]) -> TaskRecord:
    calls = tuple(ModelCallRecord(**it | _timing(it)) for it in record["model_calls"])
    decoded: dict[str, Any] = {"model_calls": calls, "milestones": _milestones(record)}
    return TaskRecord(**record | _timing(record) | decoded)


def conversation(record: dict[str, Any]) -> ConversationSummary:
    record["updated"] = record["updated"] and moment(record["updated"])
    return ConversationSummary(**record)


def audit_entry(record: dict[str, Any]) -> AuditEntry:
    record["time"] = moment(record["time"])
    record["arguments"] = named_arguments(record["arguments"])
    return AuditEntry(**record)


def named_arguments(encoded: bytes | None) -> dict[Any, Any] | None:
    """A proposal's arguments, or a call's. Those that have no name go by their position."""
    if encoded is None:
        return None
    given = payload(encoded, len(encoded))
    try:
        args, kwargs = unpack_arguments(given)
    except TypeError:
        return given if isinstance(given, dict) else {"(unreadable)": given}
    return {**dict(enumerate(args)), **kwargs}


def moment(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)


def _timing(record: dict[str, Any]) -> dict[str, Any]:
    duration = None if record["duration"] is None else record["duration"] / 1e6
    return {"started": moment(record["started"]), "duration": duration}


def _interval(microseconds: tuple[int, int] | None) -> Interval | None:
    return None if microseconds is None else Interval(*(it / 1e6 for it in microseconds))


def _milestones(record: dict[str, Any]) -> tuple[Milestone, ...]:
    return tuple(
        Milestone(it["name"], moment(it["time"]), it["run"]) for it in record["milestones"]
    )


def _kept(content: bytes | None, what: str) -> bytes:
    if content is None:
        raise StoreError(f"the store has only the size and hash of {what}")
    return content


def _file(record: dict[str, Any], source: tuple[_native.Store, str]) -> FileRecord:
    name = os.fsdecode(record.pop("path"))
    return FileRecord(name, **record, _source=source)


def _call(record: dict[str, Any]) -> CallRecord:
    sent = payload(**record.pop("arguments"))
    args: Any
    kwargs: Any
    try:
        args, kwargs = unpack_arguments(sent)
    except TypeError:
        args = kwargs = sent if type(sent) is Opaque else Opaque(NOT_RECORDED, "<not recorded>")
    timing = {"start": record["start"] / 1e6, "duration": record["duration"] / 1e6}
    decoded = {"result": payload(**record["result"]), "approval": _interval(record["approval"])}
    return CallRecord(**record | timing | decoded, args=args, kwargs=kwargs)


def payload(encoded: bytes | None, size: int) -> Any:
    if encoded is None:
        return Opaque(NOT_RECORDED, f"<{size} bytes not recorded>") if size else None
    try:
        return _native.Store.decode(encoded)
    except (TypeError, ValueError) as error:
        return Opaque("object", f"<a value that cannot be read: {error}>")
