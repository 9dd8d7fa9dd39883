"""What a conversation keeps when its cell, its server or its host is lost."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import sandcell
from sandcell import Limits, Policy
from tests.support.hosts import eventually, host
from tests.support.servers import serving

from .support import query, saved_runs, turn

CRASH = "import os; os._exit(1)"
# No save gets past this, and it ends the cell that tries.
DOOM = "import os\nclass Doom:\n    def __reduce__(self): os._exit(1)\ndoom = Doom()"


def test_a_crash_goes_back_to_the_save_even_without_rollback(worker, store):
    with worker().session(conversation="chat") as session:
        session.run("x = 1")
        assert eventually(lambda: saved_runs(store))
        result = session.run(f"x = 2; {CRASH}", raise_on_error=False)
        assert result.state == "rolled_back"
        assert session.run("x").text == "Value:\n1"


@pytest.mark.parametrize("in_background", [False, True])
def test_a_save_that_fails_is_an_error_at_the_close_and_the_files_are_kept(
    worker, store, in_background
):
    turn(worker(), "x = 1")
    with (
        pytest.raises(sandcell.StoreError, match=r'"chat" could not be saved whole.*"doom"'),
        worker().session(conversation="chat") as session,
    ):
        session.run(f"x = 2; open('out/a', 'w').write('kept')\n{DOOM}")
        assert not in_background or eventually(lambda: len(query(store, "SELECT 1 FROM saves")) > 1)
    pool = worker()
    result = turn(pool, "x, open('out/a').read()")
    assert (result.value, result.state) == ((1, "kept"), "lost")
    assert "lacks the work of 1 later script" in result.text and "`x = 2; open(" in result.text
    assert turn(pool, "x").text == turn(worker(), "x").text == "Value:\n1"


@pytest.mark.parametrize(
    "large",
    [
        # Its pickle takes twice its memory.
        "'é' * (40 << 20)",
        # Pickling takes memory for each of them.
        "[str(n) for n in range(1_000_000)]",
        # It could be saved, but would need twice its memory to be loaded.
        "b'a' * (60 << 20)",
    ],
)
def test_a_variable_too_large_to_carry_costs_no_other(worker, store, large):
    policy = Policy(limits=Limits(memory="100MiB"))
    with worker().session(conversation="chat", policy=policy) as session:
        session.run(f"small = 1; large = {large}")
        assert eventually(lambda: saved_runs(store))
        assert session.run("len(large) > 0").text == "Value:\nTrue"
    result = turn(worker(), "small", policy=policy)
    assert result.value == 1 and "`large` (there was not enough memory" in result.text


@pytest.mark.one_mode
def test_a_short_list_of_huge_integers_costs_no_other_variable(pool):
    with pool.session(policy=Policy(limits=Limits(memory="100MiB"))) as session:
        # Its pickle has the number a thousand times.
        session.run("small = 1; large = [1 << (1 << 20)] * 1000")
        assert list(session.snapshot().skipped) == ["large"]
        assert session.run("small, len(large)").value == (1, 1000)


@pytest.mark.one_mode
def test_frames_that_would_not_fit_once_they_share_no_memory_are_left_out(data_pool):
    policy = Policy(limits=Limits(memory="200MiB"))
    with data_pool.session(policy=policy) as session:
        session.run(
            "import numpy, pandas; ballast = [str(n) for n in range(600_000)]\n"
            "a = pandas.DataFrame(numpy.ones(7_500_000), copy=False); b = a[:]; c = a[:]"
        )
        snapshot = session.snapshot()
    assert "c" in snapshot.skipped
    with data_pool.session(restore=snapshot, policy=policy) as session:
        assert session.run("len(a)").value == 7_500_000


def test_closing_during_a_script_keeps_the_work_of_those_before_it(worker):
    session, is_running = worker().session(conversation="chat"), Event()

    def work():
        session.run("x = 1; open('out/a', 'w').write('kept')")
        session.run("import time; print(1); time.sleep(20)", on_output=lambda *_: is_running.set())

    with ThreadPoolExecutor() as threads:
        working = threads.submit(work)
        assert is_running.wait(30)
        session.close()
        assert isinstance(working.exception(), sandcell.Error)
    assert turn(worker(), "x, open('out/a').read()").value == (1, "kept")


@pytest.mark.one_mode
def test_damage_does_not_spread_to_a_conversation_with_the_same_data(worker, store):
    pool = worker()
    for name in ("first", "second"):
        query(store, "UPDATE chunks SET content = hash WHERE length(content) = 500")
        with pool.session(conversation=name) as session:
            session.add_file("a", b"a" * 500)
    assert turn(worker(), "len(open('uploads/a').read())", "second").value == 500


def test_a_lost_server_costs_no_saved_work(store):
    with serving() as first:
        pool = first.pool(store=store)
        session = pool.session(conversation="chat")
        session.add_file("a", b"upload")
        session.run("x = 1; open('out/a', 'w').write('out')")
        assert eventually(lambda: saved_runs(store))
        first.process.kill()
        first.process.wait()
    with serving(f"--listen=127.0.0.1:{first.port}"), pool, session:
        result = session.run("x, open('out/a').read(), open('uploads/a').read()")
        assert (result.value, result.state) == ((1, "out", "upload"), "kept")


@pytest.mark.one_mode
def test_a_fork_does_not_keep_a_dead_hosts_conversation(isolation, worker, store):
    code = """
    session = sandcell.Pool(store=os.environ["STORE"]).session(conversation="chat")
    if os.fork() == 0:
        print("forked")
        sys.stdin.read()
        os._exit(0)
    time.sleep(60)
    """
    with host(code, isolation, STORE=str(store._path)) as process:
        assert process.stdout.readline() == "forked\n" and store.conversations()[0].is_open
        process.kill()
        process.wait()
        assert turn(worker(), "1").value == 1


HOST = """
import itertools, random
pool = sandcell.Pool(store=os.environ["STORE"])
pauses = random.Random(os.environ["SEED"])
for _ in range(1000):
    with pool.session(conversation="chat") as session:
        for _ in range(3):
            n = session.run("n + 1").value
            session.run((f"n = {n}; data = bytes([n % 256]) * 600_000; "
"open('out/n', 'w').write(str(n))"))
            print(n)
            time.sleep(pauses.choice([0, 0.05, 0.06]))
    print("closed")
"""


@pytest.mark.one_mode
def test_a_host_killed_at_any_moment_leaves_a_whole_save_and_holds_nothing(
    isolation, worker, store
):
    pool, moments = worker(), random.Random(1)
    turn(pool, "n = 0; data = bytes(600_000); open('out/n', 'w').write('0')")
    for seed in range(8):
        with host(HOST, isolation, STORE=str(store._path), SEED=str(seed)) as process:
            lines = [process.stdout.readline().strip() for _ in range(moments.randrange(1, 8))]
            eventually(lambda: False, moments.random() * 0.07)
            process.send_signal(signal.SIGKILL)
            lines += process.stdout.read().split()
        closed = [int(lines[at - 1]) for at, line in enumerate(lines) if line == "closed"]
        ran = max(int(line) for line in lines if line != "closed")

        result = turn(pool, "n, data == bytes([n % 256]) * 600_000, int(open('out/n').read())")
        n, is_whole, in_file = result.value
        assert is_whole and in_file == n and max(closed, default=0) <= n <= ran + 1
        for lost in range(n + 1, ran + 1):
            assert f"`n = {lost}; data" in result.text
