"""Decides which requests are served, and limits what a browser may do with the responses."""

import hmac
import re
from http import HTTPStatus

from starlette.datastructures import Headers

# Checking the host's name stops DNS rebinding. Any port is allowed, since a tunnel may change it.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)

_COMMON_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # A referrer would leak the token, which is in every address.
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
PAGE_HEADERS = _COMMON_HEADERS | {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
}
DATA_HEADERS = _COMMON_HEADERS | {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox"
}


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class OtherSite(Refusal):
    """The request came from another site. If `may_enter`, the reader is offered a link to go on."""

    def __init__(self, may_enter: bool) -> None:
        message = "Another site may not lead here. Paste the address into the address bar."
        super().__init__(HTTPStatus.FORBIDDEN, message)
        self.may_enter = may_enter


def check_loopback(headers: Headers) -> None:
    hosts = headers.getlist("Host")
    if len(hosts) != 1 or not _LOOPBACK.fullmatch(hosts[0]):
        raise Refusal(HTTPStatus.FORBIDDEN, "This page answers only as 127.0.0.1 or localhost.")


def check_site(headers: Headers, *, behind_proxy: bool) -> None:
    """Refuse what a page of another origin asked for, since the browser adds the login to it."""
    site, origin, host = headers.get("Sec-Fetch-Site"), headers.get("Origin"), headers.get("Host")
    may_enter = behind_proxy and headers.get("Sec-Fetch-Dest") == "document"
    # `same-site` is refused too, since it covers the other ports and subdomains of this host.
    if site not in (None, "none", "same-origin"):
        raise OtherSite(may_enter)
    if origin in (None, f"http://{host}"):
        return
    if not behind_proxy:
        raise OtherSite(may_enter=False)
    # A proxy may change the scheme and the host, so the browser's own word counts. Over plain HTTP
    # it gives none. `X-Forwarded-Host` cannot stand in, since another site's script can set that
    # wherever the application around the page allows CORS.
    if site != "same-origin" and origin != f"https://{host}":
        raise Refusal(
            HTTPStatus.FORBIDDEN,
            "This request seems to come from another site. If a proxy stands in between, have it "
            "pass the Host header on, or serve the page over HTTPS.",
        )


def check_token(path: str, token: str) -> None:
    """The token is not a cookie, because a browser sends cookies to every port of a host."""
    given = path.removeprefix("/").partition("/")[0]
    if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        raise Refusal(
            HTTPStatus.FORBIDDEN,
            "Open the address that `sandcell ui` printed. It has a new token at each start.",
        )


def check_body(method: str, headers: Headers) -> None:
    # A form cannot send this type, and another site's script would need a CORS preflight.
    type = headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if method == "POST" and type != "application/json":
        raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send application/json.")
