"""The audit log as CSV, for a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable, Iterator

from sandcell import _native
from sandcell._records.entries import moment, named_arguments
from sandcell._records.store import Store
from sandcell._tools.plain import plain

_COPIED = ("tool", "reason", "run", "proposal", "call", "arguments_sha256")


def parts(store: Store, words: str) -> Iterator[bytes]:
    """The entries that have all of the words, newest first, a page at a time."""
    # Excel needs the mark to read the file as UTF-8.
    yield b"\xef\xbb\xbf" + _lines([["id", "time", "by", "action", "arguments", *_COPIED]])
    queries, key = _native.Views(store._native), None
    while True:
        page = queries.trail(words, key)
        yield _lines(
            [
                it["seq"],
                moment(it["time"]).isoformat(),
                it["actor"],
                it["action"],
                it["arguments"] and _json(named_arguments(it["arguments"])),
                *(it[name] for name in _COPIED),
            ]
            for it in page["rows"]
        )
        if (key := page["next"]) is None:
            return


def _json(value: object) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def _lines(rows: Iterable[list[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _inert(cell: object) -> object:
    """A spreadsheet would run text that begins as a formula does."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
