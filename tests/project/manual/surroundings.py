"""What a page takes for granted: a model, an API, a certificate. Each is made here, on loopback.

A function gets the reader before its first step, and may check more once it has been resumed. It
replaces only addresses: every example runs as it is printed, with no hidden code before it.
"""

import socket

from tests.agents.adapters.provider import provider
from tests.backends.remote.conftest import make_certificates
from tests.tools.openapi.conftest import serving

from .pages import ROOT


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def script(code, **others):
    return "run_code", {"code": code, **others}


def readme(reader):
    (reader.folder / "exports").mkdir()
    turns = [script("sum(it['cents'] for it in await orders('c-17'))"), "done"]
    with provider(turns) as (environment, requests):
        reader.environment |= models(environment)
        yield
    assert "5100" in str(requests[1]["input"][-1])


def models(environment):
    """Only what leads the providers' clients to the scripted one."""
    return {k: v for k, v in environment.items() if k.startswith(("OPENAI", "ANTHROPIC", "no_"))}


def frameworks(reader):
    total = 'sum(order["cents"] for order in await list_orders("C07"))'
    client = f"import sys; sys.path.insert(0, {str(ROOT)!r})\n"
    client += "import asyncio\nfrom tests.agents.adapters import drivers\n"
    client += "driver = drivers.FastMCP(None)\ndriver.server = server\n"
    client += f"assert '2050' in asyncio.run(driver.run({total!r})).texts[0]"
    reader.checks = {"sandcell.fastmcp": client}
    agents = [
        *(script(total), "done"),
        *(script(f"{total}, team"), "done"),
        *(script(total), "done") * 2,
        *(f"<code>{total.replace('await ', '')}</code>", "<code>final_answer('done')</code>"),
    ]
    # A loop must pass on each result and image, and end with the first accepted run's reply.
    loop = [
        script(f"import PIL.Image\nPIL.Image.new('RGB', (2, 2)).show()\n{total}", reply=None),
        script("1 / 0", reply="Too soon."),
        script('open("out/total.txt", "w").write("2050")', reply="Saved."),
    ]
    with provider(agents + 3 * loop) as (environment, requests):
        reader.environment |= models(environment) | {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
        yield
    assert len(requests) == len(agents) + 3 * len(loop)
    said = [it.get("input") or it["messages"] for it in requests]
    assert all("2050" in str(it[-1]) for it in said[1 : len(agents) : 2])
    assert "sales" in str(said[3][-1])
    for first in range(len(agents), len(requests), len(loop)):
        assert "list_orders" in str(requests[first]["tools"])
        assert requests[first]["tools"] == requests[first + 2]["tools"]
        assert "2050" in str(said[first + 1]) and "image/png" in str(said[first + 1])
        assert "ZeroDivisionError" in str(said[first + 2][-1])


def chat(reader):
    load = "import pandas as pd\nsales = pd.read_csv('uploads/sales.csv')"
    with provider([script(load), "done", script("int(sales.amount.sum())"), "done"]) as served:
        environment, requests = served
        reader.environment |= models(environment)
        yield
    assert "North" in str(requests[0]) and "200" in str(requests[3]["input"][-1])


def mcp(reader):
    (reader.folder / "exports").mkdir()
    (reader.folder / "exports/sales.csv").touch()
    described = "assert 'time_convert_time' in tool.__doc__ and 'sales.csv' in tool.__doc__"
    reader.checks = {"--config": described}
    reader.own["127.0.0.1:8000"] = f"127.0.0.1:{free_port()}"
    yield


def openapi(reader):
    with serving() as api:
        reader.own["https://shop.example.com"] = api.url
        api.answers.append((200, {}, [{}] * 37))
        yield
    assert api.seen[0].headers["authorization"] == "Bearer your-token"


def remote(reader):
    port = free_port()
    reader.own |= {
        "0.0.0.0:8700": f"127.0.0.1:{port}",
        "cells.example.com:8700": f"localhost:{port}",
    }
    reader.environment["SSL_CERT_FILE"] = str(make_certificates(reader.folder).authority)
    yield
    assert "laptop" in (reader.folder / "server.log").read_text()


def tracing(reader):
    with serving() as collector:
        reader.own["http://localhost:4318"] = collector.url
        reader.environment["no_proxy"] = "127.0.0.1"
        yield
    assert "/v1/traces" in [it.target for it in collector.seen]


def deployment(reader):
    (reader.folder / "deploy/kubernetes").mkdir(parents=True)
    yield


def nothing(reader):
    yield


SURROUNDINGS = {
    "README.md": readme,
    **{
        f"docs/{it.__name__}.md": it
        for it in (chat, deployment, frameworks, mcp, openapi, remote, tracing)
    },
}
