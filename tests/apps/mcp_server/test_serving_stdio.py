"""`sandcell mcp` over stdio, with the official client in both eras of the protocol."""

import asyncio
import base64
import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import MCPError

import sandcell
from tests.tools.mcp.fickle import Fickle
from tests.tools.mcp.servers import (
    MODERN,
    SANDCELL,
    TIME,
    UPSTREAM,
    answering,
    over_stdio,
    run,
    running,
    text,
    until,
)

TOOLS = """
import os, pathlib, subprocess
print("loading")
subprocess.run(["cat"])

def touch(name: str) -> str:
    "Make a file."
    print("touching")
    os.write(1, b"raw\\n")
    pathlib.Path(__file__).with_name(name).touch()
    return "made"

def guarded(name: str) -> str:
    return touch(name)
"""


def flags_in(folder):
    (folder / "tools.py").write_text(TOOLS)
    (folder / "policy.toml").write_text('[rules]\nguarded = "ask"\n')
    store = ["--store", folder / "runs.db"]
    return ["--tools", folder / "tools.py", "--policy", folder / "policy.toml", *store]


@pytest.fixture
def flags(tmp_path):
    return flags_in(tmp_path)


@pytest.mark.parametrize("mode", ["legacy", MODERN])
async def test_a_client_gets_one_tool_a_session_and_its_files(mode, flags, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "sales.csv").write_text("n\n1\n")
    flags += ["--mount", f"data={tmp_path}/data", "--out", tmp_path / "saved"]
    async with over_stdio(*flags, mode=mode) as client:
        [tool] = (await client.list_tools()).tools
        assert (tool.name, list(tool.input_schema["properties"])) == ("run_code", ["code"])
        assert tool.description.index("sales.csv") < tool.description.index("async def touch(")
        assert "may take 50 s" in tool.description
        assert "Not allowed: guarded" in tool.description

        assert not (await run(client, "x = await touch('a')")).is_error
        assert "made!" in text(await run(client, "x + '!'"))
        failed = await run(client, "open('out/lost', 'w').close(); await guarded('b')")
        assert failed.is_error
        assert "PermissionError" in text(failed)
        assert not (tmp_path / "b").exists()

        code = "open('out/é 1.csv', 'w').write('北'); open('out/b.bin', 'wb').write(b'\\xff')"
        links = {it.name: it for it in (await run(client, code)).content[1:]}
        [csv] = (await client.read_resource(links["é 1.csv"].uri)).contents
        [binary] = (await client.read_resource(links["b.bin"].uri)).contents
        assert (csv.text, csv.mime_type, binary.blob) == ("北", "text/csv", "/w==")
        await run(client, "open('out/b.bin', 'wb').write(b'newer')")
        listed = {it.name: it.size for it in (await client.list_resources()).resources}
        assert listed == {"é 1.csv": 3, "b.bin": 5}
        assert (tmp_path / "saved" / "b.bin").read_bytes() == b"newer"

        assert "text in `code`" in text(await client.call_tool("run_code", {"script": "1"}))
        with pytest.raises(MCPError, match="The only tool is run_code"):
            await client.call_tool("touch", {})
    store = sandcell.Store(tmp_path / "runs.db")
    [task] = store.tasks()
    assert (task.status, len(store.runs(task=task.id)), len(store.runs())) == ("finished", 5, 5)


@pytest.fixture(scope="module", params=["legacy", MODERN])
def asking(request, tmp_path_factory):
    """One server for several tests. Its client has a loop of its own, since each test has one."""
    folder, questions = tmp_path_factory.mktemp("asking"), []
    answer = answering(lambda asked: "accept" if "yes" in asked else "decline", questions)
    client = over_stdio(*flags_in(folder), mode=request.param, elicitation_callback=answer)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield SimpleNamespace(client=client, on_loop=portal.call, folder=folder, asked=questions)


def test_progress_is_reported_and_cancelling_stops_the_script(asking):
    messages = []

    async def note(progress, total, message):
        messages.append((progress, message))

    async def converse(client):
        code = "import time; x = 7; print('begun'); time.sleep(50); await touch('late')"
        call = asyncio.create_task(
            client.call_tool("run_code", {"code": code}, progress_callback=note)
        )
        await until(lambda: "begun" in dict(messages).values() and messages[-1][1] is None)
        call.cancel()
        assert "42" in text(await run(client, "x * 6"))

    asking.on_loop(converse, asking.client)
    assert not (asking.folder / "late").exists()
    assert [it for it, _ in messages] == list(range(1, len(messages) + 1))


def test_ask_puts_each_call_to_the_person_and_the_script_runs_once(asking):
    code = """
import asyncio
runs += 1
names = ["yes1", "no\\u202e", "yes2"]
got = await asyncio.gather(*map(guarded, names), return_exceptions=True)
runs, [type(it).__name__ for it in got], await guarded("yes3")
"""

    async def converse(client):
        assert "approval" in (await client.list_tools()).tools[0].description
        await run(client, "runs = 0")
        assert "(1, ['str', 'PermissionError', 'str'], 'made')" in text(await run(client, code))

    asking.on_loop(converse, asking.client)
    assert sorted(it.name for it in asking.folder.glob("[yn]*")) == ["yes1", "yes2", "yes3"]
    assert len(questions := asking.asked) == 4
    assert "A script asks to call guarded with:\n  name = 'no\\u202e'\nAllow it?" in questions


@pytest.mark.parametrize("asking", [MODERN], indirect=True)
def test_a_question_that_is_dropped_allows_nothing_and_blocks_nothing(asking):
    async def converse(client):
        def call(**more):
            arguments = {"code": "await guarded('dropped')"}
            return client.session.call_tool(
                "run_code", arguments, allow_input_required=True, **more
            )

        asked = await call()
        yes = {
            key: {"action": "accept", "content": {"allow": True}} for key in asked.input_requests
        }
        assert (await call(request_state="forged", input_responses=yes)).is_error
        await asyncio.sleep(2.1)
        assert "2" in text(await run(client, "1 + 1"))
        assert (await call(request_state=asked.request_state, input_responses=yes)).is_error

    asking.on_loop(converse, asking.client)
    assert not (asking.folder / "dropped").exists()


async def test_a_rejected_run_releases_no_file(tmp_path):
    (tmp_path / "check.py").write_text("def accept(result):\n    assert False, 'totals differ'")
    flags = ["--verify", f"{tmp_path}/check.py:accept", "--out", tmp_path / "saved"]
    async with over_stdio(*flags, mode="legacy") as client:
        result = await run(client, "open('out/a.txt', 'w').close()")
        assert (result.is_error, len(result.content)) == (True, 1)
        assert "totals differ" in text(result)
        assert (await client.list_resources()).resources == []
    assert list((tmp_path / "saved").iterdir()) == []


async def test_figures_are_images(tmp_path):
    code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"
    async with over_stdio("--preload", "matplotlib", "--out", tmp_path, mode="legacy") as client:
        await run(client, code)
        _, image = (await run(client, code)).content
    assert image.mime_type == "image/png"
    assert base64.b64decode(image.data) == (tmp_path / "figure-2.png").read_bytes()


async def test_upstream_tools_are_functions_and_their_proposals_can_be_approved(tmp_path):
    notes, config, store = tmp_path / "notes", tmp_path / "mcp.json", tmp_path / "runs.db"
    servers = {"time": TIME, "up": UPSTREAM | {"env": {"NOTES": str(notes)}}}
    config.write_text(json.dumps({"mcpServers": servers}))
    (tmp_path / "policy.toml").write_text('[rules]\n"up_write-note" = "stage"\n')
    flags = ["--config", str(config), "--store", str(store)]
    code = """
there = await time_convert_time(source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
await up_write_note(text=there["time_difference"])
"""
    async with over_stdio(*flags, "--policy", tmp_path / "policy.toml", mode="legacy") as client:
        assert not (result := await run(client, code)).is_error, text(result)
    assert not notes.exists()
    [proposal] = sandcell.Store(store).proposals(status="pending")
    subprocess.run([*SANDCELL, "review", "approve", proposal.id, "--by", "me", *flags], check=True)
    assert notes.read_text() == "+9.0h"


@pytest.mark.parametrize("ending", ["end of input", "signal"])
def test_only_the_protocol_reaches_stdout_and_the_server_ends_mid_run(flags, tmp_path, ending):
    hello = {"protocolVersion": "2024-11-05", "capabilities": {}}
    hello["clientInfo"] = {"name": "old", "version": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running([*SANDCELL, "mcp", *flags], **pipes) as server:

        def send(method, params, **id):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **id}
            print(json.dumps(message), file=server.stdin, flush=True)

        def call(code, id):
            send("tools/call", {"name": "run_code", "arguments": {"code": code}}, id=id)

        send("initialize", hello, id=1)
        assert json.loads(server.stdout.readline())["id"] == 1
        send("notifications/initialized", {})
        call("await touch('a'); open('out/a.txt', 'w').close()", 2)
        while (answer := json.loads(server.stdout.readline())).get("id") != 2:
            pass
        # That revision has no links.
        [content] = answer["result"]["content"]
        assert "Resource: sandcell://" in content["text"]
        call("import time; await touch('b'); time.sleep(50)", 3)
        asyncio.run(until((tmp_path / "b").exists))
        server.send_signal(signal.SIGTERM) if ending == "signal" else server.stdin.close()
        assert server.wait(30) == 0
        assert all(json.loads(line)["jsonrpc"] for line in server.stdout)
        assert server.stderr.read().split() == ["loading", *["touching", "raw"] * 2]


def test_staging_without_a_store_is_refused(tmp_path):
    (tmp_path / "policy.toml").write_text('[rules]\npay = "stage"\n')
    command = [*SANDCELL, "mcp", "--no-store", "--policy", tmp_path / "policy.toml"]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "leave out --no-store" in done.stderr


# However slow the machine is, this command answers until its input ends.
PATIENT = """
from sandcell._apps.cli import main, mcp_refusal
assert mcp_refusal._FIRST_REQUEST_SECONDS
mcp_refusal._FIRST_REQUEST_SECONDS = None
raise SystemExit(main())
"""


def refusals(*flags):
    """What a client that tries both eras of the protocol is told by a server that cannot start."""
    messages = [{"method": "server/discover", "id": 1}, {"method": "notifications/cancelled"}]
    messages.append({"method": "initialize", "id": "two"})
    sent = "".join(json.dumps({"jsonrpc": "2.0", **it}) + "\n" for it in messages)
    command = [sys.executable, "-c", PATIENT, "mcp", "--no-store", *flags]
    done = subprocess.run(command, input=sent, capture_output=True, text=True)
    first, second = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, first["id"], second["id"]) == (2, 1, "two")
    assert first["error"] == second["error"]
    cause = first["error"]["message"].removeprefix("sandcell cannot start: ")
    assert f"sandcell: {cause}" in done.stderr
    return cause


def test_the_client_is_told_of_a_rule_with_the_scripts_spelling_of_a_name(tmp_path):
    (tmp_path / "policy.toml").write_text('[rules]\nmy_shop_count = "deny"\n')
    with Fickle() as server:
        servers = {"mcpServers": {"my-shop": {"url": f"{server.url}/mcp"}}}
        (tmp_path / "mcp.json").write_text(json.dumps(servers))
        cause = refusals("--config", tmp_path / "mcp.json", "--policy", tmp_path / "policy.toml")
    assert 'rule "my_shop_count" matches no tool; did you mean "my-shop_count"?' in cause


def test_the_client_is_told_of_a_wrong_argument_but_not_its_password():
    cause = refusals("--stor=postgresql://me:hunter2@db.invalid/runs")
    assert "unrecognized arguments" in cause and "hunter2" not in cause
