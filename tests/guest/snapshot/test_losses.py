"""What cannot be saved or loaded is named, and takes nothing else with it."""

import textwrap

import pytest

from . import parts

pytestmark = pytest.mark.one_mode

FRAGILE = """
class Fragile:
    def __init__(self, held): self.held = held
    def __setstate__(self, state): raise RuntimeError("not\\ntoday")
"""


def reload(pool, session, check, skip=()):
    """Gives what was lost in the load, and the value of `check` after it."""
    saved = parts.save(session)
    assert saved.skipped == {}
    with pool.session() as restored:
        return parts.load(restored, saved.parts, skip), restored.run(check).value


def test_what_cannot_be_saved_is_named_with_its_line(session):
    session.run("import csv, sqlite3, threading\nlog = 1\nshared = [1]")
    script = """
        log = open("out/log.txt", "w")
        with open("out/data.csv", "w") as done:
            writer = csv.writer(done)
        db, n = sqlite3.connect(":memory:"), 1
        squares = (n * n for n in range(3))
        def connect():
            global state
            state = {"list": shared, "lock": threading.Lock()}
        connect()
        view = memoryview(b"")
        class Stubborn:
            def __reduce__(self): raise SystemExit(3)
        stubborn = Stubborn()
        chain = []
        for _ in range(100_000):
            chain = [chain]
    """
    session.run(textwrap.dedent(script))
    expected = {
        "log": ("it is an open file; open it again", 'log = open("out/log.txt", "w")'),
        "done": ("it is a closed file; open it again", 'with open("out/data.csv", "w") as done:'),
        "writer": ("it is a writer to a file; open it again", "writer = csv.writer(done)"),
        "db": ("it is a connection; connect again", 'db, n = sqlite3.connect(":memory:"), 1'),
        "squares": (
            "it is a generator; make it again, or keep its items in a list",
            "squares = (n * n for n in range(3))",
        ),
        "state": (
            "it holds a lock; make a new one",
            'state = {"list": shared, "lock": threading.Lock()}',
        ),
        "view": (
            "it is an object of type memoryview, which cannot be saved; make it again",
            'view = memoryview(b"")',
        ),
        "stubborn": ("saving it raised SystemExit: 3", "stubborn = Stubborn()"),
        "chain": ("it is nested too deeply", "chain = [chain]"),
    }
    assert session.snapshot().skipped == {
        name: f"{why}; made by `{line}`" for name, (why, line) in expected.items()
    }


def test_what_a_skipped_variable_held_is_saved_with_the_others(carry):
    script = """
        import threading
        broken = [[n] for n in range(20_000)] + [threading.Lock()]
        first = broken[0]; firsts = [first]
    """
    assert carry(script, skipped=["broken"]).run("firsts[0] is first and first").value == [0]


def test_a_chain_too_deep_is_named_even_under_a_scripts_own_recursion_limit(carry):
    script = """
    import sys; sys.setrecursionlimit(1_000_000)
    chain = []
    for _ in range(200_000): chain = [chain]
    kept = 1
    """
    assert carry(script, skipped=["chain"]).run("kept").value == 1


def test_a_variable_that_fails_to_load_is_named(pool, session):
    session.run(FRAGILE + "before = 1\nfragile = Fragile(2)\nafter = [3]")
    lost, value = reload(pool, session, "before, after, 'fragile' in globals()")
    assert lost == {
        "fragile": ("loading it raised RuntimeError: not today", "fragile = Fragile(2)")
    }
    assert value == (1, [3], False)


def test_what_was_stored_within_a_lost_variable_still_comes_back(pool, session):
    session.run(FRAGILE + "class Plain: pass\nrows = [[n] for n in range(999)]; del rows[0]")
    session.run(
        "plain = Plain(); plain.row = rows[0]\n"
        "model = [Fragile(rows), plain, {'in': Fragile(1)}, *range(999)]\n"
        "kept = rows; del rows; rows = kept; del kept\n"
        "part = model[2]; also = [plain]"
    )
    lost, value = reload(pool, session, "len(rows), plain.row is rows[0], also[0] is plain")
    assert value == (998, True, True)
    assert lost.keys() == {"model", "part"}
    assert lost["part"][0] == "it holds a part of model, which could not be loaded"


def test_a_missing_module_is_named(pool, session):
    session.run("open('helper.py', 'w').write('class A: pass')\nimport helper\nn = 1")
    lost, value = reload(pool, session, "n")
    why = "it needs the module helper, which is no longer there"
    assert (lost, value) == ({"helper": (why, "import helper")}, 1)


def test_a_variable_that_crashed_an_earlier_attempt_is_not_touched(pool, session):
    session.run(
        "import os\n"
        "class Bomb:\n"
        "    def __reduce__(self): return os._exit, (1,)\n"
        "row = [1]; bomb = [Bomb(), row, *range(999)]"
    )
    why = "saving it crashed or took too long"
    assert parts.save(session, skip=["bomb", "gone"]).skipped.popitem()[1][0] == why
    lost, value = reload(pool, session, "row", skip=["bomb"])
    assert (lost["bomb"][0], value) == ("loading it crashed or took too long", [1])


def test_loading_opens_no_file_for_writing(pool, session):
    session.run(
        "import pathlib\n"
        "class Log:\n"
        "    def __reduce__(self): return pathlib.Path('out/log.txt').open, ('w',)\n"
        "log = Log()"
    )
    saved = parts.save(session)
    with pool.session() as restored:
        restored.run("open('out/log.txt', 'w').write('kept')")
        lost = parts.load(restored, saved.parts)
        assert lost["log"][0] == "it would open a file for writing; make it again"
        assert restored.run("open('out/log.txt', 'a+').tell()").value == 4


def test_an_object_may_need_a_variable_that_is_loaded_after_it(carry):
    script = """
        class Late:
            def __setstate__(self, state): self.n = settings["n"]
        late = Late(); late.n = 0
        settings = {"n": 4}
    """
    assert carry(script).run("late.n").value == 4


def test_what_does_not_fit_is_named_and_little_is_wasted(session):
    session.run(
        "for n in range(20): globals()[f'large{n}'] = list(range(n, 200_000))\n"
        "medium = list(range(20_000)); small = 1"
    )
    saved = parts.save(session, limit=200_000)
    assert saved.skipped.keys() == {f"large{n}" for n in range(20)}
    assert saved.skipped["large0"][0] == "it does not fit in the limit on a snapshot's size"
    assert sum(map(len, saved.parts)) <= 200_000 and saved.written <= 600_000


def test_an_interruption_ends_the_save_at_once(session):
    session.run("first = {1}; second = {2}")
    with pytest.raises(Exception, match="Interrupted"):
        parts.save(session, stop_at="second")
