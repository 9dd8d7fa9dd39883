"""What `pip install` gives someone outside the checkout. These tests compile the extension."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import sandcell
from tests.support import ROOT
from tests.support.building import build_folder

MATURIN = Path(sys.executable).with_name("maturin")
PIP = (sys.executable, "-m", "pip")
LEFTOVERS = ["_native.abi3.so", "_guest/_native.abi3.so", "__pycache__/old.cpython-311.pyc"]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PROGRAM = """
import importlib.util, sys
import sandcell, sandcell.monty, sandcell.ui, sandcell._apps.page.server

def double(n: int) -> int:
    return 2 * n

assert sandcell.__file__.startswith(sys.prefix)
assert not any(map(importlib.util.find_spec, ["numpy", "pandas"]))
print(sandcell.run("double('21')", tools=[double]).value)
"""


def call(*command, cwd, **variables):
    environment = {name: it for name, it in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def source_files():
    """What a commit of the working tree would hold."""
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return {name for name in listed.split("\0") if (ROOT / name).is_file()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by pip from what a git URL would give it, with leftovers as in a working tree."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in source_files():
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        # Cargo goes by the files' times, and so need not compile unchanged crates again.
        shutil.copy2(ROOT / name, folder / "source" / name)
    call("git", "init", cwd=folder / "source")
    for name in LEFTOVERS:
        (folder / "source/python/sandcell" / name).parent.mkdir(exist_ok=True)
        (folder / "source/python/sandcell" / name).write_text("stale")
    with build_folder() as target:
        settings = {"CARGO_TARGET_DIR": str(target), "MATURIN_PEP517_ARGS": "--profile dev"}
        call(*PIP, "wheel", "--no-deps", "./source", cwd=folder, **settings)
    (only,) = folder.glob("*.whl")
    return only


def test_one_abi3_wheel_holds_the_package_and_nothing_else(wheel):
    assert wheel.name.startswith(f"sandcell-{sandcell.__version__}-cp311-abi3-")
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = {it.removeprefix("python/") for it in source_files() if it.startswith("python/")}
    assert held == sources | {"sandcell/_native.abi3.so", "sandcell/_guest/_native.abi3.so"}


def test_the_wheel_works_in_a_fresh_environment(wheel, tmp_path):
    call(sys.executable, "-m", "venv", "--without-pip", "fresh", cwd=tmp_path)
    python, command = tmp_path / "fresh/bin/python", tmp_path / "fresh/bin/sandcell"
    call(*PIP, "--python", python, "install", wheel, cwd=tmp_path)
    assert call(python, "-c", PROGRAM, cwd=tmp_path) == "42\n"
    assert call(command, "run", "-c", "1 + 1", cwd=tmp_path) == "2\n"


def test_the_sdist_holds_every_crate_and_its_lock_file_fits(tmp_path):
    call(MATURIN, "sdist", "--out", tmp_path, cwd=ROOT)
    (sdist,) = tmp_path.iterdir()
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
        archive.extractall(tmp_path, filter="data")
    needed = {name for name in source_files() if name.startswith(("crates/", "python/"))}
    assert (needed | {"Cargo.toml", "Cargo.lock", "LICENSE"}) - held == set()
    unpacked = tmp_path / sdist.name.removesuffix(".tar.gz")
    assert "sandcell-confine" in call("cargo", "tree", "--locked", cwd=unpacked)
