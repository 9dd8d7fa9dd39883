"""Who the server answers. Each refusal is paired with a request that differs only in that."""

import socket
import subprocess
from pathlib import Path

import pytest

from .served import COMMAND, Served

pytestmark = pytest.mark.sqlite

SVG = b'<svg xmlns="http://www.w3.org/2000/svg"/>'


@pytest.mark.parametrize("path", ["", "main.js", "api/history", "api/about"])
def test_every_address_needs_the_whole_token(shop, path):
    ui = shop.ui
    assert ui.request(path).status == 200
    for start in ("/", "//", f"/{ui.token[:-1]}/", f"/{ui.token}x/", "/%C3%A9/"):
        refused = ui.request(start + path)
        assert refused.status == 403
        assert b"address that `sandcell ui` printed" in refused.body


def test_an_approval_without_the_token_runs_nothing(shop):
    id = shop.stage("no token")
    assert shop.ui.post(f"/wrong/api/approve/{id}").status == 403
    assert (shop.status(id), shop.refunds("no token")) == ("pending", 0)


@pytest.mark.parametrize(
    "host",
    ["shop.invalid", "shop.invalid:{}", "localhost.shop.invalid:{}", "127.0.0.1.invalid", ""],
)
def test_a_foreign_host_header_is_refused(shop, host):
    ui = shop.ui
    assert ui.request("api/history", headers={"Host": f"localhost:{ui.port}"}).status == 200
    assert ui.request("api/history", headers={"Host": host.format(ui.port)}).status == 403


@pytest.mark.parametrize(
    "header",
    [
        {"Origin": "https://shop.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_a_cross_site_request_is_refused_even_with_the_token(shop, header):
    ui, id = shop.ui, shop.stage(str(header))
    assert ui.request("api/history", headers=header).status == 403
    assert ui.post(f"approve/{id}", header).status == 403
    assert shop.refunds(str(header)) == 0
    own = {"Origin": f"http://{ui.host}", "Sec-Fetch-Site": "same-origin"}
    assert ui.post(f"approve/{id}", own).status == 200
    assert shop.refunds(str(header)) == 1


def test_neither_a_form_nor_a_link_can_approve(shop):
    id = shop.stage("by form")
    assert shop.ui.post(f"approve/{id}", {"Content-Type": "text/plain"}).status == 415
    assert shop.ui.request(f"api/approve/{id}").status == 404
    assert shop.status(id) == "pending"


@pytest.mark.parametrize("length", ["70000", "-1", "x", "9" * 5000])
def test_a_body_of_unreasonable_length_is_not_waited_for(shop, length):
    headers = {"Content-Type": "application/json", "Content-Length": length}
    assert shop.ui.request("api/reject/abcd", "POST", headers=headers).status == 400


def test_no_address_names_a_file_of_the_host(shop):
    for path in ("../server.py", "..%2Fserver.py", "page/main.js", "download/file/../../0"):
        assert shop.ui.request(path).status == 404


def test_the_page_may_run_only_its_own_scripts_and_sends_no_referrer(shop):
    headers = shop.ui.request("").headers
    policy = headers["Content-Security-Policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy)
    assert "require-trusted-types-for 'script'" in policy
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("no-referrer", "no-store")
    assert "Set-Cookie" not in headers


def test_a_runs_file_is_never_served_as_a_page(shop):
    run = shop.write({"a.html": b"<b>hi</b>", 'b"\r\nX-Made-Up: 1.svg': SVG})
    for path, type in [
        (f"download/file/{run}/0", "application/octet-stream"),
        (f"download/file/{run}/1", "application/octet-stream"),
        (f"image/file/{run}/1", "image/svg+xml"),
    ]:
        headers = shop.ui.request(path).headers
        assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (type, "nosniff")
        assert headers.get_content_disposition() == "attachment"
        assert "sandbox" in headers["Content-Security-Policy"].split("; ")
        assert "X-Made-Up" not in headers
    assert shop.ui.request(f"image/file/{run}/0").status == 404


def test_it_listens_on_loopback_alone_and_prints_its_own_token_once(shop):
    with Served(shop.path) as ui:
        sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        listening = [it[1] for it in sockets if it[3] == "0A" and it[1].endswith(f":{ui.port:04X}")]
        assert listening == [f"0100007F:{ui.port:04X}"]
        assert ui.token != shop.ui.token and len(ui.token) >= 32
        assert [ui.request(path).status for path in ("", "nothing")] == [200, 404]
        # The standard library logs a request that it cannot parse.
        with socket.create_connection(("127.0.0.1", ui.port)) as connection:
            connection.sendall(f"GET /{ui.token}/ and more HTTP/1.1\r\n\r\n".encode())
            assert connection.recv(1)
        assert ui.token not in ui.stop()
        assert ui.process.returncode == 0


def test_a_wrong_option_is_named(shop):
    def complaint(*arguments):
        command = [*COMMAND, "--store", shop.path, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr

    assert "choose another with --port" in complaint("--port", str(shop.ui.port))
    assert "from 0 to 65535" in complaint("--port", "70000")
    assert "must name who decided" in complaint("--by", " ")
    assert "there is no store at" in complaint("--store", shop.path.with_name("mistyped.db"))
