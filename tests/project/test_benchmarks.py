"""The benchmarks that no other test runs still work with today's code. No time is judged."""

import subprocess
import sys

import pytest

from tests.support import ROOT

BENCHES = ROOT / "benches"


def test_every_benchmark_can_be_imported():
    names = ", ".join(sorted(it.stem for it in BENCHES.glob("*.py")))
    subprocess.run([sys.executable, "-c", f"import {names}"], cwd=BENCHES, check=True)


@pytest.mark.one_mode
def test_the_tracing_benchmark_still_reaches_the_private_hooks(isolation):
    command = [sys.executable, BENCHES / "tracing.py", "--rounds=1"]
    assert "SDK, no exporter" in subprocess.check_output(command, text=True)
