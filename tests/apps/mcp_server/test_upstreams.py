"""`sandcell mcp --config` with a client's own settings, in which some servers do not work."""

import argparse
import asyncio
import json
import socket
import subprocess

import pytest

from sandcell import Policy, Store
from sandcell._apps.cli import mcp_policy
from sandcell._tools.mcp import config
from sandcell._tools.mcp.upstreams import Absence, Roster, Upstreams
from tests.tools.mcp.authority import Authority, Guarded, log_in
from tests.tools.mcp.fickle import Fickle
from tests.tools.mcp.servers import MODERN, SANDCELL, over_stdio, run, text

BROKEN = {
    "editor": {"command": "serve", "env": {"KEY": "${input:key}"}},
    "files2": {"command": "/no/such/server"},
}


@pytest.fixture
def working():
    with Fickle() as server:
        yield server


def saved(folder, servers):
    (folder / "mcp.json").write_text(json.dumps({"servers": servers, "inputs": []}))
    return folder / "mcp.json"


@pytest.mark.parametrize("mode", ["legacy", MODERN])
async def test_the_others_are_served_and_one_joins_after_its_login(
    working, tmp_path, monkeypatch, mode
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    (tmp_path / "policy.toml").write_text(
        '[rules]\nfiles2_write = "deny"\ncrm_count = "deny"\n'
        'crm_write = { mode = "allow", max_calls = 1 }'
    )
    heard = []

    async def hear(message):
        heard.append(getattr(message, "method", None))

    with Authority() as authority, Guarded(authority) as guarded:
        remote = {"files": {"url": f"{working.url}/mcp"}, "crm": {"url": f"{guarded.url}/mcp"}}
        path = saved(tmp_path, BROKEN | remote)
        flags = ["--config", path, "--policy", tmp_path / "policy.toml"]
        async with over_stdio(*flags, mode=mode, message_handler=hear) as client:
            [tool] = (await client.list_tools()).tools
            for word in ("Tell the user", "'crm'", "'editor'", "'files2'", "files_count"):
                assert word in tool.description
            first = text(await run(client, "x = (await files_count(n=7))['n']"))
            assert f"`sandcell mcp login crm --config {path}`" in first
            assert "${input:key}" in first
            assert "No such file or directory: /no/such/server" in first
            assert "missing" not in text(await run(client, "x"))

            assert (await asyncio.to_thread(log_in, "crm", "--config", path))[0] == 0
            [tool] = (await client.list_tools(cache_mode="refresh")).tools
            assert "crm_write" in tool.description
            assert "'crm'" not in tool.description
            joined = await run(client, "(await crm_write(n=x))['n']")
            assert "a server has joined, with 2 functions: crm_count, crm_write" in text(joined)
            for forbidden in ("await crm_write(n=8)", "await crm_count(n=9)"):
                assert "PermissionError" in text(await run(client, forbidden))
    assert guarded.ran == [7]
    assert ("notifications/tools/list_changed" in heard) == (mode == "legacy")


def test_a_slow_server_holds_up_no_other_and_joins_when_it_is_ready(working):
    working.ready.clear()
    with Upstreams(config.read_each({"slow": {"url": f"{working.url}/mcp"}}), 60) as upstreams:
        absence = Absence("the MCP server 'slow' is still starting", may_end=True)
        assert upstreams.wait(0) == Roster({}, {"slow": absence})
        working.ready.set()
        roster = upstreams.wait()
    assert (list(roster.tools), roster.absent) == (["slow_count", "slow_write"], {})


async def test_a_server_that_is_down_at_the_start_joins_later(working, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        working.refuses = lambda request: request.answer(503) or True
        servers = {
            "busy": {"url": f"{working.url}/mcp"},
            "closed": {"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"},
            "wrong": {"url": f"{working.url}/elsewhere", "type": "http"},
        }
        with Upstreams(config.read_each(servers), 60) as upstreams:
            may_join = {name: it.may_end for name, it in upstreams.wait().absent.items()}
            assert may_join == {"busy": True, "closed": True, "wrong": False}
            await upstreams.try_again(60)
            assert upstreams.wait().tools == {}
            del working.refuses
            await upstreams.try_again(60)
            roster = upstreams.wait()
    assert list(roster.tools) == ["busy_count", "busy_write"]
    assert sorted(roster.absent) == ["closed", "wrong"]
    assert caplog.text.count("Left out a server") == 3


def test_a_server_cannot_take_the_place_of_another_tool(working):
    working.ready.clear()
    with Upstreams(config.read_each({"up": {"url": f"{working.url}/mcp"}}), 60) as upstreams:
        upstreams.taken = {"up_write"}
        working.ready.set()
        roster = upstreams.wait()
    assert roster.tools == {}
    assert "has a tool 'up_write' too" in roster.absent["up"].reason


def test_the_user_is_told_and_a_command_fails_only_if_no_server_works(working, tmp_path):
    def command(servers):
        flags = ["--no-store", "--config", saved(tmp_path, servers)]
        words = [*SANDCELL, "run", *flags, "-c", "print((await up_count(n=3))['n'])"]
        return subprocess.run(words, capture_output=True, text=True, timeout=120)

    done = command(BROKEN | {"up": {"url": f"{working.url}/mcp"}})
    assert (done.returncode, done.stdout) == (0, "3\n")
    assert done.stderr.count("Left out a server: ") == 2
    assert command(BROKEN).returncode == 2


def test_a_proposal_stays_pending_while_its_server_is_missing(working, tmp_path):
    (tmp_path / "policy.toml").write_text('[rules]\nup_write = "stage"')
    server = {"url": f"{working.url}/mcp"}
    flags = ["--store", tmp_path / "runs.db", "--config", saved(tmp_path, {"up": server})]
    stage = ["run", "--policy", tmp_path / "policy.toml", "-c", "await up_write(n=1)"]
    subprocess.run([*SANDCELL, *stage, *flags], check=True)
    [proposal] = (store := Store(tmp_path / "runs.db")).proposals()
    saved(tmp_path, {"up": BROKEN["editor"], "other": server})
    done = subprocess.run([*SANDCELL, "review", "approve", proposal.id, "--by", "me", *flags])
    assert (done.returncode, store.proposals()[0].status, working.ran) == (2, "pending", [])


def test_only_rules_that_can_never_apply_are_dropped():
    keys = ["a_drop", "a_x*", "a_local", "a_b_drop", "a_*_drop", "c_drop", "*"]
    absent = {"a": Absence("", may_end=False), "a_b": Absence("", may_end=True)}
    policy = Policy(rules=dict.fromkeys(keys, "deny"), network=["example.com"])
    kept = mcp_policy.without_dead_rules(policy, Roster({}, absent), ["a_local"])
    assert kept == Policy(rules=dict.fromkeys(keys[2:], "deny"), network=["example.com"])


@pytest.mark.parametrize(
    ("file", "script", "call"),
    [(None, 50, 57), ("[limits]\ncalls = 5", 50, 57), ("limits.seconds = 60", 60, None)],
)
def test_the_time_limit_comes_before_a_clients_unless_the_user_sets_one(
    tmp_path, file, script, call
):
    (path := tmp_path / "policy.toml").write_text(file or "")
    policy = mcp_policy.load(argparse.Namespace(mount=[], policy=file and str(path)))
    assert (policy.limits.seconds, mcp_policy.call_seconds(policy)) == (script, call)
