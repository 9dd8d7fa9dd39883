"""Times what each file that earlier scripts left in `out/` adds to a run.

Usage: python benches/out_files.py
"""

import statistics
import time

import sandcell

FILES = 10_000
ROUNDS = 30


def median_run(session):
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        session.run("1 + 1")
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    for isolation in ("namespaces", "landlock"):
        with sandcell.Pool(isolation=isolation) as pool, pool.session() as session:
            empty = median_run(session)
            session.run(f"for n in range({FILES}): open(f'out/{{n}}', 'w').close()")
            each = (median_run(session) - empty) / FILES
            print(f"{isolation}: each of {FILES:,} files adds {each * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
