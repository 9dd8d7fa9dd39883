"""The package as macOS and Windows get it: built without the crate for Linux."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.support.building import build_folder
from tests.support.containers import IMAGE, shared_podman
from tests.support.servers import serving

CLIENT = ["--locked", "--package=sandcell-python", "--no-default-features"]
SOME_TESTS = ["--every-mode", "tests/tools/test_tools.py"]
SOME_TESTS += ["tests/core/test_files.py", "tests/core/test_cancel.py"]
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Runs Python with that package in place of this one."""
    folder = tmp_path_factory.mktemp("client")
    building = {**os.environ, "PYO3_PYTHON": sys.executable, "PYO3_BUILD_EXTENSION_MODULE": "1"}
    left_out = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "python/sandcell", folder / "sandcell", ignore=left_out)
    with build_folder() as target:
        subprocess.run(["cargo", "build", "--quiet", *CLIENT], cwd=ROOT, env=building, check=True)
        shutil.copy(target / "debug/lib_native.so", folder / "sandcell/_native.abi3.so")

    def python(*arguments, **environment):
        environment = {**os.environ, "PYTHONPATH": str(folder), **environment}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    return python


def test_it_has_none_of_the_crates_for_cells():
    tree = subprocess.check_output(
        ["cargo", "tree", "--edges=normal", *CLIENT], cwd=ROOT, text=True
    )
    assert "sandcell-store" in tree
    assert "sandcell-confine" not in tree and "sandcell-server" not in tree


def test_a_local_pool_tells_how_to_get_a_container_or_a_server(client):
    said = client("-c", "import sandcell; sandcell.Pool()").stderr.splitlines()[-1]
    assert said.startswith("sandcell.IsolationError: cells need Linux")
    assert "`sandcell serve`" in said and "SANDCELL_URL" in said
    assert "`sandcell image build pandas matplotlib`" in said and "SANDCELL_IMAGE=sandcell" in said
    serve = client("-m", "sandcell", "serve", "--listen=127.0.0.1:0")
    assert (serve.returncode, "only a client" in serve.stderr) == (2, True)


def run_remote_tests(client, folder, arguments, **environment):
    options = ["-q", "-k", "remote", "-p", "no:cacheprovider", f"--basetemp={folder}"]
    done = client("-m", "pytest", *options, *arguments, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)


def test_sessions_work_through_a_server(client, tmp_path):
    with serving() as server:
        run_remote_tests(client, tmp_path, SOME_TESTS, TEST_SERVER_URL=server.url)


@pytest.mark.timeout(3600)
def test_sessions_work_in_a_container(client, tmp_path):
    """`make test-container` names the whole of the sessions' tests."""
    arguments = os.environ.get("TEST_IN_CONTAINER", "").split() or SOME_TESTS
    run_remote_tests(client, tmp_path, arguments, TEST_IMAGE=IMAGE, **shared_podman().variables)
