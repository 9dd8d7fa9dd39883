"""Saving and restoring a session, and what a conversation adds to a turn."""

import asyncio
import itertools
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pydantic_monty as monty
from contest import Row, expect, race, take_turns, timed
from jobs import example, make_frame
from latency import make_rows

import sandcell

FLIGHTS = 336_776
PAUSE = 0.2
# Each is the whole of a new process, which prints how long the restore took and what it found.
RESTORE = """
import sys, time, sandcell
with sandcell.Pool(isolation=sys.argv[1], preload=["pandas"], store=sys.argv[2]) as pool:
    with pool.session() as session:
        session.run("1")
    time.sleep(0.3)
    start = time.perf_counter()
    with pool.session(conversation="flights") as session:
        count = session.run("len(flights)").value
        print(time.perf_counter() - start, count)
"""
UNPICKLE = """
import pickle, sys, time, pandas
start = time.perf_counter()
with open(sys.argv[1], "rb") as file:
    flights = pickle.load(file)
print(time.perf_counter() - start, len(flights))
"""
# In a process of its own, since two copies of SQLite in one process do not see each other's locks.
READ = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], timeout=60)
is_busy = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
database.execute("BEGIN")
database.execute("SELECT count(*) FROM sqlite_master").fetchall()
print(is_busy, flush=True)
sys.stdin.read()
"""


async def save_and_restore(isolation, rounds):
    """From asking for the bytes to a new session's answer about the rows."""
    inputs = {"made": make_rows(1680)}
    with (
        sandcell.Pool(isolation=isolation) as pool,
        pool.session() as our_first,
        monty.Monty() as workers,
        workers.checkout() as their_first,
    ):
        our_first.run("rows = made\nmade = None", inputs=inputs)
        their_first.feed_run("rows = made\nmade = None", inputs=inputs)

        def ours():
            with pool.session(restore=bytes(our_first.snapshot())) as session:
                return session.run("len(rows)").value

        def theirs():
            with workers.checkout() as session:
                session.load_session(their_first.dump())
                return session.feed_run("len(rows)")

        sides = (timed(side, 1680, pause=0.02) for side in (ours, theirs))
        return [await race("save and restore 1,680 rows", "Monty", *sides, rounds)]


@contextmanager
def reading(store):
    """Moves the store's log into its file, and then keeps the log from being emptied again."""
    command = [sys.executable, "-c", READ, store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        expect(reader.stdout.readline(), b"0\n")
        yield


def written(store):
    with reading(store):
        return store.stat().st_size


def logged(store, turn):
    """The bytes that a turn writes to the store."""
    with reading(store):
        turn()
        return Path(f"{store}-wal").stat().st_size


async def flights_conversation(isolation, rounds):
    data = example("flights")["data_folder"]()
    policy = sandcell.Policy(mounts={"data": data})
    load = "import pandas as pd\nflights = pd.read_csv('data/flights.csv.zip')\nlen(flights)"
    question, answer = "int((flights.arr_delay > 60).sum())", 27_789

    def turn(script, expected):
        with pool.session(conversation="flights", policy=policy) as session:
            expect(session.run(script).value, expected)

    def in_new_process(*command):
        async def side():
            seconds, count = subprocess.check_output([sys.executable, "-c", *command]).split()
            expect(int(count), FLIGHTS)
            return float(seconds)

        return side

    async def warm_turn():
        await asyncio.sleep(PAUSE)
        start = time.perf_counter()
        with pool.session(conversation="flights", policy=policy) as session:
            value, seconds = session.run(question).value, time.perf_counter() - start
        expect(value, answer)
        return seconds

    with tempfile.TemporaryDirectory() as folder:
        store, pickled = Path(folder, "runs.db"), Path(folder, "flights.pickle")
        pickled.write_bytes(pickle.dumps(pd.read_csv(data / "flights.csv.zip"), protocol=5))
        with sandcell.Pool(isolation=isolation, preload=["pandas"], store=store) as pool:
            first = logged(store, lambda: turn(load, FLIGHTS))
            again = logged(store, lambda: turn(question, answer))
            name = "bytes written by a turn that leaves the flights unchanged"
            rows = [Row(name, "the first save", (again, None), (first, None), "B")]
            with pool.session(policy=policy) as plain:
                plain.run(load)
                held = timed(lambda: plain.run(question).value, answer, pause=PAUSE)
                name = "a turn of a warm conversation that holds the flights"
                rows.append(await race(name, "an open session", warm_turn, held, rounds, seconds=0))
        sides = in_new_process(RESTORE, isolation, store), in_new_process(UNPICKLE, pickled)
        name, tries = "restore the flights in a new process's warm pool", max(rounds // 4, 1)
        return [await race(name, "pickle.load", *sides, tries, seconds=0), *rows]


async def growth(isolation, rounds):
    """Yields as `scaling.growth` does."""
    names = (f"chat-{n}" for n in itertools.count())

    def rows(pool, count):
        """Saves a frame, and restores it under another name, which no warm cell has."""
        name, copy = next(names), next(names)
        with pool.session(conversation=name) as session:
            session.run("None", inputs={"frame": frames[count]})
        pool.store.branch(name, copy)
        with pool.session(conversation=copy) as session:
            return session.run("len(frame)").value

    def turns(pool, count, variables=10):
        """Each turn assigns one of so many variables."""
        name = next(names)
        for number in range(count):
            script = f"note_{number % variables} = 'a' * 100 + '{number}'\n{number + 1}"
            with pool.session(conversation=name) as session:
                done = session.run(script).value
        return done

    def adding_turns(pool, count):
        """The data grows with the turns, and a save must look at every variable."""
        return turns(pool, count, variables=count)

    frames = {count: make_frame(count) for count in (100_000, 1_000_000)}
    for work, usual, what in [
        (rows, 100_000, "rows saved and restored"),
        (turns, 20, "turns"),
        (adding_turns, 20, "turns that each add a variable"),
    ]:
        times, sizes = [], []
        for count in (usual, 10 * usual):

            async def side(work=work, count=count, sizes=sizes):
                # A new store each time, since one that has the data would not write it again.
                with tempfile.TemporaryDirectory() as folder:
                    store = Path(folder, "runs.db")
                    with sandcell.Pool(
                        isolation=isolation, preload=["pandas"], store=store
                    ) as pool:
                        empty = written(store)
                        seconds = await timed(lambda: work(pool, count), count)()
                        sizes.append(written(store) - empty)
                return seconds

            [taken] = await take_turns([side], max(rounds // 10, 1), seconds=0)
            times.append(statistics.median(taken))
        yield what, usual, "s", *times
        yield f"{what}, space in the store", usual, "B", sizes[0], sizes[-1]
