"""The kinds of response that the page gives."""

import functools
import json
from collections.abc import Callable
from http import HTTPStatus
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import Scope

from sandcell._apps.page import guards
from sandcell._apps.page.guards import OtherSite, Refusal
from sandcell._base.errors import Error, UsageError

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def plain(status: HTTPStatus, text: str) -> Response:
    return Response(text.encode(errors="backslashreplace"), status, media_type="text/plain")


def of_json(value: object) -> Response:
    return Response(json.dumps(value, separators=(",", ":")), media_type="application/json")


def download_headers(name: str, type: str = "application/octet-stream") -> dict[str, str]:
    """An `<img>` can still show a download, but a browser never opens it as a page."""
    name = "".join(it if it.isprintable() else "_" for it in name.rpartition("/")[2])
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return {"Content-Type": type, "Content-Disposition": disposition}


def static(name: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    if name not in (found := _static_files()):
        raise not_found()
    return Response(found[name], status, guards.PAGE_HEADERS, _TYPES[name.rpartition(".")[2]])


@functools.cache
def _static_files() -> dict[str, bytes]:
    """They are all read at once, so that no request's path reaches the file system."""
    found = files(__package__).joinpath("static").iterdir()
    return {it.name: it.read_bytes() for it in found if it.name.rpartition(".")[2] in _TYPES}


def into_folder(path: str) -> Response:
    """The page's own addresses are relative, so it must be at one that ends in a slash."""
    return RedirectResponse(f"./{quote(path.rpartition('/')[2])}/", HTTPStatus.FOUND)


def refused(refusal: Refusal, scope: Scope) -> Response:
    # A sign-in at another site, or a link in a message, ends here. The reader goes on by a click.
    if isinstance(refusal, OtherSite) and refusal.may_enter and scope["path"].endswith("/"):
        return static("entrance.html", refusal.status)
    return plain(refusal.status, str(refusal))


def not_found() -> Refusal:
    return Refusal(HTTPStatus.NOT_FOUND, "There is nothing at this address.")


async def _for_error(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return plain(error.status, str(error))
        case UsageError():
            is_decision = request.method == "POST"
            return plain(HTTPStatus.CONFLICT if is_decision else HTTPStatus.NOT_FOUND, str(error))
        case Error():
            return plain(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
    return plain(HTTPStatus.INTERNAL_SERVER_ERROR, "The page failed; its log has the details.")


async def _for_no_route(request: Request, _: Exception) -> Response:
    return await _for_error(request, not_found())


FOR_ERRORS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([Refusal, Error, Exception], _for_error),
    **dict.fromkeys([HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED], _for_no_route),
}
