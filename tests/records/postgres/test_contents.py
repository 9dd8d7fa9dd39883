"""What PostgreSQL holds less readily than SQLite does, and copying a file into it."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import sandcell
from sandcell import Policy, Rule, Store
from sandcell._apps.cli import main
from tests.support.stores import query

SAMPLES = Path(__file__).parents[1] / "store" / "data"


def pay(cents: int):
    return cents


def test_both_kinds_have_the_same_columns_indexes_and_triggers(url, store, tmp_path):
    Store(path := tmp_path / "runs.db")
    columns = "SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c"
    theirs = "SELECT table_name, column_name FROM information_schema.columns"
    theirs = query(url, f"{theirs} WHERE table_schema = current_schema()")
    own = ("sandcell_store", "commits", "uncounted")
    assert {it for it in theirs if it[0] not in own and it[1] != "rowid"} == set(
        query(path, columns)
    )
    names = "SELECT name FROM sqlite_schema WHERE type IN ('index', 'trigger') AND sql IS NOT NULL"
    theirs = query(
        url,
        "SELECT indexname FROM pg_indexes WHERE schemaname = current_schema() UNION SELECT tgname "
        "FROM pg_trigger WHERE pg_table_is_visible(tgrelid)",
    )
    # One trigger does the work of several of these.
    merged = {f"audit_is_never_{it}" for it in ("updated", "deleted", "replaced")}
    missing = {name for (name,) in set(query(path, names)) - set(theirs)}
    assert missing == merged | {"proposals_keep_their_rule"}


def test_text_with_nul_long_paths_and_large_files_come_back(location):
    store, text = Store(location, max_file_size="32MiB"), "a\0b\ufdd00\ufdd0"
    deep = "/".join(os.urandom(100).hex() for _ in range(16))
    code = (
        "import os, random; print(text); os.makedirs('out/' + deep)\n"
        "open(f'out/{deep}/big', 'wb').write(random.randbytes(20 << 20)); pay(1)"
    )
    with (
        sandcell.Pool(store=store) as pool,
        pool.session(tools=[pay], policy=Policy(rules={"pay": "stage"})) as session,
        sandcell.Task(text),
    ):
        result = session.run(code, inputs={"text": text, "deep": deep}, reply=text)
        run = store.run(result.id)
        assert (run.stdout, run.reply) == (f"{text}\n", text)
        (file,), name = run.files, f"{deep}/big"
        assert (file.name, file.read_bytes()) == (name, result.files[name].read_bytes())
    store.reject(result.proposals[0].id, by="ann", reason=text)
    assert (store.audit()[-1].reason, store.tasks()[0].name) == (text, text)
    assert store.runs(tool=text) == []


def everything(store):
    runs = [store.run(it.id) for it in store.runs(limit=None)]
    files = [file.kept and file.read_bytes() for run in runs for file in run.files]
    proposals = [(it.id, it.status, it.tool, it.staged, it.run) for it in store.proposals()]
    return runs, files, proposals, store.audit(), store.tasks(), store.conversations()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_file_of_any_release_is_copied_whole(url, store, tmp_path, version):
    with closing(sqlite3.connect(path := tmp_path / "runs.db")) as connection:
        connection.executescript((SAMPLES / f"store-{version}.sql").read_text())
    assert main(["store", "copy", str(path), url]) == 0
    assert everything(store) == everything(Store(path)) and store.runs()
    for (table,) in query(path, "SELECT name FROM sqlite_schema WHERE type = 'table'"):
        count = f"SELECT count(*) FROM {table}"
        assert query(url, count) == query(path, count)


def test_work_goes_on_in_the_copy(url, store, tmp_path, capfd):
    def session(pool, **options):
        rules = {"pay": Rule("stage", max_total={"cents": 100}), "send": "ask"}
        options |= {"tools": {"pay": pay, "send": pay}, "budget": pool.store.budget("pay")}
        return pool.session(conversation="chat", policy=Policy(rules=rules), **options)

    copy = ["store", "copy", str(tmp_path / "runs.db"), url]
    with (
        sandcell.Pool(store=tmp_path / "runs.db") as pool,
        session(pool, approver=lambda _: sandcell.LATER) as first,
    ):
        waiting, rejected = first.run("x = 5; pay(60); pay(30)").proposals
        rejected.reject(by="finance")
        first.run("send(x) + 1", raise_on_error=False)
        assert main(copy) == 2 and "is in use, so nothing was copied" in capfd.readouterr().err
    assert main(copy) == 0 and "with 2 runs" in capfd.readouterr().err
    with sandcell.Pool(store=url) as pool, session(pool) as second:
        assert second.resume({it.id: True for it in second.questions}, by="ann").value == 6
        assert "refused" in second.run("pay(41)", raise_on_error=False).text
        second.run("pay(40)")
    assert store.approve(waiting.id, by="finance", tools=[pay]).value == 60
    before = everything(store)
    assert main(copy) == 2 and "is not empty, so nothing was copied" in capfd.readouterr().err
    assert main([*copy[:2], url, copy[2]]) == 2 and "file first" in capfd.readouterr().err
    assert everything(store) == before
