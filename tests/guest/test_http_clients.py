"""requests, urllib3 and httpx reach what `fetch` reaches, and nothing else."""

import contextlib
import gzip
import json
import threading
from urllib.parse import parse_qsl, urlsplit

import pytest

from sandcell import Policy, Secret
from tests.support import loopback

pytestmark = pytest.mark.one_mode

TOKEN = "made-up-token-51c0de"
# Each defines `send(method, url, **options)`, which follows redirects and keeps cookies.
CLIENTS = {
    "requests": """
import requests
client = requests.Session()
Failure, Timeout = requests.ConnectionError, requests.Timeout
async def send(*args, **options):
    return client.request(*args, **options)
""",
    "httpx": """
import httpx
client = httpx.Client(follow_redirects=True)
Failure, Timeout = httpx.ConnectError, httpx.TimeoutException
async def send(*args, **options):
    return client.request(*args, **options)
""",
    "async httpx": """
import httpx
send = httpx.AsyncClient(follow_redirects=True).request
Failure, Timeout = httpx.ConnectError, httpx.TimeoutException
""",
}


class Handler(loopback.Handler):
    def serve(self, body):
        url, server = urlsplit(self.path), self.server
        query = dict(parse_qsl(url.query))
        credential = self.headers.get("authorization")
        server.seen.append((url.path, credential))
        match url.path:
            case "/redirect":
                self.reply(b"", 302, location=query["to"], set_cookie="visit=1")
            case "/leak":
                self.reply(b"", 302, location=f"/echo?key={TOKEN}")
            case "/table.csv":
                self.reply(gzip.compress(b"a,b\n1,2\n3,4\n"), content_encoding="gzip")
            case "/place.json":
                point = {"type": "Point", "coordinates": [3, 4]}
                self.reply(json.dumps(point).encode(), 206 if "range" in self.headers else 200)
            case "/flaky":
                self.reply(b"at last", 503 if len(server.seen) < 3 else 200)
            case "/together":
                server.barrier.wait(30)
                self.reply(query["n"].encode())
            case "/silent":
                server.closing.wait(30)
            case _:
                echo = {"method": self.command, "query": query, "body": body.decode()}
                echo |= {"cookie": self.headers.get("cookie"), "credential": credential}
                self.reply(json.dumps(echo).encode(), 404 if url.path == "/missing" else 200)


def serving():
    return loopback.serving(Handler, barrier=threading.Barrier(3))


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def other():
    with serving() as server:
        yield server


@pytest.fixture
def online(pool, server, other, monkeypatch):
    """Opens a session that may reach `server`. Its scripts have `url` and `other` as addresses."""
    monkeypatch.setenv("TEST_TOKEN", TOKEN)
    with contextlib.ExitStack() as stack:

        def open_session(prelude, *entries, secret=False):
            credentials = {server.host: {"Authorization": Secret.env("TEST_TOKEN")}}
            network = [f"GET,HEAD,POST {server.host}", *entries]
            policy = Policy(network=network, credentials=credentials if secret else None)
            session = stack.enter_context(pool.session(policy=policy))
            inputs = {"url": f"http://{server.host}", "other": f"http://{other.host}"}
            session.run(prelude, inputs=inputs)
            return session

        yield open_session


@pytest.mark.every_mode
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_does_its_usual_jobs(online, client):
    session = online(CLIENTS[client])

    result = session.run("(await send('POST', url, params={'q': '北京'}, json=[1])).json()")
    assert [result.value[it] for it in ("method", "query", "body")] == [
        "POST",
        {"q": "北京"},
        "[1]",
    ]
    assert [(it.tool, it.outcome) for it in result.calls] == [("fetch", "ok")]
    assert result.stderr == ""

    script = """
import io
upload = await send("POST", url, files={"file": ("a.txt", io.BytesIO(b"the content"))})
moved = await send("GET", f"{url}/redirect?to=/echo", auth=("me", "pw"))
{
    "upload": "the content" in upload.json()["body"],
    "packed": (await send("GET", f"{url}/table.csv")).text,
    "head": (await send("HEAD", url)).content,
    "missing": (await send("GET", f"{url}/missing")).status_code,
    "history": [str(moved.url).removeprefix(url), *(it.status_code for it in moved.history)],
    "kept": [moved.json()["cookie"], moved.json()["credential"]],
}
"""
    assert session.run(script).value == {
        "upload": True,
        "packed": "a,b\n1,2\n3,4\n",
        "head": b"",
        "missing": 404,
        "history": ["/echo", 302],
        "kept": ["visit=1", "Basic bWU6cHc="],
    }


@pytest.mark.parametrize("client", CLIENTS)
def test_the_policy_refuses_in_few_words_and_with_the_librarys_own_error(
    online, server, other, client
):
    session = online(CLIENTS[client])
    for request in ["'GET', other", "'DELETE', url", "'GET', f'{url}/redirect?to={other}'"]:
        result = session.run(f"await send({request})", raise_on_error=False)
        assert result.text.count("The policy does not allow") == 1
        assert len(str(result.error)) < 300
        assert session.run(f"try: await send({request})\nexcept Failure: return 1").value == 1
    assert (other.seen, {path for path, _ in server.seen}) == ([], {"/redirect"})
    script = "try: await send('GET', f'{url}/silent', timeout=0.05)\nexcept Timeout: return 1"
    assert session.run(script).value == 1


@pytest.mark.parametrize("client", CLIENTS)
def test_credentials_follow_the_rules_of_fetch(online, server, other, client):
    session = online(CLIENTS[client], other.host, secret=True)
    echo = session.run("(await send('GET', f'{url}/redirect?to=/echo')).json()").value
    assert (echo["credential"], server.seen[-1]) == ("[redacted]", ("/echo", TOKEN))

    session.run("await send('GET', f'{other}/redirect?to={url}/chosen-by-another')")
    assert (other.seen, server.seen[-1]) == ([("/redirect", None)], ("/chosen-by-another", None))

    result = session.run("await send('GET', f'{url}/leak')", raise_on_error=False)
    assert "a URL that holds a credential" in result.text
    assert TOKEN not in result.text


def test_requests_streams_retries_and_can_leave_a_redirect_alone(online, other):
    script = """
retrying = requests.Session()
retry = urllib3.Retry(5, status_forcelist=[503])
retrying.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
[
    retrying.get(f"{url}/flaky").text,
    list(requests.get(f"{url}/table.csv", stream=True).iter_lines()),
    requests.post(url, data=(it for it in [b"a", b"bc"])).json()["body"],
    requests.get(f"{url}/redirect?to={other}", allow_redirects=False).headers["Location"] == other,
    urllib3.request("GET", f"{url}/redirect?to=/table.csv").data,
]
"""
    session = online("import requests, urllib3")
    table = b"a,b\n1,2\n3,4\n"
    assert session.run(script).value == ["at last", table.split(), "abc", True, table]
    refused = session.run("retrying.get(other)", raise_on_error=False)
    assert (len(refused.calls), other.seen) == (1, [])


def test_an_opener_of_urllib_keeps_cookies_and_can_leave_a_redirect_alone(online, server, other):
    script = """
import json
from urllib.request import HTTPCookieProcessor, HTTPRedirectHandler, build_opener
class Stay(HTTPRedirectHandler):
    def http_error_302(self, request, response, *_):
        return response
opener = build_opener(HTTPCookieProcessor())
moved = opener.open(f"{url}/redirect?to=/echo")
json.load(moved)["cookie"], moved.url, build_opener(Stay).open(f"{url}/redirect?to=/echo").status
"""
    session = online("")
    assert session.run(script).value == ("visit=1", f"http://{server.host}/echo", 302)
    result = session.run("opener.open(f'{url}/redirect?to={other}')", raise_on_error=False)
    assert ("The policy does not allow" in result.text, other.seen) == (True, [])


def test_https_is_asked_for_as_such(online, other):
    session = online("import httpx, requests; other = other.replace('http', 'https')")
    for library in ("httpx", "requests"):
        result = session.run(f"{library}.get(other, verify=False)", raise_on_error=False)
        assert f"The policy does not allow GET https://{other.host}/." in result.text


@pytest.mark.parametrize(
    "script",
    [
        """
async with httpx.AsyncClient(base_url=url, timeout=30) as client:
    responses = await asyncio.gather(*(client.get(f"/together?n={n}") for n in range(3)))
""",
        """
with concurrent.futures.ThreadPoolExecutor(3) as threads:
    responses = list(threads.map(requests.get, [f"{url}/together?n={n}" for n in range(3)]))
""",
    ],
    ids=["tasks", "threads"],
)
def test_requests_are_made_side_by_side(online, script):
    session = online("import asyncio, concurrent.futures, httpx, requests")
    assert session.run(f"{script}[it.text for it in responses]").value == ["0", "1", "2"]


def test_readers_of_tables_take_urls(online, other):
    session = online("import pandas, polars")
    for library in ("pandas", "polars"):
        assert session.run(f"{library}.read_csv(url + '/table.csv')['b'].sum()").value == 6
        result = session.run(f"{library}.read_csv(other)", raise_on_error=False)
        assert "The policy does not allow" in result.text
    assert other.seen == []
    assert session.run("polars.scan_csv(source=url + '/table.csv').collect().height").value == 2
    script = "import geopandas; geopandas.read_file(url + '/place.json').geometry.x[0]"
    assert session.run(script).value == 3


@pytest.mark.parametrize(
    "script",
    [
        "import polars; polars.scan_csv([url + '/table.csv']).collect()",
        "import pyogrio; pyogrio.read_dataframe(url + '/place.json')",
        """
import duckdb
duckdb.sql(f"set autoinstall_extension_repository = '{url}'")
duckdb.sql(f"from '{url}/table.csv'").fetchall()
""",
    ],
    ids=["polars", "gdal", "duckdb"],
)
def test_a_reader_with_its_own_sockets_is_told_what_works(online, server, script):
    assert "urlretrieve(url, name)" in online("").run(script, raise_on_error=False).text
    assert server.seen == []


@pytest.mark.parametrize("library", ["requests", "httpx"])
def test_by_default_nothing_is_allowed(session, server, library):
    script = f"import {library}; {library}.get('http://{server.host}')"
    assert "The policy allows no network requests" in session.run(script, raise_on_error=False).text
    assert server.seen == []
