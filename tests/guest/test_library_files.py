"""Libraries open data files in a read-only mount, with no special options."""

import shutil
import sqlite3
from contextlib import closing

import duckdb
import numpy
import pandas
import pytest

import sandcell

pytestmark = pytest.mark.local


def logged_database(path):
    """An open database whose one row is still in its write-ahead log."""
    database = sqlite3.connect(path)
    database.executescript("pragma journal_mode=wal; create table t(n); insert into t values (7)")
    return closing(database)


def contents(folder):
    return {it.name: it.read_bytes() for it in folder.iterdir()}


@pytest.mark.parametrize("state", ["closed", "open", "copied with its log"])
def test_an_sqlite_database_with_a_log(limited, tmp_path, state):
    (data := tmp_path / "data").mkdir()
    with logged_database(tmp_path / "a #1?.db") as original:
        if state == "closed":
            original.close()
        for file in tmp_path.glob("*.db*"):
            if not file.name.endswith("-shm"):
                shutil.copy(file, data)
        session = limited(mounts={"data": tmp_path if state == "open" else data})
        before = contents(data)
        script = """
import pathlib, sqlite3
path = pathlib.Path("data/a #1?.db")
uri = path.absolute().as_uri() + "?mode=ro"
databases = [sqlite3.connect(path), sqlite3.connect(str(path)), sqlite3.connect(uri, uri=True)]
[it.execute("select n from t").fetchall() for it in databases]
"""
        assert session.run(script).value == [[(7,)]] * 3
        assert session.run("databases[0].execute('create temp table u(n)'); 1").value == 1
        with pytest.raises(sandcell.ScriptError, match="readonly database"):
            session.run("databases[0].execute('delete from t')")
        assert contents(data) == before


def test_a_script_may_still_write_to_its_own_databases(session):
    script = """
import duckdb, sqlite3
for library in (sqlite3, duckdb):
    for name in ("a", "b"):
        database = library.connect(library.__name__ + ".db")
        if library is sqlite3:
            database.execute("pragma journal_mode=wal")
        database.execute(f"create table {name}(n int)")
        database.close()
"""
    assert session.run(script).error is None


def test_duckdb_parquet_and_memory_maps(limited, tmp_path):
    table = pandas.DataFrame({"n": [7]})
    table.to_parquet(tmp_path / "t.parquet")
    table.to_feather(tmp_path / "t.arrow")
    numpy.save(tmp_path / "t.npy", table.n)
    (tmp_path / "t.bin").write_bytes(b"\7")
    with duckdb.connect(tmp_path / "t.duckdb") as database:
        database.sql("create table t as select 7 as n")
    script = """
import duckdb, numpy, pandas, polars, pyarrow.parquet
[
    duckdb.connect("data/t.duckdb").sql("from t").fetchall()[0][0],
    duckdb.connect(database="data/t.duckdb", read_only=True).sql("from t").fetchall()[0][0],
    duckdb.sql("from 'data/*.parquet'").fetchall()[0][0],
    pandas.read_parquet("data/t.parquet").n[0],
    pyarrow.parquet.read_table("data/t.parquet", memory_map=True)["n"][0].as_py(),
    polars.scan_ipc("data/t.arrow").collect().item(),
    numpy.load("data/t.npy", mmap_mode="r")[0],
    numpy.memmap("data/t.bin", mode="r")[0],
]
"""
    assert limited(mounts={"data": tmp_path}).run(script).text == f"Value:\n{[7] * 8}"


def test_a_geopackage_with_and_without_a_log(limited, tmp_path):
    import geopandas

    places = geopandas.GeoDataFrame(
        {"n": [7]}, geometry=geopandas.points_from_xy([0], [0]), crs=4326
    )
    for name in ("plain", "logged"):
        places.to_file(tmp_path / f"{name}.gpkg")
    with closing(sqlite3.connect(tmp_path / "logged.gpkg")) as database:
        database.execute("pragma journal_mode=wal")
    script = "import geopandas; [geopandas.read_file(f'data/{it}.gpkg').n[0] for it in names]"
    result = limited(mounts={"data": tmp_path}).run(script, inputs={"names": ["plain", "logged"]})
    assert result.value == [7, 7]


def test_nltk_finds_mounted_data_and_explains_what_is_missing(limited, tmp_path):
    (tmp_path / "corpora/stopwords").mkdir(parents=True)
    (tmp_path / "corpora/stopwords/english").write_text("a\nthe\n")
    session = limited(mounts={"nltk_data": tmp_path})
    assert session.run("import nltk; nltk.corpus.stopwords.words('english')").value == ["a", "the"]

    text = session.run("nltk.word_tokenize('A b.')", raise_on_error=False).text
    assert "mount the data as nltk_data" in text


def test_attaching_a_mounted_database_is_explained(limited, tmp_path):
    duckdb.connect(tmp_path / "t.duckdb").close()
    logged_database(tmp_path / "t.db").thing.close()
    session = limited(mounts={"data": tmp_path})
    script = "import duckdb; duckdb.sql(\"attach 'data/t.duckdb' {}\")"
    text = session.run(script.format(""), raise_on_error=False).text
    assert "write ATTACH '...' (READ_ONLY)" in text
    assert "relative path" not in text
    assert session.run(script.format("(READ_ONLY)")).error is None

    script = "import sqlite3; sqlite3.connect('').execute(\"attach 'data/t.db' as t\")"
    assert "attach a copy" in session.run(script, raise_on_error=False).text


def test_a_database_that_is_mounted_without_its_log_is_said_to_be(limited, tmp_path):
    script = "import sqlite3; sqlite3.connect({!r}).execute('select n from t').fetchall()"
    with logged_database(tmp_path / "a.db") as original:
        original.executescript("pragma wal_checkpoint; insert into t values (8)")
        result = limited(mounts={"shop": tmp_path / "a.db"}).run(script.format("shop"))
        assert result.value == [(7,)]
        assert "'shop' is mounted without its write-ahead log" in result.text

        result = limited(mounts={"data": tmp_path}).run(script.format("data/a.db"))
        assert (result.value, "log" in result.text) == ([(7,), (8,)], False)
