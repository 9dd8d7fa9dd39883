"""Runs `on_two_nodes.py` where Ray, which looks around its network, finds only loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.machine import unavailable

UNSHARE = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
ISOLATED = [*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_cluster_of_two_nodes(tmp_path, cluster):
    if subprocess.run([*ISOLATED, "true"]).returncode:
        unavailable("needs a network namespace of its own, and the ip command")
    # Without this file, Ray asks the clouds' metadata services where it is running.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    settings = {
        "HOME": str(tmp_path),
        # A socket in a folder can be reached from another network namespace.
        "TEST_STORE_URL": f"{cluster.new_schema()}&host={cluster.folder}",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    tests = Path(__file__).with_name("on_two_nodes.py")
    command = [*ISOLATED, sys.executable, "-m", "pytest", "-qx", "--tb=short", tests]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
