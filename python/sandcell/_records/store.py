"""Runs, tasks, proposals and the audit log, in one SQLite file."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from sandcell import _native
from sandcell._base.errors import UsageError
from sandcell._base.policy import Budget
from sandcell._base.text import brief, storable
from sandcell._records import entries
from sandcell._records.documents import Edit
from sandcell._records.entries import (
    AuditEntry,
    ConversationSummary,
    RunRecord,
    RunSummary,
    TaskRecord,
)
from sandcell._records.proposals import Proposal, Status, person
from sandcell._tools.tool import Tools, gather_tools

VERDICTS = _native.Store.VERDICTS
MAX_FILE_SIZE = "4MiB"


class Store:
    """A file that several processes may share. Wherever it takes an id, the first four or more
    characters will do if they name only one thing."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        payloads: bool = True,
        max_file_size: int | str = MAX_FILE_SIZE,
    ) -> None:
        """Without `payloads`, this handle records sizes and hashes in place of a run's data. It
        does so in any case for a file or a figure that is larger than `max_file_size`."""
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            example = "such as 'runs.db'"
            raise UsageError(f"a store needs the path of a file, {example}, not {brief(path)}")
        self._path = os.path.expanduser(path)
        self._native = _native.Store(self._path, bool(payloads), str(max_file_size))

    def budget(self, name: str) -> Budget:
        """The budget of this name, which all processes share and which outlasts them. Give it to
        sessions as `budget=`. A new name has spent nothing."""
        if not isinstance(name, str) or storable(name) != name:
            raise UsageError(f"a budget's name is text such as 'refunds', not {brief(name)}")
        return Budget._wrap(self._native.budget(name))

    def runs(
        self,
        *,
        verdict: str | None = None,
        error_class: str | None = None,
        tool: str | None = None,
        session: str | None = None,
        task: str | None = None,
        since: datetime | None = None,
        before: datetime | None = None,
        limit: int | None = 100,
    ) -> list[RunSummary]:
        """The runs that match every filter given, newest first."""
        found = self._native.runs(
            [
                _text("verdict", verdict),
                _text("error_class", error_class),
                _text("tool", tool),
                _text("session", session),
                None if task is None else _id(task),
            ],
            _microseconds("since", since),
            _microseconds("before", before),
            _count("limit", limit),
        )
        return [entries.summary(it) for it in found]

    def run(self, id: str) -> RunRecord:
        """All that was kept of one run."""
        return entries.run(self._native, self._native.run(_id(id)))

    def tasks(self, *, limit: int | None = 100) -> list[TaskRecord]:
        """The tasks, newest first, each with its model calls and milestones."""
        return [entries.task(it) for it in self._native.tasks(_count("limit", limit))]

    def task(self, id: str) -> TaskRecord:
        """One task. `runs(task=id)` gives its runs."""
        return entries.task(self._native.task(_id(id)))

    def proposals(
        self, *, status: Status | None = None, run: str | None = None, task: str | None = None
    ) -> list[Proposal]:
        """The proposals that match every filter given, oldest first."""
        run, task = (None if it is None else _id(it) for it in (run, task))
        return [Proposal(it) for it in self._native.proposals(_text("status", status), run, task)]

    def approve(
        self,
        id: str,
        *,
        by: str,
        tools: Tools | None = None,
        only: Iterable[int | Edit] | None = None,
    ) -> Proposal:
        """Run the proposal's tool, found by name in `tools`, unless it is no longer pending.
        Edits to documents need no tools, and `only` names some of them."""
        proposal = self._proposal(id, tools)
        proposal.approve(by=by, only=only)
        return proposal

    def reject(self, id: str, *, by: str, reason: str | None = None) -> Proposal:
        """Refuse the proposal for good, unless it is no longer pending."""
        proposal = self._proposal(id)
        proposal.reject(by=by, reason=reason)
        return proposal

    def resolve(self, id: str, *, by: str, applied: bool, note: str | None = None) -> Proposal:
        """Settle an `unknown` proposal as `applied` or `failed`, once a person has checked whether
        its tool took effect. Nothing runs."""
        if not isinstance(applied, bool):
            raise UsageError(f"applied must be True or False, not {brief(applied)}")
        unknown = self._native.proposal(_id(id))
        return Proposal(unknown.resolve(person(by), applied, _text("note", note) or None))

    def audit(self, *, after: AuditEntry | int | None = None) -> list[AuditEntry]:
        """Who decided what and when, oldest first. `after` is an entry already seen, or its id."""
        seen = after.id if isinstance(after, AuditEntry) else after
        if seen is not None and (type(seen) is not int or seen < 0):
            raise UsageError(f"after must be an audit entry or its id, not {brief(after)}")
        found = self._native.audit(None, _count("after", seen) or 0)
        return [entries.audit_entry(it) for it in found]

    def conversations(self) -> list[ConversationSummary]:
        """The conversations, those saved last first."""
        return [entries.conversation(it) for it in self._native.conversations()]

    def branch(self, conversation: str, name: str, *, run: str | None = None) -> None:
        """Begin the conversation `name` from a save of another: the first that holds the run with
        this id, or else the last. It also starts with all that the other has spent."""
        self._native.branch(_name(conversation), _name(name), None if run is None else _id(run))

    def forget(self, conversation: str, *, keep_runs: bool = False) -> None:
        """Delete a conversation with its saves, its spending and its runs, and overwrite their
        bytes. The audit log stays, as does a run with a proposal that awaits a person. With
        `keep_runs`, the records of all its runs stay."""
        self._native.forget(_name(conversation), bool(keep_runs))

    def prune(self, *, before: datetime | None = None, keep: int | None = None) -> int:
        """Delete the runs that started before `before` and are not among the newest `keep`, and
        count them. The audit log stays, as does a run that is running or has a proposal that is
        pending, approved, running or unknown. A task goes with its last run."""
        return self._native.prune(_microseconds("before", before), _count("keep", keep))

    def _proposal(self, id: str, tools: Tools | None = None) -> Proposal:
        return Proposal(self._native.proposal(_id(id)), gather_tools(tools, "mirror"))

    def __repr__(self) -> str:
        return f"Store({self._path!r})"


def opened(store: Store | str | os.PathLike[str]) -> _native.Store:
    """Converts a `store=` argument, opening it if it is a path."""
    return (store if isinstance(store, Store) else Store(store))._native


def _id(id: object) -> str:
    if not isinstance(id, str) or not id.isascii():
        raise UsageError(f"an id is text such as '3f9a1c0e', not {brief(id)}")
    return id


def _name(conversation: object) -> str:
    if not isinstance(conversation, str):
        example = "such as 'chat-42'"
        raise UsageError(f"a conversation's name is text {example}, not {brief(conversation)}")
    return storable(conversation)


def _text(name: str, value: object) -> str | None:
    if not isinstance(value, str | None):
        raise UsageError(f"{name} must be text, not {brief(value)}")
    return value and storable(value)


def _count(name: str, value: int | None) -> int | None:
    if value is not None and (type(value) is not int or value < 0):
        raise UsageError(f"{name} must be a whole number, 0 or more, not {brief(value)}")
    return value and min(value, 2**63 - 1)


def _microseconds(name: str, moment: datetime | None) -> int | None:
    """The moment in microseconds since 1970, or 0 if it is earlier."""
    if moment is None:
        return None
    if not isinstance(moment, datetime):
        raise UsageError(f"{name} must be a datetime, not {brief(moment)}")
    if moment.utcoffset() is None:
        # The system cannot find the local time zone's offset near the ends of the calendar.
        is_ordinary = 1970 < moment.year < 3000
        moment = moment.astimezone() if is_ordinary else moment.replace(tzinfo=UTC)
    return max(0, (moment - entries.EPOCH) // timedelta(microseconds=1))
