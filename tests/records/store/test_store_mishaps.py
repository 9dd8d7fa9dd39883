"""Runs whose recording is disturbed."""

import threading

import pytest

import sandcell
from tests.support.stores import from_a_later_release


@pytest.fixture
def path(location):
    return location


def test_a_loss_is_told_by_the_first_result_that_is_read(path):
    with sandcell.Pool(store=path) as pool, pool.session() as session:
        with from_a_later_release(path):
            for code in ("import os; os._exit(1)", "1"):
                with pytest.raises(sandcell.StoreError, match="could not be recorded"):
                    session.run(code)
        result = session.run("y = 2; 1 / 0", raise_on_error=False)
        assert result.state == "lost"
        assert "lost before this script began. Variables are kept." in result.text
        assert session.run("y").value == 2


def test_a_run_is_recorded_if_its_session_is_closed_while_its_files_are_copied(path):
    with sandcell.Pool(store=path) as pool:
        session = pool.session()
        closing = threading.Timer(0.02, session.close)
        with pytest.raises(sandcell.UsageError, match="closed during the run"):
            session.run(
                "open('out/large', 'w').truncate(200 << 20); print(end='.')",
                on_output=lambda *_: closing.start(),
                verify=lambda _: closing.join(),
            )
        closing.join()
    assert [run.verdict for run in sandcell.Store(path).runs()] == ["cancelled"]
