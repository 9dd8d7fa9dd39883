"""Has the host make the requests of urllib3, requests and httpx, as it does those of `fetch`.

Only the lowest step of each library is replaced, so its sessions, cookies, authentication, retries
and redirects work as they always do.
"""

from __future__ import annotations

import functools
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .. import tools
from ..exceptions import FROM_HOST
from ..hooks import replace_function, when_imported
from ..network import describe_request, own_headers

_Answer = tuple[int, str, str, list[tuple[str, str]], bytes]

_POLARS_READERS = [
    f"{verb}_{kind}" for verb in ("read", "scan") for kind in ("csv", "ipc", "ndjson", "parquet")
]


def install() -> None:
    when_imported("urllib3", _connect_urllib3)
    when_imported("requests", _shorten_errors)
    for name in ("httpx", "httpx2"):
        when_imported(name, _connect_httpx)
    when_imported("geopandas", lambda it: _download_first(it, ["read_file"], "filename"))
    when_imported("polars", lambda it: _download_first(it, _POLARS_READERS, "source"))


def _describe(
    method: str, url: str, headers: Iterable[tuple[str, object]], body: bytes, timeout: object
) -> dict[str, object]:
    """These libraries follow redirects themselves, and their timeouts bound each wait."""
    idle = timeout if isinstance(timeout, int | float) else None
    request = describe_request(method, url, headers, body, None)
    return {**request, "redirects": True, "idle_timeout": idle}


def _own_headers(answer: _Answer, url: str) -> list[tuple[str, str]]:
    _, _, reached, headers, _ = answer
    return own_headers(headers, url, reached)


class _Socket:
    """Stands in for a connection's socket. It gathers one request, and has the host make it when
    the response is asked for."""

    def __init__(self, origin: str, refusal: type[Exception]) -> None:
        self._origin, self._refusal = origin, refusal
        self._sent = io.BytesIO()
        self._timeout: object = None

    def settimeout(self, timeout: object) -> None:
        self._timeout = timeout

    def sendall(self, data: bytes) -> None:
        self._sent.write(data)

    def close(self) -> None:
        self._sent.close()

    def makefile(self, *_: object) -> io.BytesIO:
        from http.client import parse_headers

        sent = self._sent
        sent.seek(0)
        method, target, _version = sent.readline().decode("latin-1").split()
        fields = parse_headers(sent)
        body = b"".join(_chunks(sent)) if "transfer-encoding" in fields else sent.read()
        # A request that was meant for a proxy holds the whole URL.
        url = self._origin + target if target.startswith("/") else target
        try:
            answer = tools.call(
                None, (), _describe(method, url, fields.items(), body, self._timeout)
            )
        except (PermissionError, ValueError) as error:
            # urllib3 would try again after an OSError, and the policy's answer does not change.
            raise self._refusal(str(error)) from None
        status, reason, *_rest, content = answer
        # Closing after each response keeps urllib3 from polling this object as a real socket.
        lines = [f"HTTP/1.1 {status} {reason}", "connection: close"]
        lines += [": ".join(it) for it in _own_headers(answer, url) if it[0] != "connection"]
        return io.BytesIO("\r\n".join([*lines, "", ""]).encode() + content)


def _chunks(stream: io.BytesIO) -> Iterator[bytes]:
    while size := int(stream.readline(), 16):
        yield stream.read(size)
        stream.readline()


def _connect_urllib3(urllib3: Any) -> None:
    class RequestRefused(urllib3.exceptions.HTTPError):  # type: ignore[misc]
        __module__, __qualname__ = "urllib3.exceptions", "RequestRefused"

    def connect(scheme: str, connection: Any) -> None:
        host = connection._tunnel_host or connection.host
        port = connection._tunnel_port or connection.port
        name = f"[{host}]" if ":" in host and not host.startswith("[") else host
        connection.sock = _Socket(f"{scheme}://{name}:{port}", RequestRefused)
        # The host checks every certificate, whatever the script asks for.
        connection.is_verified = connection._has_connected_to_proxy = True

    urllib3.exceptions.RequestRefused = RequestRefused
    urllib3.connection.HTTPConnection.connect = lambda self: connect("http", self)
    urllib3.connection.HTTPSConnection.connect = lambda self: connect("https", self)


def _shorten_errors(requests: Any) -> None:
    """Report the host's own words, in place of three exceptions that quote each other."""
    adapter = requests.adapters.HTTPAdapter
    original = adapter.send

    @functools.wraps(original)
    def send(self: object, request: object, *args: object, **kwargs: object) -> Any:
        try:
            return original(self, request, *args, **kwargs)
        except requests.packages.urllib3.exceptions.RequestRefused as refusal:
            raise requests.ConnectionError(str(refusal), request=request) from None
        except (requests.ConnectionError, requests.Timeout) as error:
            cause: BaseException | None = error
            while cause is not None and FROM_HOST not in vars(cause):
                cause = cause.__context__
            if cause is None:
                raise
            raise type(error)(str(cause), request=request) from None

    adapter.send = send
    # It would look for a file of certificates, which a cell has no use for and may not see.
    adapter.cert_verify = lambda *_, **__: None


def _connect_httpx(httpx: Any) -> None:
    def describe(request: Any, body: bytes) -> dict[str, object]:
        # httpx has made a header of the user's name and password, but leaves them in the URL.
        url = str(request.url.copy_with(userinfo=b""))
        timeout = request.extensions.get("timeout", {}).get("read")
        return _describe(request.method, url, request.headers.multi_items(), body, timeout)

    @contextmanager
    def own_errors() -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise httpx.ReadTimeout(str(error)) from None
        except OSError as error:
            raise httpx.ConnectError(str(error)) from None
        except ValueError as error:
            raise httpx.LocalProtocolError(str(error)) from None

    def respond(request: Any, answer: _Answer) -> Any:
        status, reason, *_, content = answer
        headers = [(k.encode(), v.encode()) for k, v in _own_headers(answer, str(request.url))]
        extensions = {"http_version": b"HTTP/1.1", "reason_phrase": reason.encode()}
        stream = httpx.ByteStream(content)
        return httpx.Response(status, headers=headers, stream=stream, extensions=extensions)

    def handle_request(_transport: object, request: Any) -> Any:
        described = describe(request, b"".join(request.stream))
        with own_errors():
            return respond(request, tools.call(None, (), described))

    async def handle_async_request(_transport: object, request: Any) -> Any:
        described = describe(request, b"".join([part async for part in request.stream]))
        with own_errors():
            return respond(request, await tools.call_async(None, (), described))

    async def nothing(*_: object) -> None:
        pass

    # With no pool of connections to make, a transport needs neither certificates nor HTTP/2.
    blocking, awaited = httpx.HTTPTransport, httpx.AsyncHTTPTransport
    blocking.__init__ = awaited.__init__ = lambda *_, **__: None
    blocking.handle_request, awaited.handle_async_request = handle_request, handle_async_request
    blocking.close, awaited.aclose = lambda _: None, nothing
    blocking.__enter__ = httpx.BaseTransport.__enter__
    blocking.__exit__ = httpx.BaseTransport.__exit__
    awaited.__aenter__ = httpx.AsyncBaseTransport.__aenter__
    awaited.__aexit__ = httpx.AsyncBaseTransport.__aexit__


def _download_first(module: Any, names: Iterable[str], keyword: str) -> None:
    """Give these readers a URL's bytes, since they would pass the URL to code with its own sockets.
    `keyword` names their first argument."""

    def replacement(original: Any) -> Any:
        @functools.wraps(original)
        def read(*args: object, **kwargs: object) -> object:
            if args:
                args = (_download(args[0]), *args[1:])
            elif keyword in kwargs:
                kwargs[keyword] = _download(kwargs[keyword])
            return original(*args, **kwargs)

        return read

    for name in names:
        replace_function(module, name, replacement(getattr(module, name)))


def _download(source: object) -> object:
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        from urllib.request import urlopen

        return urlopen(source).read()
    return source
