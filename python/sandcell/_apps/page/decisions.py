"""What a reviewer can ask the page to do. Each function takes the fields of a request's body."""

from http import HTTPStatus
from typing import Any

from sandcell._apps.page.guards import Refusal
from sandcell._apps.page.site import Site
from sandcell._apps.page.views import Record
from sandcell._base.errors import UsageError
from sandcell._base.text import storable
from sandcell._records.documents import edit_indexes

_MAX_REASON = 2000


def decide(site: Site, by: str, body: Record) -> Record:
    """Approve or reject several proposals in one write. It does not wait for their tools."""
    ids = body.get("ids")
    if not (isinstance(ids, list) and all(isinstance(it, str) and it.isascii() for it in ids)):
        raise _bad("Give the ids of the proposals, as a list.")
    refused: dict[str, str] = {}
    match body.get("action"):
        case "approve":
            note = _text(body, "reason", _MAX_REASON)
            decided, refused = site.approvals.add(ids, by, note, _only(body))
        case "reject":
            decided = site.store._native.reject(ids, by, _reason(body, _MAX_REASON))
        case _:
            raise _bad("The action must be approve or reject.")
    return {"decided": decided, "refused": refused}


def approve(site: Site, by: str, body: Record, id: str) -> Record:
    """Approve one proposal, and wait for its tool."""
    id = site.store._proposal(id).id
    approved, refused = site.approvals.add(
        [id], by, _text(body, "reason", _MAX_REASON), _only(body)
    )
    site.approvals.wait_for(id)
    it = site.review.proposal(id)
    if it["status"] == "pending":
        why = refused.get(id) or it["audit"][-1]["reason"]
        raise Refusal(HTTPStatus.CONFLICT, f"The proposal {id} is still pending: {why}")
    return it | {"too_late": not approved}


def reject(site: Site, by: str, body: Record, id: str) -> Record:
    rejected = site.store._native.reject([id], by, _reason(body))
    return site.review.proposal(id) | {"too_late": not rejected}


def withdraw(site: Site, by: str, _: Record, id: str) -> Record:
    in_time = site.store._proposal(id)._native.withdraw(by)
    return site.review.proposal(id) | {"too_late": not in_time}


def resolve(site: Site, by: str, body: Record, id: str) -> Record:
    if not isinstance(applied := body.get("applied"), bool):
        raise _bad("Say whether it took effect, as true or false.")
    site.store.resolve(id, by=by, applied=applied, note=_text(body, "reason", _MAX_REASON))
    return site.review.proposal(id)


def _only(body: Record) -> list[int] | None:
    try:
        return None if body.get("only") is None else edit_indexes(body["only"])
    except UsageError:
        raise _bad("Give the numbers of the edits to approve, as a list.") from None


def _text(body: Record, name: str, most: int | None) -> str | None:
    text: Any = body.get(name)
    if not isinstance(text, str | None) or (text and most and len(text) > most):
        raise _bad(f"The {name} must be text, of at most {_MAX_REASON:,} characters.")
    return storable((text or "").strip()) or None


def _reason(body: Record, most: int | None = None) -> str:
    if reason := _text(body, "reason", most):
        return reason
    raise _bad("Give a reason for rejecting it.")


def _bad(message: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, message)
