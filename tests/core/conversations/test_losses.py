"""What a conversation keeps when its cell, its server or its host is lost."""

import random
import signal

import pytest

import sandcell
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
