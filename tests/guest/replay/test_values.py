"""Clocks and random numbers are as they were until the tape ends, and live after it."""

import pytest

import sandcell

pytestmark = pytest.mark.one_mode

IMPORTS = """
import dataclasses, datetime, os, random, secrets, tempfile, time, uuid
from os import urandom
from time import time as earlier_time
@dataclasses.dataclass
class Stamped:
    at: object = dataclasses.field(default_factory=datetime.datetime.now)
"""
CHANGING = """[
    time.time(), time.time_ns(), time.monotonic(), time.perf_counter_ns(), time.process_time(),
    time.thread_time_ns(), time.clock_gettime(time.CLOCK_BOOTTIME), earlier_time(), Stamped().at,
    datetime.datetime.now(tz=datetime.UTC), datetime.datetime.utcnow(), datetime.datetime.today(),
    random.random(), random.Random().random(), random.SystemRandom().random(), uuid.uuid4(),
    uuid.uuid1(), os.urandom(8), urandom(8), os.getrandom(8), secrets.token_hex(),
    os.path.basename(tempfile.mkdtemp()), random.seed() or random.random(),
]"""
WITH_LIBRARIES = """[
    pd.Timestamp.now(), pd.Timestamp("now"), pd.to_datetime("today"), np.random.rand(),
    np.random.default_rng().random(), np.random.RandomState().rand(),
    pd.Series(range(99)).sample(9).tolist(),
]"""


def check_values(attempt, values, before, imports="", **options):
    script = f"{imports}\nfor _ in range(2):\n    note([repr(it) for it in {values}])\n"
    script += f"[repr(it) for it in {values}]"
    first = attempt(script, before=before, **options)
    second = attempt(script, first.tape, before=before, **options)
    fresh = attempt(script, before=before, **options)
    assert second.calls == first.calls
    for other in (first.calls[1], fresh.calls[0]):
        assert not set(first.calls[0]) & set(other)
    return set(first.value) & set(second.value)


def test_clocks_and_random_numbers_repeat_and_are_then_live(attempt):
    # The generators of `random` and `tempfile` go on from their state, as a seeded one must.
    assert len(check_values(attempt, CHANGING, IMPORTS)) == 2


def test_so_do_those_of_numpy_and_pandas(attempt, data_pool):
    before = "import numpy as np, pandas as pd"
    assert len(check_values(attempt, WITH_LIBRARIES, before, pool=data_pool)) == 2


def test_a_library_may_be_imported_in_only_one_attempt(attempt):
    script = "import numpy as np; note([np.random.rand(), np.random.default_rng().random()])"
    for first_has, second_has in [("", "import numpy.random"), ("import numpy.random", "")]:
        first = attempt(script, before=first_has)
        assert attempt(script, first.tape, before=second_has).calls == first.calls


def test_clocks_that_tick_slowly_come_from_the_tape_too(attempt, data_pool):
    script = """
        import datetime, time, numpy as np
        note([str(it) for it in (
            time.gmtime().tm_year, time.localtime(None).tm_year, time.ctime(), time.asctime(),
            time.strftime("%Y"), datetime.date.today(), np.datetime64("now"),
            np.datetime64("today", "D"),
        )])
    """
    # The first attempt takes place in the year 2001.
    before = """
        import sys, time
        sys.modules["_sandcell._guest.replay.clocks"].wall.offset = 10**18 - time.time_ns()
    """
    first = attempt(script, before=before, pool=data_pool)
    assert all("2001" in it for it in first.calls[0])
    assert attempt(script, first.tape, pool=data_pool).calls == first.calls


def test_a_seeded_generator_keeps_its_sequence(attempt):
    script = "note(random.random()); random.random() == [*map(random.Random.random, [same] * 2)][1]"
    before = "import random; random.seed(3); same = random.Random(3)"
    first = attempt(script, before=before)
    assert first.value is attempt(script, first.tape, before=before).value is True


def test_a_tape_grows_over_several_attempts(attempt):
    script = "import time, uuid\nfor _ in range(count): note([time.time(), uuid.uuid4().hex])"
    tape, calls = b"", []
    for count in (1, 3, 4):
        latest = attempt(script, tape, before=f"count = {count}")
        assert latest.calls[: len(calls)] == calls
        assert len({it[1] for it in latest.calls}) == count
        tape, calls = latest.tape, latest.calls


def test_the_monotonic_clock_goes_on_from_the_tape(attempt):
    script = "import time\nstart = time.monotonic()\nnote()\ntime.monotonic() - start"
    for days in (-1, 1):
        before = f"""
            import sys
            sys.modules["_sandcell._guest.replay.clocks"].steady.offset = {days} * 86_400 * 10**9
        """
        assert 0 < attempt(script, attempt(script, before=before).tape).value < 3600


def test_a_sleep_is_not_slept_again(attempt):
    script = "import asyncio, time\ntime.sleep(seconds)\nawait asyncio.sleep(seconds)\nnote()"
    first = attempt(script, before="seconds = 0.001")
    policy = sandcell.Policy(limits=sandcell.Limits(seconds=20))
    assert attempt(script, first.tape, before="seconds = 3600", policy=policy).calls == [None]


def test_many_readings_take_little_tape_and_stay_distinct(attempt):
    script = """
        import time
        readings = [time.time_ns() for _ in range(200_000)]
        note([len(set(readings)), hash(tuple(readings))])
    """
    first = attempt(script)
    assert first.calls[0][0] == 200_000 and len(first.tape) < 500_000
    assert attempt(script, first.tape).calls == first.calls


def test_each_job_of_a_pool_has_its_own_values(attempt):
    script = """
        import concurrent.futures, time, uuid
        def work(n):
            time.sleep(order[n] / 200)
            return uuid.uuid4().hex
        with concurrent.futures.ThreadPoolExecutor(3) as threads:
            note(list(threads.map(work, range(3))))
    """
    first = attempt(script, before="order = [2, 1, 0]")
    assert attempt(script, first.tape, before="order = [0, 1, 2]").calls == first.calls


def test_wrong_arguments_raise_as_usual(attempt):
    script = """
        import datetime, os, random, time
        raised = []
        for wrong in ["os.urandom(-1)", "time.sleep(-1)", "time.time(1)", "time.gmtime('a')",
                "datetime.datetime.now(5)", "time.clock_gettime()", "time.strftime()"]:
            try:
                eval(wrong)
            except Exception as error:
                raised.append(type(error).__name__)
        raised
    """
    assert attempt(script).value == ["ValueError"] * 2 + ["TypeError"] * 5


def test_sets_have_one_order_in_every_pool(pool, any_pool):
    script = "hash(None), list({None, *(f'name {n}' for n in range(50))})"
    with pool.session() as one, any_pool.session() as other:
        assert one.run(script).value == other.run(script).value
