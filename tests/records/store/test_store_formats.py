"""Bytes that are in users' stores. A failure here calls for a migration, not a new sample."""

import re
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zipfile import ZipFile
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from sandcell import CodeTool, Opaque, Policy, Pool, Rule, Store, _native
from tests.records.documents.reading import texts

SAMPLES = Path(__file__).with_name("data")
VERSIONS = [1, 2, 3]

GOLDEN = [
    (None, b"\x00"),
    (True, b"\x01\x01"),
    (-300, b"\x02\xd7\x04"),
    (2**70, b"\x03\t\x00\x00\x00\x00\x00\x00\x00\x00@"),
    (1.5, b"\x04\x00\x00\x00\x00\x00\x00\xf8?"),
    ("é\ud800", b"\x05\x05\xc3\xa9\xed\xa0\x80"),
    (b"\x00", b"\x06\x01\x00"),
    (
        [(), {1}, frozenset(), {"a": 1}],
        b"\x07\x04\x08\x00\t\x01\x02\x02\n\x00\x0b\x01\x05\x01a\x02\x02",
    ),
    (date(2026, 3, 1), b"\x0c\x00\x05\n2026-03-01"),
    (time(9, 30), b"\x0c\x01\x05\x0809:30:00"),
    (
        datetime(2026, 3, 1, tzinfo=ZoneInfo("Europe/Berlin")),
        b"\x0c\x02\x05(2026-03-01T00:00:00+01:00[Europe/Berlin]",
    ),
    (timedelta(1, 2, 3), b"\x0c\x03\x08\x03\x02\x02\x02\x04\x02\x06"),
    (Decimal("1.50"), b"\x0c\x04\x05\x041.50"),
    (UUID(int=1), b"\x0c\x05\x05$00000000-0000-0000-0000-000000000001"),
    (Opaque("T", "<T>"), b"\x0c\t\x08\x02\x05\x01T\x05\x03<T>"),
    (
        np.array([1, 2], "<i2"),
        b"\x0c\x06\x08\x02\x05\rnumpy.ndarray\x08\x02\x05\x03raw\x08\x03"
        b"\x08\x01\x02\x04\x05\x03<i2\x06\x04\x01\x00\x02\x00",
    ),
    (
        pd.Series([1.5], name="a"),
        b"\x0c\x07\x08\x02\x05\rpandas.Series\x08\x03\x08\x02\x05\x05ran"
        b"ge\x08\x04\x00\x02\x00\x02\x02\x02\x02\x05\x01a\x08\x02\x05\x05numpy\x08\x02\x05\x03r"
        b"aw\x08\x03\x08\x01\x02\x02\x05\x03<f8\x06\x08\x00\x00\x00\x00\x00\x00\xf8?",
    ),
    (
        pd.DataFrame({1: [2]}),
        b"\x0c\x08\x08\x02\x05\x10pandas.DataFrame\x08\x03\x08\x02\x05\x05"
        b"range\x08\x04\x00\x02\x00\x02\x02\x02\x02\x08\x02\x05\x06labels\x08\x03\x00\x08"
        b"\x02\x05\x05numpy\x08\x02\x05\x03raw\x08\x03\x08\x01\x02\x02\x05\x03<i8\x06\x08"
        b"\x01\x00\x00\x00\x00\x00\x00\x00\x00\x07\x01\x08\x02\x05\x05numpy\x08\x02\x05\x03raw\x08"
        b"\x03\x08\x01\x02\x02\x05\x03<i8\x06\x08\x02\x00\x00\x00\x00\x00\x00\x00",
    ),
]


@pytest.mark.parametrize(("value", "stored"), GOLDEN, ids=[type(it).__name__ for it, _ in GOLDEN])
def test_the_bytes_of_values_never_change(value, stored):
    assert _native.Store.encode(value) == stored
    assert repr(_native.Store.decode(stored)) == repr(value)


def refund(order: str, amount: Decimal, notify: bool = True):
    return order, amount, notify


@pytest.fixture
def version():
    return 1


@pytest.fixture
def path(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as connection:
        connection.executescript((SAMPLES / f"store-{version}.sql").read_text("utf-8"))
    return tmp_path / "runs.db"


def test_a_store_of_version_1_opens_and_its_proposal_can_be_approved(path):
    store = Store(path)
    (summary,) = store.runs(since=datetime(2026, 1, 1, tzinfo=UTC))
    run = store.run(summary.id)
    assert (run.inputs, run.value, run.files[0].read_bytes()) == ({"order": "A-1"}, 42, b"abc")
    assert run.calls[0].args == ("A-1", "9.50")
    assert (run.task, run.check, run.calls[0].approval, store.tasks()) == (None, None, None, [])
    (proposal,) = store.proposals(status="pending")
    applied = store.approve(proposal.id, by="finance", tools=[refund])
    assert applied.value == ("A-1", Decimal("9.50"), True)
    assert [entry.action for entry in store.audit()] == ["staged", "approved", "applied"]


@pytest.mark.parametrize("version", [2, 3])
def test_a_store_of_version_2_keeps_its_task_and_its_timeline(path):
    store = Store(path)
    (task,) = store.tasks()
    assert (task.name, task.status) == ("Settle A-1", "finished")
    calls = [(it.model, it.input_tokens, it.output_tokens, it.error) for it in task.model_calls]
    assert calls == [("large", None, None, "TimeoutError: no answer"), ("large", 1200, 80, None)]
    (summary,) = store.runs(task=task.id)
    marks = [(it.name, it.run) for it in task.milestones]
    assert marks == [("staged", summary.id), ("answered", summary.id), ("sent", None)]
    run = store.run(summary.id)
    assert (run.value, run.reply, run.files[0].read_bytes()) == (42, "Done.", b"abc")
    assert run.images[0].read_bytes().startswith(b"\x89PNG")
    (asked,) = (it for it in run.calls if it.approval)
    assert (asked.tool, asked.result) == ("note", "noted")
    assert run.check.duration < asked.approval.start < run.verification.start


@pytest.mark.parametrize("version", [2])
def test_the_proposals_of_a_store_of_version_2_can_be_approved(path, monkeypatch):
    store = Store(path)
    # The sample's document is in /proc/self/cwd.
    monkeypatch.chdir(path.parent)
    Path("terms.docx").write_bytes(store.run(store.runs()[0].id).inputs["original"])
    pending = {it.tool: it for it in store.proposals(status="pending")}
    assert "[-ten-]{+six+}" in pending["documents.edit"].diff
    (edit,) = pending["documents.edit"].edits
    assert "[-ten-]{+six+}" in edit.diff and list(pending["documents.edit"].preview()) == ["terms"]

    assert store.approve(pending["documents.edit"].id, by="legal").status == "applied"
    with ZipFile("terms.docx") as saved:
        body, comments = (saved.read(f"word/{it}.xml") for it in ("document", "comments"))
    assert re.search(b"<w:del .*>ten<.*<w:ins .*>six<.*<w:ins .*>Fees are fixed.<", body)
    assert re.search(b"<w:del .*>No refunds.<", body) and b"As agreed." in comments
    applied = store.approve(pending["refund"].id, by="finance", tools=[refund])
    assert applied.value == ("A-1", Decimal("9.50"), True)
    assert [it.action for it in store.audit()][-4:] == ["approved", "applied"] * 2


@pytest.mark.parametrize("version", [3])
def test_the_waiting_edits_to_bytes_of_version_3_apply_after_its_partial_approval(path):
    store = Store(path)
    *_, earlier, waiting = store.proposals()
    assert [it.approved for it in earlier.edits] == [True, False]
    assert texts(store.approve(waiting.id, by="legal").value["terms"]) == ["Pay in six days at 4%"]


def stock(part: str) -> dict:
    return {"total": 7, "rows": [(1, "a")], "sites": {"Leeds": {"count": 7}}}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_store_of_any_version_keeps_shapes_and_one_of_version_3_has_one(path, version):
    shape = '{"total": int, "rows": list[tuple[int, str]], "sites": dict[str, {"count": int}]}'
    with Pool(store=path) as pool, CodeTool(pool, tools=[stock]) as tool:
        assert (shape in tool.context) == (version == 3)
        tool.call("await stock('nut')")
        assert shape in CodeTool(pool, tools=[stock]).context


@pytest.mark.parametrize("version", VERSIONS)
def test_a_store_of_any_version_keeps_budgets_and_one_of_version_3_has_one(any_pool, path, version):
    budget = Store(path).budget("corrections")
    assert budget.spent("correct", "amount") == (Decimal("9.5") if version == 3 else 0)
    policy = Policy(rules={"correct": Rule("allow", unique=["invoice"])})
    options = {"tools": {"correct": lambda invoice: None}, "policy": policy, "budget": budget}
    with any_pool.session(**options) as session:
        (call,) = session.run("correct('A-1')", raise_on_error=False).calls
    assert call.outcome == ("refused" if version == 3 else "ok")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_run_has_its_sources_from_version_3_on(path, version):
    store = Store(path)
    run = store.run(store.runs()[-1].id)
    found = [it.name for it in run.sources], run.python, run.packages, run.source_notes
    if version == 3:
        assert found == (["data/a.csv"], "3.11.2", {"pandas": "2.2.3"}, ())
    else:
        assert found == ([], None, {}, ("The sources of this run were not recorded.",))


def test_the_current_version_has_a_sample(tmp_path):
    Store(tmp_path / "new.db")
    with closing(sqlite3.connect(tmp_path / "new.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (VERSIONS[-1],)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_migrated_store_has_the_schema_of_a_new_one(path):
    def schema(path):
        Store(path)
        with closing(sqlite3.connect(path)) as connection:
            return sorted(connection.execute("SELECT name, sql FROM sqlite_schema"))

    assert schema(path) == schema(path.with_name("new.db"))


@pytest.mark.parametrize("version", VERSIONS)
def test_migrating_changes_nothing_that_was_written(path):
    def rows(columns):
        with closing(sqlite3.connect(path)) as connection:
            select = "SELECT {1} FROM {0}".format
            return [connection.execute(select(*it)).fetchall() for it in columns]

    with closing(sqlite3.connect(path)) as connection:
        columns = connection.execute(
            "SELECT t.name, group_concat(c.name) FROM sqlite_schema t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table' GROUP BY t.name"
        ).fetchall()
    before = rows(columns)
    Store(path).runs()
    assert before and all(before) and rows(columns) == before


def test_processes_that_open_a_store_of_version_1_together_each_get_it_whole(path):
    code = """
import sys, sandcell
from sandcell import Store
print(flush=True); sys.stdin.read()
store = Store(sys.argv[1])
with sandcell.Task("t", store=store):
    print(store.run(store.runs()[0].id).value)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        hosts = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", code, path], **pipes))
            for _ in range(6)
        ]
        for host in hosts:
            host.stdout.readline()
        for host in hosts:
            host.stdin.close()
        assert [host.stdout.read() for host in hosts] == ["42\n"] * 6
    assert [it.status for it in Store(path).tasks()] == ["finished"] * 6


@pytest.mark.parametrize("version", [3])
def test_the_conversation_of_version_3_goes_on_from_its_pause(path):
    def price(item: str) -> int:
        raise AssertionError("the journal has its result")

    def pay(cents: int, key: str) -> str:
        return key

    options = {"tools": [price, pay], "policy": Policy(rules={"pay": "ask"})}
    with Pool(store=path) as pool, pool.session(conversation="chat", **options) as session:
        (question,) = session.questions
        result = session.resume({question.id: True})
    assert result.value == (question.arguments["key"], 900, "upload")
