"""A short run of the soak."""

import subprocess
import sys

import pytest

from tests.support import ROOT

SOAK = ROOT / "benches" / "soak"


@pytest.mark.local
def test_sessions_that_fail_in_every_way_on_a_troubled_host_are_right_and_leak_nothing(isolation):
    command = [sys.executable, SOAK, "--sessions=160", "--pause=0.2", "--isolation", isolation]
    soak = subprocess.run([*command, "--conversations"], capture_output=True, text=True)
    assert soak.returncode == 0, soak.stdout + soak.stderr
    for mishap in ("starve", "suspend", "take_all_descriptors", "kill_a_template"):
        assert f"{mishap}: " in soak.stdout
