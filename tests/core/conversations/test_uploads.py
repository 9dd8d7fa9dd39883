import os
import re

import pytest

import sandcell
from sandcell import Policy


def test_an_upload_comes_in_mid_session_and_can_be_replaced(session, tmp_path):
    session.run("x = 1")
    session.add_file("Q3 ü.csv", b"first")
    assert session.run("x, open('uploads/Q3 ü.csv').read()").value == (1, "first")
    (tmp_path / "other").write_bytes(b"second" * 100_000)
    session.add_file("Q3 ü.csv", tmp_path / "other")
    session.add_file("empty", bytearray())
    (tmp_path / "other").write_bytes(b"changed afterwards")
    result = session.run(
        "import glob; open('/uploads/Q3 ü.csv').read(6), sorted(glob.glob('**', recursive=True))"
    )
    assert result.value == ("second", ["out", "uploads", "uploads/Q3 ü.csv", "uploads/empty"])
    assert "replaced uploads/Q3 ü.csv" in result.text


@pytest.mark.parametrize(
    "attempt",
    [
        "open('uploads/a', 'w')",
        "os.chmod('uploads/a', 0o666)",
        "os.truncate('uploads/a', 0)",
        "os.remove('uploads/a')",
        "os.rename('uploads/a', 'out/a')",
        "open('uploads/new', 'w')",
    ],
)
def test_a_script_cannot_change_an_upload(session, attempt):
    session.add_file("a", b"data")
    error = session.run(f"import os; {attempt}", raise_on_error=False).error
    assert error.type_name in ("PermissionError", "OSError")
    assert session.run("open('uploads/a').read(), os.listdir('uploads')").value == ("data", ["a"])


@pytest.mark.parametrize("rollback", [None, "crash"])
def test_uploads_outlast_the_cell(pool, rollback):
    with pool.session(rollback=rollback) as session:
        session.run("1")
        session.add_file("a", b"data")
        session.run("import os; os._exit(1)", raise_on_error=False)
        assert (
            session.run("open('uploads/a').read(), open('/uploads/a').read()").value
            == ("data",) * 2
        )


@pytest.mark.local
def test_no_other_cell_can_read_an_upload_and_it_goes_with_its_cell(pool):
    with pool.session() as owner, pool.session() as other:
        owner.add_file("a", b"data")
        path = owner.run("import os; os.path.realpath('uploads/a')").value
        assert "Error" in other.run(f"open({path!r})", raise_on_error=False).error.type_name
    assert not os.path.exists(path)


def test_a_link_that_a_script_left_does_not_steer_the_upload(session, tmp_path):
    session.run(f"import os; os.symlink({str(tmp_path)!r}, 'uploads')")
    session.add_file("a", b"data")
    assert list(tmp_path.iterdir()) == []
    assert session.run("open('uploads/a').read()").value == "data"


@pytest.mark.one_mode
@pytest.mark.parametrize("name", ["", "..", "../a", "a/b", "a\\b", "a\nb", "a\0", "x" * 256])
def test_a_name_must_be_one_plain_name(session, name):
    with pytest.raises(sandcell.UsageError, match="one plain file name"):
        session.add_file(name, b"")


@pytest.mark.one_mode
def test_other_mistakes_name_their_cause(pool, limited, tmp_path):
    session = limited(disk="1 MiB")
    session.add_file("a", bytes(600_000))
    session.add_file("a", bytes(700_000))
    os.mkfifo(tmp_path / "pipe")
    for content, words in [
        (bytes(600_000), "would pass 1 MiB; raise Limits.disk"),
        (tmp_path / "missing", f"cannot upload {tmp_path}/missing: No such file"),
        (tmp_path / "pipe", "not a regular file"),
        ("region,amount\nNorth,120\n", "pass text.encode()"),
        ("North,120\0" * 10_000, "pass text.encode()"),
        (42, "bytes or the path of a file"),
    ]:
        with pytest.raises(sandcell.UsageError, match=re.escape(words)):
            session.add_file("b", content)
    with (
        pool.session(policy=Policy(mounts={"uploads": tmp_path})) as session,
        pytest.raises(sandcell.PolicyError, match="rename the mount"),
    ):
        session.add_file("a", b"")
