"""Calls that a script staged, and that only the host can apply.

The core makes every check of an approval and claims the proposal. This module then calls and awaits
the tool, and tells the core how it ended.
"""

import contextvars
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any, Literal, Self, TypeAlias

from sandcell import _native
from sandcell._base import threads
from sandcell._base.errors import StoreError, UsageError
from sandcell._base.text import brief, explain, storable
from sandcell._records.documents import Edit, edit_indexes
from sandcell._records.entries import moment
from sandcell._records.telemetry import trace_activity
from sandcell._tools.tool import Tool
from sandcell._values import Opaque, describe

Status: TypeAlias = Literal[
    "pending", "approved", "running", "applied", "failed", "rejected", "stale", "unknown"
]
# What the tool returned, or else what it raised.
_Ending: TypeAlias = tuple[Any, BaseException | None]

_current_id = contextvars.ContextVar[str | None]("sandcell_proposal", default=None)


def proposal_id() -> str | None:
    """In a tool, the id of the proposal that is being applied: a ready idempotency key."""
    return _current_id.get()


class Proposal:
    """A staged call, or edits to documents. Its status is as of when it was last read or decided.

    **At most once.** Of two racing approvals, one runs the tool. With a store, the change to
    `running` is on the disk before the tool starts, so a full disk stops it. Nothing is retried. In
    the tool, `sandcell.proposal_id()` gives the id, to pass on as an idempotency key.

    **What the person saw is what runs.** `.arguments` holds the validated arguments that the script
    passed, and the defaults that are numbers or booleans. Other defaults are neither shown nor
    stored, since they may be secrets, unless the rule's `unique` names them. A Pydantic model is
    shown by its fields, whatever its serializers say; a field with `exclude=True` is left out only
    if it has its default. Approval validates the arguments again, and runs the tool only if that
    gives the same values.

    **A changed tool.** A proposal is `stale` if its tool's parameters have changed in name, kind,
    type or bounds, at any depth, or in a default that is plain data, such as a number, text, a date
    or a list of them. So do not use an API key as a default value: changing the key would make
    waiting proposals stale. Read it inside the function. The tool's body, docstring and module may
    change. If the tool is missing, `approve` raises `UsageError` and the proposal stays pending.

    A proposal with no store can be decided only in the process that staged it.
    """

    def __init__(
        self, native: _native.Proposal, tools: Sequence[Tool] = (), awaited: bool = False
    ) -> None:
        self._native, self._record = native, native.record()
        self._tools, self._awaited = tools, awaited
        # What the tool returned in this process, which the store has only as plain data.
        self._returned: tuple[object] | None = None

    @property
    def id(self) -> str:
        """Its id, by which a store finds it."""
        return str(self._record["id"])

    @property
    def run(self) -> str:
        """The id of the run that staged it."""
        return str(self._record["run"])

    @property
    def staged(self) -> datetime:
        """When its run released it."""
        return moment(self._record["staged"])

    @property
    def tool(self) -> str:
        """The host's name for the tool."""
        return str(self._record["tool"])

    @property
    def arguments(self) -> dict[str, Any]:
        """A copy of the validated arguments, by name. These are what the tool gets."""
        return dict(_native.Store.decode(self._native.arguments()))

    @property
    def status(self) -> Status:
        """Where it stands.

        - `pending`: it awaits a person. Once it has left this status, it cannot be decided again.
        - `approved`: it was approved in the page, and waits its turn. `approve` runs it at once.
        - `running`: the tool has not returned yet.
        - `applied`: the tool returned `value`.
        - `failed`: the tool raised `error`.
        - `rejected`: it was refused, for the reason in `error`.
        - `stale`: nothing ran, because the tool would not get what the person saw, or a document
          has changed.
        - `unknown`: the process died, was interrupted or could not write before the outcome was
          recorded. Check by hand, and then call `Store.resolve`.
        """
        status: Status = self._record["status"]
        return status

    @property
    def value(self) -> Any:
        """What the tool returned, once it is `applied`."""
        if self._returned is not None:
            return self._returned[0]
        return (encoded := self._native.value()) and _native.Store.decode(encoded)

    @property
    def error(self) -> str | None:
        """Why it is `failed`, `stale` or `unknown`, or the reason for which it was `rejected`."""
        error: str | None = self._record["error"]
        return error

    @property
    def diff(self) -> str | None:
        """A redline, with `[-deleted-]` and `{+inserted+}` text, if it edits documents."""
        return self._native.diff()

    @property
    def edits(self) -> list[Edit]:
        """Its edits to documents, not always in the script's order. A staged call has none."""
        return [
            Edit(it["index"], it["document"], it["diff"], it["is_approved"])
            for it in self._native.edits(True)
        ]

    def preview(self, *, only: Iterable[int | Edit] | None = None) -> Any:
        """The bytes of each document as approving would now leave it, by name. Nothing is written.
        Await it if the proposal came from an async session."""
        preview = self._choose(only).preview

        async def preview_async() -> dict[str, bytes]:
            return await threads.in_thread(preview)

        return preview_async() if self._awaited else preview()

    def approve(self, *, by: str, only: Iterable[int | Edit] | None = None) -> Any:
        """Run the tool, unless the proposal is no longer pending, and return the proposal.
        Await it if the proposal came from an async session.

        `only` names some of its `edits`. Those are made, and the rest are dropped."""
        self._native.check_decision(by := person(by))
        chosen = self._choose(only)
        return (
            self._approve_async(by, chosen) if self._awaited else self._approve(by, chosen=chosen)
        )

    def reject(self, *, by: str, reason: str | None = None) -> Any:
        """Refuse it for good, unless it is no longer pending, and return the proposal.
        Await it if the proposal came from an async session."""
        self._native.check_decision(by := person(by))
        if not isinstance(reason, str | None):
            raise UsageError(f"reason must be text, not {brief(reason)}")

        def reject() -> Proposal:
            self._native.reject(by, reason and storable(reason))
            return self._refresh()

        async def reject_async() -> Proposal:
            return await threads.in_thread(reject)

        return reject_async() if self._awaited else reject()

    def __repr__(self) -> str:
        return f"<Proposal {self.id} {self.tool!r}: {self.status}>"

    def _choose(self, only: object) -> _native.Proposal:
        return self._native if only is None else self._native.only(edit_indexes(only))

    def _approve(
        self,
        by: str | None,
        wait_for: Callable[[Awaitable[Any]], Any] = threads.wait_for,
        chosen: _native.Proposal | None = None,
    ) -> Self:
        """With no `by`, it is applied only if a person has `approved` it already."""
        if claimed := self._claim(by, chosen):
            claim, call = claimed
            try:
                with self._applying(claim) as raised:
                    value, error = _attempt(call)
                    if isinstance(value, Awaitable):
                        value, error = wait_for(_attempt_async(value))
                    raised(error)
            finally:
                # A call that saves documents holds their lock, which a traceback must not keep.
                del claimed, call
            self._finish(claim, value, error)
        return self._refresh()

    async def _approve_async(self, by: str, chosen: _native.Proposal) -> Self:
        if self._native.edits_documents():
            # One thread does it all, so that cancelling cannot leave it claimed and unwritten.
            return await threads.in_thread(partial(self._approve, by, chosen=chosen))
        if claimed := await threads.in_thread(partial(self._claim, by)):
            claim, call = claimed
            with self._applying(claim) as raised:
                # For an `async def`, the thread only makes the coroutine.
                attempt = partial(contextvars.copy_context().run, _attempt, call)
                value, error = await threads.in_thread(attempt)
                if isinstance(value, Awaitable):
                    value, error = await _attempt_async(value)
                raised(error)
            await threads.in_thread(partial(self._finish, claim, value, error))
        return await threads.in_thread(self._refresh)

    def _claim(
        self, by: str | None, chosen: _native.Proposal | None = None
    ) -> tuple[_native.Claim, Callable[[], Any]] | None:
        from sandcell._tools.arguments import Binder

        # A run's own tools come after the session's, and take their place.
        tool = {it.name: it for it in self._tools}.get(self.tool)
        return (chosen or self._native).claim(by, None if tool is None else Binder(tool))

    @contextmanager
    def _applying(self, claim: _native.Claim) -> Iterator[Callable[[BaseException | None], None]]:
        """Surrounds the tool's call with its span. The block reports what the tool raised, if
        anything. An interruption, such as Ctrl-C, is recorded as `unknown` and raised again."""

        def raised(error: BaseException | None) -> None:
            if error is not None and not isinstance(error, Exception):
                raise error
            activity.end(error)

        token = _current_id.set(self.id)
        activity = trace_activity("execute_tool", self.tool, {"sandcell.proposal.id": self.id})
        try:
            with activity.current():
                yield raised
        except BaseException as error:
            activity.end(error)
            # If this cannot be written, the proposal reads `unknown` all the same.
            with suppress(StoreError):
                name = type(error).__name__
                claim.unknown(f"{name} during the tool; check whether it took effect")
                self._refresh()
            raise
        finally:
            # A coroutine that is collected unfinished is closed in some other context.
            with suppress(ValueError):
                _current_id.reset(token)

    def _finish(self, claim: _native.Claim, value: object, error: BaseException | None) -> None:
        try:
            if error is None:
                self._returned = (value,)
                claim.applied(_encoded(value))
            else:
                claim.failed(explain(error))
        except StoreError as failure:
            raise failure from error

    def _refresh(self) -> Self:
        self._native = native = self._native.refreshed()
        self._record = native.record()
        return self


def person(by: object) -> str:
    """Checks a `by=` argument."""
    if not isinstance(by, str):
        raise UsageError(f"by must name who decided, for the audit log, not {brief(by)}")
    _native.check_person(name := storable(by))
    return name


def _attempt(call: Callable[[], Any]) -> _Ending:
    try:
        return call(), None
    except BaseException as error:
        return None, error


async def _attempt_async(awaitable: Awaitable[Any]) -> _Ending:
    # Left to propagate, `SystemExit` would stop the loop. It is meant for whoever approved.
    try:
        return await awaitable, None
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        return None, error


def _encoded(value: object) -> bytes:
    try:
        return _native.Store.encode(value)
    except Exception:
        return _native.Store.encode(Opaque(*describe(value)))
