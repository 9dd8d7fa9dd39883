"""The manual points only to what exists."""

import re
import subprocess

import pytest

from .pages import GENERATED, PAGES, ROOT, prose


def links(page):
    """Each as a file and an anchor, which may be empty."""
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        yield ((ROOT / page).parent / target).resolve() if target else ROOT / page, anchor


def anchors(file):
    headings = re.findall(r"^#+ (.*)", prose(file), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_their_headings(page):
    for file, anchor in links(page):
        assert file.exists()
        # Only the site has the headings of a generated page, so `make docs` checks those.
        if anchor and str(file.relative_to(ROOT)) not in GENERATED:
            assert anchor in anchors(file), f"{file.name}#{anchor}"


def test_the_pages_that_the_source_names_exist():
    command = ["git", "grep", "-ohE", r"docs/[a-z/_-]+\.(md|png|svg)", "--", ":!*.md"]
    named = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert named
    assert [it for it in named if not (ROOT / it).exists()] == []


def test_the_readme_leads_to_every_page():
    linked = {file for file, _ in links("README.md")}
    assert [page for page in PAGES if ROOT / page not in linked] == ["README.md"]


def test_every_test_that_the_threat_model_names_exists():
    source = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", prose("SECURITY.md")))
    assert named
    assert named - set(re.findall(r"def (test_\w+)", source)) == set()
