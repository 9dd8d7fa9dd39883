"""`sandcell mcp --listen`, on loopback."""

import asyncio
import os
import re
import socket

import httpx
import pytest
from mcp import Client, MCPError, types

import sandcell
from sandcell._apps.mcp_server.http import Http
from sandcell.mcp import MCPTools
from tests.tools.mcp.servers import MODERN, answering, listening, over_stdio, run, text, until

KEY = "a-key-of-enough-length"
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}
WRITE = "secret = 'mine'; open('out/a.txt', 'w').write(secret)"
TOOLS = "def guarded() -> str:\n    return 'allowed'\ndef once() -> None:\n    pass"
POLICY = '[rules]\nguarded = "ask"\nonce = { mode = "allow", max_calls = 1 }\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def url(folder):
    (folder / "tools.py").write_text(TOOLS)
    (folder / "policy.toml").write_text(POLICY)
    flags = ["--tools", folder / "tools.py", "--policy", folder / "policy.toml"]
    with listening(*flags, "--out", folder / "out", "--store", folder / "runs.db") as url:
        yield url


@pytest.fixture(scope="module")
def capped():
    with listening("--no-store", "--max-sessions", 1) as url:
        yield url


def status(url, **headers):
    headers["Accept"] = "application/json, text/event-stream"
    return httpx.post(url, json=HELLO, headers=headers, timeout=60, trust_env=False).status_code


def handle(result):
    return re.search(r'session="(.+?)"', text(result))[1]


async def test_each_client_has_its_own_variables_and_files(url, folder):
    async with Client(url) as one, Client(url) as two, Client(url, mode=MODERN) as three:
        _, link = (await run(one, WRITE)).content
        assert "mine" in text(await run(one, "secret"))
        assert (await one.read_resource(link.uri)).contents[0].text == "mine"
        for other in (two, three):
            looked = await run(other, "import os; 'secret' in globals(), os.listdir('out')")
            assert "(False, [])" in text(looked)
            assert (await other.list_resources()).resources == []
            with pytest.raises(MCPError, match="no such file"):
                await other.read_resource(link.uri)
        await run(two, WRITE.replace("mine", "theirs"))
    assert {"mine", "theirs"} <= {it.read_text() for it in folder.glob("out/*/a.txt")}


async def test_a_session_ends_when_its_client_goes(url, folder):
    store = sandcell.Store(folder / "runs.db")
    async with Client(url) as client:
        await run(client, "1")
        task = store.runs()[0].task
        await until(lambda: task in [it.id for it in store.tasks()])
        assert store.task(task).status == "running"
    await until(lambda: store.task(task).status == "finished")


async def test_without_sessions_in_the_protocol_a_handle_keeps_variables(url):
    async with Client(f"{url}/stateless") as client, Client(url, mode=MODERN) as other:
        assert client.protocol_version == MODERN
        [tool] = (await client.list_tools()).tools
        assert list(tool.input_schema["properties"]) == ["code", "session"]
        first = await run(client, WRITE)
        assert "mine" in text(await run(client, "secret", session=handle(first)))
        assert (await run(client, "secret")).is_error
        assert "has ended, or never was" in text(await run(client, "1", session="guess"))
        uri = first.content[1].uri
        assert (await client.read_resource(uri)).contents[0].text == "mine"
        assert (await other.list_resources()).resources == []
        with pytest.raises(MCPError, match="no such file"):
            await other.read_resource(re.sub("//[0-9a-f]+", "//" + "0" * 32, uri))


async def test_a_new_handle_does_not_renew_a_ceiling(url):
    async with Client(url, mode=MODERN) as client:
        assert not (await run(client, "await once()")).is_error
        assert "PermissionError" in text(await run(client, "await once()"))


@pytest.mark.parametrize("mode", ["legacy", MODERN])
@pytest.mark.parametrize("action", ["accept", "decline", "cancel"])
async def test_only_accepting_allows_a_call(url, mode, action):
    async with Client(url, mode=mode, elicitation_callback=answering(lambda _: action, [])) as it:
        assert (await run(it, "await guarded()")).is_error == (action != "accept")


@pytest.mark.parametrize("mode", ["legacy", MODERN])
@pytest.mark.parametrize("content", [None, {}, {"allow": False}, {"allow": "false"}, {"allow": 1}])
async def test_accepting_a_form_without_setting_its_field_allows_nothing(url, mode, content):
    forms = []

    async def accept(context, params):
        forms.append(params.requested_schema)
        return types.ElicitResult(action="accept", content=content)

    async with Client(url, mode=mode, elicitation_callback=accept) as client:
        result = await run(client, "await guarded()")
    assert "PermissionError" in text(result)
    assert 'without setting "Allow this call"' in text(result)
    [form] = forms
    assert form["required"] == list(form["properties"]) == ["allow"]
    assert "default" not in form["properties"]["allow"]


@pytest.mark.parametrize("mode", ["legacy", MODERN])
async def test_cancelling_stops_the_script(url, mode):
    messages = []

    async def note(progress, total, message):
        messages.append(message)

    async with Client(url, mode=mode) as client:
        first = await run(client, "import time; finished = False")
        same = {"session": handle(first)} if mode == MODERN else {}
        arguments = {"code": "print('begun'); time.sleep(50); finished = True", **same}
        call = asyncio.create_task(client.call_tool("run_code", arguments, progress_callback=note))
        await until(lambda: "begun" in messages)
        call.cancel()
        assert "False" in text(await run(client, "finished", **same))


def test_a_foreign_origin_or_host_is_refused(url):
    assert status(url) == status(url, Origin=url.removesuffix("/mcp")) == 200
    for origin in ("https://example.com", "http://localhost:1", "null"):
        assert status(url, Origin=origin) == 403
    assert status(url, Host="example.com") == 421
    assert status(f"{url}/other") == 404


def test_a_key_is_needed_once_it_is_set(any_pool):
    with listening("--no-store", env={"SANDCELL_MCP_KEY": KEY}) as url:
        for wrong in ("Bearer", f"Bearer {KEY}x", f"Basic {KEY}", b"Bearer \xe9"):
            assert status(url, Authorization=wrong) == 401
        assert status(url) == 401
        right = {"Authorization": f"Bearer {KEY}"}
        assert status(url, Host="proxy.example.com", **right) == 200
        assert status(url, Origin="https://example.com", **right) == 403
        with pytest.raises(sandcell.UsageError, match="HTTP 401"):
            MCPTools({"url": url}).__enter__()
        with (
            MCPTools({"url": url, "headers": right}) as tools,
            any_pool.session(tools=tools, approver=lambda _: True) as session,
        ):
            assert "42" in session.run("await run_code(code='6 * 7')").value


@pytest.mark.parametrize(
    ("listen", "key", "message"),
    [
        ("0.0.0.0:0", "", "needs a key: set SANDCELL_MCP_KEY"),
        ("[::]:0", " ", "needs a key"),
        ("127.0.0.1:0", "short", "16 characters or more"),
        ("localhost", "", "takes HOST:PORT"),
        ("localhost:70000", "", "takes HOST:PORT"),
    ],
)
def test_a_wrong_address_is_refused_before_anything_listens(monkeypatch, listen, key, message):
    monkeypatch.setattr(os, "environ", {"SANDCELL_MCP_KEY": key})
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would listen"))
    with pytest.raises(sandcell.UsageError, match=message):
        Http(listen, 60, console=None)


async def test_sessions_are_capped_and_one_never_resumed_makes_room(capped):
    async with Client(capped, mode=MODERN) as modern, Client(capped) as one, Client(capped) as two:
        dropped = handle(await run(modern, "1"))
        assert not (await run(one, "x = 5")).is_error
        assert (await run(modern, "1", session=dropped)).is_error
        assert "its --max-sessions" in text(await run(two, "1"))
        assert "5" in text(await run(one, "x"))


async def test_a_client_that_drops_its_event_stream_makes_room(capped):
    call = {"jsonrpc": "2.0", "id": 2, "method": "tools/call"}
    call["params"] = {"name": "run_code", "arguments": {"code": "1"}}
    async with httpx.AsyncClient(timeout=60, trust_env=False) as raw, Client(capped) as other:
        raw.headers["Accept"] = "application/json, text/event-stream"
        greeted = await raw.post(capped, json=HELLO)
        raw.headers["Mcp-Session-Id"] = greeted.headers["mcp-session-id"]
        await raw.post(capped, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
        async with raw.stream("GET", capped):
            assert '"isError":false' in (await raw.post(capped, json=call)).text
            assert (await run(other, "1")).is_error
        async with asyncio.timeout(60):
            while (await run(other, "1")).is_error:
                await asyncio.sleep(0.05)


async def test_a_client_is_told_if_its_idle_session_is_gone(tmp_path):
    with listening("--store", tmp_path / "runs.db", "--idle", 0.5) as url:
        store = sandcell.Store(tmp_path / "runs.db")
        async with Client(url) as client:
            assert not (await run(client, "import time; x = 1; time.sleep(1.5)")).is_error
            await until(lambda: [it.status for it in store.tasks()] == ["finished"])
            store.forget(store.conversations()[0].name)
            later = await run(client, "x")
    assert later.is_error
    assert "earlier variables are gone" in text(later)


async def test_a_stored_budget_outlasts_the_server(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "policy.toml").write_text(POLICY)
    flags = ["--tools", tmp_path / "tools.py", "--policy", tmp_path / "policy.toml"]
    flags += ["--store", tmp_path / "runs.db", "--budget", "shared"]
    for is_spent in (False, True):
        async with over_stdio(*flags) as client:
            assert ("no calls are left" in text(await run(client, "await once()"))) == is_spent
