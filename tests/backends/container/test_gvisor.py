"""`runtime="runsc"`, with the machine's runsc or the one whose path is in `RUNSC`."""

import os
import re
import subprocess
import sys

import pytest

import sandcell
from tests.support.containers import IMAGE, RUNSC
from tests.support.hosts import eventually, living
from tests.support.machine import require


@pytest.fixture(scope="module")
def release():
    """The day of runsc's release, as a number."""
    require(RUNSC)
    return int(re.search(r"20\d{6}", subprocess.check_output([RUNSC, "--version"], text=True))[0])


@pytest.fixture
def recent(release):
    if release < 20240700:
        pytest.skip("this runsc confines cells only with privileges; put a newer one in RUNSC")


def test_a_session_works_under_gvisor(recent, podman, tmp_path):
    (tmp_path / "a").write_text("mounted")
    options = {"policy": sandcell.Policy(mounts={"data": tmp_path}), "tools": {"pid": os.getpid}}
    with sandcell.Pool(image=IMAGE, runtime="runsc") as pool, pool.session(**options) as session:
        assert pool.isolation == "namespaces"
        result = session.run("open('out/b', 'w').write(open('data/a').read()); pid()")
        assert (result.value, result.files["b"].read_bytes()) == (os.getpid(), b"mounted")
        assert session.run("import os; os.uname().release").value != os.uname().release


def test_it_ends_with_a_killed_host(recent, podman):
    program = f"import sandcell; pool = sandcell.Pool(image={IMAGE!r}, runtime='runsc')\n"
    program += "session = pool.session(); print(session.run('6 * 7').value); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", program], **pipes) as process:
        try:
            assert process.stdout.readline() == b"42\n"
            sandbox = podman.container_of(process.pid)["State"]["Pid"]
            assert sandbox in living()
        finally:
            process.kill()
    assert eventually(lambda: sandbox not in living() and not podman.containers_of(process.pid))


def test_an_old_gvisor_is_refused_and_gets_no_privileges(podman, release):
    if release > 20221231:
        pytest.skip("this runsc is newer than Debian 12's")
    with pytest.raises(sandcell.IsolationError, match="Upgrade runsc"):
        sandcell.Pool(image=IMAGE, runtime="runsc")
