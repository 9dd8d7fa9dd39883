"""A store among processes that race, fork, run out of disk and are killed."""

import contextlib
import os
import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter

import pytest

from sandcell import Pool, Store
from tests.support.hosts import eventually
from tests.support.stores import is_file

from . import store_host
from .killed_workers import check_record
from .store_host import pay


@pytest.fixture
def path(location):
    return location


@pytest.fixture
def host(path):
    with contextlib.ExitStack() as stack:

        def start(role, *arguments):
            command = [sys.executable, store_host.__file__, role, path, *arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            child = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(child.kill)
            return child

        yield start


def release(*children):
    for child in children:
        assert child.stdout.readline() == "ready\n"
    for child in children:
        child.stdin.close()


def output(child):
    lines = child.stdout.read().splitlines()
    assert child.wait() == 0
    return lines


def stage(path, code):
    with store_host.session_on(path) as session:
        return [it.id for it in session.run(code).proposals]


def test_processes_may_race_to_create_it(host):
    children = [host("create") for _ in range(6)]
    release(*children)
    assert [output(child) for child in children] == [["runs 0"]] * 6


def test_racing_approvals_run_each_proposal_once(host, path):
    ids = stage(path, "for n in range(40): pay(n)")
    children = [host("approve", *ids) for _ in range(3)]
    release(*children)
    paid = [line for child in children for line in output(child)]
    assert sorted(paid) == sorted(f"paid {id}" for id in ids)
    actions = Counter(entry.action for entry in Store(path).audit())
    assert actions == {"staged": 40, "approved": 40, "applied": 40}


def test_death_during_the_tool_leaves_it_unknown_for_good(host, path):
    (id,), store = stage(path, "pay(-1)"), Store(path)
    child = host("approve", id)
    release(child)
    assert child.stdout.readline() == f"paid {id}\n"
    assert store.approve(id, by="legal", tools=[]).status == "running"
    assert store.prune(keep=0) == 0
    child.kill()
    assert eventually(lambda: store.proposals(status="unknown"))
    assert store.approve(id, by="legal", tools=[]).status == "unknown"
    assert [entry.action for entry in store.audit()] == ["staged", "approved", "unknown"]
    assert store.prune(keep=0) == 0


def test_a_call_is_on_the_disk_before_it_runs_and_a_dead_hosts_run_is_unknown(host, path):
    child = host("hang")
    assert child.stdout.readline() == "sent -1\n"
    store = Store(path)
    (run,) = store.runs(verdict="running")
    assert store.prune(keep=0) == 0
    child.kill()
    assert eventually(lambda: store.runs(verdict="unknown"))
    run = store.run(run.id)
    assert run.verdict == "unknown"
    assert [(it.tool, it.args, it.outcome) for it in run.calls] == [("send", (-1,), "unknown")]
    if is_file(path):
        assert [it.name for it in path.with_name("runs.db-locks").iterdir()] == ["set-up"]


def test_nothing_acknowledged_is_lost_to_a_kill(host, path):
    rng, said = random.Random(4), []
    for _ in range(5):
        for child in [host("work"), host("work")]:
            said += [child.stdout.readline() for _ in range(rng.randint(1, 40))]
            time.sleep(rng.random() / 100)
            child.kill()
            said += child.stdout.readlines()
            child.wait()

    check_record(Store(path), said)
    check = "import sqlite3, sys; "
    check += "print(*sqlite3.connect(sys.argv[1]).execute('PRAGMA integrity_check').fetchone())"
    if is_file(path):
        assert subprocess.check_output([sys.executable, "-c", check, path]) == b"ok\n"


@pytest.mark.sqlite
def test_a_full_disk_stops_the_call_and_the_approval(host, path):
    said = output(host("starve"))
    (proposal,) = Store(path).proposals()
    assert said == ["refused True", "refused True", f"paid {proposal.id}", "applied"]


def test_a_forked_child_keeps_writing_after_its_parent_has_closed_it(host, path):
    ids = stage(path, "pay(1); pay(2)")
    assert output(host("fork", *ids)) == []
    assert [Store(path).approve(id, by="finance", tools=[pay]).status for id in ids] == [
        "rejected"
    ] * 2


def runs_seen_elsewhere(path):
    code = "import sandcell, sys; print(len(sandcell.Store(sys.argv[1]).runs()))"
    return int(subprocess.check_output([sys.executable, "-c", code, path]))


@pytest.mark.parametrize("before", ["nothing", "another handle closes", "a fork"])
@pytest.mark.sqlite
def test_a_host_that_reads_its_store_with_sqlite3_loses_no_later_run(path, before):
    with Pool(store=path) as pool, pool.session() as session:
        if before == "another handle closes":
            Store(path)
        elif before == "a fork":
            # With a `preexec_fn`, it is a real fork.
            subprocess.run(["true"], preexec_fn=os.getpid, check=True)
        session.run("1")
        with contextlib.closing(sqlite3.connect(path)) as connection:
            assert connection.execute("SELECT count(*) FROM runs").fetchone() == (1,)
        assert runs_seen_elsewhere(path) == 1
        session.run("2")
        assert runs_seen_elsewhere(path) == 2


@pytest.mark.sqlite
def test_the_last_handle_folds_the_log_into_the_file(path):
    first, second = Store(path), Store(path)
    del first
    assert os.path.exists(f"{path}-wal")
    del second
    assert not os.path.exists(f"{path}-wal")
