"""Turns what a script asks for into the edits that the host checks."""

from __future__ import annotations

from typing import Any

from . import pieces
from .parts import Cell, Match, Paragraph, Section
from .pieces import Stretches
from .typography import keep_typography
from .view import View

Edit = dict[str, Any]


def edit(action: str, target: str, expected: str, text: Stretches | None = None) -> Edit:
    plain = pieces.plain(text or [])
    made = {"action": action, "paragraph": target, "start": None, "expected": expected}
    made |= {"text": plain or "", "like": None}
    return made if plain is not None else made | {"pieces": text}


def text_edit(action: str, target: Match | Paragraph, text: Stretches | None = None) -> Edit:
    if isinstance(target, Match):
        return edit(action, target.paragraph.id, target.text, text) | {"start": target.start}
    return edit(action, target.id, target.text, text)


def row_edit(action: str, view: View, row: tuple[int, int], text: Stretches | None = None) -> Edit:
    return edit(action, f"t{row[0] + 1}.r{row[1] + 1}", view.snapshot.row_text(*row), text)


def replacing(old: Match | Paragraph, text: Stretches, action: str = "replace") -> list[Edit]:
    more: list[Stretches] = []
    if isinstance(old, Match) and old._is_loose and (typed := pieces.plain(text)) is not None:
        text = [("text", keep_typography(old.text, typed))]
    if isinstance(old, Paragraph) and "\n" not in old.text:
        text, *more = pieces.lines(text, 2)
    changed = [] if pieces.plain(text) == old.text else [text_edit(action, old, text)]
    return changed + [text_edit("insert_after", old, it) for it in more if _has_text(it)]


def _has_text(text: Stretches) -> bool:
    return any(words for _, words in text)


def filling(cell: Cell, text: Stretches) -> list[Edit]:
    """Give each of a cell's paragraphs a line of the text."""
    if not cell.paragraphs:
        if _has_text(text):
            raise ValueError("that cell is part of a merged one, or is struck; edit another")
        return []
    if pieces.plain(text) == cell.text:
        return []
    lines = pieces.lines(text, len(cell.paragraphs))
    kept = zip(cell.paragraphs, lines, strict=False)
    edits = [it for paragraph, line in kept for it in replacing(paragraph, line)]
    return edits + [text_edit("delete", it) for it in cell.paragraphs[len(lines) :]]


def deleting(view: View, section: Section) -> list[Edit]:
    """Delete the rows that lie in a section, and its other paragraphs."""
    whole, rows, in_rows = section._range, [], set[int]()
    for table, own in enumerate(view.snapshot.tables()):
        for row, cells in enumerate(own):
            span = range(cells[0][0], cells[-1][1]) if cells else range(0)
            if not span or span.stop <= whole.start or whole.stop <= span.start:
                continue
            if any(start <= whole.start and whole.stop <= end for start, end in cells):
                continue
            if span.start < whole.start or whole.stop < span.stop:
                raise ValueError(
                    "cannot delete a section that holds a part of a table's row; "
                    "delete the row, or the section's paragraphs"
                )
            if span.start not in in_rows:
                in_rows.update(span)
                rows.append(row_edit("delete_row", view, (table, row)))
    others = view.paragraphs(it for it in whole if it not in in_rows)
    return [text_edit("delete", it) for it in others] + rows
