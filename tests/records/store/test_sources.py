"""Where a file came from: a run's sources, its Python and its check, and `sandcell runs trace`."""

import contextlib
import functools
import hashlib
import json
import os
import platform
import sqlite3
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import docx
import pytest

import sandcell
from sandcell import Policy, Pool, Store, UsageError
from sandcell.documents import Document
from tests.support.servers import serving
from tests.support.stores import query

pytestmark = pytest.mark.one_mode

COPY = "open('out/report.csv', 'w').write(open('data/a.csv').read())"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def path(location):
    return location


@pytest.fixture
def store(path):
    return Store(path)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.csv").write_bytes(b"1,2")
    return tmp_path / "data"


@pytest.fixture
def recording(isolation, store):
    with Pool(isolation=isolation, store=store) as pool:
        yield pool


@pytest.fixture
def session(recording, data):
    with recording.session(policy=Policy(mounts={"data": data})) as session:
        yield session


def sources(store, result):
    return [(it.name, it.size, it.sha256) for it in store.run(result.id).sources]


def entry(name, content):
    return name, len(content), sha256(content)


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.one_isolation
def test_a_run_records_what_it_could_read_and_its_python(recording, store, data, tmp_path):
    (data / "week 1").mkdir()
    (data / "week 1" / "é.csv").write_bytes(b"")
    (tmp_path / "rates.csv").write_bytes(b"EUR")
    docx.Document().save(terms := tmp_path / "terms.docx")
    policy = Policy(mounts={"data": data, "rates.csv": tmp_path / "rates.csv"})
    with recording.session(policy=policy, documents={"terms": Document(terms)}) as session:
        session.run(COPY)
        # A script cannot forge what is recorded.
        session.run("import sys; sys.version = '2.7'; sys.path.clear()")
        result = session.run("1 / 0", raise_on_error=False)
    assert sources(store, result) == [
        entry("data/a.csv", b"1,2"),
        entry("data/week 1/é.csv", b""),
        entry("rates.csv", b"EUR"),
        entry("out/report.csv", b"1,2"),
        entry("terms", terms.read_bytes()),
    ]
    run = store.run(result.id)
    assert (run.python, run.source_notes, run.verifier) == (platform.python_version(), (), None)
    names = ["pandas", "python-docx", "typing-extensions"]
    assert [run.packages[it] for it in names] == [version(it) for it in names]


def test_runs_go_on_if_a_server_has_no_room_to_tell_its_versions(store):
    with (
        serving("--max-sessions=1") as server,
        Pool(url=server.url, store=store) as pool,
        pool.session() as session,
    ):
        run = store.run(session.run("6 * 7").id)
    assert (run.value, run.python, run.packages) == (42, None, {})


def test_each_run_has_the_version_that_it_saw(session, store, data):
    results, before = [], os.stat(data / "a.csv")
    for number in range(10, 40):
        (data / "a.csv").write_text(f"{number},")
        os.utime(data / "a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
        results.append(session.run("open('data/a.csv', 'rb').read()"))
    for result in results:
        assert sources(store, result) == [entry("data/a.csv", result.value)]


def test_a_file_that_changes_during_a_run_is_not_passed_off_as_one_version(session, store, data):
    def export():
        # Files are dated by a clock that may be a hundredth of a second behind.
        time.sleep(0.02)
        (data / "a.csv").write_bytes(b"3,4,5")
        (data / "b.csv").write_bytes(b"6")

    result = session.run("export()", tools=[export])
    found = sources(store, result)
    assert {entry("data/a.csv", b"3,4,5"), entry("data/b.csv", b"6")} < set(found)
    assert "Changed during the run" in store.run(result.id).source_notes[-1]


@pytest.mark.local
def test_the_host_reads_no_pipe_and_nothing_outside_a_mount(recording, store, data, tmp_path):
    (tmp_path / "secret.txt").write_text("hidden")
    (data / "file").symlink_to(tmp_path / "secret.txt")
    (data / "folder").symlink_to(tmp_path)
    os.mkfifo(data / "pipe")
    with recording.session(policy=Policy(mounts={"data": data})) as session:
        assert sources(store, session.run("1")) == [entry("data/a.csv", b"1,2")]


def test_a_link_within_its_mount_is_listed_as_what_it_led_to(session, store, data, tmp_path):
    (data / "w41").mkdir()
    (data / "w41" / "b.csv").write_bytes(b"3,4")
    for name, target in [("latest.csv", "a.csv"), ("week", "w41"), ("up", "."), ("gone", "no")]:
        (data / name).symlink_to(target)
    (data / "w41" / "outside").symlink_to(tmp_path)
    plain = [entry("data/w41/b.csv", b"3,4"), entry("data/week/b.csv", b"3,4")]
    first = session.run("open('data/latest.csv').read()")
    (data / "latest.csv").unlink()
    (data / "latest.csv").symlink_to("week/b.csv")
    second = session.run("open('data/latest.csv').read()")
    for result in (first, second):
        read = entry("data/latest.csv", result.value.encode())
        assert sources(store, result) == [entry("data/a.csv", b"1,2"), read, *plain]
    assert (first.value, second.value) == ("1,2", "3,4")
    (note,) = store.run(second.id).source_notes
    assert note.endswith(": data/gone, data/up, data/w41/outside, data/week/outside.")


def test_a_store_inside_a_mount_is_no_source(recording, store, data, tmp_path):
    with recording.session(policy=Policy(mounts={"all": tmp_path})) as session:
        assert sources(store, session.run("1")) == [entry("all/data/a.csv", b"1,2")]


def test_large_files_are_hashed_once_and_within_the_bound(isolation, path, new_location, data):
    sparse(data / "huge.bin", 1 << 30)
    sparse(data / "large.bin", 32 << 20)
    policy, read = Policy(mounts={"data": data}), []
    # A file that is only just written may change again unseen, so its hash is not kept.
    for location in (new_location(), path, path):
        store, before = Store(location), bytes_read()
        with Pool(isolation=isolation, store=store) as pool, pool.session(policy=policy) as session:
            results = [session.run("1") for _ in range(3)]
        read.append((bytes_read() - before) // (32 << 20))
    assert read[1:] == [1, 0]
    for result in results:
        assert sources(store, result) == [
            entry("data/a.csv", b"1,2"),
            ("data/huge.bin", 1 << 30, None),
            entry("data/large.bin", bytes(32 << 20)),
        ]
        notes = store.run(result.id).source_notes
        assert notes == ("Not hashed, since the hashes cover at most 1 GiB: data/huge.bin.",)


def test_a_list_that_is_cut_says_so_and_is_stored_once(recording, store, path, data):
    (data / "logs").mkdir()
    for number in range(10_050):
        os.link(data / "a.csv", data / "logs" / str(number))
    with recording.session(policy=Policy(mounts={"data": data})) as session:
        runs = [store.run(it.id) for it in [session.run("1") for _ in range(5)]]
    assert {(len(it.sources), it.sources[0].name) for it in runs} == {(9_998, "data/a.csv")}
    (note,) = runs[-1].source_notes
    assert note.startswith("The list stops at 10,000") and "data/logs/" in note

    def manifests():
        return query(path, "SELECT count(*) FROM manifests")[0][0]

    store.prune(keep=1)
    assert manifests() == 3 and store.run(runs[-1].id) == runs[-1]
    store.prune(keep=0)
    assert manifests() == 0


def balanced(result, tolerance=0):
    return True


class Books:
    def __call__(self, result):
        return True

    async def verify(self, result):
        return True


@pytest.mark.parametrize(
    ("check", "name"),
    [
        (balanced, "balanced"),
        (functools.partial(balanced, tolerance=1), "balanced"),
        (Books(), "Books"),
        (Books().verify, "Books.verify"),
    ],
)
def test_a_run_records_the_check_that_accepted_it(session, store, check, name):
    verifier = store.run(session.run(COPY, verify=check).id).verifier
    assert verifier.name == f"test_sources.py:{name}"
    assert verifier.sha256 == sha256(Path(__file__).read_bytes())
    assert store.run(session.run(COPY).id).verifier is None


async def test_a_code_tool_records_a_check_only_if_it_was_asked(store):
    async with (
        sandcell.AsyncPool(store=store) as pool,
        sandcell.AsyncCodeTool(pool, verify=bool) as tool,
    ):
        results = [await tool.call(it) for it in ("1", "open('out/a', 'w').close()")]
    unasked, asked = (store.run(it.id).verifier for it in results)
    assert (unasked, asked.name, asked.sha256) == (None, "bool", None)


@pytest.mark.one_isolation
def test_a_check_sees_what_earlier_runs_left(pool):
    seen = {}

    def check(result):
        seen.update({name: it.read_text() for name, it in result.earlier_files.items()})
        assert list(result.files) == ["changed"]

    write = "for name in {}: open('out/' + name, 'w').write({!r})"
    with pool.session() as session:
        session.run(write.format(["kept", "changed", "removed"], "old"))
        session.run(write.format(["refused"], "no"), verify=lambda _: False, raise_on_error=False)
        code = write.format(["changed"], "newer") + "\nimport os; os.remove('out/removed')"
        session.run(code, verify=check)
    assert seen == {"kept": "old"}


@pytest.mark.parametrize(
    ("most", "kept"), [(0, []), (1_000, [1_000]), ("40MiB", [1_000, 1_001, 33 << 20])]
)
def test_the_size_of_the_files_that_are_kept_is_a_setting(path, most, kept):
    store = Store(path, max_file_size=most)
    code = "for n in (1_000, 1_001, 33 << 20): open(f'out/{n}', 'wb').write(bytes(n))"
    with Pool(store=store) as pool, pool.session() as session:
        files = store.run(session.run(code).id).files
    assert [len(it.read_bytes()) for it in files if it.kept] == kept


@pytest.mark.parametrize("most", [-1, "large", "1GiB", None, True])
def test_a_bad_size_is_refused(path, most):
    with pytest.raises(UsageError, match="max_file_size must be"):
        Store(path, max_file_size=most)


@pytest.mark.sqlite
def test_uploads_are_sources_until_their_conversation_is_forgotten(recording, store, path):
    with recording.session(conversation="chat") as session:
        session.add_file("salaries.csv", b"7")
    with recording.session(conversation="chat") as session:
        assert sources(store, session.run("1")) == [entry("uploads/salaries.csv", b"7")]
    store.forget("chat")
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert "salaries" not in "".join(db.iterdump())


def command(folder, *words, store="runs.db"):
    words = [sys.executable, "-m", "sandcell", *words, "--store", store]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True)


def test_trace_goes_from_a_files_bytes_to_all_that_made_it(recording, store, data, tmp_path):
    def post(cents: int): ...

    policy = Policy(mounts={"data": data}, rules={"post": "stage"})
    with recording.session(tools=[post], policy=policy) as session:
        first = session.run("rows = open('data/a.csv').read()")
        (data / "a.csv").write_bytes(b"3,4")
        (data / "\x1b[2J").touch()
        made = session.run("open('out/r.csv', 'w').write(rows); post(5)", verify=balanced)
        session.run("'a later script'")
    made.proposals[0].approve(by="Finance team")
    made.files["r.csv"].save(tmp_path / "renamed.csv")

    def trace(*words):
        return command(tmp_path, "runs", "trace", *words, store=store._path)

    text = trace("renamed.csv").stdout
    for fact in (
        *("out/r.csv", made.id, "test_sources.py:balanced", platform.python_version()),
        *(first.id, "rows = open(", sha256(b"1,2"), sha256(b"3,4"), "Finance team", "applied"),
    ):
        assert fact in text
    assert "later script" not in text and "\x1b" not in text

    found = json.loads(trace("renamed.csv", "--json").stdout)
    assert (found["run"]["id"], [it["id"] for it in found["earlier"]]) == (made.id, [first.id])
    source = {"name": "data/a.csv", "size": 3, "sha256": sha256(b"1,2")}
    assert found["earlier"][0]["sources"] == [source]
    assert [it["action"] for it in found["audit"]] == ["staged", "approved", "applied"]

    (tmp_path / "renamed.csv").write_text("1,2 ")
    for name, words in (("renamed.csv", "has been changed"), ("gone.csv", "cannot read gone.csv")):
        failed = trace(name)
        assert failed.returncode == 2 and words in failed.stderr


def test_the_command_records_sources_and_the_users_own_check(data, tmp_path):
    (tmp_path / "checks.py").write_text("def accept(result): ...")
    sparse(data / "large.bin", 16 << 20)
    flags = ["--mount=data=data", "--verify=checks.py:accept", "--out=made", "--max-file-size=2"]
    assert command(tmp_path, "run", "-c", COPY, *flags).returncode == 0
    run = json.loads(command(tmp_path, "runs", "trace", "made/report.csv", "--json").stdout)["run"]
    assert [it["sha256"] for it in run["sources"]] == [sha256(b"1,2"), sha256(bytes(16 << 20))]
    assert (run["verifier"]["name"], run["files"][0]["kept"]) == ("checks.py:accept", False)
