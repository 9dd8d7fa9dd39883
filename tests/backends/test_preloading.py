"""`preload="auto"`, upgrades of a preloaded package, and matplotlib's list of fonts."""

import json
import os
import subprocess
import sys

import pytest

import sandcell
from tests.support.hosts import descendants, eventually
from tests.support.servers import serving

pytestmark = pytest.mark.local

LOADED = (
    "import sys; [it for it in ('numpy', 'pandas', 'matplotlib', 'other') if it in sys.modules]"
)


@pytest.fixture
def packages(tmp_path):
    """The folder of packages of an empty environment."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (folder,) = tmp_path.glob("env/lib/*/site-packages")
    return folder


def pool_over(packages, **options):
    return sandcell.Pool(python=packages.parents[2] / "bin/python", **options)


def value(pool, code):
    with pool.session() as session:
        return session.run(code).value


def keepers():
    """Their ids. Those of earlier tests' pools may end at any time."""
    return {pid for pid, name in descendants(os.getpid()).items() if name == "sandcell-keeper"}


def test_scripts_run_while_the_libraries_load_and_later_ones_find_them_loaded(
    isolation, packages, tmp_path
):
    go = tmp_path / "go"
    waiting = f"import os, time\nwhile not os.path.exists({str(go)!r}): time.sleep(0.01)"
    (packages / "pandas.py").write_text(waiting)
    (packages / "other.py").write_text("")
    before = keepers()
    with pool_over(packages, preload="auto", isolation=isolation) as pool:
        early, unused = pool.session(), pool.session()
        assert early.run(f"import other; x = 1; {LOADED}").value == ["other"]
        go.touch()
        assert eventually(lambda: value(pool, LOADED) == ["pandas"])
        assert unused.run(LOADED).value == ["pandas"]
        assert early.run("x").value == 1
        early.close()
        assert eventually(lambda: len(keepers() - before) == 1)
    assert keepers() <= before


@pytest.mark.one_mode
def test_a_library_that_cannot_be_preloaded_leaves_its_error_to_the_script(isolation, packages):
    (packages / "pandas.py").write_text("raise RuntimeError('broken')")
    before = keepers()
    with pool_over(packages, preload="auto", isolation=isolation) as pool:
        assert eventually(lambda: value(pool, "1") and len(keepers() - before) == 1)
        with pytest.raises(sandcell.ScriptError, match="broken"):
            value(pool, "import pandas")


def test_a_server_takes_auto_and_a_client_that_asks_for_it_takes_any_server():
    with serving("--preload=auto") as server, server.pool() as pool:
        assert eventually(lambda: value(pool, LOADED) == ["numpy", "pandas", "matplotlib"], 100)
    with serving() as server, sandcell.Pool(url=server.url, preload="auto") as pool:
        assert value(pool, LOADED) == []


@pytest.mark.parametrize("preload", [["pandas"], "auto"])
@pytest.mark.one_mode
def test_after_an_upgrade_new_sessions_have_one_version(isolation, packages, preload):
    def install(version):
        for name in ("__init__", "late"):
            (packages / "pandas" / f"{name}.py").write_text(f"version = {version}")

    (packages / "pandas").mkdir()
    install(1)
    with pool_over(packages, preload=preload, isolation=isolation) as pool:
        assert eventually(lambda: value(pool, LOADED))
        old, unused = pool.session(), pool.session()
        old.run("import pandas")
        install(20)
        versions = "import pandas.late; pandas.version, pandas.late.version"
        assert {unused.run(versions).value, *(value(pool, versions) for _ in range(8))} == {
            (20, 20)
        }
        assert old.run("pandas.version").value == 1


@pytest.mark.one_mode
def test_the_list_of_fonts_outlasts_its_pool_and_no_script_can_change_it(
    isolation, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    sandcell.Pool(preload=["matplotlib"], isolation=isolation).close()
    (kept,) = (tmp_path / "sandcell/matplotlib").iterdir()
    marked = json.loads(kept.read_text()) | {"mark": "kept"}
    kept.write_text(json.dumps(marked))
    script = """
import glob, os, matplotlib.font_manager as fonts, matplotlib
for file in glob.glob(matplotlib.get_cachedir() + "/*.json"): open(file, "w").close()
fonts.fontManager.mark, "SANDCELL_CACHE" in os.environ"""
    with sandcell.Pool(isolation=isolation) as pool:
        assert [value(pool, script) for _ in range(2)] == [("kept", False)] * 2
    assert json.loads(kept.read_text()) == marked
