"""Who is let in, and with what."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import sandcell
from sandcell import Limits, Policy
from sandcell._core import server as _server
from tests.support.hosts import descendants, eventually, living
from tests.support.servers import SERVE, serving

from .reading import is_denied


def serve(*arguments):
    return subprocess.run(
        [*SERVE, *map(str, arguments)], capture_output=True, text=True, timeout=60
    )


def test_a_key_is_created_listed_and_revoked_under_a_running_server(server, home):
    made = serve(
        "keys", "create", "finance", "--keys", home.keys, "--sessions=3", "--limit=disk=2GiB"
    )
    key = made.stdout.strip()
    assert key[-16:] not in home.keys.read_text()
    assert serve("--keys", home.keys, "keys", "list").stdout == (
        "finance: sessions 3, seconds 600 s, memory 4 GiB, disk 2 GiB, value 256 MiB, "
        "threads 256, processes 16\n"
    )
    with server.pool(api_key=key) as pool:
        tools = {
            "revoke": lambda: serve("keys", "revoke", "finance", "--keys", home.keys).returncode
        }
        with pytest.raises(sandcell.CellLost, match="the API key was revoked"):
            pool.session(tools=tools).run("import time; revoke(); time.sleep(50)")
        with pytest.raises(sandcell.ServerError, match="wrong, or has been revoked"):
            pool.session()
    assert eventually(lambda: not descendants(server.process.pid))
    assert key[-16:] not in server.log_text()


def test_a_missing_or_wrong_key_is_refused(server, home, key):
    with pytest.raises(sandcell.ServerError, match="needs an API key; pass api_key="):
        server.pool()
    (record,) = json.loads(home.keys.read_text()).values()
    for wrong in key[:-1], record["sha256"], " ":
        with pytest.raises(sandcell.ServerError, match="API key"):
            server.pool(api_key=wrong)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["create", "finance"], "has a key named"),
        (["create", "a b"], "a key's name must be"),
        (["create", "legal", "--limit=calls=1"], 'no ceiling named "calls"'),
        (["create", "legal", "--limit=memory=lots"], "memory must be a size"),
        (["revoke", "legal"], 'no key named "legal"'),
    ],
)
def test_a_wrong_edit_changes_nothing(tmp_path, arguments, message):
    keys = tmp_path / "new/keys.json"
    sandcell._native.KeyFile(str(keys)).create("finance", 1, [])
    before = keys.read_text()
    done = serve("keys", *arguments, "--keys", keys)
    assert (done.returncode, done.stdout, keys.read_text()) == (2, "", before)
    assert message in done.stderr
    assert keys.stat().st_mode & 0o777 == 0o600


def test_a_damaged_key_file_lets_nobody_in_and_ends_no_session(server, home, remote):
    session, text = remote.session(), home.keys.read_text()
    session.run("x = 1")
    home.keys.write_text(text[:-5])
    try:
        with pytest.raises(sandcell.ServerError, match="cannot check keys now"):
            remote.session()
    finally:
        home.keys.write_text("\ufeff" + text.replace("\n", "\r\n"))
    assert (session.run("x").value, remote.session().run("2").value) == (1, 2)
    assert server.events("keys_unreadable")


@pytest.mark.parametrize("limit", ["seconds", "memory", "disk", "value", "threads", "processes"])
def test_a_keys_ceilings_bound_its_limits(server, new_key, limit):
    most = getattr(Limits(), limit)
    with server.pool(api_key=new_key(**{limit: most})) as pool:
        pool.session().close()
        with pytest.raises(sandcell.PolicyError, match=f"Limits.{limit} is .* may have at most"):
            pool.session(policy=Policy(limits=Limits(**{limit: most + 1})))


def test_a_key_past_its_sessions_waits_its_turn_and_holds_up_no_other(server, new_key, remote):
    refusals = 'refusals_total{reason="key_full"}'
    before = server.metric(refusals)
    with server.pool(api_key=new_key(sessions=1)) as pool, ThreadPoolExecutor() as threads:
        with pool.session():
            second = threads.submit(lambda: pool.session().run("2").value)
            assert eventually(lambda: server.metric(refusals) > before)
            assert remote.session().run("3").value == 3
            assert not second.done()
        assert second.result(60) == 2


def test_each_key_has_its_own_template(server, new_key):
    def layout(pool):
        with pool.session() as session:
            return session.run("import sys; id(sys.modules)").value

    with server.pool(api_key=new_key()) as one, server.pool(api_key=new_key()) as other:
        assert layout(one) == layout(one) != layout(other)


def test_a_cell_cannot_read_the_key_file(home, remote):
    assert is_denied(remote.session(), home.keys)


@pytest.mark.parametrize("secret", ["keys", "cache", "tls"])
def test_a_server_will_not_start_with_its_secrets_where_cells_can_read(
    tmp_path, certificates, secret
):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "keys").write_text("{}")
    (packages / "tls").write_bytes(certificates.key.read_bytes())
    value = (certificates.chain, packages / "tls") if secret == "tls" else packages / secret
    options = _server.Options(listen="127.0.0.1:0", python=tmp_path / "bin/python")
    setattr(options, secret, value)
    with pytest.raises(sandcell.UsageError, match=f"scripts could read {packages / secret}"):
        _server.start(options).close()


@pytest.mark.parametrize("keys", [[], ["--keys", os.devnull]], ids=["no file", "empty file"])
def test_a_public_address_needs_keys(keys):
    # An address kept for documentation, which no machine has, so a broken guard opens nothing.
    done = serve("--listen=192.0.2.1:0", *keys)
    assert done.returncode == 2
    assert "with no keys, anyone" in done.stderr


def test_a_private_server_takes_only_its_secret():
    server = _server.start(_server.Options(listen="127.0.0.1:0", secret="s", isolation="landlock"))
    try:
        with pytest.raises(sandcell.ServerError, match="API key is wrong"):
            sandcell.Pool(url=server.url(), api_key="t")
        with sandcell.Pool(url=server.url(), api_key="s") as pool:
            session = pool.session(policy=Policy(limits=Limits(memory="1TiB")))
            pid = session.run("import os; os.getpid()").value
            server.close()
            assert pid not in living()
    finally:
        server.close()


def test_tls_is_served_and_its_certificate_checked(certificates, monkeypatch):
    with serving("--tls-cert", certificates.chain, "--tls-key", certificates.key) as server:
        url = f"https://localhost:{server.port}"
        with pytest.raises(sandcell.ServerError, match=r"UnknownIssuer.*SSL_CERT_FILE"):
            sandcell.Pool(url=url)
        with pytest.raises(sandcell.ServerError, match="write https://"):
            sandcell.Pool(url=url.replace("https", "http"))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
        with pytest.raises(sandcell.ServerError, match="not valid for name"):
            server.pool()
        with sandcell.Pool(url=url) as pool:
            data = os.urandom(20 << 20)
            assert pool.session().run("data", inputs={"data": data}).value == data
