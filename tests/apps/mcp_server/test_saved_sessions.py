"""A session that `sandcell mcp` closes for its client is saved, and the client goes on with it."""

import time
from types import SimpleNamespace

import pytest
from mcp import Client

import sandcell
from sandcell._apps.mcp_server import saved
from tests.tools.mcp.servers import MODERN, listening, run, text, until

from .test_serving_http import POLICY, TOOLS, handle


@pytest.mark.parametrize("has_store", [True, False], ids=["store", "no_store"])
async def test_a_session_that_made_room_comes_back_with_its_variables_and_files(
    tmp_path, has_store
):
    flags = ["--store", tmp_path / "runs.db"] if has_store else ["--no-store"]
    with listening(*flags, "--max-sessions", 2) as url:
        async with Client(url, mode=MODERN) as client:
            first = handle(await run(client, "x = 41; open('out/a', 'w').write('kept')"))
            for _ in range(2):
                assert "False" in text(await run(client, "'x' in dir()"))
            later = await run(client, "x + 1, open('out/a').read()", session=first)
    assert "(42, 'kept')" in text(later)


async def test_an_idle_session_is_saved_with_what_it_has_spent_and_forgotten_at_its_end(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "policy.toml").write_text(POLICY)
    flags = ["--tools", tmp_path / "tools.py", "--policy", tmp_path / "policy.toml"]
    with listening(*flags, "--store", tmp_path / "runs.db", "--idle", 0.2) as url:
        store = sandcell.Store(tmp_path / "runs.db")
        async with Client(url) as client:
            assert not (await run(client, "x = 41; await once()")).is_error
            await until(lambda: [it.status for it in store.tasks()] == ["finished"])
            assert [it.is_open for it in store.conversations()] == [False]
            assert text(await run(client, "x + 1")) == "Value:\n42"
            assert "PermissionError" in text(await run(client, "await once()"))
        await until(lambda: store.conversations() == [])
    assert len(store.runs()) == 3


async def test_a_handle_outlasts_the_server_and_is_not_in_the_store(tmp_path):
    with listening("--store", tmp_path / "runs.db") as url:
        async with Client(url, mode=MODERN) as client:
            first = handle(await run(client, "x = 41"))
    [conversation] = sandcell.Store(tmp_path / "runs.db").conversations()
    assert first not in conversation.name
    with listening("--store", tmp_path / "runs.db") as url:
        async with Client(url, mode=MODERN) as client:
            assert "42" in text(await run(client, "x + 1", session=first))
            assert "never was" in text(await run(client, "1", session=conversation.name))


def idle_client(size):
    async def nothing():
        pass

    async def snapshot():
        return bytes(size)

    return SimpleNamespace(
        budget=sandcell.Budget(),
        used=time.monotonic(),
        stop_scripts=nothing,
        snapshot=snapshot,
        close=nothing,
    )


async def test_without_a_store_the_oldest_go_at_the_bounds_and_renew_no_ceiling(monkeypatch):
    monkeypatch.setattr(saved, "MAX_BYTES", 100)
    monkeypatch.setattr(saved, "MAX_SESSIONS", 4)
    kept = saved.InMemory()
    clients = dict(zip("abcde", map(idle_client, [1, 60, 30, 101, 30]), strict=True))
    for key, client in clients.items():
        await kept.close_and_keep(key, client)
    assert [key for key in clients if await kept.has(key)] == ["c", "e"]
    assert kept.take_options("b", None) == {"restore": None, "budget": clients["b"].budget}
    clients["f"] = idle_client(1)
    clients["f"].used -= 100
    await kept.close_and_keep("f", clients["f"])
    await kept.drop_older(50)
    assert [key for key in clients if await kept.has(key)] == ["c", "e"]


async def test_only_the_servers_own_old_conversations_are_forgotten(tmp_path):
    with sandcell.Pool(store=tmp_path / "runs.db") as pool:
        own = saved.InStore(pool.store).take_options("key", None)["conversation"]
        for name in (own, "mcp-client-of-mine"):
            with pool.session(conversation=name) as session:
                session.run("x = 1")
        await saved.InStore(pool.store).drop_older(3_600)
        assert len(pool.store.conversations()) == 2
        await saved.InStore(pool.store).drop_older(0)
        assert [it.name for it in pool.store.conversations()] == ["mcp-client-of-mine"]
