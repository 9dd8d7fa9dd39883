"""Open many sessions, with failures mixed in, then check that nothing has leaked.

The pool is measured at rest before and after, and once more when closed. Exits 1 on a leak.
"""

import argparse
import contextlib
import ctypes
import gc
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sandcell
from sandcell import Limits, Policy

WORKERS = 4
SESSIONS_PER_TEMPLATE = 1000
# Allocators keep some of what is freed. Over 10,000 sessions this is about 200 bytes for each.
MEMORY_SLACK_KIB = 2 << 10

# How many of each hundred sessions, the script, its limits, and how it must end.
MIX = [
    (58, "echo(1) + 1", {}, "ok"),
    (15, "open('out/a', 'w').write(open('data/a').read())", {}, "ok"),
    (5, "1 / 0", {}, "ScriptError"),
    (5, "import threading, time; threading.Thread(target=time.sleep, args=[9]).start()", {}, "ok"),
    (4, "import os; os.system('sleep 9 &')", {"processes": 2}, "ok"),
    (5, "import os; os.abort()", {}, "CellLost"),
    (3, "import time; time.sleep(9)", {"seconds": 0.02}, "seconds"),
    (1, "sum(range(10**9))", {"seconds": 0.02}, "seconds"),
    (2, "x = b'x' * (32 << 20)", {"memory": "8MiB"}, "memory"),
    (2, "open('a', 'wb').write(bytes(2 << 20))", {"disk": "1MiB"}, "disk"),
]
CASES = [case for share, *case in MIX for _ in range(share)]


def one_session(pool, data, number):
    # A stride coprime to 100 spreads each kind out.
    script, limits, expected = CASES[number * 37 % len(CASES)]
    policy = Policy(mounts={"data": data} if "data/" in script else None, limits=Limits(**limits))
    with pool.session(tools={"echo": lambda value: value}, policy=policy) as session:
        result = session.run(script, raise_on_error=False)
        ending = (
            getattr(result.error, "limit", type(result.error).__name__) if result.error else "ok"
        )
        if ending != expected:
            raise AssertionError(f"{script!r} should end as {expected}, but:\n{result.text}")
        if not limits.get("seconds") and session.run("1 + 1").value != 2:
            raise AssertionError(f"the session did not go on after {script!r}")
    return ending


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def family():
    """The parent of each of this process's descendants."""
    parents = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            parents[int(pid)] = int(status(pid)["PPid"])
    found = [os.getpid()]
    for pid in found:
        found += [child for child, parent in parents.items() if parent == pid]
    return {pid: parents[pid] for pid in found[1:]}


def roles():
    """The pids of the host and, while a pool is open, of its keeper and its template."""
    found, parents = {"host": os.getpid()}, family()
    for pid, parent in parents.items():
        with contextlib.suppress(OSError):
            name = status(pid)["Name"]
            if name == "sandcell-keeper" and parent == os.getpid():
                found["keeper"] = pid
            elif name == "sandcell-templ" and parent == found.get("keeper"):
                found["template"] = pid
    return found


def measure(scratch):
    gc.collect()
    counts = {"processes": len(family()), "files and folders": len(list(scratch.rglob("*")))}
    memory = {}
    for role, pid in roles().items():
        counts[f"{role} descriptors"] = len(os.listdir(f"/proc/{pid}/fd"))
        counts[f"{role} threads"] = int(status(pid)["Threads"])
        counts[f"{role} mounts"] = Path(f"/proc/{pid}/mountinfo").read_text().count("\n")
        memory[f"{role} KiB"] = int(status(pid)["RssAnon"].split()[0])
    counts["spools that hold data"] = sum(map(is_filled_spool, Path("/proc/self/fd").iterdir()))
    return counts, memory


def is_filled_spool(descriptor):
    """Output files wait in a nameless file, which only its descriptor shows."""
    with contextlib.suppress(OSError):
        if os.readlink(descriptor).startswith(os.environ["TMPDIR"] + "/#"):
            with open(descriptor, "rb") as file:
                return os.lseek(file.fileno(), 0, os.SEEK_DATA) >= 0
    return False


def at_rest(scratch, expected=None):
    """Measure once the pool has finished burying and restocking, or has had 20 s to."""
    last, steady = None, 0
    for _ in range(200):
        time.sleep(0.1)
        with contextlib.suppress(OSError):
            now = measure(scratch)
            steady = steady + 1 if last and now[0] == last[0] else 0
            last = now
        if steady >= 5 and expected in (None, last[0]):
            break
    return last


def compare(title, before, after):
    """Print what was measured, and return whether anything leaked."""
    leaked = False
    print(f"  {title}")
    for old, new, slack in zip(before, after, (0, MEMORY_SLACK_KIB), strict=True):
        for name in new:
            leak = new[name] > old.get(name, 0) + slack
            leaked |= leak
            print(f"    {name:22} {old.get(name, 0):8} -> {new[name]:8}{'  LEAK' * leak}")
    return leaked


def soak(isolation, sessions, data, scratch):
    def batch(pool, numbers):
        # A future for each session would itself grow the host by megabytes.
        def work(worker):
            return Counter(one_session(pool, data, n) for n in numbers[worker::WORKERS])

        with ThreadPoolExecutor(WORKERS) as workers:
            return sum(workers.map(work, range(WORKERS)), Counter())

    unopened = at_rest(scratch)
    with sandcell.Pool(isolation=isolation) as pool:
        batch(pool, range(len(CASES)))
        before, start, endings, kills = at_rest(scratch), time.monotonic(), Counter(), 0
        # The last template serves half of the sessions, so that a leak in it can show.
        half = sessions // 2
        for first in range(0, half, SESSIONS_PER_TEMPLATE):
            with ThreadPoolExecutor(1) as background:
                running = background.submit(
                    batch, pool, range(first, min(first + SESSIONS_PER_TEMPLATE, half))
                )
                time.sleep(0.05)
                os.kill(roles()["template"], signal.SIGKILL)
                kills += 1
                endings += running.result()
        endings += batch(pool, range(half, sessions))
        seconds = time.monotonic() - start
        print(f"{isolation}: {sessions} sessions in {seconds:.0f} s, templates killed: {kills}")
        print("  " + ", ".join(f"{count} {name}" for name, count in endings.most_common()))
        leaked = compare("at rest", before, at_rest(scratch, before[0]))
    del pool
    # The host's memory was judged above, against a warm start.
    return compare("closed", (unopened[0], {}), (at_rest(scratch, unopened[0])[0], {})) or leaked


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=10_000, help="in each mode")
    parser.add_argument("--isolation", choices=["namespaces", "landlock"], help="default: both")
    options = parser.parse_args()
    adopt_orphans()
    with tempfile.TemporaryDirectory() as folder:
        data, scratch = Path(folder, "data"), Path(folder, "scratch").resolve()
        data.mkdir()
        scratch.mkdir()
        (data / "a").write_text("a" * 10_000)
        os.environ["TMPDIR"] = str(scratch)
        modes = [options.isolation] if options.isolation else ["namespaces", "landlock"]
        leaks = [soak(mode, options.sessions, data, scratch) for mode in modes]
    print("Something leaked." if any(leaks) else "Nothing leaked.")
    return int(any(leaks))


def adopt_orphans():
    """A process that outlived the keeper would otherwise pass to init, and out of sight."""
    set_child_subreaper = 36
    ctypes.CDLL(None).prctl(set_child_subreaper, ctypes.c_ulong(1))


if __name__ == "__main__":
    sys.exit(main())
