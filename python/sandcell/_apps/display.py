"""Records as text for a person. Most of it came from a model, so control codes are escaped."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sandcell._base.text import inert
from sandcell._records.proposals import Proposal
from sandcell._tools.plain import plain


def brief(text: str, most: int) -> str:
    line = inert(" ".join(text[: most * 20].split()))
    return line if len(line) <= most else line[: most - 3] + "..."


def block(text: str, indent: str = "  ") -> str:
    """Put the text behind a margin, so that none of its lines can pass for the command's own."""
    lines = text.removesuffix("\n").split("\n")
    return "\n".join(f"{indent}| {inert(line)}" for line in lines)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *([inert(str(it or "")) for it in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    padded = (
        (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(it) in "WF" for it in text)
    return len(text) + wide - sum(unicodedata.combining(it) > 0 for it in text)


def arguments(named: Mapping[str, object]) -> str:
    """Show every argument in full."""
    lines = [
        f"  {inert(name)} =\n{block(value, '    ')}"
        if isinstance(value, str) and "\n" in value.rstrip("\n")
        else f"  {inert(name)} = {inert(whole(value))}"
        for name, value in named.items()
    ]
    return "\n".join(lines) or "  (no arguments)"


def proposed(proposal: Proposal) -> str:
    """Show what approving the proposal would do: its arguments, or its redline."""
    diff = proposal._native.numbered_diff()
    return arguments(proposal.arguments) if diff is None else block(diff)


def whole(value: Any) -> str:
    """Like `repr`, except that it shows frames, arrays and very long integers in full."""
    match value:
        case dict():
            return "{" + ", ".join(f"{whole(k)}: {whole(v)}" for k, v in value.items()) + "}"
        case list():
            return f"[{', '.join(map(whole, value))}]"
        case tuple():
            return f"({', '.join(map(whole, value))}{',' * (len(value) == 1)})"
        case set() | frozenset() if value:
            return "{" + ", ".join(sorted(map(whole, value))) + "}"
        case int():
            return str(plain(value))
    if type(value).__module__.partition(".")[0] in ("numpy", "pandas", "polars", "pyarrow"):
        return f"{type(value).__name__}({plain(value)!r})"
    return repr(value)


def tool_style(review: str) -> str | None:
    """The tool style in the last line of a run's policy review. The default one is not stated."""
    found = re.search(r"\nTool style: (async|blocking)\n?\Z", review)
    return found[1] if found else None


def when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def seconds(duration: float | None) -> str:
    if duration is None:
        return ""
    return f"{duration * 1000:.1f} ms" if duration < 1 else f"{duration:.1f} s"
