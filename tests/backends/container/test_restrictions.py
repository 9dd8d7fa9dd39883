"""What the container itself is denied, apart from the confinement of the cells in it."""

import os
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest

import sandcell
from tests.support.containers import shared_podman

PASSWORD = "hunter2-hunter2"
# Apart from its user, this is how the published image ends.
SERVER_AS_ROOT = """
USER 0:0
ENV SANDCELL_KEYS=/etc/sandcell/keys.json
EXPOSE 8700
ENTRYPOINT ["sandcell", "serve", "--listen=0.0.0.0:8700"]
"""


@pytest.fixture(scope="module")
def container():
    """A pool's, of an image that asks for root, from a host with secrets in its environment."""
    podman = shared_podman()
    image = podman.variant(f"root-{os.getpid()}", SERVER_AS_ROOT)
    proxy = f"http://user:{PASSWORD}@proxy.invalid"
    secrets = {"SANDCELL_API_KEY": PASSWORD, "https_proxy": proxy, "HTTP_PROXY": proxy}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (podman.variables | secrets).items():
            patch.setenv(name, value)
        pool = sandcell.Pool(image=image)

    def attempt(statement):
        """The name of the error that an unconfined process of the container gets, if any."""
        program = f"import errno, socket\ntry: {statement}\n"
        program += "except OSError as error: print(errno.errorcode[error.errno])"
        return podman("exec", facts["Name"], "python3", "-c", program)

    with pool, pool.session() as session:
        assert session.run("1 + 1").value == 2
        facts = podman.container_of(os.getpid())
        first = Path(f"/proc/{facts['State']['Pid']}")
        yield SimpleNamespace(facts=facts, first_process=first, attempt=attempt)


def test_it_has_no_network(container):
    interfaces = (container.first_process / "net/dev").read_text().splitlines()[2:]
    assert [line.split(":")[0].strip() for line in interfaces] == ["lo"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"socket.create_connection({listener.getsockname()}, 5)"
        assert container.attempt(connect) == "ECONNREFUSED"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_it_has_no_port(container):
    for protocol in ("tcp", "tcp6", "udp", "udp6"):
        if (table := container.first_process / "net" / protocol).exists():
            assert table.read_text().splitlines()[1:] == []
    assert not container.facts["HostConfig"]["PortBindings"]


def test_it_has_no_key_and_nothing_of_the_hosts(container):
    assert container.facts["Args"] == ["serve", "--stdio"]
    environment = (container.first_process / "environ").read_text()
    assert "PATH=" in environment and PASSWORD not in environment
    assert [(it["Type"], it["Destination"]) for it in container.facts["Mounts"]] == [
        ("volume", "/tmp")
    ]
    assert container.attempt(f"open({__file__!r})") == "ENOENT"


def test_it_has_no_privileges_whatever_user_its_image_names(container):
    lines = (container.first_process / "status").read_text().splitlines()
    status = {name: value.strip() for name, _, value in (it.partition(":") for it in lines)}
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert container.facts["Config"]["User"] == "10001:10001"
    assert "0" not in status["Uid"].split() + status["Gid"].split()


def test_its_root_is_read_only(container):
    assert container.attempt("open('/new', 'w')") == "EROFS"
    assert container.attempt("open('/tmp/new', 'w')") == ""


def test_no_log_keeps_its_streams(container):
    assert container.facts["HostConfig"]["LogConfig"]["Type"] == "none"
