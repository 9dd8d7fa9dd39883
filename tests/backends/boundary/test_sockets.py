"""A cell reaches no socket. Each listener is the test's own."""

import os
import select
import socket
from socket import AF_INET, AF_UNIX, SOCK_DGRAM, SOCK_STREAM

import pytest

from tests.support.machine import GVISOR

CONNECT = "socket(family, kind).connect(address)"
SEND = "socket(family, kind).sendto(b'x', address)"
PAIR = "pair = socketpair(family, kind); pair[0].sendto(b'x', address)"
# The kernel makes a datagram socket of this type too.
RAW_PAIR = "pair = socketpair(family, SOCK_RAW); pair[0].sendto(b'x', address)"

ROUTES = {
    "tcp": (AF_INET, SOCK_STREAM, "loopback", CONNECT),
    "udp": (AF_INET, SOCK_DGRAM, "loopback", SEND),
    "pathname": (AF_UNIX, SOCK_STREAM, "path", CONNECT),
    "abstract": (AF_UNIX, SOCK_STREAM, "abstract", CONNECT),
    "pathname datagram": (AF_UNIX, SOCK_DGRAM, "path", SEND),
    "pathname from a pair": (AF_UNIX, SOCK_DGRAM, "path", PAIR),
    "abstract from a pair": (AF_UNIX, SOCK_DGRAM, "abstract", PAIR),
    "pathname from a raw pair": (AF_UNIX, SOCK_DGRAM, "path", RAW_PAIR),
}
if GVISOR:
    # There no process can send from a pair to another address.
    ROUTES = {name: route for name, route in ROUTES.items() if "pair" not in name}


def heard(listener, patience=0):
    return bool(select.select([listener], [], [], patience)[0])


@pytest.mark.parametrize("route", ROUTES)
def test_no_socket_can_be_reached(host, route):
    family, kind, where, attempt = ROUTES[route]
    attempt = f"from _socket import *\n{attempt}"
    folder = host.folder({})
    addresses = {
        "loopback": ("127.0.0.1", 0),
        "path": f"{folder}/socket",
        "abstract": f"\0sandcell-test-{os.urandom(8).hex()}",
    }
    with socket.socket(family, kind) as listener:
        listener.bind(addresses[where])
        host.own(*folder.iterdir())
        if kind == SOCK_STREAM:
            listener.listen()
        how = {"family": int(family), "kind": int(kind), "address": listener.getsockname()}
        # In a mount, the path is in plain sight in both modes.
        seen = how | {"address": "data/socket"} if where == "path" else how

        assert host.confined(attempt, {"data": folder}, **seen) == "EACCES"
        assert not heard(listener)

        assert host.unconfined(attempt, **how) == "ok"
        assert heard(listener, 20)


def test_a_stream_pair_works_but_takes_no_other_address(host):
    folder = host.folder({})
    pair = "from _socket import *\na, b = socketpair()\na.send(b'x')\nassert b.recv(1) == b'x'\n"
    with socket.socket(AF_UNIX, SOCK_DGRAM) as listener, host.session({"data": folder}) as session:
        listener.bind(f"{folder}/socket")
        host.own(folder / "socket")

        assert session.attempt(pair) == "ok"
        assert session.attempt("a.sendto(b'x', 'data/socket')") == "EISCONN"
        assert session.attempt("a.connect('data/socket')") == "ENOSYS"
        assert not heard(listener)


PASS_ON = "from _socket import *\na, b = socketpair()\na.sendmsg([b'x'], [(1, 1, bytes(4))])"


def test_no_descriptor_can_be_passed(host):
    assert host.confined(PASS_ON) == "EACCES"
    assert host.unconfined(PASS_ON) == "ok"


def test_the_descriptor_that_may_pass_others_cannot_be_opened_again(host):
    with host.session() as session:
        assert session.attempt("c.dup2(0, 1000)") in ("EBADF", "EMFILE")
        assert session.attempt("c.fcntl(0, 0, 1000)  # F_DUPFD") in ("EINVAL", "EMFILE")
        assert session.attempt("c.setrlimit(7, (ctypes.c_long * 2)(1001, 1001))") == "EPERM"
    assert host.unconfined("c.dup2(0, 1000)") == "ok"
