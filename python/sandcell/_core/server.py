"""A server in this process: for `sandcell serve`, and for the nodes of a cluster."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field

from sandcell import _native
from sandcell._base.errors import IsolationError
from sandcell._base.paths import StrPath
from sandcell._core.launcher import PACKAGE


@dataclass(kw_only=True)
class Options:
    listen: str = "127.0.0.1:8700"
    keys: StrPath | None = None
    secret: str | None = field(default=None, repr=False)
    """In place of `keys`: the one key that is accepted, with no ceilings."""
    tls: tuple[StrPath, StrPath] | None = None
    """The certificate chain and the private key."""
    python: StrPath = sys.executable
    preload: Sequence[str] = ()
    isolation: str = "auto"
    memory: str | None = None
    max_sessions: int = 1024
    idle_seconds: float = 3600
    cache: StrPath = field(default_factory=tempfile.gettempdir)
    cache_size: str = "10GiB"
    log: bool = False


def require_cells() -> None:
    if not hasattr(_native, "Server"):
        raise IsolationError(
            "a server needs Linux, and this build of sandcell is only a client; "
            "run it on a Linux machine or in a container"
        )


def start(options: Options) -> "_native.Server":
    """It serves on threads of its own until `close()`, and raises the limit on open files."""
    require_cells()
    return _native.Server(options, PACKAGE)
