"""How a pool finds its server, and what it says when it cannot use it."""

import asyncio
import itertools
import socket
import subprocess
import sys
import threading
import weakref

import pytest

import sandcell
from sandcell import Policy, Secret, _native
from tests.support.hosts import descendants, eventually

from .proxy import Proxy


def test_the_environment_sends_run_and_the_command_to_the_server(server, key, monkeypatch):
    monkeypatch.setenv("SANDCELL_URL", server.url)
    monkeypatch.setenv("SANDCELL_API_KEY", f"{key}\n")
    before = server.metric("sessions_total")
    program = "import sandcell; print(sandcell.run('6 * 7').value)"
    for command in ["-c", program], ["-m", "sandcell", "run", "-c", "6 * 7"]:
        assert subprocess.check_output([sys.executable, *command], text=True) == "42\n"
    # The command records its run, so it also asks a cell for the versions of its packages.
    assert server.metric("sessions_total") == before + 3

    with sandcell.Pool(url="") as pool, pool.session() as session:
        session.run("1")
    assert server.metric("sessions_total") == before + 3


def test_the_doctor_tries_the_server_that_the_environment_names(server, key, monkeypatch):
    monkeypatch.setenv("SANDCELL_URL", server.url)
    monkeypatch.setenv("SANDCELL_API_KEY", key)
    report = subprocess.check_output([sys.executable, "-m", "sandcell", "doctor"], text=True)
    assert f"the server at {server.url}, landlock: works" in report


def test_the_script_runs_in_the_server_and_its_tools_here(server, remote):
    with remote.session(tools={"here": lambda: sys.executable}) as session:
        pid, answer = session.run("import os\nos.getpid(), here()").value
        assert pid in descendants(server.process.pid)
    assert answer == sys.executable


def test_a_session_tells_the_server_neither_secrets_nor_paths(server, key, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    policy = Policy(
        mounts={"data": tmp_path},
        network=["api.example.com"],
        credentials={"api.example.com": {"Authorization": Secret.env("TOKEN")}},
    )
    with Proxy(server.port) as proxy, sandcell.Pool(url=proxy.url, api_key=key) as pool:
        pool.session(policy=policy).run("'a marker'")
        said = unmasked(b"".join(chunk for upward, chunk in proxy.passed if upward))
    assert b"a marker" in said
    assert b"hunter2" not in said and tmp_path.name.encode() not in said


def unmasked(stream):
    """The short messages of the last connection."""
    stream, said = stream.rpartition(b"\r\n\r\n")[2], b""
    while stream:
        length, start = stream[1] & 127, 2
        if length == 126:
            length, start = int.from_bytes(stream[2:4]), 4
        mask, stream = stream[start : start + 4], stream[start + 4 :]
        said += bytes(a ^ b for a, b in zip(stream[:length], itertools.cycle(mask)))
        stream = stream[length:]
    return said


def test_preloads_and_the_mode_are_checked_against_the_servers(server, key):
    with server.pool(api_key=key, preload=["xml", "xml.dom"], isolation="landlock") as pool:
        assert pool.session().run("import sys\n'xml.dom' in sys.modules").value is True
    with pytest.raises(sandcell.TemplateError, match=r"not preload xm .*has xml.dom.*--preload xm"):
        server.pool(api_key=key, preload=["xm"])
    with pytest.raises(sandcell.IsolationError, match="is landlock, not namespaces"):
        server.pool(api_key=key, isolation="namespaces")
    assert server.events("refused")[-1]["message"].startswith("its isolation is landlock, not")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "localhost:8700"}, "must look like http://HOST:PORT"),
        ({"url": "http://me:secret@127.0.0.1:1"}, "takes no user, password or query"),
        ({"url": 8700}, "url must be text"),
        ({"url": "http://127.0.0.1:1", "python": sys.executable}, "serve --python"),
        ({"url": "http://127.0.0.1:1", "api_key": "a\nb"}, "characters that no key has"),
        ({"api_key": "secret"}, "needs a server"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(sandcell.UsageError, match=message) as caught:
        sandcell.Pool(**options)
    assert "secret" not in str(caught.value)


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(sandcell.ServerError, match=f"{url} cannot be reached.*refused"):
            sandcell.Pool(url=url)


def test_a_wrong_path_or_scheme_is_explained(server):
    with pytest.raises(sandcell.ServerError, match=r"404.*not a sandcell server"):
        sandcell.Pool(url=f"{server.url}/elsewhere")
    with pytest.raises(sandcell.ServerError, match="write http://"):
        sandcell.Pool(url=server.url.replace("http", "https"))


def test_gathered_calls_and_a_runs_files_cost_no_further_round_trips(server, key):
    code = """import asyncio
open('out/a', 'w').write('x')
sum(await asyncio.gather(*map(double, range(40))))"""

    async def double(n):
        return 2 * n

    with Proxy(server.port) as proxy, sandcell.Pool(url=proxy.url, api_key=key) as pool:
        session = pool.session(tools=[double], rollback="crash")
        session.run(code)
        # Round trips are counted, not timed; the delay only keeps them apart.
        proxy.delay, proxy.passed = 0.5, []
        result = session.run(code.replace("'x'", "'y'"))
        directions = [up for up, chunk in proxy.passed if chunk[0] == 0x82]
    assert (result.value, result.files["a"].read_text()) == (1560, "y")
    assert [up for up, _ in itertools.groupby(directions)].count(False) == 2


async def test_an_async_session_leaves_its_loop_free_while_the_network_is_slow(server, key):
    async def tick():
        while True:
            await asyncio.sleep(0.01)
            ticks.append(None)

    def wait_for_the_loop():
        # A loop that was itself waiting for this chunk would never tick.
        before = len(ticks)
        was_free.append(all(was_free) and eventually(lambda: len(ticks) > before + 2))

    ticks, was_free, ticking = [], [], asyncio.create_task(tick())
    with Proxy(server.port) as proxy:
        async with sandcell.AsyncPool(url=proxy.url, api_key=key) as pool:
            proxy.on_chunk = wait_for_the_loop
            async with pool.session(rollback="error") as session:
                await session.run("open('out/a', 'w').write('x')")
                assert (await session.run("1 / 0", raise_on_error=False)).state == "rolled_back"
    ticking.cancel()
    assert set(was_free) == {True}


def test_a_located_pool_holds_each_ticket_until_its_connection_ends(server, key):
    class Ticket:
        pass

    def locate():
        tickets.add(ticket := Ticket())
        return server.url, key, ticket

    tickets = weakref.WeakSet()
    pool = _native.Pool.located(locate, [], "auto")
    options = sandcell._core.options.Options()
    engine = options.engine(pool, None)
    assert not tickets
    engine.prepare()
    assert len(tickets) == 1
    engine.close()
    assert eventually(lambda: not tickets)
    pool.close()
    with pytest.raises(ZeroDivisionError):
        _native.Pool.located(lambda: 1 / 0, [], "auto").isolation()


def test_an_item_of_a_map_waits_for_the_room_that_other_items_hold(server, key, remote):
    count, holding, refused = itertools.count(), threading.Event(), threading.Event()

    def locate():
        if next(count) == 1:
            holding.wait(60)
            refused.set()
            raise sandcell.ServerError("full")
        return server.url, key, None

    def hold():
        holding.set()
        return refused.wait(60)

    remote._launcher.started.close()
    remote._launcher.started = _native.Pool.located(locate, [], "auto")
    assert [it.value for it in remote.map("hold()", [{}, {}], tools=[hold])] == [True, True]


def test_an_async_session_works_on_a_loop_that_watches_no_descriptors(server, key):
    class Proactor(asyncio.SelectorEventLoop):
        def add_reader(self, *_):
            raise NotImplementedError

    async def double(n):
        await asyncio.sleep(0.01)
        return 2 * n

    async def main():
        async with sandcell.AsyncPool(url=server.url, api_key=key) as pool:
            session = pool.session(tools=[double])
            script = "import time; print(end='begun'); time.sleep(50)"
            task = asyncio.create_task(session.run(script, on_output=lambda *_: task.cancel()))
            with pytest.raises(asyncio.CancelledError):
                await task
            return (await session.run("await double(21)")).value

    with asyncio.Runner(loop_factory=Proactor) as runner:
        assert runner.run(main()) == 42
