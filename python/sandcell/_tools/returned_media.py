"""Tells an adapter of the sounds and files that an MCP server's tools return to a script, so that
it can pass on those that the script shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

# It gets each sound or file in the form that the script does.
Listener = Callable[[dict[str, Any]], None]

_listener: ContextVar[Listener | None] = ContextVar("sandcell_returned_media", default=None)
listener = _listener.get


@contextmanager
def listening(function: Listener) -> Iterator[None]:
    """Surround a script."""
    token = _listener.set(function)
    try:
        yield
    finally:
        # A coroutine that is collected unfinished is closed in some other context.
        with suppress(ValueError):
            _listener.reset(token)
