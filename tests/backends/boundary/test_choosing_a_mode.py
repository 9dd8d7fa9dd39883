"""`auto` takes the strongest mode that works, and a pool never starts without one."""

import os
import subprocess

import pytest

from tests.support import ROOT
from tests.support.machine import landlock_abi, unless_gvisor

from .hosts import ORDINARY, Host, Kind

pytestmark = unless_gvisor("there is one mode")

EXAMPLE = ROOT / "examples/reconciliation"


@pytest.fixture(scope="module")
def behind(installation):
    """`behind(obstacles)` is an ordinary user's host, on a machine that has both modes."""
    for mode in ("namespaces", "landlock"):
        with Host(installation, Kind(mode, ORDINARY)) as host:
            host.start()
    return lambda obstacles: Host(installation, Kind("auto", ORDINARY, obstacles))


def test_each_kind_of_host_has_the_protections_that_its_name_says(host):
    kind, protections = host.kind, host.protections
    assert os.stat(f"/proc/{host.pid}").st_uid == kind.uid
    if kind.obstacles == "no-landlock":
        assert protections["abi"] == 0
    elif kind.obstacles == "listener-taken":
        assert not protections["gated"]
    elif kind.isolation == "landlock":
        assert protections["gated"]
        assert protections["abi"] == min(kind.abi or 9, landlock_abi())


@pytest.mark.parametrize(("mode", "least"), [("namespaces", 2), ("landlock", 1)])
def test_the_setting_for_an_older_landlock_cannot_turn_it_off(installation, mode, least):
    with Host(installation, Kind(mode, abi=0)) as host:
        assert host.start()["abi"] == least


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail), ("", pytest.skip)])
def test_a_host_that_cannot_confine_fails_these_tests_in_ci(installation, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    either = (pytest.fail.Exception, pytest.skip.Exception)
    kind = Kind("namespaces", obstacles="docker")
    with Host(installation, kind) as host, pytest.raises(either) as ended:
        host.start()
    assert ended.type is outcome.Exception


def test_a_cell_without_a_gate_rolls_back_by_snapshot(behind):
    with behind("listener-taken") as host:
        assert not host.call("start")["gated"]
        session = host.call("open_session", None, {}, rollback="error")
        host.call("run", session, "x = 1", None)
        assert "ZeroDivisionError" in host.call("run", session, "x = 2; 1 / 0", None)["error"]
        assert "KeyError: 1" in host.call("run", session, "{}[x]", None)["error"]


def test_auto_prefers_namespaces(behind):
    with behind("") as host:
        assert host.call("start")["isolation"] == "namespaces"


def test_auto_picks_landlock_under_dockers_filter(behind):
    with behind("docker") as host:
        assert host.unconfined("c.unshare(0x10000000)") == "EPERM"
        if os.getuid() == 0:
            writable = "[it for it, *_ in os.walk('/sys/fs/cgroup') if os.access(it, os.W_OK)]"
            assert host.unconfined(f"assert not {writable}") == "ok"

        assert host.call("start")["isolation"] == "landlock"
        assert host.confined("c.open(path, 0)", path=host.home / "secret") == "EACCES"


@pytest.mark.parametrize("obstacle", ["no-mount", "no-pivot-root", "mount-kills"])
def test_auto_falls_back_when_a_step_after_creating_the_namespace_fails(behind, obstacle):
    with behind(obstacle) as host:
        assert host.unconfined("c.unshare(0x10000000)") == "ok"

        assert host.call("start")["isolation"] == "landlock"
        assert host.confined("c.open(path, 0)", path=host.home / "secret") == "EACCES"
        assert len(list(host.tmp.glob("sandcell-pool-*"))) == 1


def test_auto_falls_back_whatever_the_failure_says(behind, installation):
    # What the interpreter prints as it starts becomes the message when the keeper is killed.
    noisy = installation.packages / "noisy.pth"
    noisy.write_text("import sys; print('could not preload a library', file=sys.stderr)")
    try:
        with behind("mount-kills") as host:
            assert "could not preload" in host.call("start", isolation="namespaces")["message"]
            assert host.call("start").get("isolation") == "landlock"
    finally:
        noisy.unlink()


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("1 / 0", "TemplateError"),
        ("os.register_at_fork(after_in_child=threading.Timer(20, int).start)", "IsolationError"),
    ],
)
def test_auto_tries_no_other_mode_for_a_faulty_preload(behind, installation, fault, error):
    with behind("") as host:
        name, imports = f"faulty_{os.urandom(4).hex()}", host.home / "imports"
        count = f"with open({str(imports)!r}, 'a') as file: file.write('x')"
        (installation.packages / f"{name}.py").write_text(f"import os, threading\n{count}\n{fault}")
        assert host.call("start", preload=[name]).get("error") == error
        assert imports.read_text() == "x"


def test_a_mode_that_was_asked_for_is_never_exchanged(behind):
    with behind("docker") as host:
        refusal = host.call("start", isolation="namespaces")
    assert refusal["error"] == "IsolationError"
    assert "could not create a user namespace: Operation not permitted" in refusal["message"]


@pytest.mark.parametrize(
    ("obstacles", "cause"),
    [
        ("docker no-landlock", "the kernel offers no Landlock"),
        ("mount-kills no-landlock", "the kernel offers no Landlock"),
        ("docker listener-taken", "could not install a seccomp filter with a listener"),
        ("no-seccomp", "could not install the seccomp filter"),
    ],
)
def test_with_neither_mode_the_pool_refuses_and_says_what_to_change(behind, obstacles, cause):
    with behind(obstacles) as host:
        refusal = host.call("start")
        assert host.family() == {}
        assert os.listdir(host.tmp) == ["secret"]

    assert refusal["error"] == "IsolationError"
    for words in ("nothing will run", cause, "Allow them", '"landlock" in the lsm= boot option'):
        assert words in refusal["message"]


@pytest.mark.parametrize("obstacles", ["", "docker"])
def test_an_example_runs_for_an_ordinary_user(behind, obstacles):
    with behind(obstacles) as host:
        folder = host.folder({file.name: file.read_text() for file in EXAMPLE.glob("*.py")})
        command = host.command("main.py", "--out", "results")
        subprocess.run(command, cwd=folder, env=host.env, check=True)
    assert len((folder / "results/discrepancies.csv").read_text().splitlines()) == 1 + 23
