"""Reaches behind a store, in either kind of database. A location is a file's path or a URL."""

import contextlib
import sqlite3
import subprocess
import sys

from tests.support import postgres


def is_file(location):
    return not str(location).startswith("postgresql://")


def query(location, sql):
    """Runs one statement that both databases understand, and gives its rows."""
    if not is_file(location):
        return postgres.psql(location, sql)
    with contextlib.closing(sqlite3.connect(location)) as connection, connection:
        return connection.execute(sql).fetchall()


@contextlib.contextmanager
def from_a_later_release(location):
    if is_file(location):
        ((version,),), change = query(location, "PRAGMA user_version"), "PRAGMA user_version = {}"
    else:
        ((version,),) = query(location, "SELECT version FROM sandcell_store")
        change = "UPDATE sandcell_store SET version = {}"
    query(location, change.format(99))
    yield
    query(location, change.format(version))


@contextlib.contextmanager
def locked(location):
    """Another process has the turn to write."""
    if is_file(location):
        code = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); "
        code += "db.execute('BEGIN IMMEDIATE'); print(flush=True); sys.stdin.read()"
        command = [sys.executable, "-c", code, location]
    else:
        command = [postgres.programs() / "psql", "-XqAt", location, "-c", "BEGIN"]
        command += ["-c", "SELECT 1 FROM sandcell_store FOR UPDATE", "-f", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield
