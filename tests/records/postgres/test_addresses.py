"""A store's URL: its forms, its TLS, and its password, which nothing may show."""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
import traceback
from pathlib import Path
from urllib.parse import quote

import pytest

import sandcell
from sandcell import Store, StoreError, UsageError
from sandcell._apps.cli import main
from tests.apps.page.served import Served
from tests.support.hosts import eventually
from tests.support.machine import require
from tests.support.postgres import PASSWORD, SECRET, USER

ESCAPED = quote(PASSWORD, safe="")


@pytest.fixture(autouse=True)
def nothing_inherited(monkeypatch, tmp_path):
    for name in [it for it in os.environ if it.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


def test_every_form_leads_to_the_same_store(cluster, replica, monkeypatch, closed_port):
    url = cluster.new_database()
    name, place = url.rpartition("/")[2], f"127.0.0.1:{cluster.port}"
    with replica(url).session() as session:
        run = session.run("1").id
    assert cluster.administer("SELECT count(*) FROM sandcell.runs", name) == [(1,)]

    def check(form):
        store = Store(form)
        assert [it.id for it in store.runs()] == [run] and SECRET not in repr(store)
        return repr(store)

    assert (
        check(url.replace("postgresql", "postgres"))
        == f"Store('postgresql://{USER}@{place}/{name}')"
    )
    check(f" {url.replace('postgresql', 'PostgreSQL')}\n")
    check(url.replace("%40", "@").replace("%3A", ":").replace("%23", "#"))
    check(f"postgresql://{place}/{name}?user={USER}&password={ESCAPED}&keepalives=1")
    check(url.replace(place, f"127.0.0.1:{closed_port},{place}"))
    check(f"postgresql://{USER}@/{name}?host={cluster.folder}&port={cluster.port}&sslmode=require")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    check(f"postgresql://{USER}@{place}/{name}")


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("postgresql://replica:x{0}@{1}/postgres", "password authentication failed"),
        ("postgresql://replica@{1}/postgres?password=x{0}", "check the URL's user, password"),
        ("postgresql://replica:{3}@{1}/absent", "create the database first"),
        ("postgresql://replica:{3}@{1}/postgres", "must own the database"),
        ("postgresql://replica:{3}@{1}/postgres?options=-csearch_path%3Dx", "create the schema"),
        ("postgresql://replica:{0}@{2}/db", "check that the server is running"),
        ("postgresql://replica:a@{0}@{2}/db", "check that the server is running"),
        ("postgresql://replica:a/{0}@{2}/db", "write / as %2F"),
        ("postgresql://replica:1/{0}@{2}/db", "write / as %2F"),
        ("postgresql://replica:{0}?a@{2}/db", "port is not a number"),
        ("postgresql://replica:{0}/db", "port is not a number"),
        ("postgresql://replica:{0}%ff@{2}/db", "not UTF-8"),
        ("postgresql://replica%3A{0}@{1}/db", "colon between its user and its password"),
        ("replica:{0}@{2}/runs.db", "or a URL such as"),
        ("postgresql://replica:{0}@/db", "names no host"),
        ("postgresql://replica@{2}/db?password=a&{0}", "not one of"),
        ("postgresql://replica@{2}/db?password=a&{0}=b", "not one of"),
        ("postgresql://replica@{2}/db&password={0}", "cannot be there"),
        ("postgresql://{2}/db?user=replica?password={0}", "separated by &"),
        ("postgresql://replica@{2}/db?sslmode={0}", "sslmode must be"),
        ("postgresql:/replica:{0}@{2}/db", "one slash"),
        ("postgresql+psycopg://replica:{0}@{2}/db", "or a URL such as"),
        ("jdbc:postgresql://{2}/db?password={0}", "or a URL such as"),
        ("dbname=db password={0}", "or a URL such as"),
        ("Database=db;Password={0}", "or a URL such as"),
        ("r:{0}@{2}/db", "or a URL such as"),
    ],
)
def test_an_error_names_the_cause_and_not_the_password(
    cluster, closed_port, capfd, form, message, tmp_path
):
    url = form.format(SECRET, f"127.0.0.1:{cluster.port}", f"127.0.0.1:{closed_port}", ESCAPED)
    with pytest.raises((StoreError, UsageError), match=message) as refusal:
        Store(url)
    assert SECRET not in "".join(traceback.format_exception(refusal.value))
    assert main(["runs", "--store", url]) == main(["runs", "show", "a", url]) == 2
    assert SECRET not in "".join(capfd.readouterr()) and not list(tmp_path.iterdir())


def test_a_file_whose_name_resembles_a_login_is_a_file(tmp_path):
    assert Store("tenant:ann@example.db").runs() == []
    (tmp_path / "tenant:ann@example.db").rename("tenant:ann@example")
    assert Store("tenant:ann@example").runs() == []


def test_nor_is_it_shown_if_the_url_has_another_type(url):
    for given in (Path(url), url.encode(), [url]):
        with pytest.raises(UsageError) as refusal:
            Store(given)
        assert SECRET not in str(refusal.value)


def test_commands_the_page_and_cells_use_it_without_showing_the_password(url, tmp_path):
    (tmp_path / "tools.py").write_text("def pay(cents: int): return cents")
    (tmp_path / "policy.toml").write_text("[rules.pay]\nmode = 'stage'")

    def command(*words):
        environment = os.environ | {"SANDCELL_STORE": url, "PGPASSWORD": PASSWORD}
        words = [sys.executable, "-m", "sandcell", *words]
        done = subprocess.run(words, env=environment, capture_output=True, text=True)
        assert done.returncode == 0 and SECRET not in done.stdout + done.stderr
        return done.stdout + done.stderr

    assert "no recorded runs in postgresql://replica@127.0.0.1" in command("runs")
    script = "import os; print(os.environ); pay(1)"
    said = command("run", "-c", script, "--tools=tools.py", "--policy=policy.toml", "--store", url)
    assert "--store URL" in said
    with Served(url) as ui:
        assert ui.get("about")["store"] == repr(Store(url))[7:-2]
        assert ui.get("pulse")["pending"] == 1
        assert SECRET not in ui.stop()
    with sandcell.Pool(store=url) as pool:
        assert SECRET not in repr(
            [pool, pool.store, pool.store.budget("b"), pool.store.proposals()]
        )


def test_a_database_that_cannot_hold_all_text_is_refused(cluster):
    with pytest.raises(StoreError, match="ENCODING 'UTF8'"):
        Store(cluster.new_database("ENCODING 'LATIN1' TEMPLATE template0"))


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Two authorities, what the first has signed, and a server's own that is signed by itself."""
    require("openssl")
    folder = tmp_path_factory.mktemp("certificates")

    def make(name, options):
        new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        subprocess.run(shlex.split(command), cwd=folder, check=True, capture_output=True)

    signed = "-CA ours.crt -CAkey ours.key -addext basicConstraints=CA:FALSE"
    for name, options in [
        ("ours", ""),
        ("theirs", ""),
        ("right", f"{signed} -addext subjectAltName=IP:127.0.0.1"),
        ("misnamed", f"{signed} -addext subjectAltName=DNS:elsewhere.invalid"),
        ("own", "-addext subjectAltName=IP:127.0.0.1"),
        (USER, signed),
    ]:
        make(name, options)
    return folder


@contextlib.contextmanager
def with_tls(cluster, certificates, name, rule="host all all all scram-sha-256"):
    def reload(settings):
        before = cluster.administer("SELECT pg_conf_load_time()")
        cluster.put("postgresql.auto.conf", settings)
        cluster.administer("SELECT pg_reload_conf()")
        assert eventually(lambda: cluster.administer("SELECT pg_conf_load_time()") != before)

    rules = (cluster.data / "pg_hba.conf").read_text()
    cluster.put("pg_hba.conf", f"local all all trust\n{rule}\n")
    for ours, theirs in [("server.crt", f"{name}.crt"), ("server.key", f"{name}.key")]:
        cluster.put(ours, (certificates / theirs).read_text())
    cluster.put("root.crt", (certificates / "ours.crt").read_text())
    reload("ssl = on\nssl_ca_file = 'root.crt'")
    try:
        yield
    finally:
        cluster.put("pg_hba.conf", rules)
        reload("")


@pytest.fixture
def outcome(cluster, url, certificates):
    """`outcome("sslmode=…")` is `tls` or `plain`, as the server sees it, or the error."""

    def connect(parameters):
        name = f"test{os.urandom(4).hex()}"
        try:
            store = Store(f"{url}&application_name={name}&{parameters.format(certificates)}")
        except (StoreError, UsageError) as error:
            return str(error)
        assert store.runs() == []
        seen = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
        ((is_tls,),) = cluster.administer(f"{seen} WHERE application_name = '{name}'")
        return "tls" if is_tls == "t" else "plain"

    return connect


def test_a_server_without_tls_is_used_only_if_the_url_allows(outcome):
    assert {outcome(f"sslmode={it}") for it in ("", "disable", "allow", "prefer")} == {"plain"}
    for mode in ("require", "verify-ca", "verify-full"):
        assert "does not support TLS" in outcome(f"sslmode={mode}&sslrootcert={{}}/ours.crt")
    assert "channel binding" in outcome("channel_binding=require")


def test_no_other_parameter_weakens_or_swallows_the_mode(outcome):
    for before in ("keepalives=1?", "keepalives=1;", "application_name=a?", "options=-cjit=off,"):
        assert "separated by &" in outcome(f"{before}sslmode=require")
    assert "does not support TLS" in outcome("ssl=true")
    # Unlike `require`, this mode is refused without an authority.
    for both in ("sslmode=verify-ca&ssl=true", "ssl=true&sslmode=verify-ca"):
        assert "give the authority's file" in outcome(both)
    assert "does not support TLS" in outcome("ssl=true&sslmode=")


def test_each_mode_checks_what_it_promises(cluster, certificates, outcome, monkeypatch):
    with with_tls(cluster, certificates, "right"):
        assert {outcome(f"sslmode={it}") for it in ("disable", "allow")} == {"plain"}
        assert {outcome(f"sslmode={it}") for it in ("", "prefer", "require")} == {"tls"}
        assert outcome("sslmode=require&channel_binding=require") == "tls"
        for mode in ("require", "verify-ca", "verify-full"):
            assert outcome(f"sslmode={mode}&sslrootcert={{}}/ours.crt") == "tls"
            assert "UnknownIssuer" in outcome(f"sslmode={mode}&sslrootcert={{}}/theirs.crt")
        assert "UnknownIssuer" in outcome("sslmode=verify-full")
        assert "UnknownIssuer" in outcome("sslrootcert=system")
        assert "give the authority's file" in outcome("sslmode=verify-ca")
        assert "cannot read" in outcome("sslmode=require&sslrootcert={}/absent.crt")
        assert "no certificate" in outcome("sslmode=require&sslrootcert={}/ours.key")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ours.crt"))
        assert outcome("sslrootcert=system") == "tls"
    with with_tls(cluster, certificates, "misnamed"):
        assert outcome("sslmode=verify-ca&sslrootcert={}/ours.crt") == "tls"
        assert "not valid for name" in outcome("sslmode=verify-full&sslrootcert={}/ours.crt")
    with with_tls(cluster, certificates, "own"):
        assert outcome("sslmode=verify-full&sslrootcert={}/own.crt") == "tls"
        assert "invalid peer certificate" in outcome("sslmode=verify-ca&sslrootcert={}/ours.crt")


def test_a_server_may_demand_tls_or_a_certificate(cluster, certificates, outcome):
    with with_tls(cluster, certificates, "right", "hostssl all all all scram-sha-256"):
        assert outcome("sslmode=allow") == "tls" and "no encryption" in outcome("sslmode=disable")
    with with_tls(cluster, certificates, "right", "hostnossl all all all scram-sha-256"):
        assert outcome("sslmode=prefer") == "plain" and "pg_hba" in outcome("sslmode=require")
    with with_tls(cluster, certificates, "right", "hostssl all all all cert"):
        assert outcome(f"sslcert={{0}}/{USER}.crt&sslkey={{0}}/{USER}.key") == "tls"
        assert "requires a valid client certificate" in outcome("sslmode=require")
