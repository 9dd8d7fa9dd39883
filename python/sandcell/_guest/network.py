"""Has the host make the requests of `fetch` and urllib. A socket's error says what works."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import tools
from .hooks import when_imported

_NO_SOCKETS = (
    "A cell cannot open sockets or look up names. For hosts that the policy allows, "
    "use `await fetch(url)`, requests, httpx or urllib.request."
)


class Headers(dict[str, str]):
    """A response's headers, by name in any letter case."""

    def __missing__(self, name: str) -> str:
        if name not in self:
            raise KeyError(name)
        return self[name.lower()]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None, /) -> Any:
        return super().get(name.lower(), default)


class Response:
    """The whole answer to a request, after any redirects."""

    def __init__(
        self, status: int, reason: str, url: str, headers: list[tuple[str, str]], content: bytes
    ) -> None:
        self.status = self.status_code = status
        self.ok = status < 400
        self.reason, self.url, self.content = reason, url, content
        self.headers = Headers()
        for name, value in headers:
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value

    @property
    def text(self) -> str:
        from email.message import Message

        message = Message()
        message["content-type"] = self.headers.get("content-type", "")
        try:
            return self.content.decode(message.get_content_charset("utf-8"), "replace")
        except LookupError:
            return self.content.decode("utf-8", "replace")

    def json(self) -> Any:
        import json

        return json.loads(self.content)

    def raise_for_status(self) -> Response:
        if not self.ok:
            from urllib.error import HTTPError

            headers: Any = self.headers
            raise HTTPError(self.url, self.status, self.reason, headers, io.BytesIO(self.content))
        return self

    def __repr__(self) -> str:
        return f"<Response {self.status} {self.reason}, {len(self.content)} bytes>"


async def fetch(
    url: str,
    *,
    method: str = "GET",
    params: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
    data: bytes | str | Mapping[str, object] | None = None,
    json: object = None,
    timeout: float | None = None,
) -> Response:
    """Make an HTTP request to a host that the policy allows.

    The response has .status, .ok, .headers, .content, .text, .json() and .raise_for_status().
    """
    from json import dumps
    from urllib.parse import urlencode, urlsplit

    fields = {str(name).lower(): str(value) for name, value in (headers or {}).items()}
    if params:
        parts = urlsplit(url)
        query = "&".join(filter(None, [parts.query, urlencode(params, doseq=True)]))
        url = parts._replace(query=query).geturl()
    if json is not None:
        data = dumps(json)
        fields.setdefault("content-type", "application/json")
    elif isinstance(data, Mapping):
        data = urlencode(data, doseq=True)
        fields.setdefault("content-type", "application/x-www-form-urlencoded")
    body = data.encode() if isinstance(data, str) else bytes(data or b"")
    request = describe_request(method, url, fields.items(), body, timeout)
    return Response(*await tools.call_async(None, (), request))


def describe_request(
    method: str, url: str, headers: Iterable[tuple[str, object]], body: bytes, timeout: object
) -> dict[str, object]:
    """A request as the host takes it. `timeout` bounds the whole of it."""
    if not tools.is_connected():
        raise RuntimeError(
            "a child process cannot make requests; make them from the script itself, "
            "or from a ThreadPoolExecutor"
        )
    return {
        "method": method.upper(),
        "url": str(url),
        "headers": [(name, str(value)) for name, value in headers],
        "body": body,
        "timeout": timeout if isinstance(timeout, int | float) else None,
    }


def install() -> None:
    when_imported("socket", _explain_sockets)
    # Every opener ends in this method, so those that a script builds itself work too.
    when_imported("urllib.request", lambda it: setattr(it.AbstractHTTPHandler, "do_open", _open))


def own_headers(headers: list[tuple[str, str]], asked: str, reached: str) -> list[tuple[str, str]]:
    """The host follows some redirects itself. A library would file the last site's cookies under
    the first one's name, so they are left out."""
    from urllib.parse import urlsplit

    same_site = urlsplit(reached).hostname == urlsplit(asked).hostname
    return [(name, value) for name, value in headers if same_site or name != "set-cookie"]


def _watches_redirects(opener: Any) -> bool:
    """Whether the opener keeps cookies, or treats redirects in a way of its own."""
    from urllib.request import HTTPCookieProcessor, HTTPRedirectHandler

    handlers = opener.handlers
    keeps_cookies = any(isinstance(it, HTTPCookieProcessor) for it in handlers)
    return keeps_cookies or HTTPRedirectHandler not in map(type, handlers)


def _open(handler: Any, _connection: object, request: Any, **_: object) -> Any:
    from http.client import HTTPMessage
    from urllib.error import URLError
    from urllib.response import addinfourl

    data = request.data or b""
    body = data.read() if hasattr(data, "read") else data
    body = bytes(body) if isinstance(body, bytes | bytearray | memoryview) else b"".join(body)
    method, fields = request.get_method(), request.header_items()
    described = describe_request(method, request.full_url, fields, body, request.timeout)
    if watches := _watches_redirects(handler.parent):
        described["redirects"] = True
    try:
        status, reason, url, headers, content = tools.call(None, (), described)
    except OSError as error:
        raise URLError(error) from None
    message = HTTPMessage()
    for name, value in own_headers(headers, request.full_url, url) if watches else headers:
        message[name] = value
    response: Any = addinfourl(io.BytesIO(content), message, url, status)
    response.msg = response.reason = reason
    response.getheader, response.getheaders = message.get, message.items
    return response


def _explain_sockets(socket: Any) -> None:
    def explained(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*args: object, **kwargs: object) -> Any:
            try:
                return function(*args, **kwargs)
            except (PermissionError, socket.gaierror):
                raise PermissionError(13, _NO_SOCKETS) from None

        return wrapper

    socket.socket.__init__ = explained(socket.socket.__init__)
    socket.getaddrinfo = explained(socket.getaddrinfo)
    socket.gethostbyname = explained(socket.gethostbyname)
