"""SECURITY.md points only to evidence that exists."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "SECURITY.md").read_text()


def test_every_test_that_it_names_exists():
    source = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", PAGE))
    assert named
    assert named - set(re.findall(r"def (test_\w+)", source)) == set()


def test_every_file_that_it_links_to_exists():
    links = re.findall(r"\]\(([^)#:]+)[)#]", PAGE)
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []
