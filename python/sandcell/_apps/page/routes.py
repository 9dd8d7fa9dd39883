"""Maps each address to its response."""

import json
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from sandcell._apps import edits
from sandcell._apps.page import audit_export, decisions, previews, responses
from sandcell._apps.page.guards import Refusal
from sandcell._apps.page.responses import download_headers, not_found
from sandcell._apps.page.site import Site
from sandcell._apps.page.views import Record
from sandcell._base import threads

# The key in a request's scope of the name of the person who made it.
REVIEWER = "sandcell.reviewer"

_MAX_BODY = 64 << 10
# There is room for the ids of 100,000 proposals.
_MAX_BULK_BODY = 2 << 20


def over(site: Site) -> list[Route]:
    async def answer(work: Callable[[], object]) -> Response:
        def respond() -> Response:
            site.follow()
            made = work()
            return made if isinstance(made, Response) else responses.of_json(made)

        # Not the application's own threads, which a tool that hangs could use up.
        return await threads.in_thread(respond)

    def get(path: str, view: Callable[..., object]) -> Route:
        async def endpoint(request: Request) -> Response:
            return await answer(lambda: view(site, request, **_parameters(request, path)))

        return Route(path, endpoint)

    def post(path: str, act: Callable[..., Record], most: int = _MAX_BODY) -> Route:
        async def endpoint(request: Request) -> Response:
            by, body = request.scope[REVIEWER], await _body(request, most)
            return await answer(lambda: act(site, by, _fields(body), **_parameters(request, path)))

        return Route(path, endpoint, methods=["POST"])

    return [
        Route("/", lambda _: responses.static("index.html")),
        Route("/{name}", lambda request: responses.static(request.path_params["name"])),
        get("/api/about", lambda site, it: {"store": site.path, "by": it.scope[REVIEWER]}),
        get("/api/pulse", lambda site, it: site.pulse() | {"by": it.scope[REVIEWER]}),
        get("/api/tools", lambda site, _: site.views.tools()),
        get("/api/history", _history),
        get("/api/timeline/{kind}/{id}", _timeline),
        get("/api/run/{id}", lambda site, _, id: site.views.run(id)),
        get("/api/sources/{id}", lambda site, _, id: site.views.sources(id)),
        get("/api/call/{run}/{at}", lambda site, _, run, at: site.views.call(run, _number(at))),
        get("/api/preview/{kind}/{run}/{at}", _preview),
        get("/api/queue", _queue),
        get("/api/batch/{kind}/{id}", _batch),
        get("/api/proposal/{id}", lambda site, it, id: site.review.proposal(id, _only(it))),
        get("/api/audit", lambda site, it: site.review.audit(_words(it), _key(it))),
        get("/download/audit", _download_audit),
        get("/download/proposal/{id}", _download_proposal),
        get("/download/document/{id}/{name}", _download_document),
        get("/download/{kind}/{run}/{at}", _download),
        get("/image/{kind}/{run}/{at}", _image),
        post("/api/decide", decisions.decide, _MAX_BULK_BODY),
        post("/api/approve/{id}", decisions.approve),
        post("/api/reject/{id}", decisions.reject),
        post("/api/withdraw/{id}", decisions.withdraw),
        post("/api/resolve/{id}", decisions.resolve),
    ]


def _history(site: Site, request: Request) -> Record:
    outcome, tool = map(request.query_params.get, ("outcome", "tool"))
    return site.views.history(_words(request), outcome or None, tool or None, _key(request))


def _timeline(site: Site, _: Request, kind: str, id: str) -> Record:
    return site.views.timeline(_one_of(kind, "task", "run") == "task", id)


def _preview(site: Site, _: Request, kind: str, run: str, at: str) -> Record:
    return site.views.preview(_one_of(kind, "file", "figure"), run, _number(at))


def _queue(site: Site, request: Request) -> Record:
    return site.review.queue(request.query_params.get("list") != "decided", _key(request))


def _batch(site: Site, request: Request, kind: str, id: str) -> Record:
    return site.review.batch(_one_of(kind, "task", "run") == "task", id, _key(request) or 0)


def _download_audit(site: Site, request: Request) -> Response:
    parts = audit_export.parts(site.store, _words(request))
    return StreamingResponse(parts, headers=download_headers("audit.csv"))


def _download_proposal(site: Site, _: Request, id: str) -> Response:
    return Response(site.review.proposal_text(id), headers=download_headers(f"proposal-{id}.txt"))


def _download_document(site: Site, request: Request, id: str, name: str) -> Response:
    proposal = site.store._proposal(id)
    if (content := proposal.preview(only=_only(request)).get(name)) is None:
        raise not_found()
    return Response(content, headers=download_headers(edits.file_name(proposal, name)))


def _download(site: Site, _: Request, kind: str, run: str, at: str) -> Response:
    name, content = site.views.content(_one_of(kind, "file", "figure"), run, _number(at))
    return Response(content, headers=download_headers(name))


def _image(site: Site, _: Request, kind: str, run: str, at: str) -> Response:
    name, content = site.views.content(_one_of(kind, "file", "figure"), run, _number(at))
    if type := previews.image_type(name, content):
        return Response(content, headers=download_headers(name, type))
    raise not_found()


def _parameters(request: Request, path: str) -> dict[str, str]:
    """The route's own. The path under which the page is mounted may have others."""
    return {name: it for name, it in request.path_params.items() if f"{{{name}}}" in path}


def _one_of(kind: str, *kinds: str) -> str:
    if kind not in kinds:
        raise not_found()
    return kind


def _words(request: Request) -> str:
    return request.query_params.get("q", "")


def _only(request: Request) -> list[int] | None:
    return None if (text := request.query_params.get("only")) is None else edits.indexes(text)


def _key(request: Request) -> int | None:
    return _number(key) if (key := request.query_params.get("key")) else None


def _number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise Refusal(HTTPStatus.BAD_REQUEST, f"{text[:40]!r} is not a whole number.")
    return int(text)


async def _body(request: Request, most: int) -> bytes:
    refusal = Refusal(HTTPStatus.BAD_REQUEST, f"A request needs a length of at most {most} bytes.")
    stated, body = request.headers.get("Content-Length", "0"), bytearray()
    if not re.fullmatch("[0-9]{1,9}", stated) or int(stated) > most:
        raise refusal
    try:
        async for part in request.stream():
            body += part
            if len(body) > most:
                raise refusal
    except ClientDisconnect:
        raise refusal from None
    return bytes(body)


def _fields(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body or b"{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise Refusal(HTTPStatus.BAD_REQUEST, "Send a JSON object.")
    return fields
