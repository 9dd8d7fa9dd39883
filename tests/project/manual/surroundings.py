"""What a page takes for granted: a model, an API, a certificate. Each is made here, on loopback.

A function gets the reader before its first step, and may check more once it has been resumed. It
replaces only addresses: every example runs as it is printed, with no hidden code before it.
"""

import contextlib
import shutil
import socket

import sandcell
from tests.agents.adapters.provider import provider
from tests.backends.remote.conftest import make_certificates
from tests.support import postgres
from tests.support.machine import unavailable
from tests.tools.openapi.conftest import serving

from .pages import ROOT

TOTAL = 'sum(order["cents"] for order in await list_orders("C07"))'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def script(code, **others):
    return "run_code", {"code": code, **others}


@contextlib.contextmanager
def model(reader, turns):
    """Leads the providers' clients to one that takes these turns, and gives its requests."""
    with provider(turns) as (environment, requests):
        ours = {
            k: v for k, v in environment.items() if k.startswith(("OPENAI", "ANTHROPIC", "no_"))
        }
        reader.environment |= ours | {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
        yield requests
    assert len(requests) == len(turns)


def messages(request):
    return request.get("input") or request["messages"]


def readme(reader):
    with model(reader, [script("await airline('F9')"), "done"]) as requests:
        yield
    assert "Frontier" in str(messages(requests[1])[-1])


def agent(reader):
    client = f"import sys; sys.path.insert(0, {str(ROOT)!r})\n"
    client += "import asyncio\nfrom tests.agents.adapters import drivers\n"
    client += "driver = drivers.FastMCP(None)\ndriver.server = server\n"
    client += f"assert '2050' in asyncio.run(driver.run({TOTAL!r})).texts[0]"
    reader.checks = {"sandcell.fastmcp": client}
    report = "open('out/met.csv', 'w').write(open('data/targets.csv').read())"
    turns = [
        *(script(TOTAL), "done"),
        *(script(f"{report}\n{TOTAL}"), "done"),
        *(script(f"{TOTAL}, team"), "done"),
        *(script(TOTAL), "done") * 2,
        *(f"<code>{TOTAL.replace('await ', '')}</code>", "<code>final_answer('done')</code>"),
    ]
    with model(reader, turns) as requests:
        yield
    assert all("2050" in str(messages(it)[-1]) for it in requests[1::2])
    assert "2000" in str(requests[2]), "the mounted file is previewed"
    assert "C07,2000" in (reader.folder / "reports/met.csv").read_text()
    assert "sales" in str(messages(requests[5])[-1])


def loops(reader):
    # A loop must pass on each result and image, and end with the first accepted run's reply.
    loop = [
        script(f"import PIL.Image\nPIL.Image.new('RGB', (2, 2)).show()\n{TOTAL}", reply=None),
        script("1 / 0", reply="Too soon."),
        script('open("out/total.txt", "w").write("2050")', reply="Saved."),
    ]
    with model(reader, 3 * loop) as requests:
        yield
    for first, second, third in zip(*(requests[n::3] for n in range(3)), strict=True):
        assert "list_orders" in str(first["tools"]) and first["tools"] == third["tools"]
        assert "2050" in str(messages(second)) and "image/png" in str(messages(second))
        assert "ZeroDivisionError" in str(messages(third)[-1])


def chat(reader):
    shutil.copytree(ROOT / "examples/chat", reader.folder, dirs_exist_ok=True)
    for port in (8001, 8002):
        own = free_port()
        reader.own |= {f"{before}{port}": f"{before}{own}" for before in ("--port ", "127.0.0.1:")}
    load = "import pandas as pd\nsales = pd.read_csv('uploads/sales.csv')"
    turns = [script(load), "done", script("int(sales.amount.sum())"), "done"]
    with model(reader, turns) as requests:
        yield
    assert "North" in str(requests[0]) and "200" in str(messages(requests[3])[-1])


def mcp(reader):
    (reader.folder / "exports").mkdir()
    (reader.folder / "exports/sales.csv").touch()
    described = "assert 'time_convert_time' in tool.__doc__ and 'sales.csv' in tool.__doc__"
    reader.checks = {"--config": described}
    reader.own["127.0.0.1:8000"] = f"127.0.0.1:{free_port()}"
    yield
    policy = sandcell.Policy.load(reader.folder / "policy.toml")
    assert policy.rule_for("github_delete_repository").mode == "deny"


def deploy(reader):
    (reader.folder / "deploy/kubernetes").mkdir(parents=True)
    port = free_port()
    reader.own |= {
        "0.0.0.0:8700": f"127.0.0.1:{port}",
        "cells.example.com:8700": f"localhost:{port}",
    }
    certificates = make_certificates(reader.folder)
    reader.environment["SSL_CERT_FILE"] = str(certificates.authority)
    if not postgres.programs():
        unavailable("postgresql is not installed")
    with postgres.running() as cluster:
        cluster.put("server.crt", certificates.chain.read_text())
        cluster.put("server.key", certificates.key.read_text())
        cluster.administer("ALTER SYSTEM SET ssl = on")
        cluster.stop()
        cluster.start()
        cluster.administer("CREATE ROLE app LOGIN PASSWORD 'your-password'")
        cluster.administer("CREATE DATABASE agents OWNER app")
        reader.own["db.example.com"] = f"localhost:{cluster.port}"
        yield
        assert cluster.administer("SELECT count(*) > 1 FROM sandcell.runs", "agents") == [("t",)]
    assert '"app"' in (reader.folder / "server.log").read_text()


def tools(reader):
    with serving() as api:
        reader.own["https://shop.example.com"] = api.url
        api.answers.append((200, {}, [{}] * 37))
        yield
    assert api.seen[0].headers["authorization"] == "Bearer your-token"


def records(reader):
    with serving() as collector:
        reader.own["http://localhost:4318"] = collector.url
        reader.environment["no_proxy"] = "127.0.0.1"
        yield
    assert "/v1/traces" in [it.target for it in collector.seen]


def nothing(reader):
    yield


SURROUNDINGS = {
    "README.md": readme,
    **{f"docs/guides/{it.__name__}.md": it for it in (agent, chat, deploy, mcp)},
    **{f"docs/reference/{it.__name__}.md": it for it in (loops, records, tools)},
}
