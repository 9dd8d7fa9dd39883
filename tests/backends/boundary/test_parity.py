"""A script that works with namespaces works the same without them."""

import pytest

from .hosts import KINDS

# Each script, and its value.
SCRIPTS = {
    "copy2": (
        """
import os, shutil
copy = os.stat(shutil.copy2("/data/x.csv", "/out"))
copy.st_mode & 0o777, copy.st_mtime == os.stat("/data/x.csv").st_mtime""",
        (0o640, True),
    ),
    "copytree, move and rmtree": (
        """
import os, shutil
shutil.copytree("/data", "/tmp/copy", symlinks=True)
shutil.move("/tmp/copy", "/out/copy")
names = sorted(os.listdir("out/copy"))
shutil.rmtree("/out/copy")
names, os.listdir("/out")""",
        (["link", "sub", "x.csv"], []),
    ),
    "mode and times": (
        """
import os
with open("/out/a", "w") as file:
    os.fchmod(file.fileno(), 0o600)
    os.utime(file.fileno(), (1, 2))
    first = os.stat("out/a")
os.chmod("a", 0o640, dir_fd=os.open("/out", os.O_RDONLY))
os.utime("/out/a", ns=(3, 4))
[(it.st_mode & 0o777, it.st_mtime_ns) for it in (first, os.stat("out/a"))]""",
        [(0o600, 2 * 10**9), (0o640, 4)],
    ),
    "archives": (
        """
import os, shutil
for kind in ("zip", "gztar"):
    shutil.unpack_archive(shutil.make_archive("/out/all", kind, "/data"), f"/tmp/{kind}")
[open(f"/tmp/{kind}/sub/y.txt").read() for kind in ("zip", "gztar")], sorted(os.listdir("out"))""",
        (["y", "y"], ["all.tar.gz", "all.zip"]),
    ),
    "compressed files": (
        """
import bz2, codecs, gzip, lzma, tokenize
for module in (bz2, gzip, lzma, codecs):
    with module.open("/out/f", "wb") as file:
        file.write(b"x")
    assert module.open("/out/f", "rb").read() == b"x"
tokenize.open("/data/sub/y.txt").read()""",
        "y",
    ),
    "glob and walk": (
        """
import glob, os
(
    glob.glob("/data/**/*.txt", recursive=True),
    [folder for folder, *_ in os.walk("/data", topdown=False)],
    [(it.path, it.is_file(), open(it).read()) for it in os.scandir("/data/sub")],
)""",
        (["/data/sub/y.txt"], ["/data/sub", "/data"], [("/data/sub/y.txt", True, "y")]),
    ),
    "exploring the working folder": (
        """
import glob, os
from pathlib import Path
os.symlink("data", "mine")
(
    [sorted(folder for folder, *_ in os.walk(".", topdown=order)) for order in (True, False)],
    [str(it) for it in Path().rglob("y.txt") if "mine" not in it.parts],
    [it.name for it in Path.cwd().rglob("y.txt") if "mine" not in it.parts],
    "data/sub/y.txt" in glob.glob("**", recursive=True),
    [it.path for it in os.scandir() if it.is_symlink()],
)""",
        (
            [[".", "./data", "./data/sub", "./out"]] * 2,
            ["data/sub/y.txt"],
            ["y.txt"],
            True,
            ["./mine"],
        ),
    ),
    "pathlib": (
        """
from pathlib import Path
Path("/out/a/b").mkdir(parents=True)
Path("/out/a/b/c").touch()
Path("/out/a/b/c").rename("/out/d").write_text(Path("/data/link").resolve().read_text())
[str(it.relative_to("/data")) for it in Path("/data").rglob("*.txt")], open("out/d").read()""",
        (["sub/y.txt"], "y"),
    ),
    "writing over and truncating": (
        """
import os
for text in ("a long text", "short"):
    with open("/out/a", "w") as file:
        file.write(text)
seen = [open("out/a").read()]
os.truncate("/out/a", 4)
seen.append(open("out/a").read())
with open("out/a", "r+") as file:
    file.truncate(2)
seen + [open("out/a").read(), open("out/a", "w+").read()]""",
        ["short", "shor", "sh", ""],
    ),
    "moving and linking between folders": (
        """
import os, tempfile
os.makedirs("out/a/b")
open("out/x", "w").write("old")
with tempfile.NamedTemporaryFile("w", delete=False) as file:
    file.write("new")
os.replace(file.name, "/out/x")
os.link("out/x", "out/a/y")
os.rename("out/a/b/", "out/b/")
os.symlink("nowhere", "link")
os.link("link", "out/b/link", follow_symlinks=False)
os.rename("y", "z", src_dir_fd=os.open("out/a", 0), dst_dir_fd=os.open("out/b", 0))
errors = []
for names in [("out/none", "here"), ("out/x", "out/none/x"), ("out/x/", "here"), ("out/a", ".")]:
    try:
        os.rename(*names)
    except OSError as error:
        errors.append(error.errno)
os.path.samefile("out/x", "out/b/z"), open("out/b/z").read(), os.readlink("out/b/link"), errors""",
        (True, "new", "nowhere", [2, 2, 20, 16]),
    ),
    "tempfile": (
        """
import os, tempfile
for where in (None, "/tmp", "/out"):
    with tempfile.TemporaryDirectory(dir=where) as folder, tempfile.TemporaryFile(dir=where):
        with tempfile.NamedTemporaryFile(dir=folder) as file:
            assert os.path.exists(file.name)
os.listdir("/out")""",
        [],
    ),
    "import from a folder": (
        """
import importlib, sys
open("/out/mine.py", "w").write("x = 1")
sys.path.append("/out")
importlib.import_module("mine").x""",
        1,
    ),
}

CSV = "a,b\n1,2\n"
SOME = ("namespaces-ordinary", "landlock-docker-ordinary", "landlock-abi1")
on_some_hosts = pytest.mark.parametrize(
    "host", [name for name in KINDS if name in SOME] or [*KINDS], indirect=True
)


@pytest.fixture
def cell(host):
    folder = host.folder({"x.csv": CSV, "sub/y.txt": "y"})
    (folder / "x.csv").chmod(0o640)
    (folder / "link").symlink_to("sub/y.txt")
    with host.session({"data": folder}, processes=2) as session:
        yield session


@pytest.mark.parametrize("name", SCRIPTS)
def test_pythons_file_functions_follow_absolute_paths(cell, name):
    script, expected = SCRIPTS[name]
    assert cell.value(script) == expected


def test_the_standard_streams_have_their_names(cell):
    result = cell.run("""
import os
for name in ("stdout", "stderr", "null"):
    with open(f"/dev/{name}", "w") as stream:
        stream.write(name)
os.system("echo ! > /dev/stdout")""")
    assert (result.error, result.stdout, result.stderr) == (None, "stdout!\n", "stderr")


@on_some_hosts
def test_pandas_reads_and_writes_absolute_paths(cell):
    result = cell.run(
        "import pandas as pd\nopen('out/y.csv', 'w').write('an older and longer file')\n"
        "pd.read_csv('/data/x.csv').to_csv('/out/y.csv', index=0)"
    )
    assert (result.error, result.files) == (None, {"y.csv": CSV.encode()})
