"""Times the list of `sandcell ui`, its search and its filters on a large store, over HTTP.

The store is filled with copies of a real run. For comparison, the last line is the slowest search
done by reading every run with `Store.runs`.

Usage: python benches/ui.py [--runs N] [--rounds N] [--folder DIR]
"""

import argparse
import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import sandcell

SCRIPT = (Path(__file__).parent.parent / "examples/tour/scripts/report.py").read_text()
ROWS = 30


def lookup(key: int) -> dict:
    return {"key": key, "name": "x" * 40}


def fill(path: Path, runs: int) -> None:
    """Three runs a task, ten calls a run, and one run in fifty fails."""
    with sandcell.Pool(store=path) as pool, pool.session(tools=[lookup]) as session:
        session.run("for key in range(10): print(lookup(key))")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(
            """WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :runs - 1)
            INSERT INTO runs (id, session, started, duration, verdict, state, payloads, code,
                policy, inputs_size, stdout, task)
            SELECT lower(hex(randomblob(8))), session, started - (:runs - i) * 1000000, duration,
                iif(i % 50, 'accepted', 'failed'), state, payloads,
                :script || iif(i = 7, '# needle', ''), policy, 0, stdout, printf('%016x', i / 3)
            FROM n, (SELECT * FROM runs LIMIT 1)""",
            {"runs": runs, "script": SCRIPT},
        )
        db.execute(
            """INSERT INTO tasks (id, name, started, duration, status)
            SELECT task, 'Weekly report ' || min(seq), min(started) - 1000, 3000000, 'finished'
            FROM runs WHERE task IS NOT NULL GROUP BY task"""
        )
        db.execute(
            """INSERT INTO calls (run, position, tool, start, duration, outcome, arguments_size,
                result_size, arguments, result)
            SELECT seq, calls.position, iif(seq = 9 AND calls.position = 0, 'seldom', tool), start,
                calls.duration, outcome, arguments_size, result_size, arguments, result
            FROM runs CROSS JOIN calls WHERE calls.run = 1 AND seq > 1"""
        )


def timed(work, rounds: int) -> tuple[float, object]:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        found = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000, found


def main(path: Path, runs: int, rounds: int) -> None:
    fill(path, runs)
    store = sandcell.Store(path)
    oldest = round(store.runs(limit=None)[-200].started.timestamp() * 1e6)
    command = [sys.executable, "-m", "sandcell", "ui", "--store", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address = urlsplit(server.stdout.readline().decode().strip())
            connection = HTTPConnection(address.netloc)

            def get(name: str, **query: object) -> dict:
                connection.request("GET", f"{address.path}api/{name}?{urlencode(query)}")
                return json.load(connection.getresponse())

            def screenful(**query: object) -> int:
                """As the page does: on until it has enough rows, or there are no more."""
                count = 0
                while True:
                    page = get("history", **query)
                    count += len(page["runs"])
                    if page["next"] is None or count >= ROWS:
                        return count
                    query["key"] = page["next"]

            cases = {
                "the newest page": {},
                "a page at the far end": {"key": oldest},
                "outcome: failed": {"outcome": "failed"},
                "a tool that every run calls": {"tool": "lookup"},
                "a tool that one old run calls": {"tool": "seldom"},
                "a word in every run": {"q": "availability"},
                "a word in one old run": {"q": "needle"},
            }
            print(f"{runs:,} runs, {path.stat().st_size >> 20} MiB; median of {rounds}")
            for name, query in cases.items():
                took, count = timed(lambda query=query: screenful(**query), rounds)
                assert count
                print(f"{name:<34}{took:8.1f} ms  {count} runs")
            for name in ("pulse", "tools"):
                print(f"{name:<34}{timed(lambda name=name: get(name), rounds)[0]:8.1f} ms")
        finally:
            server.terminate()
    took, _ = timed(lambda: [it for it in store.runs(limit=None) if "needle" in it.code], 3)
    print(f"{'that word, by Store.runs':<34}{took:8.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--folder", default=".", help="on the disk to measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        main(Path(folder, "runs.db"), options.runs, options.rounds)
