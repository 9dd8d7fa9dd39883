"""Libraries that open files in native code follow /data, /out and /tmp in both modes."""

import sqlite3
from contextlib import closing

import pytest

from sandcell import Policy

pytestmark = pytest.mark.local

JOBS = {
    "sqlite3": """
import pathlib, sqlite3
copy = sqlite3.connect(pathlib.Path("/tmp/copy.db"))
sqlite3.connect("/data/shop.db").backup(copy)
names = "file:/tmp/copy.db?mode=ro", "file:///data/shop.db"
[sqlite3.connect(it, uri=True).execute("select n from sales").fetchone()[0] for it in names]
""",
    "pyarrow": """
import pyarrow.csv, pyarrow.dataset as ds, pyarrow.feather as feather, pyarrow.parquet as pq
pq.write_table(pyarrow.csv.read_csv("/data/sales.csv"), where="/tmp/a.parquet")
ds.write_dataset(pq.ParquetFile("/tmp/a.parquet").read(), "/tmp/parts", format="parquet")
feather.write_feather(ds.dataset("/tmp/parts").to_table(), "/out/a.feather")
tables = feather.read_table("/out/a.feather"), pq.read_table(["/tmp/a.parquet"])
[it["n"][0].as_py() for it in tables]
""",
    "polars": """
import multiprocessing, polars as pl
pl.scan_csv("/data/*.csv").collect().write_parquet("/tmp/a.parquet")
pl.scan_parquet(source="/tmp/a.parquet").sink_csv("/out/a.csv")
[it["n"][0] for it in multiprocessing.Pool().map(pl.read_csv, ["/out/a.csv", b"n\\n7"])]
""",
    "duckdb": """
import duckdb
duckdb.connect("/tmp/a.duckdb").execute("create table t as select 7").close()
tables = duckdb.read_csv("/data/sales.csv"), duckdb.connect("/tmp/a.duckdb").table("t")
[it.fetchall()[0][0] for it in tables]
""",
    "duckdb's SQL and methods": """
import duckdb, pandas
def count(database):
    local = pandas.DataFrame({"path": ["/data/sales.csv"]})
    return database.execute('''
        select n from local, read_csv (['/tmp/a.csv']) -- it's from '/data'
        where path = '/data/sales.csv' and path is not distinct from '/data/sales.csv'
        and length($$ from '/data'$$) = 13
    ''').fetchone()[0]
database = duckdb.connect()
database.read_csv("/data/sales.csv").write_parquet("/out/a.parquet")
duckdb.sql("ATTACH '/tmp/b.duckdb'; COPY (FROM '/out/*.parquet') TO '/tmp/a.csv'")
whole = duckdb.sql("from '/data/sales.csv'").df()
[count(database), duckdb.execute(query="from whole").fetchone()[0]]
""",
    "rarer formats": """
import polars, pyarrow, pyarrow.ipc as ipc, pyarrow.orc as orc, scipy.io
orc.write_table(pyarrow.table({"n": [7]}), "/out/a.orc")
with ipc.new_file("/tmp/a.arrow", (table := orc.read_table("/out/a.orc")).schema) as file:
    file.write(table)
assert list(polars.read_ipc_schema("/tmp/a.arrow")) == ["n"]
scipy.io.mmwrite("/out/a.mtx", [[7]])
[ipc.open_file("/tmp/a.arrow").read_all()["n"][0].as_py(), scipy.io.mmread("/out/a.mtx")[0, 0]]
""",
    "lxml's trees": """
from lxml import etree
etree.ElementTree(etree.XML("<a>7</a>")).write("/out/a.xml", encoding="utf-8")
[int(etree.ElementTree().parse("/out/a.xml").text), int(etree.parse("out/a.xml").getroot().text)]
""",
    "geopandas and lxml": """
import geopandas, lxml.etree, shapely
geopandas.GeoDataFrame({"n": [7]}, geometry=[shapely.Point(1, 0)], crs=4326).to_file("/out/a.gpkg")
print("<a>7</a>", file=open("/tmp/a.xml", "w"), flush=True)
[geopandas.read_file("/out/a.gpkg").n[0], int(lxml.etree.parse("/tmp/a.xml").getroot().text)]
""",
    "cv2": """
import cv2, numpy
video = cv2.VideoWriter("/tmp/a.avi", cv2.VideoWriter.fourcc(*"MJPG"), 7, (32, 32))
for _ in range(7):
    video.write(numpy.zeros((32, 32, 3), "uint8"))
video.release()
assert isinstance(video, cv2.VideoWriter)
[cv2.VideoCapture("/tmp/a.avi").get(it) for it in (cv2.CAP_PROP_FPS, cv2.CAP_PROP_FRAME_COUNT)]
""",
}


@pytest.mark.parametrize("library", JOBS)
def test_absolute_paths_work(pool, tmp_path, library):
    (tmp_path / "sales.csv").write_text("n\n7\n")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("create table sales as select 7 as n")
    with pool.session(policy=Policy(mounts={"data": tmp_path})) as session:
        assert session.run(JOBS[library]).value == [7, 7]


@pytest.mark.one_mode
@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("import cv2; cv2.waitKey(1)", "no windows"),
        ("from PIL import ImageFont; ImageFont.truetype('missing.ttf', 9)", "load_default"),
        ("from PIL import Image; Image.new('L', (1, 1)).save('a.mp4')", "as a .gif"),
        ("import altair; altair.Chart().mark_bar().save('a.png')", "out/chart.html"),
    ],
)
def test_what_needs_a_missing_program_or_font_is_explained(session, script, advice):
    assert advice in session.run(script, raise_on_error=False).text
