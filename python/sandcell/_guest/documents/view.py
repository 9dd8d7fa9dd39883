"""One snapshot of a document, and the ways to search it."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from .. import _native
from .parts import Cell, Comment, Match, Paragraph, Revision, Section, brief

_MOST_LISTED = 30
_NEAREST = 3
_KIND = re.compile(r"^(?:clause|section|article|paragraph|§+) ?")
# Not what is escaped, nor what may be the end of a range.
_FOLDABLE = re.compile(r"(?s)\\.|(?<!-)([^\0-\x7f])(?!-)")

_fold = _native.Snapshot.fold


class View:
    def __init__(self, name: str, sha256: str, encoded: bytes) -> None:
        self.name, self.sha256, self.snapshot = name, sha256, _native.Snapshot(encoded)
        self.stories = {kind: range(start, end) for kind, start, end in self.snapshot.stories()}
        self.whole = range(max((it.stop for it in self.stories.values()), default=0))
        self._paragraphs: dict[int, Paragraph] = {}

    def paragraph(self, index: int) -> Paragraph:
        if index not in self._paragraphs:
            paragraph = Paragraph(*self.snapshot.paragraph(index))
            self._paragraphs[index] = paragraph._at(self, range(index, index + 1))
        return self._paragraphs[index]

    def paragraphs(self, indexes: Iterable[int]) -> list[Paragraph]:
        return list(map(self.paragraph, indexes))

    @cached_property
    def sections(self) -> list[Section]:
        sections = []
        for start, end, level, _ in self.snapshot.sections():
            first = self.paragraph(start)
            sections.append(Section(first.number, first.text, level)._at(self, range(start, end)))
        return sections

    @cached_property
    def headings(self) -> set[int]:
        return {start for start, _, _, is_heading in self.snapshot.sections() if is_heading}

    @cached_property
    def tables(self) -> list[list[list[tuple[int, int]]]]:
        """The range of paragraphs in each cell, for the tables of every story."""
        return self.snapshot.all_tables()

    def row(self, table: int, row: int) -> list[Cell]:
        return [
            Cell(self.paragraphs(range(*it)))._at(self, range(at, at + 1))._in_row(table, row)
            for at, it in enumerate(self.tables[table][row])
        ]

    def row_around(self, paragraph: int) -> list[Cell]:
        return self.row(*self._rows[paragraph]) if paragraph in self._rows else []

    @cached_property
    def _rows(self) -> dict[int, tuple[int, int]]:
        """The table and the row of each paragraph in one. An inner table comes later, and wins."""
        return {
            paragraph: (table, row)
            for table, rows in enumerate(self.tables)
            for row, cells in enumerate(rows)
            for cell in cells
            for paragraph in range(*cell)
        }

    @cached_property
    def hidden(self) -> dict[int, str]:
        return dict(self.snapshot.hidden())

    @cached_property
    def revisions(self) -> list[Revision]:
        return [
            Revision(*it[:6], self._paragraph_at(it[6]))._at(self, range(index, index + 1))
            for index, it in enumerate(self.snapshot.revisions())
        ]

    def comments(self) -> list[Comment]:
        found, comments = self.snapshot.comments(), list[Comment]()
        threads = self.snapshot.threads() or [(None, False)] * len(found)
        for at, (it, (parent, _)) in enumerate(zip(found, threads, strict=True)):
            _, resolved = threads[at if parent is None else parent]
            comment = Comment(*it[:4], self._paragraph_at(it[4]), resolved, [])
            comments.append(comment._at(self, range(at, at + 1)))
        for comment, (parent, _) in zip(comments, threads, strict=True):
            if parent is not None:
                comments[parent].replies.append(comment._as_reply())
        return comments

    def _paragraph_at(self, index: int | None) -> Paragraph | None:
        return None if index is None else self.paragraph(index)

    def _struck(self, text: str) -> str:
        """A hint, if the text is in one of the tracked deletions."""
        wanted = _plain(text)
        gone = (it for it in self.revisions if it._strikes)
        found = [it for it in gone if wanted and (wanted in _plain(it.text))][:_NEAREST]
        lines = "".join(
            f"\n  {it.kind} by {it.author} [{it.clause}] {brief(it.text)}" for it in found
        )
        return lines and f"\nIt is in struck text; see {self.name}.revisions:{lines}"

    def find(self, pattern: object, regex: bool, within: range) -> list[Match]:
        if not isinstance(pattern, str | re.Pattern):
            raise TypeError(f"find takes text or a compiled pattern, not {type(pattern).__name__}")
        if not pattern:
            raise ValueError("the text to find is empty")
        if isinstance(pattern, str) and not regex:
            found = self._matches(self.snapshot.find(pattern, within.start, within.stop))
            return [it._quoted_as(pattern) for it in found]
        given = re.compile(pattern)
        folded = re.compile(_FOLDABLE.sub(_fold_literal, given.pattern), given.flags)
        return [it for each in self.paragraphs(within) for it in _search(each, given, folded)]

    def _matches(self, found: list[tuple[int, int, int]]) -> list[Match]:
        return [Match(self.paragraph(index), start, end) for index, start, end in found]

    def find_one(self, pattern: str | re.Pattern[str], regex: bool, within: range) -> Match:
        found = self.find(pattern, regex, within)
        if len(found) == 1:
            return found[0]
        text = pattern if isinstance(pattern, str) else pattern.pattern
        where = self.name if within == self.whole else f"that part of {self.name}"
        if found:
            raise LookupError(
                f"{brief(text, 200)} occurs {len(found)} times in {where}:"
                f"{_listed(found)}\nQuote more of the text, search within one "
                f"{self.name}.section(...), or use find() to get them all."
            )
        missing = f"{brief(text, 200)} is not in {where}"
        if elsewhere := within != self.whole and self.find(pattern, regex, self.whole):
            raise LookupError(f"{missing}, but is in others:{_listed(elsewhere)}")
        nearest = self._matches(self.snapshot.nearest(text, within.start, within.stop, _NEAREST))
        hint = (
            f". The nearest passages:{_listed(nearest)}" if nearest else ", nor anything like it."
        )
        if "\n" in text.strip():
            hint += "\nA match lies within one paragraph; find each paragraph's part by itself."
        raise LookupError(missing + hint + self._struck(text))

    def section(self, key: object) -> Section:
        if not isinstance(key, str | int):
            raise TypeError(f'section takes a heading, or a number such as "7.2", not {key!r}')
        wanted = _plain(str(key))
        found = next(filter(None, (index.get(wanted) for index in self._indexes)), [])
        found = found or self._indexes[0].get(_KIND.sub("", wanted), [])
        if len(found) == 1:
            return found[0]
        if found:
            raise LookupError(
                f"{len(found)} sections of {self.name} fit {key!r}:{_listed(found)}\n"
                f"Name one by its number and heading, or pick it from {self.name}.outline()."
            )
        known = {name: it[0] for index in self._indexes for name, it in index.items()}
        names = [it for it in known if wanted in it] + difflib.get_close_matches(wanted, known)
        nearest = list(dict.fromkeys(known[name] for name in names))[:5]
        hint = f"The nearest:{_listed(nearest)}" if nearest else f"See {self.name}.outline()."
        raise LookupError(f"{self.name} has no section {key!r}. {hint}{self._struck(str(key))}")

    @cached_property
    def _indexes(self) -> list[dict[str, list[Section]]]:
        """The sections by each kind of name, the surest kind first."""
        indexes: list[dict[str, list[Section]]] = [{}, {}, {}]
        for section in self.sections:
            number = _plain(section.number)
            shown = _plain(str(self.paragraph(section._range.start))[:300])
            title = shown.partition(" ")[2] if number and " " not in number else shown
            title = _plain(section.heading[:300]) if " " in number else title
            # As in "7.2 Late payment. The Customer shall ...".
            lead = re.split(r"[.:] ", title, maxsplit=1)[0]
            names = [{number, _KIND.sub("", number)}, {title, shown}, {lead, f"{number} {lead}"}]
            for index, each in zip(indexes, names, strict=True):
                for name in filter(None, each):
                    index.setdefault(name, []).append(section)
        return indexes


def _plain(name: str) -> str:
    """Without what varies in how people cite a section."""
    name = " ".join(_fold(name).casefold().split()).rstrip(".:")
    return re.sub(r"(?<=[\d)])\.? ?(?=\(\w{1,4}\))|(?<=\d)\.(?= )", "", name)


def _fold_literal(found: re.Match[str]) -> str:
    return re.escape(_fold(found[1])) if found[1] else found[0]


def _search(
    paragraph: Paragraph, given: re.Pattern[str], folded: re.Pattern[str]
) -> Iterator[Match]:
    text = paragraph.text
    # Folding keeps each character's place. A pattern may also spell a curly quote as an escape.
    plain = text if text.isascii() else _fold(text)
    found = list(folded.finditer(plain)) or (given.finditer(text) if plain != text else ())
    for it in found:
        if it.end() > it.start():
            spans = map(it.span, range(1, it.re.groups + 1))
            groups = tuple(None if start < 0 else text[start:end] for start, end in spans)
            yield Match(paragraph, it.start(), it.end(), groups)


def _listed(found: list[Match] | list[Section]) -> str:
    shown = (it._in_context() if isinstance(it, Match) else repr(it) for it in found[:_MOST_LISTED])
    more = f"\n  and {len(found) - _MOST_LISTED:,} more" if len(found) > _MOST_LISTED else ""
    return "".join(f"\n  {line}" for line in shown) + more
