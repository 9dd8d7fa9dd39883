"""What a store gives back. A payload that was not kept is an `Opaque` that gives its size."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from sandcell import _native
from sandcell._errors import StoreError
from sandcell._tools import unpack_arguments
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
    """`accepted`, `failed`, `rejected`, `cancelled` or `running`; `unknown` if its host died."""
    error_class: str | None
    """The exception's name, a limit such as `Limits.seconds`, `Rejected` or `CellLost`."""
    error: str | None
    code: str = field(repr=False)
    call_count: int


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


@dataclass(frozen=True, slots=True)
class FileRecord:
    name: str
    size: int
    sha256: str
    kept: bool
    _source: tuple[_native.Store, str] = field(repr=False, compare=False)

    def read_bytes(self) -> bytes:
        store, run = self._source
        content = store.file(run, self.name)
        if content is None:
            raise StoreError(f"the store has only the size and hash of {self.name!r}")
        return content


@dataclass(frozen=True, slots=True, repr=False)
class RunRecord(RunSummary):
    state: str | None
    policy: str
    payloads: bool
    """Whether the store was recording them."""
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


def summary(record: dict[str, Any]) -> RunSummary:
    return RunSummary(**record | _timing(record))


def run(store: _native.Store, record: dict[str, Any]) -> RunRecord:
    decoded = {
        "inputs": _payload(*record["inputs"]) or {},
        "value": _payload(*record["value"]),
        "calls": tuple(map(_call, record["calls"])),
        "files": tuple(FileRecord(**it, _source=(store, record["id"])) for it in record["files"]),
    }
    return RunRecord(**record | _timing(record) | decoded)


def audit_entry(record: dict[str, Any]) -> AuditEntry:
    record["time"] = moment(record["time"])
    return AuditEntry(**record)


def moment(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)


def _timing(record: dict[str, Any]) -> dict[str, Any]:
    duration = None if record["duration"] is None else record["duration"] / 1e6
    return {"started": moment(record["started"]), "duration": duration}


def _call(record: dict[str, Any]) -> CallRecord:
    sent = _payload(*record.pop("arguments"))
    args: Any
    kwargs: Any
    try:
        args, kwargs = unpack_arguments(sent)
    except TypeError:
        args = kwargs = sent if type(sent) is Opaque else Opaque(NOT_RECORDED, "<not recorded>")
    timing = {"start": record["start"] / 1e6, "duration": record["duration"] / 1e6}
    result = {"result": _payload(*record["result"])}
    return CallRecord(**record | timing | result, args=args, kwargs=kwargs)


def _payload(encoded: bytes | None, size: int) -> Any:
    if encoded is None:
        return Opaque(NOT_RECORDED, f"<{size} bytes not recorded>") if size else None
    try:
        return _native.Store.decode(encoded)
    except (TypeError, ValueError) as error:
        return Opaque("object", f"<a value that cannot be read: {error}>")
