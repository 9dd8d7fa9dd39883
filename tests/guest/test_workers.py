"""Pools of workers are serial where no process is allowed, and parallel within the limit."""

import pytest

import sandcell

PRELUDE = """
import asyncio, itertools, multiprocessing, os
from concurrent.futures import ProcessPoolExecutor, as_completed
def square(n):
    return n * n
def pid(_=None):
    return os.getpid()
def spoil(items):
    items.append(0)
    return len(items)
def remember(value):
    global remembered
    remembered = value
def recall(n):
    return remembered + n
def record(shared, n):
    shared[n] = n * n
"""

# Each gives the same value however many processes there are.
JOBS = {
    "pool": (
        """
with multiprocessing.Pool() as pool:
    found = [
        pool.map(square, range(3)),
        pool.map(square, []),
        pool.starmap(pow, [(2, 3), (3, 2)]),
        list(pool.imap(square, range(3), chunksize=2)),
        sorted(pool.imap_unordered(square, range(3))),
        pool.apply_async(square, (4,)).get(timeout=30),
    ]
found
""",
        [[0, 1, 4], [], [8, 9], [0, 1, 4], [0, 1, 4], 16],
    ),
    "more workers than the limit": (
        "with multiprocessing.get_context('spawn').Pool(processes=50) as pool:\n"
        "    found = pool.map(square, [3])\nfound",
        [9],
    ),
    "initializer, callbacks and errors": (
        """
found = []
pool = multiprocessing.Pool(2, remember, [10])
pool.apply_async(recall, [1], callback=found.append).wait()
pool.map_async(square, [1, None], error_callback=lambda it: found.append(type(it).__name__))
pool.close()
pool.join()
found
""",
        [11, "TypeError"],
    ),
    "results that nobody reads": (
        """
pool = multiprocessing.Pool(2)
pool.imap_unordered(os.mkdir, ["a", "b"])
pool.close()
pool.join()
os.path.isdir("a"), os.path.isdir("b")
""",
        (True, True),
    ),
    "arguments are copies": (
        """
items = [1]
with multiprocessing.Pool(2) as pool, ProcessPoolExecutor(2) as executor:
    found = pool.apply(spoil, [items]), executor.submit(spoil, items).result(), items
found
""",
        (2, 2, [1]),
    ),
    "executor": (
        """
with ProcessPoolExecutor(max_workers=50, initializer=remember, initargs=[10]) as executor:
    found = [
        list(executor.map(recall, range(3), chunksize=2)),
        sorted(it.result() for it in as_completed(executor.submit(square, n) for n in range(3))),
        type(executor.submit(square, None).exception()).__name__,
        await asyncio.get_running_loop().run_in_executor(executor, square, 5),
    ]
found
""",
        [[10, 11, 12], [0, 1, 4], "TypeError", 25],
    ),
    "a worker for each job": (
        "with ProcessPoolExecutor(2, max_tasks_per_child=1) as executor:\n"
        "    found = list(executor.map(square, range(3)))\nfound",
        [0, 1, 4],
    ),
    "manager": (
        """
with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool:
    shared = manager.dict()
    pool.starmap(record, [(shared, n) for n in range(3)])
    found = dict(sorted(shared.items()))
found
""",
        {0: 0, 1: 1, 2: 4},
    ),
    "joblib": (
        """
from joblib import Parallel, delayed
[
    Parallel(n_jobs=-1)(delayed(lambda n: n + 1)(n) for n in range(3)),
    list(Parallel(n_jobs=50, return_as="generator")(delayed(square)(n) for n in range(3))),
    Parallel(n_jobs=2, prefer="threads")(delayed(square)(n) for n in range(3)),
    Parallel(n_jobs=2, backend="multiprocessing")(delayed(square)(n) for n in range(3)),
]
""",
        [[1, 2, 3], [0, 1, 4], [0, 1, 4], [0, 1, 4]],
    ),
    "joblib after an error, and writing to a memory map": (
        """
import numpy
from joblib import Parallel, delayed
shared = numpy.memmap("out/shared.bin", int, "w+", shape=3)
with Parallel(n_jobs=2) as parallel:
    try:
        parallel(delayed(square)(n) for n in [1, None])
    except TypeError:
        parallel(delayed(record)(shared, n) for n in range(3))
shared.tolist()
""",
        [0, 1, 4],
    ),
}

pytestmark = pytest.mark.local


@pytest.mark.parametrize("processes", [0, 1, 4])
def test_the_number_of_processes_changes_no_result(limited, processes):
    session = limited(processes=processes)
    session.run(PRELUDE)
    for name, (script, expected) in JOBS.items():
        result = session.run(script)
        assert (result.value, result.stderr) == (expected, ""), name
        assert "refused" not in result.text, name


@pytest.mark.every_mode
@pytest.mark.parametrize(
    "script",
    [
        "multiprocessing.Pool(8).map(meet, 'ab', chunksize=1)",
        "list(ProcessPoolExecutor(8).map(meet, 'ab'))",
        "import joblib; joblib.Parallel(8)(map(joblib.delayed(meet), 'ab'))",
    ],
    ids=["pool", "executor", "joblib"],
)
def test_allowed_workers_run_at_the_same_time(limited, script):
    meet = """
os.mkfifo("meeting")
def meet(side):
    # Opening one end of a pipe waits until the other end is opened.
    open("meeting", "r" if side == "a" else "w").close()
    return os.getpid()
"""
    session = limited(processes=2, seconds=30)
    own = session.run(f"{PRELUDE}{meet}pid()").value
    assert len({own, *session.run(script).value}) == 3


@pytest.mark.one_mode
def test_a_serial_pool_takes_jobs_from_an_endless_source_as_they_are_wanted(session):
    script = "list(itertools.islice(multiprocessing.Pool().imap(square, itertools.count()), 3))"
    assert session.run(PRELUDE + script).value == [0, 1, 4]


@pytest.mark.one_mode
def test_a_serial_job_stops_at_the_time_limit(limited):
    session = limited(seconds=0.5)
    with pytest.raises(sandcell.LimitExceeded) as caught:
        session.run(
            "import multiprocessing, time; multiprocessing.Pool().map(time.sleep, [30] * 9)"
        )
    assert (caught.value.limit, caught.value.result.state) == ("seconds", "kept")


@pytest.mark.one_mode
def test_workers_may_use_polars_after_the_script_has(limited):
    script = """
import multiprocessing, polars
def groups(n):
    return polars.DataFrame({"a": range(100_000)}).group_by(polars.col("a") % n).len().height
groups(2), multiprocessing.get_context("spawn").Pool(2).map(groups, [3, 4])
"""
    assert limited(processes=2, seconds=30).run(script).value == (2, [3, 4])


@pytest.mark.one_mode
def test_a_process_in_which_polars_would_hang_is_told_so(limited):
    script = """
import multiprocessing, polars
def groups():
    polars.DataFrame({"a": range(100_000)}).group_by(polars.col("a") % 3).len()
def in_process():
    (process := multiprocessing.Process(target=groups)).start()
    process.join()
    return process.exitcode
in_process(), groups(), in_process(), groups()
"""
    result = limited(processes=1, seconds=30).run(script)
    assert result.value == (0, None, 1, None)
    assert "RuntimeError: polars would hang in this process" in result.stderr


@pytest.mark.one_mode
@pytest.mark.parametrize(
    "wait",
    [
        "multiprocessing.Pool().apply_async(time.sleep, [0.1]).get({})",
        "multiprocessing.Pool().map_async(time.sleep, [0.1]).get(timeout={})",
        "futures.ProcessPoolExecutor().submit(time.sleep, 0.1).result({})",
        "list(futures.ProcessPoolExecutor().map(time.sleep, [0.1], timeout={}))",
    ],
)
def test_a_serial_job_that_outlasts_its_timeout_gives_a_warning(session, wait):
    session.run("import multiprocessing, time; from concurrent import futures")
    assert session.run(wait.format(600)).stderr == ""
    assert "A job outlasted its timeout" in session.run(wait.format(0.01)).stderr
