"""Names the host's check, for the record of the runs that it judges."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import CodeType

from sandcell._base.text import storable


def identify(check: Callable[..., object]) -> tuple[str, str | None]:
    """Its name, and the hash of the file that defines it. It may read that file."""
    inner = inspect.unwrap(check)
    while isinstance(inner, functools.partial):
        inner = inspect.unwrap(inner.func)
    named = inner if hasattr(inner, "__qualname__") else type(inner)
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    if not isinstance(code, CodeType):
        return named.__qualname__, None
    file = code.co_filename
    return storable(f"{Path(file).name}:{named.__qualname__}"), _hash_of(file, id(code), code)


# A file is read once each time it is loaded. The cache holds the code, so its id is not used again.
@functools.lru_cache(maxsize=256)
def _hash_of(file: str, _identity: int, _code: CodeType) -> str | None:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except (OSError, ValueError):
        return None
