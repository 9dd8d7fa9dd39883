"""A store whose disk is full. The disk is a small one, mounted where only the test can see it."""

import subprocess
import sys
import textwrap

import pytest

from tests.records.store.test_store_formats import SAMPLES
from tests.support.machine import require, unavailable

OPENING = """
import contextlib, os, sqlite3, subprocess, sys, sandcell

def fill(leaving=0):
    with open("filler", "ab", 0) as file, contextlib.suppress(OSError):
        for _ in range(2048):
            file.write(bytes(4096))
    os.truncate("filler", os.path.getsize("filler") - leaving)

def command(*words):
    words = [sys.executable, "-m", "sandcell", *words, "--store", "runs.db"]
    done = subprocess.run(words, capture_output=True, text=True)
    return done.stderr.strip() if done.returncode else "ok"

def record(code):
    opening = "import os, sandcell; pool = sandcell.Pool(store='runs.db')\\n"
    subprocess.run([sys.executable, "-c", opening + code], check=True)

def fold_log():
    with contextlib.closing(sqlite3.connect("runs.db")) as database:
        database.execute("PRAGMA wal_checkpoint")
    assert not os.path.exists("runs.db-shm")
"""


@pytest.fixture
def on_small_disk(tmp_path):
    require("unshare")
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m x "$0" && cd "$0" && "$@"']
    if subprocess.run([*mount, tmp_path, "true"], check=False).returncode:
        unavailable("this user cannot mount a disk of its own")

    def run(code):
        command = [*mount, tmp_path, sys.executable, "-c", OPENING + textwrap.dedent(code)]
        return subprocess.check_output(command, text=True, timeout=200).splitlines()

    return run


# Its process dies in a call with a rule, which leaves a run that is `running`.
ABANDONING = """
policy = sandcell.Policy(rules={"die": sandcell.Rule("allow", max_calls=1)})
pool.session().run("1")
pool.session(tools={"die": lambda: os._exit(0)}, policy=policy).run("die()")
"""


@pytest.mark.parametrize("log", ["pass", "fold_log()"], ids=["with its log", "without"])
def test_it_can_be_read_and_is_shared_again_once_there_is_room(on_small_disk, log):
    code = f"""
        record({ABANDONING!r})
        {log}
        fill()
        store = sandcell.Store("runs.db")
        print(len(store.runs()), command("runs"), command("review"))
        os.remove("filler")
        print("running" in [it.verdict for it in store.runs()])
        record("pool.session().run('3')")
        print(len(store.runs()))
    """
    assert on_small_disk(code) == ["2 ok ok", "False", "3"]


def test_pruning_needs_little_room_and_says_so_if_it_has_none(on_small_disk):
    code = """
        record("[pool.session().run('print(20_000 * str(1))') for _ in range(40)]")
        fold_log()
        fill()
        print(command("runs", "prune", "--keep", "0"))
        fill(leaving=256 << 10)
        print(command("runs", "prune", "--keep", "0"), sandcell.Store("runs.db").runs())
    """
    refused, pruned = on_small_disk(code)
    assert "its disk is full" in refused
    assert "free some megabytes there, and prune again" in refused
    assert pruned == "ok []"


VERSION_2 = f"""
        with contextlib.closing(sqlite3.connect("runs.db")) as database:
            database.executescript(open({str(SAMPLES / "store-2.sql")!r}).read())
            database.execute("PRAGMA journal_mode = wal")
"""


@pytest.mark.parametrize("room", [0, 36 << 10], ids=["no room", "room for the log's index"])
def test_an_older_store_can_be_read_and_is_migrated_once_there_is_room(on_small_disk, room):
    code = f"""
        fill(leaving={room})
        store = sandcell.Store("runs.db")
        print(len(store.runs()), len(store.tasks()), command("runs"), command("review"))
        os.remove("filler")
        tools = {{"get": lambda: {{"id": 1}}}}
        with sandcell.Pool(store=store) as pool, sandcell.CodeTool(pool, tools=tools) as tool:
            print('"id"' in tool.context, tool.call("await get()").value)
            print('"id"' in sandcell.CodeTool(pool, tools=tools).context, len(store.runs()))
    """
    assert on_small_disk(VERSION_2 + code) == ["1 1 ok ok", "False {'id': 1}", "True 2"]


def test_an_older_store_that_is_read_only_can_be_read(on_small_disk):
    # A mount, since root may write to a file whatever its mode.
    code = """
        subprocess.run(["mount", "--bind", "-o", "ro", "runs.db", "runs.db"], check=True)
        store = sandcell.Store("runs.db")
        print(store.run(store.runs()[0].id).value, command("runs"))
        print("write to the file" in command("run", "-c", "1"))
        page, run = sandcell._native.Views(store._native), store.runs()[0].id
        shown = page.timeline(False, run)["calls"], page.trail("", None)["rows"]
        print(all(shown), all(it.arguments for it in store.audit()))
        print(command("conversations"))
    """
    assert on_small_disk(VERSION_2 + code) == ["42 ok", "True", "True True", "ok"]
