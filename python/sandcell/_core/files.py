"""The files and images that come back from a run."""

import io
import os
from typing import Any, BinaryIO, ClassVar

from sandcell import _native


class File:
    """A file that a run wrote to `out/`. It lies on disk, and outlasts its session and pool."""

    def __init__(self, name: str, file: _native.File) -> None:
        self.name = name
        """Its path within `out/`."""
        self.size = file.size()
        """Its length in bytes."""
        self._file = file

    def open(self) -> BinaryIO:
        """Read it piece by piece."""
        return io.BufferedReader(_Reader(self._file))

    def read_bytes(self) -> bytes:
        """Read all of it."""
        return self._file.read(0, self.size)

    def read_text(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        """Read all of it as text."""
        with io.TextIOWrapper(self.open(), encoding, errors) as text:
            return text.read()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to `path`, where a reader sees the old file or the whole new one."""
        self._file.save(os.path.expanduser(path))

    def __repr__(self) -> str:
        return f"<File {self.name!r}, {self.size} bytes>"


class _Reader(io.RawIOBase):
    def __init__(self, file: _native.File) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        position = (0, self._position, self._file.size())[whence] + offset
        if position < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any, /) -> int:
        chunk = self._file.read(self._position, len(buffer))
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)


class Image:
    """A figure that a run showed or left open."""

    media_type: ClassVar[str] = "image/png"
    """Always `"image/png"`."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        """The PNG: at most 1 MiB."""

    def _repr_png_(self) -> bytes:
        return self.data

    def __repr__(self) -> str:
        return f"<Image, {len(self.data)} bytes>"
