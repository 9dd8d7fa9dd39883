"""New text, which may have bold and italic stretches and cross-references in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from .parts import Part

# Each has a kind and a text, as `Edit::pieces` in crates/documents describes them.
Stretches = list[tuple[str, str]]


@dataclass(frozen=True)
class Piece(Part):
    stretches: Stretches
    _versions = frozenset[str]()
    """The hashes of the documents to whose sections it refers."""

    def _referring_to(self, versions: frozenset[str]) -> Piece:
        vars(self)["_versions"] = versions
        return self

    def __add__(self, other: Text) -> Piece:
        return joined([self, joined(other)])

    def __radd__(self, other: Text) -> Piece:
        return joined([joined(other), self])

    def __str__(self) -> NoReturn:
        raise TypeError('a piece cannot be part of a str; give a list, as in ["See ", piece, "."]')


Text = str | Piece | Sequence[str | Piece]


def joined(text: object) -> Piece:
    """Return any new text as one piece."""
    stretches, versions = Stretches(), frozenset[str]()
    for item in text if isinstance(text, list | tuple) else [text]:
        if isinstance(item, Piece):
            stretches += item.stretches
            versions |= item._versions
        elif isinstance(item, str):
            # This names half a surrogate pair, which no document can hold.
            stretches.append(("text", item.encode().decode().replace("\r\n", "\n")))
        else:
            raise TypeError(f"the text must be a str, not {type(item).__name__}")
    return Piece(stretches)._referring_to(versions)


def styled(text: object, style: str) -> Piece:
    piece = joined(text)
    stretches = [(f"{kind} {style}", words) for kind, words in piece.stretches]
    return Piece(stretches)._referring_to(piece._versions)


def plain(stretches: Stretches) -> str | None:
    """Return the text, unless some of it is styled."""
    is_plain = all(kind == "text" for kind, _ in stretches)
    return "".join(words for _, words in stretches) if is_plain else None


def lines(stretches: Stretches, most: int) -> list[Stretches]:
    """Split the text at its line ends, into at most so many parts."""
    found: list[Stretches] = [[]]
    for kind, words in stretches:
        first, *rest = words.split("\n", most - len(found))
        found[-1].append((kind, first))
        found += [[(kind, line)] for line in rest]
    return found
