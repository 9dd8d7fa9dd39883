"""Tells the client that started `sandcell mcp` why the server cannot start.

Most clients keep a server's stderr out of sight, and would say only that the connection closed. So
the cause is also the answer to each request. This does without the MCP library, since the cause may
be that it is missing.
"""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sandcell._apps.console import Console
from sandcell._base.text import storable

# A client sends its first request as soon as it has started the server, and hangs up once refused.
_FIRST_REQUEST_SECONDS = 2.0
_HANG_UP_SECONDS = 10.0
_MAX_LINE = 1 << 20
_INTERNAL_ERROR = -32603


@contextmanager
def refuser(arguments: list[str], console: Console) -> Iterator[Callable[[str], None]]:
    """Give a function that tells the client a cause, if this command could have a client."""
    words = {it.partition("=")[0] for it in arguments}
    if arguments[:1] != ["mcp"] or words & {"--listen", "login", "logout"} or os.isatty(0):
        yield lambda _: None
        return
    # The server takes stdin for itself before it loads any tool.
    requests = os.dup(0)
    try:
        yield lambda cause: _refuse(os.dup(requests), cause, console)
    finally:
        os.close(requests)


def _refuse(requests: int, cause: str, console: Console) -> None:
    error = {"code": _INTERNAL_ERROR, "message": storable(f"sandcell cannot start: {cause}")}
    has_client = threading.Event()

    def answer_all() -> None:
        # Input that is not JSON-RPC comes from no client.
        with (
            suppress(OSError, ValueError, RecursionError),
            open(requests, "rb", buffering=0) as lines,
        ):
            while isinstance(request := json.loads(lines.readline(_MAX_LINE)), dict):
                if "method" in request and "id" in request:
                    has_client.set()
                    answer = {"jsonrpc": "2.0", "id": request["id"], "error": error}
                    console.stdout.line(json.dumps(answer))

    # A thread, because not every system can wait for a pipe with a time limit.
    thread = threading.Thread(target=answer_all, daemon=True)
    thread.start()
    with suppress(KeyboardInterrupt):
        thread.join(_FIRST_REQUEST_SECONDS)
        if has_client.is_set():
            thread.join(_HANG_UP_SECONDS)
