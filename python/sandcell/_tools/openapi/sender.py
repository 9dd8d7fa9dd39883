"""Sends an operation's request with the host's credentials, and reads the answer."""

import asyncio
import ipaddress
import json
import weakref
import zlib
from contextlib import aclosing, suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlsplit

import httpx

from sandcell._base.errors import UsageError
from sandcell._native import VERSION
from sandcell._tools import imported
from sandcell._tools.credentials import Credentials, basic_authorization
from sandcell._tools.openapi import links
from sandcell._tools.openapi.document import Document, table
from sandcell._tools.openapi.encoding import Parts, encode, escape
from sandcell._tools.openapi.operation import PLACEHOLDER, Operation, bare_media_type, is_json
from sandcell._tools.openapi.routes import Routes

# OpenAPI says to ignore the first three. The others frame a request, or change what it is.
# The engine refuses whole families more, such as `x-original-*`, in a script's own requests. Here
# the API's document names the headers, and may give one of those an ordinary meaning.
_NOT_FOR_SCRIPTS = """
    accept content-type authorization accept-encoding connection content-length cookie expect host
    proxy-authorization te transfer-encoding upgrade x-http-method x-http-method-override
    x-method-override x-original-url x-rewrite-url
"""
_MAX_REDIRECTS = 5
_MAX_CHARS = 2_000


class HTTPError(RuntimeError):
    """The API answered, but not with a success."""


def _spelling(name: str) -> str:
    """A name without the differences that servers commonly ignore."""
    return name.strip().lower().replace("_", "-")


class Sender:
    def __init__(
        self,
        document: Document,
        base_url: object,
        headers: object,
        query: object,
        timeout: float,
        max_bytes: int,
    ) -> None:
        self._document, self._timeout, self._max_bytes = document, timeout, max_bytes
        self._credentials = credentials = Credentials()
        self._headers = credentials.read_headers(headers, "headers")
        self._query = credentials.read(query, "query")
        self._base_url: str | None = None
        if base_url is not None:
            self._adopt(str(base_url))
        self._cookies = [
            cookie.strip()
            for name in list(self._headers)
            if name.lower() == "cookie"
            for cookie in self._headers.pop(name).split(";")
        ]
        given = {
            "header": self._headers,
            "query": self._query,
            "cookie": dict(it.partition("=")[::2] for it in self._cookies),
        }
        for node in table(table(document.root.get("components")).get("securitySchemes")).values():
            scheme = document.schema(node)
            for name, value in given.get(str(scheme.get("in")), {}).items():
                if _spelling(name) == _spelling(str(scheme.get("name"))):
                    credentials.suspect(value)
        self._reserved = {(place, _spelling(it)) for place in given for it in given[place]}
        # A response that echoes a secret could be read in small ranges, and so escape redaction.
        ranges = ["range", "request-range"] if credentials else []
        self._reserved |= {("header", it) for it in (*_NOT_FOR_SCRIPTS.split(), *ranges)}
        self._client: httpx.AsyncClient | None = None

    def _adopt(self, url: str) -> None:
        self._credentials.note_url(url, "base_url")
        parts = urlsplit(url)
        if parts.username:
            self._headers.setdefault("Authorization", basic_authorization(url))
        self._query = dict(parse_qsl(parts.query)) | self._query
        self._base_url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def reserves(self, place: str, name: str) -> bool:
        return (place, _spelling(name)) in self._reserved

    def base_url(self, operation: Operation) -> str:
        if self._base_url is not None:
            return self._base_url.rstrip("/")
        source = self._document.source
        urls = [_filled(table(it)) for it in operation.servers]
        url = next((it for it in urls if it.startswith(("https://", "http://"))), "{")
        if "{" in url:
            raise UsageError(
                f"{source} does not say in full where its API is; pass base_url= (--openapi-url)"
            )
        self._credentials.note_url(url, f"the server in {source}")
        if self._credentials and url.startswith("http://") and not _is_local(url):
            raise UsageError(
                f"{source} would have credentials sent unencrypted to {url}; "
                "if you mean that, pass it as base_url= (--openapi-url)"
            )
        return url.rstrip("/")

    async def invoke(
        self, routes: Routes, operation: Operation, base_url: str, arguments: dict[str, Any]
    ) -> Any:
        """Make a script's call, from any loop."""
        arguments = dict(arguments)
        with_headers = bool(arguments.pop(operation.headers_argument, False))
        form = operation.form_for(arguments) if operation.arguments else operation
        parts = encode(form, arguments, self.reserves)
        routes.check(operation, parts.path)
        return await imported.finish(self._send(operation, base_url, parts, with_headers))

    async def _send(
        self, operation: Operation, base_url: str, parts: Parts, with_headers: bool
    ) -> Any:
        redact = self._credentials.redact
        try:
            async with asyncio.timeout(self._timeout):
                response, body = await self._exchange(operation, base_url, parts)
        except TimeoutError:
            raise TimeoutError(
                f"{operation} had no answer in {self._timeout:g} s; it may have taken effect"
            ) from None
        except (httpx.HTTPError, httpx.InvalidURL, zlib.error) as error:
            why = str(error) or type(error).__name__
            raise ConnectionError(redact(f"{operation} failed: {why}")) from None
        value = redact(_value(response, body))
        if not response.is_success:
            raise HTTPError(redact(f"{operation} answered {_status(response)}") + _excerpt(value))
        if operation.method == "HEAD":
            return redact(_headers(response))
        if with_headers:
            about = {
                "headers": _headers(response),
                "links": links.read(response, operation, self.reserves),
            }
            return {"status": response.status_code, **redact(about), "body": value}
        return value

    async def _exchange(
        self, operation: Operation, base_url: str, parts: Parts
    ) -> tuple[httpx.Response, bytes]:
        url, method = httpx.URL(base_url + parts.path), operation.method
        query = parts.query
        for _ in range(_MAX_REDIRECTS + 1):
            request = self._request(operation, method, url, query, parts)
            async with aclosing(await self._open().send(request, stream=True)) as response:
                if (target := _redirection(response)) is None:
                    return response, await self._read(operation, response)
            url, query = target, target.query.decode().split("&")
            if response.status_code == 303 and method != "HEAD":
                method, parts = "GET", Parts(cookies=parts.cookies)
        raise HTTPError(f"{operation} was redirected more than {_MAX_REDIRECTS} times")

    def _request(
        self, operation: Operation, method: str, url: httpx.URL, query: list[str], parts: Parts
    ) -> httpx.Request:
        pairs = [it for it in query if it and unquote_plus(it.split("=")[0]) not in self._query]
        pairs += [f"{escape(name)}={escape(it)}" for name, it in self._query.items()]
        headers = httpx.Headers({"User-Agent": f"sandcell/{VERSION}"}, encoding="utf-8")
        headers["Accept"] = operation.accept
        # The body's own type comes after any that the host gave for all requests.
        for name, value in (*self._headers.items(), *parts.headers.items()):
            headers[name] = value
        if parts.files:
            headers.pop("Content-Type", None)
        headers["Accept-Encoding"] = "gzip"
        if cookies := self._cookies + parts.cookies:
            headers["Cookie"] = "; ".join(cookies)
        url = url.copy_with(query="&".join(pairs).encode() or None, fragment=None)
        return httpx.Request(method, url, headers=headers, content=parts.content, files=parts.files)

    async def _read(self, operation: Operation, response: httpx.Response) -> bytes:
        """Read a body up to the limit. httpx would decompress all of it, however large."""
        packing = response.headers.get("content-encoding", "").lower().replace("identity", "")
        if packing not in ("", "gzip", "x-gzip", "deflate"):
            raise httpx.DecodingError("its answer is packed in a way that was not asked for")
        unpacker, body, received = zlib.decompressobj(zlib.MAX_WBITS | 32), bytearray(), 0
        async for chunk in response.aiter_raw():
            room, received = self._max_bytes + 1 - len(body), received + len(chunk)
            body += unpacker.decompress(chunk, room) if packing else chunk
            if max(len(body), received) > self._max_bytes:
                raise HTTPError(
                    f"{operation} answered {response.status_code} with more than "
                    f"{self._max_bytes:,} bytes, the host's max_bytes; ask for less"
                )
        if packing and received and not unpacker.eof:
            raise httpx.DecodingError("its answer was cut short")
        return bytes(body)

    def _open(self) -> httpx.AsyncClient:
        if self._client is None:
            # No request uses the stored cookies, so they would only pile up.
            jar = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=64)
            self._client = client = httpx.AsyncClient(cookies=jar, timeout=None, limits=limits)
            self._closing = weakref.finalize(self, lambda: imported.start(client.aclose()))
            self._closing.atexit = False
        return self._client

    async def close(self) -> None:
        if client := self._client:
            self._client = None
            self._closing.detach()
            await client.aclose()


def _filled(server: dict[str, Any]) -> str:
    variables = table(server.get("variables"))
    return PLACEHOLDER.sub(
        lambda it: str(table(variables.get(it[1])).get("default", it[0])), str(server.get("url"))
    ).strip()


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _redirection(response: httpx.Response) -> httpx.URL | None:
    """The redirect to follow, if any. One to another origin is never followed."""
    if not response.has_redirect_location:
        return None
    here = response.request.url
    there = here.join(response.headers["location"])
    # Clients disagree on whether a write is sent again after a 301 or a 302.
    clear = response.request.method in ("GET", "HEAD") or response.status_code in (303, 307, 308)
    same = (here.scheme, here.netloc, b"") == (there.scheme, there.netloc, there.userinfo)
    return there if clear and same else None


def _headers(response: httpx.Response) -> dict[str, str]:
    return {name: it for name, it in response.headers.items() if name != "set-cookie"}


def _status(response: httpx.Response) -> str:
    status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()
    if response.has_redirect_location:
        # Its query may hold a credential that the API has just made.
        target = response.headers["location"].partition("?")[0]
        return f"{status}, with a redirect to {target} that is not followed"
    wait = response.headers.get("retry-after")
    return status if wait is None else f"{status} (Retry-After: {wait})"


def _excerpt(value: Any) -> str:
    if value is None or isinstance(value, bytes):
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f": {text[:_MAX_CHARS]}{'...' * (len(text) > _MAX_CHARS)}"


def _value(response: httpx.Response, body: bytes) -> Any:
    if not body:
        return None
    media = bare_media_type(response.headers.get("content-type", ""))
    if is_json(media) or not media:
        with suppress(ValueError, RecursionError):
            return json.loads(body)
    textual = media.startswith("text/") or media.endswith(("json", "xml", "yaml", "urlencoded"))
    if textual or response.charset_encoding or not media:
        with suppress(ValueError, LookupError):
            return body.decode(response.charset_encoding or "utf-8-sig")
    return body
