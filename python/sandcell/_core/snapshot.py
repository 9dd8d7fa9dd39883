"""A session's variables and files at one moment, and the files that a host gives to a session."""

import os
from typing import Self, TypeAlias

from sandcell import _native
from sandcell._base.errors import UsageError
from sandcell._base.text import brief, storable

Bytes: TypeAlias = bytes | bytearray | memoryview
Upload: TypeAlias = Bytes | str | os.PathLike[str]


class Snapshot:
    """A session's variables, `out/`, uploads and spending. `Session.snapshot` makes one.

    `bytes(snapshot)` is its stored form, which `Snapshot(data)` checks and `restore=` also takes.
    """

    def __init__(self, data: Bytes) -> None:
        if not isinstance(data, Bytes):
            raise UsageError(f"a snapshot is read from bytes, not from {type(data).__name__}")
        self._native = _native.Snapshot(bytes(data))

    @classmethod
    def _of(cls, native: _native.Snapshot) -> Self:
        snapshot = cls.__new__(cls)
        snapshot._native = native
        return snapshot

    @property
    def skipped(self) -> dict[str, str]:
        """Each variable that could not be saved, with the reason and the line that made it."""
        return {
            name: f"{why}; made by `{line}`" if line else why
            for name, why, line in self._native.skipped()
        }

    def __bytes__(self) -> bytes:
        return self._native.to_bytes()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (bytes(self),)

    def __repr__(self) -> str:
        return f"<Snapshot skipped={brief(list(self.skipped))}>"


def add_file(engine: _native.Engine, name: str, content: Upload) -> None:
    if not isinstance(name, str) or storable(name) != name:
        raise UsageError(f"an upload's name must be text such as 'q3.xlsx', not {brief(name)}")
    if isinstance(content, Bytes):
        engine.add_bytes(name, bytes(content))
    elif isinstance(content, str | os.PathLike):
        engine.add_path(name, os.path.expanduser(content))
    else:
        raise UsageError(f"an upload is bytes or the path of a file, not {type(content).__name__}")
