"""Every block of every page runs and prints what it shows, or has a reason not to."""

import contextlib

import pytest

from .pages import PAGES, ROOT, read, steps
from .reader import Reader
from .surroundings import SURROUNDINGS, nothing
from .unrun import UNRUN, is_unrun


@pytest.mark.parametrize("page", [page for page in PAGES if steps(read(page))])
def test_a_page_can_be_followed_from_top_to_bottom(page, tmp_path):
    surroundings = contextlib.contextmanager(SURROUNDINGS.get(page, nothing))
    with Reader(tmp_path) as reader, surroundings(reader):
        for step in steps(read(page)):
            if not is_unrun(page, step):
                reader.follow(step)


def test_each_reason_for_leaving_a_step_out_still_has_its_step():
    for page, starts in UNRUN.items():
        texts = [step.text for step in steps(read(page))]
        assert [it for it in starts if not any(text.startswith(it) for text in texts)] == []


def test_the_rust_page_is_a_doctest_of_the_crate():
    assert (
        'include_str!("../../../docs/reference/rust.md")'
        in (ROOT / "crates/sandcell/src/lib.rs").read_text()
    )


@pytest.mark.parametrize(
    ("markdown", "error"),
    [
        ("```py\n1\n```", LookupError),
        ("```sh\ntrue\n```", LookupError),
        ("```console\ntrue\n```", LookupError),
        ("- A list:\n\n  ```\n  1\n  ```", LookupError),
        ("```python\n1\n```\n\nWords.\n\n```text\n1\n```", LookupError),
        ("```python\n1 / 0\n```", AssertionError),
        ("```python\nprint(1)\n```\n\n```text\n2\n```", AssertionError),
        ("```console\n$ false\n```", AssertionError),
        ("```console\n$ echo 1\n2\n```", AssertionError),
        ("```console\n$ pip install 'sandcell[absent]'\n```", AssertionError),
    ],
)
def test_a_block_that_nothing_runs_or_that_is_wrong_fails(markdown, error, tmp_path):
    with Reader(tmp_path) as reader, pytest.raises(error):
        for step in steps(markdown):
            reader.follow(step)
