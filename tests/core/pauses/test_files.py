"""A replay finds in its files what the first attempt found, whichever library reads them."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import sandcell
from sandcell.documents import Document
from tests.records.documents.building import docx, item

pytestmark = [pytest.mark.one_mode, pytest.mark.sqlite]

SQLITE = """
import os, sqlite3
db = sqlite3.connect(f"file:{os.path.realpath('data/shop.db')}?immutable=1", uri=True)
(found,) = db.execute("SELECT cents FROM prices").fetchone()
"""
LARGE = "found = open('data/large', 'rb').read()[-1]"
SMALL = "found = open('data/a').read()"


class Data:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.policy = folder, {"mounts": {"data": folder}}
        (folder / "a").write_text("1")
        (folder / "large").write_bytes(bytes(2 << 20))
        self.execute("CREATE TABLE prices AS SELECT 1 AS cents")

    def execute(self, sql):
        with closing(sqlite3.connect(self.folder / "shop.db")) as db, db:
            db.execute(sql)

    def change(self, name):
        """Keeps the file's size and its time of modification."""
        before = (path := self.folder / name).stat()
        if name == "shop.db":
            self.execute("UPDATE prices SET cents = 2")
        else:
            path.write_bytes(path.read_bytes()[:-1] + b"2")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def data(tmp_path):
    return Data(tmp_path / "data")


READERS = pytest.mark.parametrize(
    "name, read", [("a", SMALL), ("large", LARGE), ("shop.db", SQLITE)]
)


@READERS
def test_a_file_that_changes_during_the_pause_fails_the_run(shop, data, name, read):
    shop.pause(f"{read}\nlook(1); refund(1); look(found)", policy=data.policy)
    data.change(name)
    text = shop.resume(policy=data.policy).text
    assert f"the file 'data/{name}' has changed" in text and "look had already run" in text
    assert shop.log == [("look", 1)]


def test_so_does_one_that_is_gone_or_an_upload_that_has_changed(shop, data):
    shop.pause("refund(1)", policy=data.policy)
    (data.folder / "a").unlink()
    assert "the file 'data/a' is gone" in shop.resume(policy=data.policy).text
    with shop.open() as session:
        session.add_file("b", b"1")
    shop.pause("refund(1)")
    with shop.open() as session:
        session.add_file("b", b"2")
    assert "the file 'uploads/b' has changed" in shop.resume().text
    assert shop.log == []


def test_a_file_too_large_to_hash_is_compared_by_its_time(shop, data):
    with open(path := data.folder / "huge", "wb") as file:
        file.truncate(2 << 30)
    shop.pause("refund(1); refund(2)", policy=data.policy)
    assert shop.resume(policy=data.policy).questions
    os.utime(path, (1, 1))
    assert "'data/huge' has changed" in shop.resume(policy=data.policy).text


@READERS
@pytest.mark.every_mode
def test_a_file_that_changed_after_it_was_read_is_found_at_the_pause(shop, data, name, read):
    shop.tools["bump"] = lambda: data.change(name)
    result = shop.pause(f"{read}\nbump(); refund(1); look(found)", policy=data.policy)
    assert "cannot wait for it" in result.text and f"'data/{name}'" in result.text
    assert result.questions == []


@READERS
@pytest.mark.parametrize("rule", ["ask", "allow"])
def test_one_that_changes_during_the_replay_stops_it_before_any_call(shop, data, name, read, rule):
    # A file's mode, which nothing compares, holds up the replay until the change has been made.
    code = f"""
import os, time
if os.stat("data/{name}").st_mode & 0o100:
    time.sleep(0.02)
    print("replaying", flush=True)
    while os.stat("data/{name}").st_mode & 0o100:
        time.sleep(0.01)
{read}
refund(1); look(found)
"""

    def change(*_):
        # The line may come in two pieces, and the script is already reading at the second.
        if (data.folder / name).stat().st_mode & 0o100:
            data.change(name)
            (data.folder / name).chmod(0o644)

    shop.pause(code, policy=data.policy)
    (data.folder / name).chmod(0o744)
    shop.rules["refund"] = rule
    result = shop.resume(policy=data.policy, run={"on_output": change})
    assert "cannot go on" in result.text and f"'data/{name}'" in result.text
    assert (shop.log, [it.outcome for it in result.calls]) == ([], ["skipped"])
    assert [it.status for it in shop.store.proposals()] == ["stale"]


def test_even_if_the_script_catches_everything(shop, data):
    shop.tools["bump"] = lambda: data.change("a")
    code = "import os\ntry: os.open('/data/a', 0)\nexcept BaseException: pass\nbump(); refund(1)"
    assert "'data/a' has changed since" in shop.pause(code, policy=data.policy).text


def test_and_so_is_a_document(shop, tmp_path):
    (path := tmp_path / "terms.docx").write_bytes(docx(item("ten days")))
    shop.tools["bump"] = lambda: path.write_bytes(docx(item("six days")))
    result = shop.pause("text = doc.text; bump(); refund(1)", documents={"doc": Document(path)})
    assert "'doc' changed while it ran" in result.text


@pytest.mark.local
def test_a_script_may_read_a_file_that_a_tool_has_made_for_it(shop, data):
    shop.tools["export"] = lambda: (data.folder / "b").write_text("7")
    code = (
        "import os\nif not os.path.exists('data/b'): export()\nrefund(int(open('data/b').read()))"
    )
    shop.pause(code, policy=data.policy)
    assert shop.resume(policy=data.policy).value == "paid 7"


@READERS
def test_a_fresh_copy_of_the_same_files_does_no_harm(shop, data, tmp_path, name, read):
    times = "os.path.getmtime('data/a'), [it.stat().st_ctime_ns for it in os.scandir('data')]"
    shop.pause(f"import os\n{read}\nrefund(1, ({times}))", policy=data.policy)
    copy = shutil.copytree(data.folder, tmp_path / "release", copy_function=shutil.copyfile)
    shutil.rmtree(data.folder)
    assert shop.resume(policy={"mounts": {"data": copy}}).value == "paid 1"


@pytest.mark.every_mode
def test_the_scripts_own_files_keep_their_times_and_their_order(shop):
    earlier = "for name in 'qwertyuiop': open(f'out/{name}', 'w').close()"
    code = """
import os
for path in ("new", "/tmp/new", "/out/new"):
    open(path, "w").close()
times = [os.stat(it).st_mtime_ns for it in ("new", "/tmp/new", "/out/new", "out/q")]
refund(1, [times, os.listdir("out"), [it.stat().st_mtime for it in os.scandir("/out")]])
"""
    shop.pause(code, earlier=earlier)
    assert shop.resume().value == "paid 1"


@pytest.mark.every_mode
def test_a_replay_does_not_find_the_files_that_are_new(shop, data):
    code = """
import glob, os, pathlib
def files():
    found = [os.listdir("data"), glob.glob("/data/*"), [*pathlib.Path("data").rglob("*")]]
    try:
        text = open("/data/new").read()
    except FileNotFoundError as error:
        text = error.filename
    return [*map(len, found), os.path.exists("data/new"), os.access("data/new", os.R_OK), text]
before = files()
refund(1)
before, files()
"""
    shop.pause(code, policy=data.policy)
    (data.folder / "new").write_text("2")
    before, after = shop.resume(policy=data.policy).value
    assert (before, after) == ([3, 3, 3, False, False, "/data/new"], [4, 4, 4, True, True, "2"])


@pytest.mark.parametrize(
    "earlier, read",
    [
        (None, SQLITE),
        (None, "import duckdb; duckdb.sql(\"SELECT count(*) FROM glob('data/*')\").fetchall()"),
        ("from sqlite3 import connect as c", "c(':memory:')"),
        ("import sqlite3 as s\ndef load(): s.connect(':memory:')", "load()"),
        ("def load(pd=None): return pd and pd.read_parquet('data')", "load()"),
    ],
)
def test_a_new_file_fails_the_run_if_a_library_could_find_it(shop, data, earlier, read):
    shop.pause(f"{read}\nrefund(1)", earlier=earlier, policy=data.policy)
    (data.folder / "shop.db-wal").touch()
    result = shop.resume(policy=data.policy)
    assert type(result.error) is sandcell.RunError and "'data/shop.db-wal' is new" in result.text
    assert shop.log == []


def test_a_mount_too_large_to_list_holds_up_only_a_script_with_such_a_library(shop, data):
    for number in range(10_000):
        os.link(data.folder / "a", data.folder / str(number))
    assert "too many files" in shop.pause(f"{SQLITE}\nrefund(1)", policy=data.policy).text
    shop.pause(f"{SMALL}\nrefund(1)", policy=data.policy)
    for number in range(50):
        (data.folder / f"new{number}").touch()
    assert shop.resume(policy=data.policy).value == "paid 1"
