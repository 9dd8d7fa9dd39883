"""What the page and the command have in common for a proposal's edits to documents."""

import os
import re

from sandcell._base.errors import UsageError
from sandcell._base.text import brief
from sandcell._records.proposals import Proposal

_PART = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")
_MOST = 1_000_000


def indexes(text: str) -> list[int]:
    """The numbers in a text such as `0,2-4`."""
    found: list[int] = []
    for part in text.split(","):
        match = _PART.fullmatch(part)
        span = match and range(int(match[1]), int(match[2] or match[1]) + 1)
        if not span or len(found) + len(span) > _MOST:
            raise UsageError(f"name edits by their numbers, such as 0,2-4, not {brief(text)}")
        found += span
    return found


def file_name(proposal: Proposal, document: str) -> str:
    """A name for a download of the document, which cannot be taken for the file itself."""
    paths = {it["name"]: it["path"] for it in proposal._native.redlines() or []}
    stem, suffix = os.path.splitext(re.split(r"[/\\]", paths[document])[-1])
    # Two documents may have files of one name.
    place = f"-{list(paths).index(document) + 1}" if len(paths) > 1 else ""
    is_word = suffix.lower() in (".docx", ".docm", ".dotx", ".dotm")
    return f"{stem[:50]}-{proposal.id[:8]}{place}{suffix if is_word else '.docx'}"
