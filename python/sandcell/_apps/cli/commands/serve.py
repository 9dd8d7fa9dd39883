"""`sandcell serve`: run cells for clients on other machines, and manage their keys.

It prints its URL on stdout, and logs one JSON object a line on stderr, with `time`, `level` and
`event`. The log names keys and peers, and holds no key, script or value. Any address but loopback
needs `--keys`. Without keys, every user of the machine can run cells, with no ceilings. The TLS
files are read at the start.

On SIGTERM, `/health` turns from 200 to 503 and new sessions are told to try again. The server exits
when its last session closes, when the drain is over, or at a second SIGTERM.

A connection has ten seconds to show a key, and past 512 such connections the oldest is closed. A
WebSocket message holds at most 64 KiB, and a client may be 4 MiB ahead of its cell. A client that
speaks an unknown version of the protocol is refused with both versions named. Clients and servers
of versions 1 and 2 work together, but only version 2 carries skills, and changes to an open
session's mounts.

## Keys

A key is printed once, and the file keeps its SHA-256. The file is JSON, and a running server
follows it: a new key works at once, and a revoked one loses its sessions and its cached files
within two seconds. While the file cannot be read, open sessions go on and no others start.

Each key has its own template, which starts on first use and ends ten minutes after the last, and
its own cached files. At its start, the server has a real cell try to open the key file, the TLS key
and the cache, and refuses to run if it can.

The server keeps the limits whatever a client says, and takes no path from it but those within a
mount or `out/`. It cannot tell whether a client is really waiting for a person, so a client can
stretch a run past its key's `seconds` by up to `--idle-seconds`.

## The cache of mounts

The server keeps the copies until it stops, within `--cache-size`, and drops those that have gone
unused the longest. A mount that is larger than the cache is refused. If mounts in use fill the
cache, the client waits as it does for a full server. All keys draw on the one size.

## Metrics

`/health` and `/metrics` need no key. The metrics are in Prometheus's format, each starting with
`sandcell_`:

- `sessions`, `sessions_max`, `sessions_queued`, `sessions_total`: open, allowed, waiting for room,
  and opened so far.
- `refusals_total{reason}`: `key`, `key_full`, `full`, `draining`, `version`, `options`, `request`,
  `crowded`, `keys_unreadable`.
- `run_seconds`: a histogram of runs' wall time.
- `templates`, `cache_bytes`, `uploaded_bytes_total`, `draining`: the keys in use, the cache, and 1
  while shutting down.

With OpenTelemetry, it exports a span `sandcell.server.run` for each run, in a trace of its own, and
the histogram `sandcell.server.run.duration`. Both have the key's name as `sandcell.server.client`,
and the span has `sandcell.server.session`. It also exports the pool metrics, over all keys.

## What many sessions need

A session takes two processes, one thread and 8 descriptors of the server, 7 descriptors in its
cell, and 3 in the client. `rollback`, which `CodeTool` has by default, adds a process and a fork
after each run. One thread watches all of a key's cells, and whenever a script starts a process it
reads the list of all processes in sight. So give each server its own container, even on a large
machine. Each server counts a key's sessions and caches its mounts by itself.

- For a server's `ulimit -Hn`, allow 14 a session and 2,048 more. With fewer, it takes fewer
  sessions and logs that.
- For `--max-sessions`, and each key's `--sessions`, allow the number of sessions. A key's default
  is 64.
- For `ulimit -u`, `podPidsLimit`, systemd's `TasksMax`, allow 3 a session, 4 with `rollback`, and
  the scripts' own threads and processes.
- For `kernel.pid_max`, `kernel.threads-max`, allow the same, for the whole machine. A `pid_max` of
  32,768 holds about 8 servers.
- For `user.max_user_namespaces`, and its like for `mnt`, `pid`, `net`, `ipc` and `uts`, allow one a
  session and a few more, in `namespaces` mode.
- For `fs.pipe-user-pages-soft`, allow up to 48 a session. Past it, new pipes are small and printing
  is slower.
- For the balancers' descriptors, allow 2 a session. HAProxy derives `maxconn` from its limit.
- At rest, a session sends a heartbeat each way every 1.5 s.
- There are ports for about 28,000 connections from one address to one address and port. Clients
  behind one NAT may need several such pairs.
- For a client's `ulimit -n`, allow 3 a session. On Linux the client raises its soft limit when it
  must.
"""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from sandcell import _native
from sandcell._apps.console import Console
from sandcell._base.errors import UsageError
from sandcell._core import server as _server
from sandcell._core.launcher import PACKAGE
from sandcell._records.telemetry import trace_server

_Number = TypeVar("_Number", int, float)
_YEAR = 365 * 24 * 3600
_MAX_SESSIONS = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    defaults = vars(_server.Options()) | {"drain_seconds": 25}

    def option(name: str, metavar: str, help: str, type: Callable[[str], object] = str) -> None:
        default = defaults[name.replace("-", "_")]
        text = f"{help} (default: %(default)s)"
        add(f"--{name}", metavar=metavar, type=type, default=default, help=text)

    option("listen", "HOST:PORT", "the address; port 0 takes a free one")
    _add_key_file(parser)
    add("--tls-cert", metavar="FILE", help="serve https with this PEM certificate chain")
    add("--tls-key", metavar="FILE", help="that certificate's PEM private key")
    option("python", "PATH", "the interpreter of cells")
    preloading = "import this in templates; auto is numpy, pandas and matplotlib, in the background"
    add("--preload", metavar="PKG", action="append", default=[], help=preloading)
    option("isolation", "MODE", "auto, namespaces or landlock")
    add("--memory", metavar="SIZE", help="the most memory that all sessions may use together")
    option("max-sessions", "N", "the most sessions at once", _between(int, 1, _MAX_SESSIONS))
    option("idle-seconds", "S", "end a session that waits this long", _between(float, 0.1, _YEAR))
    option("cache", "DIR", "where to keep clients' mounts while it runs")
    option("cache-size", "SIZE", "the most that they may take")
    draining = "how long open sessions may go on after SIGTERM"
    option("drain-seconds", "S", draining, _between(float, 0, _YEAR))
    stdio = "serve one pool over stdin and stdout, as `Pool(image=)` has its container do"
    add("--stdio", action="store_true", help=stdio)
    parser.set_defaults(action=_serve)

    keys = parser.add_subparsers(metavar="[keys]").add_parser("keys", help="manage API keys")
    _add_key_file(keys)
    commands = keys.add_subparsers(metavar="COMMAND", required=True)
    for action, summary in [
        (_create, "make a key, and print it this once"),
        (_list, "list the keys and their ceilings"),
        (_revoke, "remove a key, and end its sessions"),
    ]:
        command = commands.add_parser(action.__name__[1:], help=summary, allow_abbrev=False)
        command.set_defaults(action=action)
        _add_key_file(command)
        if action is not _list:
            command.add_argument("name", metavar="NAME")
    create = commands.choices["create"].add_argument
    create(
        "--sessions",
        metavar="N",
        type=_between(int, 1, _MAX_SESSIONS),
        default=64,
        help="the most sessions that it may have at once (default: %(default)s)",
    )
    create(
        "--limit",
        metavar="NAME=VALUE",
        type=_assignment,
        action="append",
        default=[],
        help="a ceiling on seconds, memory, disk, value, threads or processes",
    )


def _add_key_file(parser: argparse.ArgumentParser) -> None:
    summary = "the file of API keys (default: $SANDCELL_KEYS)"
    parser.add_argument("--keys", metavar="FILE", default=argparse.SUPPRESS, help=summary)


def _between(kind: type[_Number], least: float, most: float) -> Callable[[str], _Number]:
    def number(text: str) -> _Number:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}, not {text}")
        return value

    return number


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, as in memory=2GiB, not {text!r}")
    return name.strip(), value


def main(options: argparse.Namespace, console: Console) -> int:
    _server.require_cells()
    keys = getattr(options, "keys", os.environ.get("SANDCELL_KEYS") or None)
    options.keys = None if keys is None else os.path.expanduser(keys)
    options.action(options, console)
    return 0


def _serve(options: argparse.Namespace, console: Console) -> None:
    if options.stdio:
        # A container's first process ignores a signal that has no handler.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        return _native.serve_stdio(options.python, PACKAGE)
    tls = options.tls_cert, options.tls_key
    if tls.count(None) == 1:
        raise UsageError("TLS needs both --tls-cert and --tls-key")
    signals: list[int] = []
    # Install the handler first: a container's first process ignores a signal that has none.
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    # The other flags have the names of the server's options.
    names = vars(options).keys() & _server.Options.__annotations__.keys()
    given = {name: getattr(options, name) for name in names}
    given["cache"] = os.path.expanduser(options.cache)
    server = _server.start(_server.Options(**given, tls=None if None in tls else tls, log=True))
    report = trace_server(server)
    try:
        console.stdout.line(server.url())
        while not signals:
            time.sleep(0.1)
            report()
        server.drain()
        give_up = time.monotonic() + options.drain_seconds
        while server.sessions() and len(signals) == 1 and time.monotonic() < give_up:
            time.sleep(0.05)
            report()
    finally:
        server.close()
        report()


def _key_file(options: argparse.Namespace) -> "_native.KeyFile":
    if options.keys is None:
        raise UsageError("name the key file with --keys FILE, or set SANDCELL_KEYS")
    return _native.KeyFile(options.keys)


def _create(options: argparse.Namespace, console: Console) -> None:
    console.stdout.line(_key_file(options).create(options.name, options.sessions, options.limit))
    console.note("Give this to the client as SANDCELL_API_KEY. Only its hash is kept.")


def _list(options: argparse.Namespace, console: Console) -> None:
    for name, sessions, ceilings in _key_file(options).read():
        limits = ", ".join(f"{limit} {most}" for limit, most in ceilings)
        console.stdout.line(f"{name}: sessions {sessions}, {limits}")


def _revoke(options: argparse.Namespace, console: Console) -> None:
    _key_file(options).revoke(options.name)
