"""A URL does wherever a store's path is taken, and none of those places shows its password."""

import httpx
from mcp import Client

import sandcell
import sandcell.ui
from tests.agents.adapters.drivers import PydanticAI
from tests.apps.mcp_server.test_serving_http import handle
from tests.apps.page import mounted
from tests.support.hosts import eventually
from tests.support.postgres import SECRET
from tests.tools.mcp.servers import MODERN, listening, run, text


async def test_an_agents_next_turn_is_on_another_replica(url, replica, store):
    one, two = (PydanticAI(replica(url), conversation="chat") for _ in range(2))
    await one.run("x = 41")
    seen = await two.run("x + 1")
    assert "42" in seen.texts[0] and SECRET not in repr(seen)
    assert eventually(lambda: [it.status for it in store.tasks()] == ["finished"] * 2)


async def test_an_mcp_clients_handle_works_on_another_server(url):
    with listening(env={"SANDCELL_STORE": url}) as address:
        async with Client(address, mode=MODERN) as client:
            first = handle(await run(client, "x = 41"))
    with listening("--store", url) as address:
        async with Client(address, mode=MODERN) as client:
            assert "42" in text(await run(client, "x + 1", session=first))


def test_a_task_that_is_given_two_urls_of_one_store_is_recorded_once(url, replica, store, caplog):
    other = replica(url.replace("127.0.0.1", "localhost"))
    with sandcell.Task("job", store=url), other.session() as session:
        session.run("1")
    assert eventually(lambda: [it.status for it in store.tasks()] == ["finished"])
    assert not caplog.records


def test_a_mounted_page_says_when_the_server_is_out_of_reach(network, caplog):
    with mounted.listening(sandcell.ui.app(network.url, user=lambda _: "ann")) as origin:
        assert httpx.get(f"{origin}/api/history").status_code == 200
        network.go_down()
        answer = httpx.get(f"{origin}/api/history", timeout=60)
        assert answer.is_error and "can be reached" in answer.text
        network.mend()
        assert httpx.get(f"{origin}/api/history").status_code == 200
    assert SECRET not in answer.text + caplog.text
