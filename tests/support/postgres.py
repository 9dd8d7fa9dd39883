"""A PostgreSQL cluster of the tests' own, on a free port. The benchmarks use it too."""

import contextlib
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

USER = "replica"
# It has each character that a URL must escape. `SECRET` is the part that is the same in both forms.
SECRET = "s3cr3tw0rd"
PASSWORD = f"{SECRET}/?@:&%#é"


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH, or None."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).resolve().parent


def psql(url, sql):
    """The rows of the last statement. Numbers are ints, and all else is text."""
    command = [programs() / "psql", "-XqAt", "-F\x1f", "-vON_ERROR_STOP=1", url, "-c", sql]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    rows = (line.split("\x1f") for line in done.stdout.splitlines())
    return [tuple(int(it) if it.isdigit() else it for it in row) for row in rows]


class Cluster:
    def __init__(self, folder, durable):
        self.folder, self.data, self._count, self._account = folder, folder / "data", 0, {}
        # The server refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        options = ["--no-sync", "--encoding=UTF8", "--locale=C", "--username=admin"]
        self._run("initdb", *options, "--auth-local=trust", "--auth-host=scram-sha-256")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        with open(self.data / "postgresql.conf", "a") as settings:
            settings.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n"
                f"unix_socket_directories = '{folder}'\nmax_connections = 300\nfsync = {durable}\n"
            )

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata", self.data, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, **self._account)
        if done.returncode:
            raise RuntimeError(done.stderr.decode())

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self, mode="fast"):
        """In the mode `immediate`, it is as if the server had crashed."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def put(self, name, content):
        """Writes a file that only the server can read, among its settings."""
        (self.data / name).write_text(content)
        (self.data / name).chmod(0o600)
        os.chown(self.data / name, self.data.stat().st_uid, -1)

    def administer(self, sql, database="postgres"):
        return psql(f"postgresql://admin@/{database}?host={self.folder}&port={self.port}", sql)

    def url(self, database):
        return f"postgresql://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        self._count += 1
        self.administer(f"CREATE DATABASE store{self._count} OWNER {USER} {options}")
        return self.url(f"store{self._count}")

    def new_schema(self):
        """The URL of an empty store. This is much quicker than a new database."""
        self._count += 1
        self.administer(f"CREATE SCHEMA store{self._count} AUTHORIZATION {USER}")
        return f"{self.url('postgres')}?options=-csearch_path%3Dstore{self._count}"


@contextlib.contextmanager
def running(durable=False):
    with tempfile.TemporaryDirectory(prefix="sandcell-postgres-") as folder:
        cluster = Cluster(Path(folder), durable)
        cluster.start()
        try:
            cluster.administer(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
            yield cluster
        finally:
            cluster.stop("immediate")
