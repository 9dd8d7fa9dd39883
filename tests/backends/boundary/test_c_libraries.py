"""Where a C library cannot follow an absolute path, the error suggests one that works."""

import pytest

USES = [
    ("/out/x.db", "import sqlite3\nsqlite3.connect('').execute('attach ? as t', [{!r}])"),
    ("/out/x.db", "import pathlib, sqlite3\npath = pathlib.Path({!r})\nsqlite3.Connection(path)"),
    ("/data/x.csv", 'import duckdb\nduckdb.execute("from read_csv(?)", [{!r}])'),
    ("/out/y.bin", "import pyarrow\npyarrow.OSFile({!r}, 'w').close()"),
    ("/data/x.csv", "import subprocess\nsubprocess.run(['cat', {!r}], check=True)"),
]


@pytest.mark.parametrize(("path", "script"), USES, ids=[it[1].split()[1] for it in USES])
def test_the_error_suggests_the_relative_path(limited, isolation, tmp_path, path, script):
    (tmp_path / "x.csv").write_text("a,b\n1,2\n")
    session = limited(mounts={"data": tmp_path}, processes=1)

    result = session.run(script.format(path), raise_on_error=False)

    if isolation == "landlock":
        assert f"Use a relative path, such as {path[1:]!r}." in result.text
        result = session.run(script.format(path[1:]), raise_on_error=False)
    assert result.error is None


def test_a_file_that_is_simply_missing_draws_no_such_advice(limited, tmp_path):
    result = limited(mounts={"data": tmp_path}).run("open('/data/no.csv')", raise_on_error=False)
    assert "No such file or directory: '/data/no.csv'" in result.text
    assert "relative" not in result.text


def test_of_several_paths_in_a_line_the_one_that_failed_is_named(limited, isolation, tmp_path):
    (tmp_path / "x.csv").touch()
    script = "import pyarrow\nopen('/out/y', 'w').close(); pyarrow.OSFile('/data/x.csv')"
    text = limited(mounts={"data": tmp_path}).run(script, raise_on_error=False).text
    assert ("such as 'data/x.csv'" in text) == (isolation == "landlock")
