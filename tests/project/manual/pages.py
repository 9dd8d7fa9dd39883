"""The manual's pages, and the steps that each shows."""

import re
from dataclasses import dataclass

from tests.support import ROOT

PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/**/*.md", "examples/**/*.md")
    for path in ROOT.glob(pattern)
)
GENERATED = [f"docs/reference/{name}.md" for name in ("api", "cli", "modules")]
FENCE = re.compile(r"^( *)(```+|~~~+)(.*)\n((?s:.*?))^\1\2$", re.MULTILINE)


@dataclass
class Step:
    """A fenced block, or one command of a `console` block."""

    language: str
    text: str
    shown: str | None = None
    """What the page says that it prints."""


def read(page):
    return (ROOT / page).read_text()


def prose(page):
    return FENCE.sub("", read(page))


def steps(markdown):
    found, end = [], 0
    for block in FENCE.finditer(markdown):
        language, text = block[3], block[4]
        follows = found and not markdown[end : block.start()].strip()
        end = block.end()
        if language == "text" and follows and found[-1].language == "python":
            found[-1].shown = text
        elif language == "console" and text.startswith("$ "):
            for part in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                command, _, shown = part.partition("\n")
                found.append(Step("command", command, shown))
        else:
            found.append(Step(language, text))
    return found
