"""Snapshots as the host sees them. `tests/guest/snapshot` has the kinds of variables."""

import pickle
from pathlib import Path

import pytest

import sandcell
from sandcell import Limits, Policy, Rule

pytestmark = pytest.mark.sqlite

SAMPLE = Path(__file__).parent / "data" / "snapshot-1.bin"
# An object that does `action` as it is saved, or as it is loaded.
WHILE_SAVED = (
    "class Odd:\n    def __reduce__(self):\n        {}\n        return int, (7,)\nodd = Odd()"
)
WHILE_LOADED = (
    "class Odd:\n    def __getstate__(self): return 1\n"
    "    def __setstate__(self, state):\n        {}\nodd = Odd()"
)


def test_each_restore_is_a_branch_with_the_variables_and_the_files(pool, session):
    session.add_file("q3.csv", b"a,b")
    session.run("import os; rows = [1]; os.mkdir('out/empty'); open('out/a.txt', 'w').write('A')")
    snapshot = session.snapshot()
    session.run("rows.append(2); open('out/a.txt', 'w').write('later')")
    look = (
        "rows.append(3); rows, open('out/a.txt').read(), "
        "open('uploads/q3.csv').read(), os.path.isdir('out/empty')"
    )
    for given in (snapshot, snapshot, bytes(snapshot), pickle.loads(pickle.dumps(snapshot))):
        with pool.session(restore=given) as branch:
            result = branch.run(look)
            assert (result.value, result.files) == (([1, 3], "A", "a,b", True), {})
    assert session.run("rows").value == [1, 2]


@pytest.mark.parametrize(("end", "verify"), [("1 / 0", None), ("0", lambda _: False)])
def test_the_working_folder_is_that_of_the_last_accepted_run(pool, session, end, verify):
    session.run(
        "import os, sys; os.mkdir('out/lib'); open('out/lib/helper.py', 'w').write('one = 1')\n"
        "sys.path.append(os.path.abspath('out/lib')); os.chdir('out')"
    )
    assert session.run(f"os.chdir('lib'); {end}", verify=verify, raise_on_error=False).error
    with pool.session(restore=session.snapshot()) as branch:
        for it in (session, branch):
            assert it.run("import helper; helper.one, os.listdir()").value == (1, ["lib"])


def test_a_working_folder_in_a_mount_follows_it_and_goes_with_it(pool, tmp_path):
    (data := tmp_path / "data").mkdir()
    policy = Policy(mounts={"data": data})
    with pool.session(policy=policy) as session:
        session.run("import os; os.chdir('data')")
        snapshot = session.snapshot()
    with pool.session(restore=snapshot) as branch:
        assert branch.run("os.listdir()").value == ["out"]
    with pool.session(restore=snapshot, policy=policy) as branch:
        data.rename(tmp_path / "old")
        (data / "new").mkdir(parents=True)
        assert branch.run("os.listdir()").value == ["new"]


async def test_an_async_session_has_the_same(async_pool):
    async with async_pool.session() as session:
        await session.add_file("n.txt", b"41")
        await session.run("n = int(open('uploads/n.txt').read())")
        data = bytes(await session.snapshot())
    async with async_pool.session(restore=data) as session:
        assert (await session.run("n + 1")).value == 42


@pytest.mark.one_mode
def test_the_items_of_a_batch_can_start_from_one_snapshot(pool, session):
    session.run("base = [10]")
    results = pool.map("base.append(n); base", [{"n": 1}, {"n": 2}], restore=session.snapshot())
    assert [it.value for it in results] == [[10, 1], [10, 2]]


def test_a_value_larger_than_the_limit_on_values_is_saved(pool, limited):
    session = limited(value="4 KiB")
    session.run("import random; data = random.Random(1).randbytes(5_000_000); digest = sum(data)")
    with pool.session(
        restore=session.snapshot(), policy=Policy(limits=Limits(value="4 KiB"))
    ) as it:
        assert it.run("sum(data) == digest").value is True


@pytest.mark.one_isolation
def test_what_cannot_be_saved_is_named_and_the_model_is_told_once(pool, session):
    session.run("import sqlite3\nconnection = sqlite3.connect(':memory:')\nkept = 1")
    snapshot = session.snapshot()
    assert list(snapshot.skipped) == ["connection"]
    assert session.run("connection.execute('select 5').fetchone()").value == (5,)
    with pool.session(restore=snapshot) as restored:
        first, second = restored.run("kept"), restored.run("kept")
    assert "`connection`" in first.text and "connection = sqlite3.connect(':memory:')" in first.text
    assert second.text == "Value:\n1"


@pytest.mark.one_mode
@pytest.mark.parametrize("rollback", [None, "error"])
def test_the_model_is_still_told_if_the_first_run_is_interrupted(pool, session, rollback):
    def interrupt(*_):
        raise KeyboardInterrupt

    session.run("stream = (it for it in ())")
    with pool.session(restore=session.snapshot(), rollback=rollback) as restored:
        with pytest.raises(KeyboardInterrupt):
            restored.run("print(1, flush=True); import time; time.sleep(20)", on_output=interrupt)
        assert restored.run("1").text.count("`stream`") == 1
        assert restored.run("1").text == "Value:\n1"


@pytest.mark.parametrize("script", [WHILE_SAVED, WHILE_LOADED])
@pytest.mark.one_isolation
def test_no_tool_runs_while_variables_are_saved_or_loaded(pool, script):
    calls = []
    tools = {"pay": lambda: calls.append("paid")}
    with pool.session(tools=tools) as session:
        session.run(script.format("pay()") + "\nkept = 1")
        snapshot = session.snapshot()
    with pool.session(tools=tools, restore=snapshot) as restored:
        result = restored.run("kept")
        assert "`odd`" in result.text and "refused while" in result.text
        assert calls == []
        restored.run("pay()")
    assert calls == ["paid"]


def test_the_host_runs_nothing_of_a_snapshot(pool, session, tmp_path):
    target = tmp_path / "made by a pickle"
    session.run(
        "import os\nclass Odd:\n    def __reduce__(self): return os.mkdir, "
        f"({str(target)!r},)\nodd = Odd()"
    )
    data = bytes(session.snapshot())
    assert target.name.encode() in data
    with pool.session(restore=data) as restored:
        restored.run("1")
    assert not target.exists()


def test_a_variable_that_crashes_the_load_is_left_out_and_named(pool, session):
    session.run(WHILE_LOADED.format("import os; os._exit(1)") + "\nkept = [1]")
    with pool.session(restore=session.snapshot()) as restored:
        result = restored.run("kept")
    assert result.value == [1] and "`odd`" in result.text


@pytest.mark.parametrize("action", ["import os; os._exit(1)", "import time; time.sleep(20)"])
def test_a_variable_that_crashes_or_holds_up_the_save_is_left_out(pool, action):
    with pool.session(rollback="crash", policy=Policy(limits=Limits(seconds=1.5))) as session:
        session.run(WHILE_SAVED.format(action) + "\nkept = [1]")
        assert list(session.snapshot().skipped) == ["odd"]
        assert session.run("kept, type(odd).__name__").value == ([1], "Odd")


def test_a_load_is_held_to_the_limits_of_the_session(pool, session):
    session.run(WHILE_LOADED.format("import time; time.sleep(20)"))
    with pytest.raises(
        sandcell.UsageError, match=r"take too long for Limits.seconds, which is 0.5 s"
    ):
        pool.session(restore=session.snapshot(), policy=Policy(limits=Limits(seconds=0.5)))


@pytest.mark.one_mode
@pytest.mark.parametrize(
    "code, limit",
    [("data = bytes(70 << 20)", "memory"), ("open('out/a', 'wb').write(bytes(70 << 20))", "disk")],
)
def test_a_snapshot_too_large_for_the_limits_is_refused_and_still_opens_within_them(
    pool, session, code, limit
):
    session.run(code)
    snapshot = session.snapshot()
    with pytest.raises(sandcell.UsageError, match=f"too large for Limits.{limit}, which is 64 MiB"):
        pool.session(restore=snapshot, policy=Policy(limits=Limits(**{limit: "64 MiB"})))
    pool.session(restore=snapshot).close()


@pytest.mark.one_mode
@pytest.mark.parametrize(
    "spoil, words",
    [
        (lambda it: it[:-1], "it is cut off"),
        (lambda it: it[:10], "it is cut off"),
        (lambda it: it[:-1] + bytes([it[-1] ^ 1]), "it is damaged"),
        (lambda it: it[:18] + b"\2" + it[19:], "format version 2.*upgrade sandcell"),
        (lambda it: pickle.dumps({}), "it is not a snapshot"),
        (lambda it: b"", "it is not a snapshot"),
    ],
)
def test_spoiled_bytes_get_an_error_that_names_the_cause(pool, session, spoil, words):
    session.run("x = 1")
    with pytest.raises(sandcell.UsageError, match=f"the snapshot cannot be restored: .*{words}"):
        pool.session(restore=spoil(bytes(session.snapshot())))


@pytest.mark.one_mode
@pytest.mark.parametrize("given", [lambda: None, sandcell.Budget])
def test_what_was_spent_stays_spent(pool, given):
    options = {
        "tools": {"refund": lambda amount: None},
        "policy": Policy(rules={"refund": Rule("allow", max_total={"amount": 100})}),
    }
    with pool.session(**options) as session:
        session.run("refund(70)")
        data = bytes(session.snapshot())
    with pool.session(restore=data, budget=given(), **options) as session:
        assert "PermissionError" in session.run("refund(31)", raise_on_error=False).text
        session.run("refund(30)")


@pytest.mark.one_mode
def test_the_sample_of_format_1_opens_whole(pool):
    policy = Policy(rules={"refund": Rule("allow", max_total={"amount": 100})})
    tools = {"refund": lambda amount: None}
    with pool.session(restore=SAMPLE.read_bytes(), policy=policy, tools=tools) as session:
        result = session.run(
            "double(rows[0]['n']), open('out/a/b.txt').read(), open('uploads/é.txt').read()"
        )
        assert result.value == (42, "report", "upload")
        assert "`stream`" in result.text
        assert "PermissionError" in session.run("refund(31)", raise_on_error=False).text


@pytest.mark.parametrize(
    "action",
    [
        "os.close(os.open('out/kept.txt', os.O_WRONLY | os.O_TRUNC))",
        "os.rename('out/kept.txt', 'out/moved.txt')",
        "sqlite3.connect('out/new.db').execute('CREATE TABLE t (a)')",
    ],
)
def test_loading_leaves_the_files_as_they_were_saved(pool, session, action):
    session.run("import os, sqlite3; open('out/kept.txt', 'w').write('kept')")
    session.run(WHILE_LOADED.format(f"{action}; self.acted = True"))
    with pool.session(restore=session.snapshot()) as restored:
        result = restored.run("odd.acted, os.listdir('out'), open('out/kept.txt').read()")
    assert (result.value, result.files) == ((True, ["kept.txt"], "kept"), {})


def test_an_absolute_path_in_a_variable_leads_to_the_restored_file(pool, session):
    session.run("import pathlib; path = pathlib.Path('out/a.txt').resolve(); path.write_text('A')")
    with (
        pool.session(restore=session.snapshot()) as first,
        pool.session(restore=first.snapshot()) as second,
    ):
        assert [*map(str, second.run("path.write_text(path.read_text() + 'B')").files)] == ["a.txt"]
        assert second.run("open('out/a.txt').read()").value == "AB"
    assert session.run("path.read_text()").value == "A"


def test_an_absolute_path_in_a_variable_leads_to_the_upload(pool, session):
    session.add_file("a.csv", b"old")
    session.run("import pathlib; path = pathlib.Path('uploads/a.csv').resolve()")
    with pool.session(restore=session.snapshot()) as restored:
        restored.add_file("a.csv", b"new")
        result = restored.run("path.read_text(), [it.name for it in path.parent.iterdir()]")
    assert result.value == ("new", ["a.csv"])
