"""A pool whose cells are in a container, through real Podman."""

import asyncio
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import sandcell
from tests.support.containers import IMAGE
from tests.support.hosts import eventually
from tests.support.machine import require

USER = "import os; os.getuid()"


def command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "sandcell", *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_one_container_has_every_session_and_the_tools_stay_here(podman, tmp_path):
    (tmp_path / "a").write_text("mounted")
    policy = sandcell.Policy(mounts={"data": tmp_path})
    script = f"open('out/b', 'w').write(open('data/a').read()); pid = host()\n{USER}, pid"
    with sandcell.Pool(image=IMAGE) as pool:
        sessions = [pool.session(tools={"host": lambda: os.getpid()}, policy=policy) for _ in "ab"]
        for session in sessions:
            result = session.run(script)
            assert result.value == (10001, os.getpid())
            assert result.files["b"].read_bytes() == b"mounted"
        assert len(podman.containers_of(os.getpid())) == 1
    assert not podman.containers_of(os.getpid())


async def test_sessions_send_any_bytes_in_both_directions_at_once(podman):
    async def echo(pool):
        data = os.urandom(2 << 20)
        async with pool.session() as session:
            return [(await session.run("d", inputs={"d": data})).value == data for _ in range(3)]

    async with sandcell.AsyncPool(image=IMAGE) as pool:
        assert await asyncio.gather(*(echo(pool) for _ in range(8))) == [[True] * 3] * 8


def test_a_session_that_stops_reading_holds_up_no_other(podman):
    def stall(_stream, _text):
        stalled.set()
        assert go_on.wait(60)

    stalled, go_on = threading.Event(), threading.Event()
    policy = sandcell.Policy(limits=sandcell.Limits(output="16MiB", seconds=120))
    with sandcell.Pool(image=IMAGE) as pool, ThreadPoolExecutor() as threads:
        flood = "for _ in range(80): print('x' * 100_000)"
        flooding = threads.submit(pool.session(policy=policy).run, flood, on_output=stall)
        try:
            assert stalled.wait(60)
            other = pool.session()
            assert [other.run("import time; time.sleep(0.1); 1").value for _ in "abcde"] == [1] * 5
        finally:
            go_on.set()
        assert len(flooding.result().stdout) == 80 * 100_001


def test_the_pools_options_reach_its_container(podman):
    options = {"preload": ["wave"], "isolation": "landlock", "memory": "100MiB"}
    with sandcell.Pool(image=IMAGE, **options) as pool, pool.session() as session:
        assert pool.isolation == "landlock"
        assert session.run("import sys; 'wave' in sys.modules").value is True
        with pytest.raises(sandcell.LimitExceeded, match="together passed their 100 MiB"):
            session.run("import time; kept = b'x' * (200 << 20); time.sleep(20)")


def test_a_container_that_dies_loses_its_cells_and_is_replaced(podman):
    def pay():
        (first,) = podman.containers_of(os.getpid())
        killed.append(first)
        podman("kill", first)

    killed = []
    with sandcell.Pool(image=IMAGE) as pool, pool.session(tools=[pay]) as session:
        session.run("x = 1; open('out/a', 'w').write('kept')")
        with pytest.raises(sandcell.CellLost, match="container stopped"):
            session.run("import time; pay(); time.sleep(20)")
        assert session.run("'x' in globals(), open('out/a').read()").value == (False, "kept")
        (second,) = podman.containers_of(os.getpid())
    assert len(killed) == 1 and second not in killed


def test_the_environment_names_an_image_and_an_argument_outranks_it(podman, monkeypatch):
    monkeypatch.setenv("SANDCELL_IMAGE", IMAGE)
    with sandcell.Pool() as pool:
        assert pool.session().run(USER).value == 10001
    with sandcell.Pool(image=""):
        assert not podman.containers_of(os.getpid())


def test_the_commands_take_an_image(podman):
    assert command("run", f"--image={IMAGE}", "-c", USER).stdout == "10001\n"
    assert (
        f"the container of {IMAGE}, landlock: works" in command("doctor", "--image", IMAGE).stdout
    )


async def test_the_mcp_server_takes_an_image(podman):
    from mcp import Client, StdioServerParameters

    arguments = ["-m", "sandcell", "mcp", f"--image={IMAGE}"]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(server) as client:
        result = await client.call_tool(sandcell._native.CODE_TOOL_NAME, {"code": USER})
    assert "10001" in result.content[0].text


def test_dockers_command_works_too(podman, monkeypatch, tmp_path):
    """It is the real client, with Podman's service in place of Docker's daemon."""
    require("docker")
    with podman.service() as address:
        monkeypatch.setenv("DOCKER_HOST", address)
        (tmp_path / "docker").symlink_to(shutil.which("docker"))
        with monkeypatch.context() as only_docker:
            only_docker.setenv("PATH", str(tmp_path))
            pool = sandcell.Pool(image=IMAGE)
        with pool, pool.session() as session:
            assert session.run(USER).value == 10001
            settings = podman.container_of(os.getpid())["HostConfig"]
            assert (settings["NetworkMode"], settings["ReadonlyRootfs"]) == ("none", True)
        assert eventually(lambda: not podman.containers_of(os.getpid()))
