"""The list's search, filters and pages."""

import sqlite3
from contextlib import closing

import pytest

import sandcell
from tests.support import ROOT
from tests.support.stores import query

from .served import Served


def ping():
    pass


def rare():
    pass


@pytest.fixture(scope="module")
def recorded(new_location, any_pool):
    path, ids = new_location(), {}
    with (
        sandcell.Pool(isolation=any_pool.isolation, store=path) as pool,
        pool.session(tools=[ping, rare]) as session,
    ):

        def run(name, code):
            ids[name] = session.run(code, raise_on_error=False).id

        run("old", "rare(); print('Ä' + 'RGER', '100%_')")
        with sandcell.Task("Quarterly Billing"):
            run("busy", "for _ in range(4100): ping()")
            run("broken", "ping(); {}['miss' + 'ing']")
        with sandcell.Task("Only talk", store=path) as task, task.model_call("m"):
            pass
        for number in range(130):
            run(number, f"{number}")
    with Served(path) as ui:
        yield ui, ids, path


def pages(ui, **query):
    while True:
        yield (page := ui.get("history", **query))
        if page["next"] is None:
            return
        query["key"] = page["next"]


def found(ui, **query):
    return [run["id"] for page in pages(ui, **query) for run in page["runs"]]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({"q": "ärger"}, ["old"]),
        ({"q": "%_"}, ["old"]),
        ({"q": "' OR 1=1 --"}, []),
        ({"q": "billing"}, ["broken", "busy"]),
        ({"q": " BILLING  range "}, ["busy"]),
        ({"q": "keyerror missing"}, ["broken"]),
        ({"outcome": "failed"}, ["broken"]),
        ({"tool": "rare"}, ["old"]),
        ({"tool": "ping"}, ["broken", "busy"]),
        ({"tool": "ping", "outcome": "accepted", "q": "quarterly"}, ["busy"]),
        ({"tool": "rare", "outcome": "failed"}, []),
    ],
    ids=str,
)
def test_search_and_filters_find_exactly_their_runs(recorded, query, names):
    ui, ids, _ = recorded
    assert found(ui, **query) == [ids[name] for name in names]


def test_pages_hold_every_run_once_newest_first(recorded):
    ui, ids, _ = recorded
    assert len(list(pages(ui))) == 3
    assert found(ui) == list(ids.values())[::-1]
    assert found(ui, q=ids[77][:10]) == [ids[77]]


def test_a_task_with_no_runs_is_listed(recorded):
    (task,) = recorded[0].get("history", q="talk")["tasks"]
    assert (task["name"], task["model_calls"], task["run_count"]) == ("Only talk", 1, 0)


def test_the_tools_on_offer_are_those_that_were_called(recorded):
    assert recorded[0].get("tools") == {"tools": [{"name": "ping"}, {"name": "rare"}]}


@pytest.mark.sqlite
def test_a_long_search_comes_in_parts_and_equal_times_lose_nothing(recorded, tmp_path):
    _, ids, path = recorded
    with closing(sqlite3.connect(path)) as db:
        db.execute("VACUUM INTO ?", [str(tmp_path / "copy.db")])
    with closing(sqlite3.connect(tmp_path / "copy.db")) as db, db:
        db.execute("UPDATE runs SET started = seq / 7, code = code || hex(zeroblob(100000))")
    with Served(tmp_path / "copy.db") as ui:
        first = ui.get("history", q="ärger")
        assert first["runs"] == [] and first["next"] is not None
        assert found(ui, q="ärger") == [ids["old"]]
        assert sorted(found(ui)) == sorted(ids.values())
        sandcell.Store(tmp_path / "copy.db").prune(keep=10)
        assert found(ui, q="ärger") == [] and ui.get("tools") == {"tools": []}


def test_the_runs_of_a_version_1_store_are_found_and_shown(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript((ROOT / "tests/records/store/data/store-1.sql").read_text())
        id, code, tool, proposal = db.execute(
            "SELECT runs.id, code, tool, proposals.id FROM runs JOIN proposals ON run = runs.id"
        ).fetchone()
    with Served(tmp_path / "old.db") as ui:
        assert id in found(ui, q=code, tool=tool)
        assert proposal in [it["id"] for it in ui.get(f"timeline/run/{id}")["proposals"]]
        shown = ui.get(f"proposal/{proposal}")
        assert (shown["code"], shown["rule"]) == (code, None) and shown["arguments"]


def test_search_reads_every_error_and_no_inside_of_an_id(any_pool, location):
    def ask_bank():
        raise OSError("Gate" + "way said " + str(500 + 3))

    scripts = {
        "stderr": "import sys; print('depre' + 'cated', file=sys.stderr)",
        "chained": "try: {}['fir' + 'st']\nexcept KeyError: 1 / 0",
        "caught": "try: ask_bank()\nexcept OSError: pass",
        "slow": "while True: pass",
    }
    with sandcell.Pool(isolation=any_pool.isolation, store=location) as pool:
        ids = {}
        for name, code in scripts.items():
            limits = sandcell.Limits(seconds=0.2 if name == "slow" else 60)
            with pool.session(tools=[ask_bank], policy=sandcell.Policy(limits=limits)) as session:
                ids[name] = session.run(code, raise_on_error=False).id
    query(location, "UPDATE runs SET session = '503a503bcdef0000'")
    with Served(location) as ui:
        words = {"deprecated": "stderr", "'first'": "chained", "gateway": "caught", "503": "caught"}
        for word, name in (words | {"timeout": "slow"}).items():
            assert found(ui, q=word) == [ids[name]]
        assert (len(found(ui, q="503a")), found(ui, q="bcdef")) == (4, [])
