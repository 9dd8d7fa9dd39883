"""What a store keeps, finds, prunes and refuses."""

import hashlib
import os
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pytest

import sandcell
from sandcell import Policy, Store, StoreError, UsageError
from tests.support.stores import from_a_later_release, is_file, query

POLICY = Policy(rules={"pay": "stage", "send": "ask"})


def echo(value):
    if value == "bad":
        raise ValueError("secret-in-error")
    return value


def pay(to): ...


def send(to): ...


@pytest.fixture
def path(location):
    return location


def record(store, *codes, **options):
    with (
        sandcell.Pool(store=store) as pool,
        pool.session(
            tools=[echo, pay, send],
            policy=POLICY,
            approver=lambda call: call.arguments["to"] == "finance",
        ) as session,
    ):
        return [session.run(code, raise_on_error=False, **options) for code in codes]


def sql(path, statement):
    """Only while no `Store` has it open: two copies of SQLite undo each other's locks."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_a_run_is_kept_whole(path):
    code = "print('hi'); open('out/a.txt', 'w').write('abc'); echo(value={week: 2.5})"
    before = datetime.now(UTC)
    (result,) = record(path, code, inputs={"week": 33}, reply="done")
    run = Store(path).run(result.id[:6])
    assert (run.id, run.code, run.verdict, run.state) == (result.id, code, "accepted", "kept")
    assert (run.inputs, run.value, run.stdout) == ({"week": 33}, {33: 2.5}, "hi\n")
    assert (run.reply, run.policy.strip()) == ("done", str(POLICY).strip())
    assert before <= run.started <= datetime.now(UTC)
    assert run.duration == pytest.approx(result.duration, abs=1e-5)
    assert run.value_sha256 == hashlib.sha256(sandcell._native.Store.encode(run.value)).hexdigest()
    (call,), (file,) = run.calls, run.files
    assert (call.tool, call.kwargs, call.result) == ("echo", {"value": run.value}, run.value)
    assert (file.name, file.read_bytes()) == ("a.txt", b"abc")
    assert file.sha256 == hashlib.sha256(b"abc").hexdigest()
    with pytest.raises(AttributeError):
        run.verdict = "failed"


def test_runs_are_listed_newest_first_and_filtered(path):
    store = Store(path)
    first, second, third = (it.id for it in record(store, "echo(1)", "1 / 0", "echo('bad')"))
    (fourth,) = (it.id for it in record(store, "pay('finance')", verify=lambda result: False))

    def ids(**filters):
        return [run.id for run in store.runs(**filters)]

    assert ids() == [fourth, third, second, first]
    assert ids(limit=1) == ids(verdict="rejected") == [fourth]
    assert ids(error_class="ZeroDivisionError") == [second]
    assert ids(tool="echo", verdict="failed") == [third]
    assert ids(session=store.run(first).session) == [third, second, first]
    assert ids(since=store.run(second).started, before=store.run(fourth).started) == [third, second]
    assert ids(since=datetime.min, before=datetime.max) == ids()
    assert store.proposals() == []


@pytest.mark.parametrize("hours", [14, -12])
def test_the_ends_of_the_calendar_work_in_any_time_zone(path, monkeypatch, hours):
    store = Store(path)
    record(store, "1")
    (run,) = store.runs()
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", f"LOCAL{-hours:+}")
            time.tzset()
            for zone in (None, timezone(timedelta(hours=hours))):
                first, last = (it.replace(tzinfo=zone) for it in (datetime.min, datetime.max))
                assert store.runs(since=first) == store.runs(before=last) == [run]
                assert store.runs(since=last) == store.runs(before=first) == []
                assert store.prune(before=first) == 0
            local = run.started.astimezone().replace(tzinfo=None)
            assert (store.runs(since=local), store.runs(before=local)) == ([run], [])
            assert store.prune(before=datetime.max) == 1
    finally:
        time.tzset()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda store: store.runs(verdict="ok"), "verdict must be one of accepted"),
        (lambda store: store.runs(limit=-1), "limit must be a whole number"),
        (lambda store: store.runs(since="today"), "since must be a datetime"),
        (lambda store: store.proposals(status="open"), "status must be one of pending"),
        (lambda store: store.run("abcdef"), 'has no run "abcdef"'),
        (lambda store: store.reject("", by="finance"), "at least 4 characters"),
        (lambda store: store.prune(), "say what to prune"),
    ],
)
def test_mistakes_are_named(path, mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake(Store(path))


def test_large_payloads_are_capped_and_marked_but_never_a_proposals(path):
    code = """
big = "é" * 100_000
print("head", big, "tail")
open("out/big", "wb").write(bytes(5 << 20))
pay(big)
echo(big)
"""
    store = Store(path)
    run = store.run(record(store, code)[0].id)
    assert run.stdout.startswith("head") and run.stdout.endswith("tail\n")
    assert "bytes not recorded]" in run.stdout and len(run.stdout) < 70_000
    assert repr(run.value) == repr(run.calls[1].result) == "<200004 bytes not recorded>"
    assert run.calls[1].args.type_name == "not recorded"
    assert run.files[0].sha256 == hashlib.sha256(bytes(5 << 20)).hexdigest()
    with pytest.raises(StoreError, match="only the size and hash of 'big'"):
        run.files[0].read_bytes()
    assert store.proposals()[0].arguments == {"to": "é" * 100_000}


@pytest.mark.parametrize("payloads", [True, False])
@pytest.mark.sqlite
def test_without_payloads_no_data_reaches_the_disk(path, payloads):
    codes = [
        "print(x); open('out/f', 'w').write(x); pay('finance'); echo(x)",
        "echo('bad')",
        "send(x)",
    ]
    store = Store(path, payloads=payloads)
    results = record(store, *codes, inputs={"x": "secret-input"}, reply="secret-reply")
    on_disk = subprocess.check_output(["cat", path, f"{path}-wal"])
    assert (b"secret-" in on_disk) == payloads
    assert len(store.run(results[0].id).inputs_sha256) == 64
    assert store.run(results[1].id).error_class == "ValueError"
    assert store.proposals()[0].arguments == {"to": "finance"}


def test_the_audit_log_says_who_decided_and_cannot_be_changed(path):
    def decide():
        store = Store(path)
        results = record(store, "pay(1); pay(2); send('finance')", "send('eve')")
        first, second = results[0].proposals
        store.approve(first.id, by="finance", tools=[pay])
        store.reject(second.id, by="legal", reason="twice")
        return [(it.by, it.action, it.tool, it.reason) for it in store.audit()]

    assert decide() == [
        ("approver", "approved", "send", None),
        ("script", "staged", "pay", None),
        ("script", "staged", "pay", None),
        ("approver", "rejected", "send", None),
        ("finance", "approved", "pay", None),
        ("sandcell", "applied", "pay", None),
        ("legal", "rejected", "pay", "twice"),
    ]
    for statement in (
        "DELETE FROM audit",
        "UPDATE audit SET actor = 'eve'",
        "INSERT OR REPLACE INTO audit SELECT * FROM audit" if is_file(path) else "TRUNCATE audit",
        "UPDATE proposals SET arguments = sent",
    ):
        with pytest.raises((sqlite3.IntegrityError, RuntimeError), match=r"append-only|frozen"):
            query(path, statement)


def test_pruning_spares_the_audit_log_and_what_awaits_a_person(path):
    store = Store(path)
    pending, rejected, old, new = record(store, "pay(1)", "pay(2)", "echo(1)", "2")
    rejected.proposals[0].reject(by="finance")
    audit = store.audit()
    assert store.prune(before=store.run(pending.id).started) == 0
    assert store.prune(before=store.run(old.id).started, keep=1) == 1
    assert store.prune(keep=1) == 1
    assert [run.id for run in store.runs()] == [new.id, pending.id]
    assert [it.id for it in store.proposals()] == [pending.proposals[0].id]
    assert store.audit() == audit


def test_all_that_it_creates_is_private(tmp_path):
    before = os.umask(0)
    try:
        store = Store(tmp_path / "a" / "b" / "runs.db")
        record(store, "send('finance')")
    finally:
        os.umask(before)
    modes = {it.name: stat.S_IMODE(it.stat().st_mode) for it in tmp_path.rglob("*")}
    assert {"a", "b", "runs.db", "runs.db-wal"} <= set(modes)
    assert set(modes.values()) == {0o600, 0o700}


def newer(path):
    Store(path)
    sql(path, "PRAGMA user_version = 99")


def newer_with_a_log(path):
    Store(path)
    code = "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]); "
    code += "c.execute('PRAGMA user_version = 99'); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, path], check=True)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (newer, "has schema version 99, .* upgrade sandcell"),
        (newer_with_a_log, "has schema version 99"),
        (lambda path: sql(path, "CREATE TABLE runs (x)"), "is not a sandcell store"),
        (lambda path: path.write_text("name,amount\n" * 100), "is not a sandcell store"),
        (lambda path: path.write_text("x"), "is not a sandcell store"),
    ],
)
@pytest.mark.sqlite
def test_a_newer_or_foreign_file_is_refused_and_untouched(path, make, message):
    def snapshot():
        # The index of the log is scratch memory, which every reader rebuilds.
        files = (it for it in path.parent.iterdir() if not it.name.endswith("-shm"))
        return {it.name: it.is_file() and it.read_bytes() for it in files}

    make(path)
    before = snapshot()
    with pytest.raises(StoreError, match=message) as refusal:
        Store(path)
    assert str(path) in str(refusal.value)
    assert snapshot() == before


def test_a_store_that_is_upgraded_while_open_is_refused_from_then_on(path):
    store = Store(path)
    with from_a_later_release(path):
        for use in (lambda: store.prune(keep=0), lambda: Store(path)):
            with pytest.raises(StoreError, match="has schema version 99"):
                use()


def test_a_folder_is_not_a_store(tmp_path):
    with pytest.raises(StoreError, match="it is not a file"):
        Store(tmp_path)
