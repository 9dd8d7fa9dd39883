"""Arguments in little room: a line of a list, or a cell of a table. A number is never cut."""

import datetime
import os
import re
from typing import Any

from sandcell._apps import amounts
from sandcell._apps.display import whole

_CELL_CHARS, _PART_CHARS, _LINE_CHARS = 200, 60, 140
_CELL_LINES = 4
_MAX_NUMBERS = 12
_REST_OF_NUMBER = re.compile(r"[\s.,_'\u2019eE+-]{0,2}\d")
_NUMBER_AT_END = re.compile(r"[-+]?\d(?:[\d.,_'\u2019eE+-]|\s(?=\d))*\Z")


def shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    head = text[:most]
    return (_NUMBER_AT_END.sub("", head) if _REST_OF_NUMBER.match(text, most) else head) + "…"


def cell(value: object) -> dict[str, Any]:
    """Its `text`, and whether that `is_number` or `is_cut`."""
    if (number := amounts.number(value)) is not None:
        return {"text": f"{number:f}", "is_number": True}
    if isinstance(value, datetime.date | datetime.time):
        return {"text": str(value)}
    text = value if type(value) is str and _needs_no_quotes(value) else whole(value)
    if len(text) <= _CELL_CHARS:
        return {"text": text}
    return {"text": shortened(text, _CELL_CHARS), "is_cut": True}


def _needs_no_quotes(text: str) -> bool:
    """A space at either end would not show, and many lines would push other rows out of sight."""
    return text == text.strip() != "" and text.count("\n") < _CELL_LINES


def line(arguments: dict[Any, Any]) -> str:
    """The first arguments, and all that are numbers. One without a name has its position as key."""
    parts: list[str] = []
    room, numbers = _LINE_CHARS, 0
    for name, value in arguments.items():
        label = f"{shortened(name, _PART_CHARS)}=" if isinstance(name, str) else ""
        if (number := amounts.number(value)) is not None and numbers < _MAX_NUMBERS:
            parts.append(f"{label}{number:f}")
            numbers += 1
        elif room > 0:
            parts.append(label + shortened(whole(value), _PART_CHARS))
            room -= len(parts[-1])
        elif parts[-1] != "…":
            parts.append("…")
    return ", ".join(parts)


def of_documents(tool: str, arguments: dict[Any, Any]) -> str | None:
    """The names of the files, if these are edits to documents."""
    match tool, arguments:
        case "documents.edit", {"documents": [*plans]}:
            return ", ".join(filter(None, map(_document_name, plans))) or None
    return None


def _document_name(plan: object) -> str | None:
    match plan:
        case {"save_as": str(name), "history": str()}:
            # It was given as bytes, so this is no path, and all of it may be needed.
            return name
        case {"save_as": str() | bytes() as path}:
            return os.path.basename(os.fsdecode(path))
    return None
