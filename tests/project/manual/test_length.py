"""The manual stays short enough to read."""

import re

from .pages import GENERATED, PAGES, read

MOST_WORDS = 20_000


def written(page):
    """The page without what a program has put in it."""
    if page == "docs/reference/performance.md":
        figures, heading, rest = read(page).partition("\n## Method\n")
        assert heading
        return re.sub(r"(?m)^\|.*", "", figures) + heading + rest
    return read(page)


def words(text):
    """Those of examples count too, but not marks such as a table's bars."""
    return sum(bool(re.search(r"\w", it)) for it in text.split())


def test_the_written_pages_keep_within_their_words():
    counts = {it: words(written(it)) for it in PAGES if it not in [*GENERATED, "SECURITY.md"]}
    total = sum(counts.values())
    assert total <= MOST_WORDS, f"tighten the text, or move details to a docstring: {counts}"


def test_a_generated_page_has_only_an_introduction_of_its_own():
    assert [page for page in GENERATED if words(re.sub(r"(?m)^ .*", "", read(page))) > 100] == []
