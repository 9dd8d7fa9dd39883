"""Logins to servers that need OAuth. No test opens a real browser."""

import json
import os
import re
import shlex
import socket
import stat
import subprocess
import sys

import pytest

from sandcell import UsageError
from sandcell.mcp import MCPTools

from .authority import Authority, Guarded, log_in, visit
from .fickle import Fickle
from .servers import SANDCELL


@pytest.fixture(autouse=True)
def logins(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    return tmp_path / "sandcell" / "logins"


@pytest.fixture
def authority():
    with Authority() as authority:
        yield authority


@pytest.fixture
def server(authority):
    with Guarded(authority) as server:
        yield server


def saved(folder, **servers):
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return folder / "mcp.json"


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_a_login_is_kept_privately_refreshed_and_hidden(authority, server, logins, path):
    settings = {"url": f"{server.url}/{path}", "tools": ["count"]}
    with pytest.raises(UsageError, match=r"HTTP 401.*`sandcell mcp login URL`"):
        await MCPTools(settings).__aenter__()
    assert not logins.exists()

    status, said = log_in(settings["url"])
    assert (status, "which has 2 tools" in said) == (0, True), said
    modes = [stat.S_IMODE(it.stat().st_mode) for it in (logins, *logins.iterdir())]
    assert modes == [0o700, 0o600]

    async with MCPTools(settings) as tools:
        [count] = tools
        assert await count(n=1) == {"n": 1, "key": "[redacted]"}
        authority.access.clear()
        assert await count(n=2) == {"n": 2, "key": "[redacted]"}
        assert authority.grants == ["authorization_code", "refresh_token"]

        authority.access.clear()
        authority.refresh.clear()
        with pytest.raises(RuntimeError, match=r"login has expired.*sandcell mcp login"):
            await count(n=3)
        assert log_in(settings["url"])[0] == 0
        await count(n=4)
    assert server.ran == [1, 2, 4]


async def test_a_token_goes_to_its_own_server_alone_and_logging_out_ends_it(
    authority, server, tmp_path
):
    with Fickle() as other:
        config = saved(tmp_path, crm={"url": f"{server.url}/mcp"}, free={"url": f"{other.url}/mcp"})
        status, said = log_in("--config", config)
        assert (status, "'free' needs no new login" in said) == (0, True), said
        async with MCPTools(config) as tools:
            keys = {it.__name__: (await it())["key"] for it in tools}
        assert (keys["crm_count"], keys["free_count"]) == ("[redacted]", None)

    subprocess.run([*SANDCELL, "mcp", "logout", "crm", "--config", config], check=True)
    assert not authority.refresh
    with pytest.raises(UsageError, match=f"`sandcell mcp login crm --config {config}`"):
        await MCPTools(saved(tmp_path, crm={"url": f"{server.url}/mcp"})).__aenter__()


async def test_a_client_that_was_registered_beforehand_is_used(
    authority, server, logins, tmp_path, monkeypatch
):
    authority.registers = False
    settings = {"url": f"{server.url}/mcp", "tools": ["count"]}
    status, said = log_in("crm", "--config", saved(tmp_path, crm=settings))
    assert (status, '"oauth": {"clientId"' in said) == (2, True), said

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("CRM_SECRET", secret := "the-secret-of-the-client")
    authority.clients["ours"] = {
        "redirect_uris": [f"http://localhost:{port}/callback"],
        "client_secret": secret,
    }
    oauth = {
        "clientId": "ours",
        "clientSecret": "$CRM_SECRET",
        "scope": "a b",
        "callbackPort": port,
    }
    config = saved(tmp_path, crm=settings | {"oauth": oauth})
    assert (done := log_in("crm", "--config", config))[0] == 0, done
    assert authority.asked[0]["scope"] == "a b"
    authority.access.clear()
    async with MCPTools(config) as tools:
        [count] = tools
        assert (await count(n=1))["n"] == 1
    assert not any(secret.encode() in it.read_bytes() for it in logins.iterdir())


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_the_command_that_a_missing_scope_names_adds_it(authority, server, tmp_path, path):
    config = saved(tmp_path, crm={"url": f"{server.url}/{path}", "tools": ["count"]})
    assert log_in("crm", "--config", config)[0] == 0
    async with MCPTools(config) as tools:
        [count] = tools
        server.scope = "notes:write;all"
        with pytest.raises(RuntimeError, match="its login does not allow this") as caught:
            await count(n=1)
        words = shlex.split(re.search("`sandcell mcp login (.*)`", str(caught.value))[1])
        assert words == ["crm", "--config", str(config), "--scope=notes:write;all"]
        assert (done := log_in(*words))[0] == 0, done
        await count(n=2)
    assert ([it["scope"] for it in authority.asked], server.ran) == (
        ["read", "read notes:write;all"],
        [2],
    )


async def test_an_outage_of_the_issuer_is_not_taken_for_an_expired_login(authority, server):
    assert log_in(f"{server.url}/mcp")[0] == 0
    async with MCPTools({"url": f"{server.url}/mcp", "tools": ["count"]}) as tools:
        [count] = tools
        authority.access.clear()
        authority.is_down = True
        with pytest.raises(RuntimeError, match="login cannot be renewed just now"):
            await count(n=1)
    assert server.ran == []


def test_only_the_answer_to_its_own_request_ends_a_login(authority, server):
    statuses = []

    def visit_with_a_stale_tab_first(url):
        for _ in range(2):
            url = visit(url, follow=False).headers["location"]
        statuses.append(visit(re.sub(r"(code|state)=[^&]*", r"\1=stale", url)).status_code)
        statuses.append(visit(url).status_code)

    status, said = log_in(f"{server.url}/mcp", visit=visit_with_a_stale_tab_first)
    assert (status, statuses, authority.grants) == (0, [404, 200], ["authorization_code"]), said
    assert not any(it in said for it in authority.access | authority.refresh)


def test_the_users_browser_is_opened_and_a_refusal_is_reported(authority, server, tmp_path):
    authority.consents = False
    browser = tmp_path / "browser"
    visit = "import sys, httpx; httpx.get(sys.argv[1], follow_redirects=True, trust_env=False)"
    # It always succeeds, or Python would go on to the machine's own browsers.
    browser.write_text(f'#!/bin/sh\n"{sys.executable}" -c "{visit}" "$1"\nexit 0\n')
    browser.chmod(0o700)
    done = subprocess.run(
        [*SANDCELL, "mcp", "login", f"{server.url}/mcp"],
        env=os.environ | {"BROWSER": str(browser)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, authority.grants) == (2, [])
    assert "access_denied" in done.stderr


@pytest.mark.parametrize("own", [{"oauth": False}, {"headers": {"authorization": "Bearer wrong"}}])
def test_a_server_with_a_key_of_its_own_is_offered_no_login(server, own):
    with pytest.raises(UsageError, match="HTTP 401; check its url and headers"):
        MCPTools({"url": f"{server.url}/mcp", **own}).__enter__()


async def test_damaged_logins_keep_out_only_the_servers_that_need_one(server, logins, caplog):
    assert log_in(f"{server.url}/mcp")[0] == 0
    for file in logins.iterdir():
        file.write_text("{ cut short")
    with Fickle() as open_to_all:
        async with MCPTools({"url": f"{open_to_all.url}/mcp"}) as tools:
            assert len(list(tools)) == 2
    assert "delete that folder and log in again" in caplog.text
    with pytest.raises(UsageError, match="sandcell mcp login"):
        MCPTools({"url": f"{server.url}/mcp"}).__enter__()
    command, browser = [*SANDCELL, "mcp", "login", f"{server.url}/mcp"], {"BROWSER": "true"}
    done = subprocess.run(command, capture_output=True, env=os.environ | browser, timeout=60)
    assert b"delete that folder and log in again" in done.stderr
