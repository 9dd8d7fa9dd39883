"""Runs, tasks, proposals and the audit log, in a SQLite file or in PostgreSQL."""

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
    """A SQLite file that several processes may share, or a PostgreSQL database that several
    machines may. Wherever it takes an id, the first four or more characters will do if they name
    only one thing."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        payloads: bool = True,
        max_file_size: int | str = MAX_FILE_SIZE,
    ) -> None:
        """Without `payloads`, this handle records sizes and hashes in place of a run's data. It
        does so in any case for a file or a figure that is larger than `max_file_size`.

        `path` may be a URL such as `postgresql://user:password@host/database`, of PostgreSQL 14 or
        later. Its parameters, and variables such as `PGPASSWORD`, mean what they do to `psql`:

        - `sslmode`, `sslrootcert`, `sslcert`, `sslkey` and `channel_binding` choose the TLS. Only
          `sslmode=verify-full` proves which server answers. With no file of authorities, it trusts
          the system's. No list of revoked certificates is read.
        - `connect_timeout`, 10 seconds by default, is also how long a process that is cut off keeps
          what it holds, and how long a call waits for a server that is restarting.
        - The tables are in the schema `sandcell`, unless `options=-csearch_path%3DNAME` names one.
        - Of several hosts, the first that can write is used. `.pgpass` is not read.

        In a password, write `/` as `%2F`, `?` as `%3F`, `&` as `%26` and `%` as `%25`.
        """
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            # Another library's form of a URL may show its password.
            given = type(path).__name__ if path and ":" in repr(path) else brief(path)
            raise UsageError(f"a store needs the path of a file, such as 'runs.db', not {given}")
        self._path = os.path.expanduser(path)
        self._native = _native.Store(self._path, bool(payloads), str(max_file_size))
        # `_path` may have a password in it, so every message uses this.
        self._shown = self._native.url or self._path

    def budget(self, name: str) -> Budget:
        """The budget of this name, which all processes share and which outlasts them. Give it to
        sessions as `budget=`. A new name has spent nothing.

        - A call is counted on disk before it runs, and does not run if that fails. If its process
          dies, it stays counted, since it may have taken effect. So does a proposal that is
          `failed` or `unknown`.
        - A call that waits for an approver, or is staged by a run that has not ended, stops
          counting if its process dies.
        - Only calls under a rule with `max_total`, `max_calls` or `unique` are counted. Pruning
          changes no total; to start afresh, choose a new name.
        - If the pool has a store, take the budget from that one. Otherwise a rejected proposal
          gives its share back only while the `Budget` object that staged it is in use.
        - A code tool's `context` tells the model what is left. On an event loop it gives what was
          left at the last call or reading, and never waits for the store.
        """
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
        """The runs that match every filter given, newest first.

        Each has `id`, `session`, `started`, `duration`, `verdict`, `error_class`, `error`, `code`,
        `call_count` and `task`. With `limit=None`, all of them are listed.
        """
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
        """All that was kept of one run.

        Besides the fields that `runs` gives, it has `policy`, `state`, `payloads`, `inputs`,
        `value`, `inputs_sha256`, `value_sha256`, `stdout`, `stderr`, `traceback`, `reply`,
        `milestones`, `python`, `packages` and these:

        - `calls`, each with `index`, `tool`, `start`, `duration`, `outcome`, `error`, `args`,
          `kwargs`, `result` and `approval`.
        - `files` and `images`, each with its `name` or `index`, `size`, `sha256`, `kept` and
          `read_bytes()`.
        - `check` and `verification`. Like a call's `approval`, each has a `start` and a `duration`
          in seconds from the start of the run, or is `None` if there was none.
        - `verifier`, with the check's `name` and the `sha256` of the file that defines it.
        - `sources`, the files that the run could read, each with `name`, `size` and `sha256`.
        - `source_notes`, with a sentence for each way in which that list falls short.

        A run that lasts more than 0.3 s also reads `running`, and a background thread writes its
        output and calls about twice a second. A call under way reads `unknown`. All else is written
        when the run ends. A run that cannot be recorded raises `StoreError` and releases nothing.

        ## How much is kept

        - Inputs, the value, and a call's arguments or result are kept up to 64 KiB each, and a
          run's calls up to 32 MiB in all. A larger one reads as an `Opaque` whose `type_name` is
          `"not recorded"`, and whose `repr` gives the size.
        - Output, errors, tracebacks and replies are kept up to 64 KiB each, and code up to 1 MiB. A
          longer one keeps its head and tail, around `[N bytes not recorded]`.
        - A file or a figure is kept up to `max_file_size`, and all of a run's up to 32 MiB, or
          twice that size if it is more. Any other has its size and hash, and `kept` is false.
        - The name of a task, a model or a milestone is cut at 200 bytes.
        - A proposal's arguments are kept whole. A document that was given as bytes is kept with
          each proposal to edit it, as is a file's earlier version while other edits wait.

        `payloads=False` leaves out inputs, values, output, error messages, replies, calls'
        arguments and results, and the content of files and figures. It keeps code, policy, names,
        timing, tokens, sizes, hashes, shapes, the classes of errors, and each proposal's arguments
        and error. It refuses documents given as bytes. The setting belongs to the handle, not to
        the file.

        ## Sources

        The host takes the hashes while the script runs, and does not read an unchanged file again.
        A link such as `latest.csv` is listed under its own name, with the hash of what it leads to.

        - Of more than 10,000 files and folders, the first 10,000 are listed, level by level.
        - Past 1 GiB, the smallest files that fit are hashed, and the rest have names and sizes.
        - With more than 256 files, or 8 MiB that is not hashed yet, the list is added after the
          run, which does not wait for it. In that process, this method and closing the pool do
          wait.
        - A link that leads out of its mount, nowhere, or to a folder from behind another link is
          only named in a note.
        - A file that changes during any other run has both versions, or no hash for one that was
          gone before the host read it.

        The bounds apply to the mounts together, and again to the session's own files. The versions
        come from a separate cell, and are at most a minute old. If a server has no room for that
        cell within two seconds, `python` is `None`, or the last that was known.
        """
        return entries.run(self._native, self._native.run(_id(id)))

    def tasks(self, *, limit: int | None = 100) -> list[TaskRecord]:
        """The tasks, newest first, each with its model calls and milestones."""
        return [entries.task(it) for it in self._native.tasks(_count("limit", limit))]

    def task(self, id: str) -> TaskRecord:
        """One task. `runs(task=id)` gives its runs.

        A task has `id`, `name`, `started`, `duration`, `status`, `error_class`, `model_calls` and
        `milestones`. Its status is `running`, `finished` or `failed`, or `unknown` if its host
        died. A model call has `model`, `started`, `duration`, `input_tokens`, `output_tokens` and
        `error`. A milestone has `name`, `time`, and the `run` that marked it, if one did.
        """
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
        """Refuse the proposal for good, unless it is no longer pending. A paused run's question can
        be refused even after a yes, until that run is resumed."""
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
        """Who decided what and when, oldest first. `after` is an entry already seen, or its id.

        An entry has `id`, `time`, `by`, `action`, `run`, `proposal` or `call`, `tool`, `arguments`,
        `arguments_sha256` and `reason`.

        An entry's `reason` is the person's reason or note, or the tool's error. Its `arguments` say
        what was decided, by name, or by position for what a script passed so to an approver. **They
        outlast a prune**, but not `forget`. Past 8 KiB, long texts and collections in them are
        shortened, and amounts stay whole.
        """
        seen = after.id if isinstance(after, AuditEntry) else after
        if seen is not None and (type(seen) is not int or seen < 0):
            raise UsageError(f"after must be an audit entry or its id, not {brief(after)}")
        found = self._native.audit(None, _count("after", seen) or 0)
        return [entries.audit_entry(it) for it in found]

    def conversations(self) -> list[ConversationSummary]:
        """The conversations, those saved last first.

        Each has `name`, `session`, `updated`, `size`, `runs` and `is_open`.
        """
        return [entries.conversation(it) for it in self._native.conversations()]

    def branch(self, conversation: str, name: str, *, run: str | None = None) -> None:
        """Begin the conversation `name` from a save of another: the first that holds the run with
        this id, or else the last. It also starts with all that the other has spent.

        For the last run of a turn that is exact. For any other, the save may also hold the runs
        that came right after it. The last 50 saves of each conversation are kept, so a branch
        cannot start further back.
        """
        self._native.branch(_name(conversation), _name(name), None if run is None else _id(run))

    def forget(self, conversation: str, *, keep_runs: bool = False) -> None:
        """Delete a conversation with its saves, its spending and its runs, and overwrite their
        bytes. The audit log stays, as does a run with a proposal that awaits a person. With
        `keep_runs`, the records of all its runs stay.

        Whatever a branch shares also stays. The conversation's warm cells end within 2 s.
        """
        self._native.forget(_name(conversation), bool(keep_runs))

    def prune(self, *, before: datetime | None = None, keep: int | None = None) -> int:
        """Delete the runs that started before `before` and are not among the newest `keep`, and
        count them. The audit log stays, as does a run that is running or has a proposal that is
        pending, approved, running or unknown. A task goes with its last run.

        A run's calls, files, figures, proposals and shapes go with it, and budgets stay. A task
        that has no runs goes by the same rule as a run.

        A SQLite file reuses the space, and does not shrink. Pruning writes to its log, so on a full
        disk it needs a few megabytes, or the size of the largest run, and says so if it has less.
        """
        return self._native.prune(_microseconds("before", before), _count("keep", keep))

    def _proposal(self, id: str, tools: Tools | None = None) -> Proposal:
        return Proposal(self._native.proposal(_id(id)), gather_tools(tools, "mirror"))

    def __repr__(self) -> str:
        return f"Store({self._shown!r})"


def is_url(location: str) -> bool:
    """Whether it is meant as a server's address, even a malformed one, so may hold a password."""
    return _native.Store.is_url(location)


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
