"""The variable through which a script reads a document and plans edits to it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from .. import _native, tools
from . import edits, pieces
from .edits import Edit
from .parts import (
    Cell,
    Comment,
    Field,
    Match,
    Paragraph,
    Part,
    Placed,
    Renaming,
    Revision,
    Section,
    Skipped,
    Table,
    text_of,
)
from .pieces import Piece, Stretches, Text
from .view import View

Passage = Match | Paragraph | Section | str
Row = list[Cell]


class Document(Part):
    """It reads as if its tracked changes were accepted. A script's own edits do not show in it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._last_view: View | None = None
        self._begin_run()

    def _begin_run(self) -> None:
        self._plan: _native.Plan | None = None
        self._edits: list[Edit] = []
        # They are added last, so that they give way to any other edit of the same words.
        self._renames: list[Edit] = []

    def _view(self) -> View:
        """The present snapshot. The host is asked once a run, when the script first needs it."""
        if self._plan is None or self._last_view is None:
            sha256 = self._last_view and self._last_view.sha256
            if (changed := tools.call("documents.read", (self._name, sha256), {})) is not None:
                self._last_view = View(self._name, *changed)
            assert self._last_view is not None
            self._plan = _native.Plan(self._last_view.snapshot)
        return self._last_view

    def _planned_edits(self) -> dict[str, object] | None:
        if self._renames:
            renames, self._renames = self._renames, []
            trials = zip(renames, self._trial(renames), strict=True)
            self._add([it for it, (fits, _) in trials if fits], together=False)
        if not self._edits:
            return None
        return {"name": self._name, "sha256": self._view().sha256, "edits": self._edits}

    def _story(self, kind: str) -> list[Paragraph]:
        view = self._view()
        return view.paragraphs(view.stories.get(kind, ()))

    @property
    def paragraphs(self) -> list[Paragraph]:
        """Those of the body, with those in its tables."""
        return self._story("body")

    @property
    def text(self) -> str:
        """The body, with each text box after the paragraph that holds it."""
        view = self._view()
        body = view.stories.get("body", range(0))
        boxes = [(at, it) for at, *own in view.snapshot.boxes() if at in body for it in range(*own)]
        order = sorted([(it, it) for it in body] + boxes)
        return text_of(view.paragraphs(index for _, index in order))

    @property
    def original_text(self) -> str:
        """The body as it reads with its tracked changes rejected."""
        return self._view().snapshot.original_body()

    @property
    def headers(self) -> list[Paragraph]:
        return self._story("header")

    @property
    def footers(self) -> list[Paragraph]:
        return self._story("footer")

    @property
    def footnotes(self) -> list[Paragraph]:
        return self._story("footnote")

    @property
    def endnotes(self) -> list[Paragraph]:
        return self._story("endnote")

    @property
    def text_boxes(self) -> list[Paragraph]:
        return self._story("text box")

    @property
    def tables(self) -> list[Table]:
        """Those of the body. A paragraph's `row` leads to the others."""
        view = self._view()
        return [
            Table([view.row(table, row) for row in range(len(rows))])
            for table, rows in enumerate(view.snapshot.tables())
        ]

    @property
    def comments(self) -> list[Comment]:
        """Every comment, replies included."""
        return self._view().comments()

    @property
    def revisions(self) -> list[Revision]:
        return list(self._view().revisions)

    @property
    def fields(self) -> list[Field]:
        view = self._view()
        return [
            Field(view.paragraph(index), start, end, (), name, tuple(choices))
            for (index, start, end), name, choices in view.snapshot.forms()
        ]

    def outline(self) -> list[Section]:
        """Every heading and numbered clause, in order."""
        return list(self._view().sections)

    def section(self, key: str | int) -> Section:
        """The one with this number or heading."""
        return self._view().section(key)

    def find(self, pattern: str | re.Pattern[str], *, regex: bool = False) -> list[Match]:
        """Every match, in the body, notes, headers, footers and text boxes."""
        return self._view().find(pattern, regex, self._view().whole)

    def find_one(self, pattern: str | re.Pattern[str], *, regex: bool = False) -> Match:
        """The only match. With none or several, the LookupError shows the candidates."""
        return self._view().find_one(pattern, regex, self._view().whole)

    def replace(self, target: Passage | Cell | Row, text: Text | Sequence[Text]) -> None:
        """Only the words that differ are marked. A row takes a text for each of its cells."""
        if isinstance(target, Cell):
            self._check(target)
            return self._add(edits.filling(target, self._text(text)))
        if row := self._row(target):
            texts = self._cells(text)
            # A text may be given for each column, though the last cell spans several.
            while len(texts) > len(row) and pieces.plain(texts[-1]) == "":
                texts.pop()
            cells = row if len(row) == len(texts) else [it for it in row if it.paragraphs]
            if len(cells) != len(texts):
                raise ValueError(f"that row has {len(row)} cells, not {len(texts)}")
            pairs = zip(cells, texts, strict=True)
            return self._add([it for pair in pairs for it in edits.filling(*pair)])
        old, *rest = self._targets(target)
        if rest:
            raise ValueError(
                f"that section has {len(rest) + 1} paragraphs; replace them one by one"
            )
        return self._add(edits.replacing(old, self._text(text)))

    def replace_all(self, old: str, new: Text, whole_word: bool = False) -> Renaming:
        """Rename throughout. It skips what cannot be edited, and words that other edits change."""
        text, found = self._text(new), self.find(old)
        found = [it for it in found if not whole_word or _is_whole_word(it)]
        planned = [(it, edit) for it in found for edit in edits.replacing(it, text, "rename")]
        trials = self._trial(self._renames + [edit for _, edit in planned])[len(self._renames) :]
        result = Renaming([], [])
        for (match, edit), (fits, reason) in zip(planned, trials, strict=True):
            # One that gives way is kept too, in case a reviewer leaves the other edit out.
            if fits:
                self._renames.append(edit)
            if reason is None:
                result.changed.append(match)
            else:
                result.skipped.append(Skipped(match, reason))
        return result

    def insert_after(self, target: Passage, text: Text, *, like: Paragraph | None = None) -> None:
        """After a match, more text. After a paragraph or a section, a paragraph for each line."""
        targets = self._targets(target)
        if isinstance(target, Section):
            if self._holds_table(target, range(target._range.stop - 1, target._range.stop)):
                raise ValueError("that section ends in a table; insert before the next section")
            # Its last paragraph may be a subclause, and the new one is to be its equal.
            if target._range.start not in self._view().headings:
                like = like or target.paragraphs[0]
            # A struck subclause at its end may come back, and must not fall under the new clause.
            if (following := self._after_struck_end(target)) is not None:
                return self._insert("insert_before", following, text, like or target.paragraphs[-1])
        return self._insert("insert_after", targets[-1], text, like)

    def insert_before(self, target: Passage, text: Text, *, like: Paragraph | None = None) -> None:
        """As `insert_after`."""
        self._insert("insert_before", self._targets(target)[0], text, like)

    def insert_row(self, after: Row, cells: Sequence[Text]) -> None:
        if not (row := self._row(after)):
            raise TypeError(f"after must be a row, such as {self._name}.tables[0].rows[-1]")
        text = [it for cell in self._cells(cells) for it in [("cell", ""), *cell]][1:]
        self._add([edits.row_edit("insert_row", self._view(), row[0]._row, text)])

    def delete(self, target: Passage | Cell | Row) -> None:
        """A cell is emptied, and stays."""
        if isinstance(target, Cell):
            self.replace(target, "")
        elif row := self._row(target):
            self._add([edits.row_edit("delete_row", self._view(), row[0]._row)])
        elif isinstance(target, Section):
            self._check(target)
            self._add(edits.deleting(self._view(), target))
        else:
            self._add([edits.text_edit("delete", it) for it in self._targets(target)])

    def comment(self, target: Passage | Cell | Row | Revision, text: str) -> None:
        about: object = target
        if isinstance(target, Revision):
            # Struck text has no paragraph of its own, and the nearest may be another clause.
            if target._strikes and target.text.strip():
                return self._add([self._about("comment", Revision, target, self._text(text))])
            about = target.paragraph
        elif cells := [target] if isinstance(target, Cell) else self._row(target):
            about = next((it for cell in cells for it in cell.paragraphs), target)
        return self._add([edits.text_edit("comment", self._targets(about)[0], self._text(text))])

    def reply(self, comment: Comment, text: str) -> None:
        self._add([self._about("reply", Comment, comment, self._text(text))])

    def resolve(self, comment: Comment) -> None:
        self._add([self._about("resolve", Comment, comment)])

    def accept(self, revision: Revision | Sequence[Revision]) -> None:
        self._decide("accept", revision)

    def reject(self, revision: Revision | Sequence[Revision]) -> None:
        self._decide("reject", revision)

    def bold(self, text: Text) -> Piece:
        return pieces.styled(text, "bold")

    def italic(self, text: Text) -> Piece:
        return pieces.styled(text, "italic")

    def ref(self, section: Section | Paragraph | str) -> Piece:
        """A cross-reference, which shows the section's number, or its heading if it has none."""
        first = self._targets(self.section(section) if isinstance(section, str) else section)[0]
        if not isinstance(first, Paragraph):
            raise TypeError(f"ref takes a section, not {type(section).__name__}")
        return Piece([("ref", first.id)])._referring_to(frozenset([self._view().sha256]))

    def _insert(self, action: str, target: Match | Paragraph, text: object, like: object) -> None:
        edit = edits.text_edit(action, target, self._text(text))
        if isinstance(like, Paragraph):
            self._check(like)
            edit["like"] = like.id
        elif like is not None:
            raise TypeError(f"like must be a paragraph, not {type(like).__name__}")
        self._add([edit])

    def _decide(self, action: str, revisions: object) -> None:
        given = revisions if isinstance(revisions, Iterable) else [revisions]
        self._add([self._about(action, Revision, it) for it in given], together=False)

    def _about(
        self,
        action: str,
        kind: type[Comment | Revision],
        target: object,
        text: Stretches | None = None,
    ) -> Edit:
        name = kind.__name__.lower()
        if not isinstance(target, kind):
            found = type(target).__name__
            raise TypeError(f"{action} takes one of {self._name}.{name}s, not {found}")
        self._check(target)
        return edits.edit(action, f"{name[0]}{target._range.start + 1}", target.text, text)

    def _text(self, text: object) -> Stretches:
        piece = pieces.joined(text)
        if piece._versions - {self._view().sha256}:
            raise ValueError(f"that reference is not to {self._name} as it is now; make it again")
        return piece.stretches

    def _cells(self, texts: object) -> list[Stretches]:
        if not isinstance(texts, list | tuple) or not texts:
            raise TypeError("a row takes a list with a text for each cell")
        return [self._text(it) for it in texts]

    def _row(self, target: object) -> Row:
        """The cells of a target that is a row, and otherwise none."""
        if not (isinstance(target, list) and target and all(isinstance(it, Cell) for it in target)):
            return []
        self._check(target[0])
        table, row = target[0]._row
        columns = range(len(self._view().tables[table][row]))
        if [(it._row, it._range.start) for it in target] != [((table, row), it) for it in columns]:
            raise ValueError("those cells are not a whole row; edit each of them")
        return target

    def _targets(self, target: object) -> Sequence[Match | Paragraph]:
        if isinstance(target, str):
            return [self.find_one(target)]
        if not isinstance(target, Match | Paragraph | Section):
            advice = "; edit each of its items" if isinstance(target, list) and target else ""
            kind = type(target).__name__
            raise TypeError(f"a target is a match, a paragraph or a section, not {kind}{advice}")
        self._check(target.paragraph if isinstance(target, Match) else target)
        return target.paragraphs if isinstance(target, Section) else [target]

    def _check(self, target: Placed) -> None:
        if target._view.name != self._name:
            raise ValueError(f"that target is in {target._view.name}, not in {self._name}")
        if target._view.sha256 != self._view().sha256:
            raise ValueError(f"{self._name} has changed since that target was found; find it again")

    def _after_struck_end(self, section: Section) -> Paragraph | None:
        """The paragraph after a section that ends in struck ones, unless a table lies there."""
        view, end = self._view(), section._range.stop
        own, whole = (view.snapshot.original_text(end - 1, end, it) for it in (None, section.level))
        if own == whole or end not in view.stories["body"]:
            return None
        cells = (cell for rows in view.snapshot.tables() for row in rows for cell in row)
        return None if any(a <= end <= b for a, b in cells) else view.paragraph(end)

    def _holds_table(self, section: Section, among: range) -> bool:
        """Whether any of those paragraphs is in a cell, other than one that has all the section."""
        whole = section._range
        return any(
            start < among.stop and among.start < end and (whole.start < start or end < whole.stop)
            for rows in self._view().snapshot.tables()
            for row in rows
            for start, end in row
        )

    def _trial(self, planned: list[Edit]) -> list[tuple[bool, str | None]]:
        assert self._plan is not None
        return self._plan.trial(planned)

    def _add(self, planned: list[Edit], *, together: bool = True) -> None:
        """If they are `together`, a reviewer takes all of them or none."""
        # A host that sends no details is of a release that refuses the key.
        if self._view().snapshot.has_details() and together:
            planned[1:] = [it | {"with_previous": True} for it in planned[1:]]
        assert self._plan is not None
        self._plan.add(planned)
        self._edits += planned

    def __repr__(self) -> str:
        return f"<Word document {self._name}>"


def _is_whole_word(match: Match) -> bool:
    text = match.paragraph.text
    sides = text[match.start - 1 : match.start + 1], text[match.end - 1 : match.end + 1]
    return not any(re.fullmatch(r"\w\w", it) for it in sides)
