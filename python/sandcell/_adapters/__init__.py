"""What the adapters of the agent frameworks share. Nothing here imports a framework."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Surrounds an adapter's imports of its framework."""
    try:
        yield
    except ImportError as error:
        message = f"{error}; this adapter needs: pip install 'sandcell[{name}]'"
        raise ImportError(message, name=error.name) from error
