"""Mounts, which are copies in the server's cache."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import sandcell
from sandcell import Policy
from tests.support.hosts import eventually
from tests.support.servers import serving
from tests.support.skills import skill

from .proxy import Proxy
from .reading import is_denied
from .wire import sha256

MIB = 1 << 20
SIZES = "import os\n{name: len(open(f'data/{name}', 'rb').read()) for name in os.listdir('data')}"


def run(pool, path, code=SIZES):
    with pool.session(policy=Policy(mounts={"data": path})) as session:
        return session.run(code).value


def fill(folder, **sizes):
    folder.mkdir(exist_ok=True)
    for name, size in sizes.items():
        (folder / name).write_bytes(os.urandom(size))
    return folder


@pytest.fixture
def sent(server):
    """How many bytes of mounted files have come since this was last asked."""

    def sent():
        counts.append(server.metric("uploaded_bytes_total"))
        return counts[-1] - counts[-2]

    counts = [server.metric("uploaded_bytes_total")]
    return sent


def test_only_bytes_that_the_server_lacks_are_sent(server, key, remote, sent, tmp_path):
    fill(tmp_path, large=20 * MIB, small=10, empty=0)
    (tmp_path / "twin").write_bytes((tmp_path / "large").read_bytes())
    with ThreadPoolExecutor() as threads:
        seen = list(threads.map(run, [remote] * 4, [tmp_path] * 4))
    assert seen == [{"large": 20 * MIB, "twin": 20 * MIB, "small": 10, "empty": 0}] * 4
    assert sent() == 20 * MIB + 10

    with server.pool(api_key=key) as another_client:
        assert (run(another_client, tmp_path), sent()) == (seen[0], 0)
    fill(tmp_path, small=7)
    (tmp_path / "large").rename(tmp_path / "renamed")
    os.utime(tmp_path / "twin", (5, 5))
    assert run(remote, tmp_path) == {"renamed": 20 * MIB, "twin": 20 * MIB, "small": 7, "empty": 0}
    assert sent() == 7
    assert run(remote, tmp_path / "twin", "import os; os.stat('data').st_mtime") == 5
    assert sent() == 0


def test_a_change_that_keeps_the_size_and_the_time_is_noticed(remote, tmp_path):
    file = tmp_path / "file"
    for text in "old", "new":
        file.write_text(text)
        os.utime(file, (5, 5))
        assert eventually(lambda: os.stat(file).st_ctime < time.time() - 2.1)
        assert run(remote, file, "open('data').read()") == text


def test_a_file_that_is_deleted_before_it_is_sent_is_left_out(server, key, tmp_path):
    fill(tmp_path, stays=1, goes=2)
    with Proxy(server.port) as proxy, sandcell.Pool(url=proxy.url, api_key=key) as pool:
        # A client lists its mounts before it connects.
        proxy.on_connect = lambda: (tmp_path / "goes").unlink(missing_ok=True)
        assert run(pool, tmp_path) == {"stays": 1}


@pytest.mark.parametrize("later", ["as long", "short"])
def test_a_session_outlives_a_file_that_changes_while_it_is_sent(server, key, tmp_path, later):
    (file := tmp_path / "file").write_text("first")
    with (
        Proxy(server.port) as proxy,
        sandcell.Pool(url=proxy.url, api_key=key) as pool,
        pool.session(policy=Policy(mounts={"data": tmp_path})) as session,
    ):
        session.run("kept = 7")
        file.write_text(os.urandom(4).hex()[:7])

        def change_once():
            proxy.on_chunk = lambda: None
            file.write_text(later)

        # A client lists a mount before it offers it.
        proxy.on_chunk = change_once
        assert session.run("kept, open('data/file').read()").value == (7, later)


def test_a_session_outlives_a_file_that_can_no_longer_be_read(server, key, tmp_path):
    file = fill(tmp_path, file=1) / "file"
    with (
        Proxy(server.port) as proxy,
        sandcell.Pool(url=proxy.url, api_key=key) as pool,
        pool.session(policy=Policy(mounts={"data": tmp_path})) as session,
    ):
        session.run("kept = 7")
        fill(tmp_path, file=20)

        def make_it_a_loop():
            proxy.on_chunk = lambda: None
            file.unlink()
            file.symlink_to("file")

        proxy.on_chunk = make_it_a_loop
        assert session.run("import os; kept, os.listdir('data')").value == (7, [])


def test_a_session_outlives_a_cache_that_cannot_be_written(tmp_path):
    data, cache = fill(tmp_path / "data", a=1), tmp_path / "cache"
    with (
        serving("--cache", cache) as server,
        server.pool() as pool,
        pool.session(policy=Policy(mounts={"data": data})) as session,
    ):
        session.run("kept = 7")
        cache.rename(tmp_path / "away")
        fill(data, b=MIB)
        result = session.run("kept")
        assert result.value == 7 and "could not follow: the server says" in result.text
        (tmp_path / "away").rename(cache)
        assert session.run(SIZES).value == {"a": 1, "b": MIB}


def test_a_server_of_the_first_version_is_sent_neither_changes_nor_skills(server, key, tmp_path):
    with Proxy(server.port) as proxy:
        proxy.alter = lambda chunk: chunk.replace(b"sandcell-newest-protocol", b"unknown")
        with sandcell.Pool(url=proxy.url, api_key=key) as pool:
            with pool.session(policy=Policy(mounts={"data": fill(tmp_path, a=1)})) as session:
                fill(tmp_path, b=2)
                result = session.run(SIZES)
                assert result.value == {"a": 1} and "the server is too old" in result.text
            with pytest.raises(sandcell.ServerError, match="too old to take skills; upgrade it"):
                sandcell.CodeTool(pool, skills=[skill(tmp_path / "tax")]).call("1")


def test_a_server_of_the_first_version_is_not_asked_for_a_snapshot(server, key):
    with Proxy(server.port) as proxy:
        proxy.alter = lambda chunk: chunk.replace(b"sandcell-newest-protocol", b"unknown")
        with sandcell.Pool(url=proxy.url, api_key=key) as pool, pool.session() as session:
            session.run("kept = 7")
            with pytest.raises(sandcell.ServerError, match="too old for conversations, snapshots"):
                session.snapshot()
            assert session.run("kept").value == 7


def test_a_tree_arrives_as_it_is_but_for_what_leads_out(remote, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "a/empty").mkdir(parents=True)
    (root / os.fsdecode(b"a/\xff b")).write_text("odd")
    (root / "tool").write_text("run me")
    (root / "tool").chmod(0o700)
    (tmp_path / "private").write_text("private")
    (root / "a/up").symlink_to("../tool")
    (root / "a/whole").symlink_to(root)
    (root / "out").symlink_to(tmp_path / "private")
    (root / "dangling").symlink_to("nowhere")
    os.mkfifo(root / "pipe")
    code = """import os
sorted(os.listdir('data')), sorted(os.listdir(b'data/a')), open('data/a/whole/a/up').read(), \\
    os.stat('data/tool').st_mode & 0o100"""
    names = [b"empty", b"up", b"whole", b"\xff b"]
    assert run(remote, root, code) == (["a", "tool"], names, "run me", 0o100)


def test_a_key_can_neither_read_nor_detect_anothers_files(server, new_key, remote, sent, tmp_path):
    fill(tmp_path, file=1000)
    with remote.session(policy=Policy(mounts={"data": tmp_path})) as owner:
        path = owner.run("import os; os.readlink('data')").value
        assert os.listdir(path) == ["file"]
        assert not is_denied(owner, f"{path}/file")
        with server.pool(api_key=new_key()) as other:
            session = other.session(policy=Policy(mounts={"data": tmp_path}))
            assert is_denied(session, f"{path}/file") and is_denied(session, f"{path}/../..")
    assert sent() == 2000


def test_a_cell_cannot_change_the_cached_copy(remote, tmp_path):
    fill(tmp_path, file=5)
    for change in "open(p, 'a')", "os.truncate(p, 0)", "os.chmod(p, 0)", "os.link(p, 'out/x')":
        with pytest.raises(sandcell.ScriptError, match=r"PermissionError|OSError"):
            run(remote, tmp_path, f"import os\np = 'data/file'\n{change}")
    assert run(remote, tmp_path) == {"file": 5}


def test_a_revoked_keys_files_are_removed(server, home, tmp_path):
    keys = sandcell._native.KeyFile(str(home.keys))
    with server.pool(api_key=keys.create("brief", 1, [])) as pool:
        path = run(pool, fill(tmp_path, file=5), "import os; os.readlink('data')")
    assert os.path.exists(path)
    keys.revoke("brief")
    assert eventually(lambda: not os.path.exists(path))


def test_the_cache_keeps_to_its_size_and_to_what_is_in_use(tmp_path):
    def on_disk():
        files = [path.stat() for path in (tmp_path / "cache").rglob("*") if path.is_file()]
        return sum({it.st_ino: it.st_size for it in files}.values())

    a, b, c = (fill(tmp_path / name, file=4 * MIB) for name in "abc")
    with (
        serving("--cache-size=10MiB", "--cache", tmp_path / "cache") as server,
        server.pool() as pool,
        ThreadPoolExecutor() as threads,
    ):
        with pytest.raises(sandcell.PolicyError, match=r'"data" takes \d+ bytes.*--cache-size'):
            run(pool, fill(tmp_path / "huge", file=11 * MIB))

        # The server keeps paths in memory, so long ones count.
        (deep := tmp_path.joinpath("deep", *["d" * 200] * 10)).mkdir(parents=True)
        fill(deep, **{f"empty{n}": 0 for n in range(100)})
        with pytest.raises(sandcell.PolicyError, match="--cache-size"):
            run(pool, tmp_path / "deep", "1")

        first, second = (pool.session(policy=Policy(mounts={"data": it})) for it in (a, b))
        third = threads.submit(run, pool, c)
        assert eventually(lambda: "cache is full" in server.log_text())
        second.close()
        assert third.result(60) == first.run(SIZES).value == {"file": 4 * MIB}
        assert on_disk() == 8 * MIB
        first.close()

        # Though two versions of it count for more than the cache holds, it is not sent again.
        run(pool, large := fill(tmp_path / "large", file=9 * MIB))
        before = server.metric("uploaded_bytes_total")
        run(pool, fill(large, note=3))
        assert server.metric("uploaded_bytes_total") == before + 3
        assert on_disk() == 9 * MIB + 3


def test_files_that_a_run_wrote_stream_back(remote):
    code = """import hashlib, os
data = os.urandom(50_000_001)
open('out/large', 'wb').write(data)
hashlib.sha256(data).digest()"""
    result = remote.session().run(code)
    assert sha256(result.files["large"].read_bytes()) == result.value


def test_a_server_without_namespaces_follows_a_mounts_changes(tmp_path):
    with (
        serving("--isolation=landlock") as server,
        server.pool() as pool,
        pool.session(policy=Policy(mounts={"data": fill(tmp_path, a=1)})) as session,
    ):
        session.run("kept = 7")
        fill(tmp_path, b=2)
        assert session.run(SIZES).value == {"a": 1, "b": 2}
        (tmp_path / "a").unlink()
        fill(tmp_path, b=3)
        assert (session.run(SIZES).value, session.run("kept").value) == ({"b": 3}, 7)
