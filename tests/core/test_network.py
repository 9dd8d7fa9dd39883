"""Requests from real cells, to servers that these tests start on loopback."""

import contextlib
import gzip
import json
import threading
from urllib.parse import parse_qsl, urlsplit

import pytest

import sandcell
from sandcell import Limits, Policy, Secret
from tests.support import loopback

pytestmark = pytest.mark.one_isolation

TOKEN = "made-up-token-7f3a9c"


class Handler(loopback.Handler):
    def serve(self, body):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        credential = self.headers.get("authorization", "")
        self.server.seen.append((self.command, url.path, credential))
        match url.path:
            case "/table.csv":
                self.reply(b"a,b\n1,2\n3,4\n")
            case "/missing":
                self.reply(b"no such page", 404)
            case "/redirect":
                self.reply(b"", 302, location=query["to"])
            case "/leak":
                self.reply(b"", 302, location=f"/echo?key={credential.split()[-1]}")
            case "/garble":
                self.wfile.write(f"{credential}\r\n\r\n".encode())
            case "/together":
                self.server.barrier.wait(30)
                self.reply(query["n"].encode())
            case "/slow":
                self.server.closing.wait(30)
            case "/bytes":
                self.reply(bytes(int(query["n"])))
            case "/packed":
                self.reply(gzip.compress(bytes(int(query["n"]))), content_encoding="gzip")
            case "/latin":
                self.reply(b"caf\xe9", content_type=f"text/plain; charset={query['charset']}")
            case _:
                kind = self.headers.get("content-type")
                echo = [self.command, query, kind, body.decode(), credential]
                self.reply(json.dumps(echo).encode(), x_echo=credential)


def serving():
    return loopback.serving(Handler, barrier=threading.Barrier(8))


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def other():
    with serving() as server:
        yield server


@pytest.fixture
def online(pool, server, monkeypatch):
    """Opens a session that may reach `server`, whose address its scripts have as `url`."""
    monkeypatch.setenv("TEST_TOKEN", TOKEN)
    with contextlib.ExitStack() as stack:

        def open_session(*entries, pool=pool, secret=False, **limits):
            header = {"Authorization": Secret.env("TEST_TOKEN", prefix="Bearer ")}
            policy = Policy(
                network=[server.host, *entries],
                credentials={server.host: header} if secret else None,
                limits=Limits(**limits),
            )
            session = stack.enter_context(pool.session(policy=policy))
            imports = "import asyncio; from urllib.request import Request, urlopen"
            session.run(imports, inputs={"url": server.url})
            return session

        yield open_session


def error_of(session, script):
    with pytest.raises(sandcell.ScriptError) as caught:
        session.run(script)
    return str(caught.value)


def test_fetch_returns_the_response_and_is_recorded(online, server):
    script = """
response = await fetch(f"{url}/echo?a=1", params={"b": "北京"})
response.status, response.ok, response.headers["Content-Length"], response.json()[:2]
"""
    result = online().run(script)
    assert result.value == (200, True, "54", ["GET", {"a": "1", "b": "北京"}])
    [call] = result.calls
    assert (call.tool, call.outcome, call.arguments["method"]) == ("fetch", "ok", "GET")
    assert call.arguments["url"].startswith(f"{server.url}/echo?a=1&b=")


@pytest.mark.parametrize(
    ("request_", "kind", "body"),
    [
        ("json={'a': 1}", "application/json", '{"a": 1}'),
        ("data={'a': 'b c'}", "application/x-www-form-urlencoded", "a=b+c"),
        ("data='a', headers={'Content-Type': 'text/csv'}", "text/csv", "a"),
        ("data=bytearray(b'a')", None, "a"),
    ],
)
def test_fetch_sends_a_body(online, server, request_, kind, body):
    script = f"(await fetch(url, method='post', {request_})).json()"
    assert online(f"POST {server.host}").run(script).value == ["POST", {}, kind, body, ""]


@pytest.mark.parametrize(("charset", "text"), [("latin-1", "café"), ("unheard-of", "caf\ufffd")])
@pytest.mark.one_mode
def test_text_follows_the_charset(online, charset, text):
    assert online().run(f"(await fetch(url + '/latin?charset={charset}')).text").value == text


@pytest.mark.every_mode
def test_urllib_takes_the_same_path(online, server):
    script = """
import json, urllib.request
urllib.request.urlretrieve(f"{url}/table.csv", "table.csv")
with urlopen(url, b"a=1") as response:
    posted = response.status, json.load(response)[3]
posted, open("table.csv").readline(), urlopen(Request(url, method="HEAD")).read()
"""
    result = online(f"POST {server.host}").run(script)
    assert result.value == ((200, "a=1"), "a,b\n", b"")
    assert [call.tool for call in result.calls] == ["fetch"] * 3


@pytest.mark.every_mode
def test_pandas_reads_a_url(online, data_pool):
    script = "import pandas; pandas.read_csv(f'{url}/table.csv').b.tolist()"
    assert online(pool=data_pool).run(script).value == [2, 4]


async def test_an_async_session_fetches(async_pool, server):
    async with async_pool.session(policy=Policy(network=[server.host])) as session:
        assert (await session.run(f"(await fetch('{server.url}')).status")).value == 200


@pytest.mark.one_mode
def test_an_error_status_raises_only_where_python_would(online):
    session = online()
    assert session.run("(r := await fetch(f'{url}/missing')).ok").value is False
    for script in ["r.raise_for_status()", "urlopen(f'{url}/missing')"]:
        assert error_of(session, script) == "HTTPError: HTTP Error 404: Not Found"


@pytest.mark.parametrize(
    "script", ["await fetch(url, method='DELETE')", "urlopen(Request(url, method='DELETE'))"]
)
@pytest.mark.one_mode
def test_a_method_must_be_named(online, server, script):
    assert f"The policy does not allow DELETE {server.url}" in error_of(online(), script)
    assert server.seen == []
    online(f"DELETE {server.host}").run(script)
    assert server.seen == [("DELETE", "/", "")]


@pytest.mark.parametrize("path", ["{other}/echo", "{url}/redirect?to={other}/echo"])
def test_another_port_is_refused_also_after_a_redirect(online, server, other, path):
    script = f"(await fetch('{path.format(url=server.url, other=other.url)}')).url"
    assert error_of(online(), script).startswith("PermissionError: The policy does not allow GET")
    assert other.seen == []
    assert online(other.host).run(script).value == f"{other.url}/echo"


@pytest.mark.every_mode
def test_fetch_reads_no_file_of_the_hosts(online, tmp_path):
    (tmp_path / "a").write_text("hidden")
    assert error_of(online(), f"await fetch('file://{tmp_path}/a')").startswith("ValueError")


def test_gathered_requests_overlap(online):
    script = """
responses = await asyncio.gather(*[fetch(f"{url}/together?n={n}") for n in range(16)])
[int(response.text) for response in responses]
"""
    assert online().run(script).value == list(range(16))


def test_a_request_ends_at_its_own_timeout(online):
    session = online()
    assert error_of(session, "await fetch(f'{url}/slow', timeout=0.1)").startswith("TimeoutError")
    assert error_of(session, "urlopen(f'{url}/slow', timeout=0.1)").startswith("URLError")


@pytest.mark.parametrize("script", ["await fetch(f'{url}/slow')", "urlopen(f'{url}/slow')"])
@pytest.mark.every_mode
def test_a_request_ends_with_the_runs_time(online, script):
    result = online(seconds=1).run(script, raise_on_error=False)
    assert (result.error.limit, result.state) == ("seconds", "kept")


def test_requests_that_outlive_their_runs_hold_few_threads(online):
    session = online(concurrency=2)
    leave = 'asyncio.ensure_future(fetch(f"{url}/slow")); await asyncio.sleep(0); await fetch(url)'
    results = [session.run(leave, raise_on_error=False) for _ in range(4)]
    assert [result.error is None for result in results] == [True, True, True, False]
    assert "requests of earlier runs are still unanswered" in results[-1].text


def test_requests_that_outlive_their_runs_still_count_as_in_flight(online, server):
    session = online(f"POST {server.host}", value="1MiB")
    script = """
asyncio.ensure_future(fetch(f"{url}/slow", method="POST", data=bytes(600_000)))
await asyncio.sleep(0)
await fetch(url)
"""
    session.run(script)
    assert session.run(script, raise_on_error=False).error.limit == "value"


@pytest.mark.parametrize("path", ["bytes", "packed"])
def test_a_response_is_bounded_after_unpacking(online, path):
    session = online(value="1MiB")
    script = f"len((await fetch(url + '/{path}?n=%d')).content)"
    assert session.run(script % 2_000_000, raise_on_error=False).error.limit == "value"
    for _ in range(3):
        assert session.run(script % 1_000_000).value == 1_000_000


def test_requests_count_as_calls(online, server):
    result = online(calls=3).run("for _ in range(9): await fetch(url)", raise_on_error=False)
    assert (result.error.limit, len(server.seen)) == ("calls", 3)


def test_a_credential_replaces_the_scripts_header_and_its_echo_is_redacted(online, server):
    script = """
response = await fetch(url, headers={"authorization": "mine"})
response.json()[-1], response.headers["x-echo"]
"""
    assert online(secret=True).run(script).value == ("Bearer [redacted]",) * 2
    assert server.seen == [("GET", "/", f"Bearer {TOKEN}")]


def test_a_credential_goes_to_no_other_host(online, other):
    session = online(other.host, secret=True)
    session.run(f"await fetch('{other.url}'); await fetch(url + '/redirect?to={other.url}')")
    assert other.seen == [("GET", "/", "")] * 2


@pytest.mark.parametrize("path", ["echo", "leak", "garble"])
def test_a_secret_is_in_no_result_call_or_error(online, server, path):
    script = f"response = await fetch(url + '/{path}'); print(vars(response))"
    result = online(secret=True).run(script, raise_on_error=False)
    [call] = result.calls
    assert server.seen == [("GET", f"/{path}", f"Bearer {TOKEN}")]
    assert (result.error is None) == (path == "echo")
    assert TOKEN not in repr([result.text, result.error, call.arguments, call.error])


@pytest.mark.every_mode
def test_a_secret_is_not_in_the_cells_environment(online, isolation):
    # This pool starts while the variable is set.
    with sandcell.Pool(isolation=isolation) as pool:
        script = "import os; str(os.environ)"
        assert TOKEN not in online(pool=pool, secret=True).run(script).value


@pytest.mark.every_mode
def test_by_default_there_is_no_fetch_and_urllib_is_refused(session, server):
    assert error_of(session, f"await fetch('{server.url}')").startswith("NameError")
    script = f"import urllib.request; urllib.request.urlopen('{server.url}')"
    assert "The policy allows no network requests" in error_of(session, script)
    assert server.seen == []


@pytest.mark.parametrize(
    "script",
    [
        "import socket; socket.socket().connect(('127.0.0.1', {port}))",
        "import http.client; http.client.HTTPConnection('localhost', {port}).request('GET', '/')",
        "await asyncio.open_connection('127.0.0.1', {port})",
    ],
)
def test_a_librarys_own_socket_is_pointed_to_fetch(online, server, script):
    message = error_of(online(), script.format(port=server.server_port))
    assert message.startswith("PermissionError: [Errno 13] A cell cannot open sockets")
    assert "await fetch(url)" in message
    assert server.seen == []
