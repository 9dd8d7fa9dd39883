"""A cell with threads cannot fork a checkpoint, so its session goes back by a snapshot."""

import pytest

from sandcell import Policy
from tests.support.machine import unless_gvisor

from .support import turn

THREAD = """
import threading
stop = threading.Event()
threading.Thread(target=stop.wait, daemon=True).start()
"""
LIBRARIES = {
    "parquet": (
        "import pandas; pandas.DataFrame({'a': range(50)}).to_parquet('t'); "
        "pandas.read_parquet('t')"
    ),
    "duckdb": "import duckdb; duckdb.sql('select 1').fetchall()",
    "polars": "import polars; polars.DataFrame({'a': [1]}).sum()",
    "tqdm": "import tqdm\nfor _ in tqdm.tqdm(range(3)): pass",
}


@pytest.mark.one_isolation
@pytest.mark.parametrize("library", LIBRARIES)
def test_rollback_outlasts_libraries_that_start_threads(data_pool, library):
    with data_pool.session(rollback="error") as session:
        session.run(f"x = [1]\n{LIBRARIES[library]}")
        rejected = session.run("x.append(2)", verify=lambda _: False, raise_on_error=False)
        session.run(f"x.append(3)\n{LIBRARIES[library]}")
        crashed = session.run("x.append(4); import os; os._exit(1)", raise_on_error=False)
        assert (rejected.state, crashed.state) == ("rolled_back", "rolled_back")
        assert session.run("x").value == [1, 3]


def test_what_going_back_loses_is_named_once(pool):
    with pool.session(rollback="error") as session:
        session.run(f"x = 1; open('out/a', 'w').write('1')\n{THREAD}")
        failed = session.run("x = 2; open('out/a', 'w').write('2'); 1 / 0", raise_on_error=False)
        assert failed.state == "rolled_back"
        assert "`stop`" in failed.text and "stop = threading.Event()" in failed.text
        assert session.run("x, open('out/a').read()").text == "Value:\n(1, '1')"


@pytest.mark.parametrize("folder", ["out/sub", "data", "uploads", "made/here", "/tmp"])
def test_it_goes_back_to_the_working_folder(pool, tmp_path, folder):
    with pool.session(rollback="error", policy=Policy(mounts={"data": tmp_path})) as session:
        session.add_file("a.txt", b"")
        session.run(
            f"import os; work = os.getcwd(); os.makedirs({folder!r}, exist_ok=True)\n"
            f"os.chdir({folder!r})\n{THREAD}"
        )
        assert (
            "went back to a save" in session.run("os.chdir(work); 1 / 0", raise_on_error=False).text
        )
        assert session.run(f"os.path.samefile('.', os.path.join(work, {folder!r}))").value


@pytest.mark.one_mode
def test_the_next_turn_does_not_name_it_again(worker):
    pool = worker()
    turn(pool, f"x = 1\n{THREAD}", rollback="error")
    assert "`stop`" in turn(pool, "x = 2; 1 / 0", rollback="error").text
    assert turn(pool, "x", rollback="error").text == "Value:\n1"


@pytest.mark.one_mode
def test_a_script_that_the_type_check_refuses_costs_nothing(pool):
    with pool.session(rollback="error", type_check=True) as session:
        session.run(THREAD)
        assert session.run("undefined", raise_on_error=False).state == "rolled_back"
        assert session.run("stop.is_set()").value is False


@pytest.mark.one_isolation
@unless_gvisor("no session can")
def test_a_session_that_can_fork_saves_nothing(pool):
    with pool.session(rollback="error") as session:
        session.run(
            "saves = []\nclass Spy:\n    def __reduce__(self): saves.append(1); "
            "return int, ()\nspy = Spy()"
        )
        assert session.run("saves").value == []
        session.run(THREAD)
        assert session.run("saves").value != []
