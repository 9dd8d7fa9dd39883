"""Runs an approved proposal's tool: at most once, and only after the claim is on the disk."""

import contextvars
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from sandcell import _frozen, _native, _threads
from sandcell._errors import StoreError, UsageError
from sandcell._proposals import Proposal, current_id, storable
from sandcell._values import Opaque, describe
from sandcell._verify import is_awaitable

# What the tool returned, or else what it raised.
_Ending = tuple[Any, BaseException | None]


def apply(proposal: Proposal, store: _native.Store, by: str) -> Proposal:
    if claimed := _claim(proposal, store, by):
        claim, call = claimed
        with _applying(proposal, store, claim):
            value, error = _attempt(call)
            if is_awaitable(value):
                value, error = _threads.wait_for(_attempt_async(value))
            _raise_interruption(error)
        _finish(proposal, claim, value, error)
    return proposal._refresh(store)


async def apply_async(proposal: Proposal, store: _native.Store, by: str) -> Proposal:
    if claimed := await _threads.in_thread(partial(_claim, proposal, store, by)):
        claim, call = claimed
        with _applying(proposal, store, claim):
            # For an `async def`, the thread only makes the coroutine.
            attempt = partial(contextvars.copy_context().run, _attempt, call)
            value, error = await _threads.in_thread(attempt)
            if is_awaitable(value):
                value, error = await _attempt_async(value)
            _raise_interruption(error)
        await _threads.in_thread(partial(_finish, proposal, claim, value, error))
    return await _threads.in_thread(partial(proposal._refresh, store))


def _claim(
    proposal: Proposal, store: _native.Store, by: str
) -> tuple[_native.Claim, Callable[[], Any]] | None:
    record = store.proposal(proposal.id)
    if record["status"] != "pending":
        return None
    # A run's own tools come after the session's, and take their place.
    tool = {it.name: it for it in proposal._tools}.get(record["tool"])
    if tool is None:
        raise UsageError(
            f"the proposal {proposal.id} needs the tool {record['tool']!r}, and is still pending; "
            "pass it in store.approve(id, by=..., tools=[...]), or in the file given as --tools"
        )
    try:
        call = _frozen.thaw(tool, record)
    except _frozen.Stale as why:
        store.mark_stale(proposal.id, by, f"{why}; have it staged again")
        return None
    claim = store.claim(proposal.id, by)
    return None if claim is None else (claim, call)


@contextmanager
def _applying(proposal: Proposal, store: _native.Store, claim: _native.Claim) -> Iterator[None]:
    token = current_id.set(proposal.id)
    try:
        yield
    except BaseException as error:
        # If this cannot be written, the lapsed claim says the same.
        with suppress(StoreError):
            claim.unknown(f"{type(error).__name__} during the tool; check whether it took effect")
            proposal._refresh(store)
        raise
    finally:
        # A coroutine that is collected unfinished is closed in some other context.
        with suppress(ValueError):
            current_id.reset(token)


def _attempt(call: Callable[[], Any]) -> _Ending:
    try:
        return call(), None
    except BaseException as error:
        return None, error


async def _attempt_async(awaitable: Awaitable[Any]) -> _Ending:
    # `SystemExit` would stop the loop, and belongs to whoever approved.
    try:
        return await awaitable, None
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        return None, error


def _raise_interruption(error: BaseException | None) -> None:
    if error is not None and not isinstance(error, Exception):
        raise error


def _finish(
    proposal: Proposal, claim: _native.Claim, value: object, error: BaseException | None
) -> None:
    try:
        if error is None:
            proposal._returned = (value,)
            claim.applied(_encoded(value))
        else:
            claim.failed(explain(error))
    except StoreError as failure:
        how = "returned" if error is None else f"raised {explain(error)}"
        raise StoreError(
            f"{proposal.tool} ran and {how}, but the proposal {proposal.id} will read 'unknown': "
            f"{failure}"
        ) from error


def _encoded(value: object) -> bytes:
    try:
        return _native.Store.encode(value)
    except Exception:
        return _native.Store.encode(Opaque(*describe(value)))


def explain(error: BaseException) -> str:
    try:
        return storable(f"{type(error).__name__}: {error}")
    except Exception:
        return type(error).__name__
