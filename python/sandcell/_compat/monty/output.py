"""Where a feed's printed text goes."""

import sys
from collections.abc import Callable
from itertools import groupby
from typing import Literal, TypeAlias

Stream: TypeAlias = Literal["stdout", "stderr"]


class _Collector:
    def __init__(self, max_bytes: int | None = 10 * 1024 * 1024) -> None:
        self._max_bytes, self._size = max_bytes, 0
        self._pieces: list[tuple[Stream, str]] = []

    def _collect(self, stream: Stream, text: str) -> None:
        size = self._size + len(text.encode())
        if self._max_bytes is not None and size > self._max_bytes:
            raise MemoryError(f"the output is past the collector's max_bytes of {self._max_bytes}")
        self._size = size
        self._pieces.append((stream, text))


class CollectString(_Collector):
    """A `print_callback` that keeps both streams as one string."""

    @property
    def output(self) -> str:
        """All that was printed."""
        return "".join(text for _, text in self._pieces)


class CollectStreams(_Collector):
    """A `print_callback` that keeps `(stream, text)` pairs."""

    @property
    def output(self) -> list[tuple[Stream, str]]:
        # Where one piece ends and the next begins is an accident of timing.
        """Pairs of a stream's name and its text."""
        runs = groupby(self._pieces, key=lambda piece: piece[0])
        return [(stream, "".join(text for _, text in pieces)) for stream, pieces in runs]


PrintCallback: TypeAlias = Callable[[Stream, str], object] | CollectStreams | CollectString
"""The type of `print_callback`: a function, a `CollectString` or a `CollectStreams`."""


def sink(callback: PrintCallback | None) -> Callable[[Stream, str], object]:
    if isinstance(callback, CollectStreams | CollectString):
        return callback._collect
    if not (callback is None or callable(callback)):
        raise TypeError("print_callback must be a function, a CollectString or a CollectStreams")
    return _print if callback is None else callback


def _print(stream: Stream, text: str) -> None:
    print(text, end="", file=getattr(sys, stream), flush=True)
