"""The page on loopback, for one person. It logs no request, since the token is in every address."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.datastructures import Headers
from starlette.types import Scope

from sandcell._apps.page import guards
from sandcell._apps.page.application import Page
from sandcell._apps.page.site import Site
from sandcell._base.errors import UsageError


@contextmanager
def serving(site: Site, by: str, port: int) -> Iterator[str]:
    """Serves on a thread until the block ends, and gives the address."""
    token = secrets.token_urlsafe(24)

    async def admit(scope: Scope) -> str:
        headers = Headers(scope=scope)
        guards.check_loopback(headers)
        guards.check_site(headers, behind_proxy=False)
        guards.check_token(scope["path"], token)
        scope["root_path"] = f"/{token}"
        return by

    config = uvicorn.Config(
        Page(site, admit),
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        workers=1,
    )
    server = uvicorn.Server(config)
    with _listener(port) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        finally:
            # A request may be waiting for a tool that will now never run.
            server.should_exit = True
            thread.join(1)


def _listener(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = (error.strerror or "").partition(" (")[0]
        raise UsageError(
            f"cannot listen on port {port}: {why}; choose another with --port"
        ) from None
    # Connections inherit this. Without it, each response's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
