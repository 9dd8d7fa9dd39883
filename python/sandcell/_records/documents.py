"""Word documents as the host names them. The core reads, checks and saves them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from operator import index

from sandcell import _native
from sandcell._base.errors import UsageError
from sandcell._base.text import brief, storable


class Document:
    """A .docx file or its bytes, for `session(documents={"contract": Document(path)})`.

    Approved edits are written as tracked changes by `author`, into the file itself or else into
    `save_as`. The first approval replaces a file that is there, and the redline says so. From then
    on scripts read `save_as`, so that edits add up.

    Bytes have no file. Reviewers see their `name`, the applied proposal's `value` has the new
    bytes, and scripts then read those.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | bytes | bytearray | memoryview,
        *,
        name: str | None = None,
        save_as: str | os.PathLike[str] | None = None,
        author: str = "sandcell",
    ) -> None:
        if not isinstance(author, str) or storable(author) != author:
            raise UsageError(f"author must be a name on one line, not {brief(author)}")
        if isinstance(path, bytes | bytearray | memoryview):
            if save_as is not None:
                raise UsageError(
                    "a document given as bytes has no save_as; "
                    "the applied proposal's value has the result"
                )
            if name is None:
                raise UsageError("a document given as bytes needs a name, such as name='msa.docx'")
            if not isinstance(name, str) or storable(name) != name:
                raise UsageError(f"name must be text such as 'msa.docx', not {brief(name)}")
            self._native = _native.Document.from_bytes(bytes(path), name, author)
            return
        original = _path("path", path, ", or its bytes")
        if name is not None:
            raise UsageError("name is for a document given as bytes; a file has its path")
        destination = original if save_as is None else _path("save_as", save_as)
        self._native = _native.Document(original, destination, author)

    def __repr__(self) -> str:
        original, destination = self._native.paths()
        if self._native.is_bytes():
            return f"Document(<bytes>, name={original!r})"
        copy = "" if destination == original else f", save_as={destination!r}"
        return f"Document({original!r}{copy})"


@dataclass(frozen=True)
class Edit:
    """What a person can approve by itself. Changes that depend on each other are one edit."""

    index: int
    """Its place in `proposal.edits`, by which `only=` names it."""
    document: str
    """The document's variable in scripts."""
    diff: str
    """Its own part of the redline."""
    approved: bool
    """Whether it is among those that a person has approved."""

    def __str__(self) -> str:
        return self.diff


def edit_indexes(only: object) -> list[int]:
    """Converts an `only=` argument."""
    if isinstance(only, Iterable) and not isinstance(only, str | bytes | Mapping):
        # No proposal has this many edits, and an iterator may have no end.
        given = [it.index if isinstance(it, Edit) else it for it in islice(only, 10_000_000)]
        if all(hasattr(it, "__index__") and not isinstance(it, bool) for it in given):
            numbers = [index(it) for it in given]
            if all(0 <= it < 2**32 for it in numbers):
                return numbers
    raise UsageError(f"only must list indexes in proposal.edits, such as [0, 2], not {brief(only)}")


def _path(argument: str, path: object, otherwise: str = "") -> str:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str) or not name or "\0" in name:
        raise UsageError(
            f"{argument} must be the path of a .docx file{otherwise}, not {brief(path)}"
        )
    return os.path.expanduser(name)


def document_set(documents: object) -> _native.DocumentSet:
    """Converts a session's `documents=` argument."""
    documents = {} if documents is None else documents
    example = "such as {'contract': Document('msa.docx')}"
    if not isinstance(documents, Mapping):
        raise UsageError(f"documents must be a dict by name, {example}, not {brief(documents)}")
    for name, document in documents.items():
        if not isinstance(name, str) or storable(name) != name:
            raise UsageError(f"a document's name is a variable in scripts, so not {brief(name)}")
        if not isinstance(document, Document):
            raise UsageError(f"{name[:200]} must be a sandcell.documents.Document, {example}")
    return _native.DocumentSet({name: it._native for name, it in documents.items()})
