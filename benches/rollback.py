"""Times what a checkpoint costs and how long recovery takes, with a large frame in the session.

Usage: python benches/rollback.py
"""

import statistics
import time

import sandcell

FRAME = "import numpy, pandas; df = pandas.DataFrame(numpy.ones((6_250_000, 10)))"
# The clock is read in the cell just before it dies.
CRASH = "import ctypes, time; print(time.monotonic()); ctypes.string_at(0)"
ROUNDS = 30


def after_a_pause(session):
    time.sleep(0.1)
    start = time.monotonic()
    session.run("1 + 1")
    return time.monotonic() - start


def recovery(session):
    time.sleep(0.1)
    result = session.run(CRASH, raise_on_error=False)
    if result.state != "rolled_back" or session.run("len(df)").value != 6_250_000:
        raise SystemExit("the frame was not brought back")
    return time.monotonic() - float(result.stdout)


def median_ms(measure, session):
    return statistics.median(measure(session) for _ in range(ROUNDS)) * 1000


def main():
    print(f"Medians of {ROUNDS}, in ms, holding a frame of 500 MB.")
    print(f"{'':<12}{'1+1':>8}{'1+1, checkpointed':>20}{'crash to next result':>23}")
    for isolation in ("namespaces", "landlock"):
        with (
            sandcell.Pool(preload=["pandas"], isolation=isolation) as pool,
            pool.session() as plain,
            pool.session(rollback="crash") as guarded,
        ):
            plain.run(FRAME)
            guarded.run(FRAME)
            without, with_one = (median_ms(after_a_pause, it) for it in (plain, guarded))
            back = median_ms(recovery, guarded)
            print(f"{isolation:<12}{without:>8.2f}{with_one:>20.2f}{back:>23.1f}")


if __name__ == "__main__":
    main()
