"""What a document is made of, as a script sees it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self

from .. import _native


class _Source(Protocol):
    """What a part needs from the snapshot that it came from, which is a `view.View`."""

    name: str
    sha256: str
    snapshot: _native.Snapshot

    @property
    def hidden(self) -> dict[int, str]: ...

    def paragraphs(self, indexes: range) -> list[Paragraph]: ...

    def row_around(self, paragraph: int) -> list[Cell]: ...

    def find(self, pattern: object, regex: bool, within: range) -> list[Match]: ...

    def find_one(self, pattern: str | re.Pattern[str], regex: bool, within: range) -> Match: ...


class Part:
    """Its dataclass fields are what the host gets when a script returns it, so none is private."""

    # Has the type check verify a script's use of it, from the annotations.
    _checked: ClassVar[bool] = True


def brief(text: str, most: int = 80) -> str:
    return repr(text if len(text) <= most else f"{text[:most]}…")


class Placed(Part):
    """A part that knows its snapshot, and its indexes among the parts of its kind there."""

    _view: _Source
    _range: range

    def _at(self, view: _Source, span: range) -> Self:
        vars(self).update(_view=view, _range=span)
        return self


class ParagraphRange(Placed):
    """Paragraphs in a row."""

    def find(self, pattern: str | re.Pattern[str], *, regex: bool = False) -> list[Match]:
        return self._view.find(pattern, regex, self._range)

    def find_one(self, pattern: str | re.Pattern[str], *, regex: bool = False) -> Match:
        return self._view.find_one(pattern, regex, self._range)


@dataclass(frozen=True, eq=False, repr=False)
class Paragraph(ParagraphRange):
    id: str
    text: str
    style: str
    number: str
    """In full, such as "7.2(a)", or empty. An automatic number is not part of the text."""
    clause: str
    """The number or heading of the section that it is in, or such as "footnote 2"."""

    @property
    def original_text(self) -> str:
        """As it reads with its tracked changes rejected."""
        return self._view.snapshot.original_text(self._range.start, self._range.stop, None)

    @property
    def hidden_text(self) -> str:
        """What it holds that Word does not show."""
        return self._view.hidden.get(self._range.start, "")

    @property
    def row(self) -> list[Cell]:
        """The cells of the table's row that it is in, or none."""
        return self._view.row_around(self._range.start)

    def __str__(self) -> str:
        typed = self.text.lstrip().partition(" ")[0].partition("\t")[0].rstrip(".")
        is_shown = not self.number or (typed and self.number.endswith(typed))
        return self.text if is_shown else f"{self.number} {self.text}"

    def __repr__(self) -> str:
        return f"<Paragraph {self.id} {self.clause and f'[{self.clause}] '}{self.text!r}>"


@dataclass(frozen=True, repr=False)
class Match(Part):
    """A passage of one paragraph."""

    text: str = field(init=False)
    paragraph: Paragraph
    start: int
    end: int
    groups: tuple[str | None, ...] = field(default=(), compare=False)
    _is_loose = False
    """Whether the script quoted it with other kinds of quote or space."""

    def __post_init__(self) -> None:
        vars(self)["text"] = self.paragraph.text[self.start : self.end]

    def _quoted_as(self, text: str) -> Self:
        vars(self)["_is_loose"] = text != self.text
        return self

    @property
    def clause(self) -> str:
        return self.paragraph.clause

    def _in_context(self) -> str:
        text, start, end = self.paragraph.text, max(0, self.start - 40), self.end + 40
        place = ", ".join(filter(None, [self.clause, self.paragraph.id]))
        passage = f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}"
        return f"[{place}] {brief(passage, 400)}"

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Match {brief(self.text)} in {self._in_context()}>"


@dataclass(frozen=True, repr=False)
class Field(Match):
    """A content control or a form field that a person could fill in."""

    name: str = ""
    choices: tuple[str, ...] = ()

    def __repr__(self) -> str:
        choices = f" of {list(self.choices)}" if self.choices else ""
        return f"<Field {self.name!r}{choices}: {brief(self.text)} in {self._in_context()}>"


@dataclass(frozen=True, eq=False, repr=False)
class Section(ParagraphRange):
    """A heading or a numbered clause, with all that is under it."""

    number: str
    heading: str
    """The text of its first paragraph."""
    level: int

    @property
    def paragraphs(self) -> list[Paragraph]:
        return self._view.paragraphs(self._range)

    @property
    def text(self) -> str:
        return text_of(self.paragraphs)

    @property
    def original_text(self) -> str:
        """As it reads with the tracked changes rejected, and so with its struck paragraphs."""
        return self._view.snapshot.original_text(self._range.start, self._range.stop, self.level)

    def __str__(self) -> str:
        return "\n".join(map(str, self.paragraphs))

    def __repr__(self) -> str:
        return f"<Section {self.number and f'{self.number} '}{brief(self.heading)}>"


@dataclass(frozen=True, repr=False)
class Cell(Placed):
    """Its range is of columns. A column that its row passes over has one with no paragraphs."""

    paragraphs: list[Paragraph]
    _row = (0, 0)
    """The indexes of its table and its row."""

    def _in_row(self, table: int, row: int) -> Self:
        vars(self)["_row"] = (table, row)
        return self

    @property
    def text(self) -> str:
        return text_of(self.paragraphs)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Cell {self.text!r}>"


@dataclass(frozen=True)
class Table(Part):
    rows: list[list[Cell]]


@dataclass(frozen=True)
class Comment(Placed):
    author: str
    date: str
    text: str
    quote: str
    """The text that it is about."""
    paragraph: Paragraph | None = field(repr=False)
    resolved: bool
    replies: list[Comment] = field(compare=False)
    _is_reply = False

    def _as_reply(self) -> Self:
        vars(self)["_is_reply"] = True
        return self

    @property
    def is_reply(self) -> bool:
        """Whether it is among another comment's replies."""
        return self._is_reply


@dataclass(frozen=True, eq=False, repr=False)
class Revision(Placed):
    """A tracked change that the document has already."""

    author: str
    date: str
    kind: str
    text: str
    detail: str
    """For formatting, what has changed. Otherwise, what it holds beside its text."""
    clause: str
    """A clause that is struck has the number that it had."""
    paragraph: Paragraph | None
    """Its own, or the nearest if that is struck."""

    @property
    def _strikes(self) -> bool:
        return self.kind.endswith(("deletion", "from"))

    def __repr__(self) -> str:
        kind = f"{self.kind} ({self.detail})" if self.detail else self.kind
        place = self.clause and f"[{self.clause}] "
        return f"<Revision {place}{kind} by {self.author}: {self.text!r}>"


@dataclass(frozen=True)
class Skipped(Part):
    match: Match
    reason: str


@dataclass(frozen=True, repr=False)
class Renaming(Part):
    # This comes first, so that a model still sees it when a long value is cut short.
    skipped: list[Skipped]
    changed: list[Match]

    def __repr__(self) -> str:
        lines = (f"\n  {it.match._in_context()}: {it.reason}" for it in self.skipped[:30])
        return f"<{len(self.changed)} changed, {len(self.skipped)} skipped{''.join(lines)}>"


def text_of(paragraphs: list[Paragraph]) -> str:
    return "\n".join(it.text for it in paragraphs)
