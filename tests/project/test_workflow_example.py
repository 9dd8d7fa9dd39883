"""The workflow example as it is, on DBOS's own engine, killed while it waits."""

import contextlib
import sqlite3
import subprocess
import sys

import pytest

import sandcell
from tests.support import ROOT

EFFECTS = "looked up the late orders\nrefunded 900 cents for order 7\n"
END = "The run is accepted: 900 cents were refunded\n"


@pytest.mark.slow
def test_a_run_waits_in_a_workflow_and_no_effect_is_repeated(tmp_path):
    command = [sys.executable, ROOT / "examples/workflow/main.py", "--out", tmp_path]

    @contextlib.contextmanager
    def worker():
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout
            finally:
                process.kill()

    def lose_the_steps():
        """As if each had died after its script's work, and before DBOS had stored its result."""
        with contextlib.closing(sqlite3.connect(tmp_path / "workflows.db")) as database, database:
            assert database.execute("DELETE FROM operation_outputs").rowcount
            database.execute("UPDATE workflow_status SET status = 'PENDING', output = NULL")

    with worker() as printed:
        assert "refund {'order': 7, 'cents': 900}" in printed.readline()
    lose_the_steps()
    subprocess.run([*command, "--approve", "finance"], check=True)
    with worker() as printed:
        assert "'order': 7" in printed.readline() and "'order': 9" in printed.readline()
        subprocess.run([*command, "--reject", "legal"], check=True)
        assert printed.read() == END
    lose_the_steps()
    with worker() as printed:
        assert printed.read() == END

    store = sandcell.Store(tmp_path / "runs.db")
    assert ((tmp_path / "effects.txt").read_text(), len(store.runs())) == (EFFECTS, 1)
    assert {"finance", "legal"} <= {it.by for it in store.audit()}
