"""Measures what the soak's process and its pools hold, to find what has leaked."""

import contextlib
import ctypes
import gc
import os
import sys
import time
from pathlib import Path

# How far a measure of memory may grow. Over 25,000 sessions this is about 80 bytes for each.
SLACK_KIB = 2 << 10
OTHER_SLACKS = {
    # Caches of a fixed size may still be filling. One object for every five sessions passes this.
    "host Python objects": 5_000,
    # Each of malloc's arenas keeps the free space at its end, which `malloc_trim` does not release.
    # So the measures of what is in use find a small leak, and this one a leak of whole mappings.
    "host KiB": 16 << 10,
}


class MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in NAMES.split()]


def heap_in_use():
    """The KiB that malloc has handed out and not had back, to Rust, SQLite and Python alike."""
    read = ctypes.CDLL(None).mallinfo2
    read.restype = MallocInfo
    info = read()
    return (info.uordblks + info.hblkhd) >> 10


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
    """The pids of the host, and of each open pool's keeper and template."""
    found, parents = {"host": os.getpid()}, family()
    for pid, parent in parents.items():
        with contextlib.suppress(OSError):
            name = status(pid)["Name"]
            if name == "sandcell-keeper" and parent == os.getpid():
                found[f"keeper {pid}"] = pid
            elif name == "sandcell-templ" and f"keeper {parent}" in found:
                found[f"template of {parent}"] = pid
    return found


def close_stores():
    """SQLite's cache may hold 2 MB, or nothing. A fork closes every store, which empties it."""
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)


def measure(scratch):
    # The pool may have opened its store again since the last sample.
    close_stores()
    gc.collect()
    # Each thread has an arena, which keeps the buffers of saves after they are freed.
    ctypes.CDLL(None).malloc_trim(0)
    counts = {"processes": len(family()), "files and folders": len(list(scratch.rglob("*")))}
    memory = {
        "host heap in use, KiB": heap_in_use(),
        "host Python objects": sys.getallocatedblocks(),
    }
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
        if steady >= 10 and expected in (None, last[0]):
            break
    return last


def compare(title, before, after):
    """Print what was measured, and return whether anything leaked."""
    leaked = False
    print(f"  {title}")
    for old, new, slack in zip(before, after, (0, SLACK_KIB), strict=True):
        for name in new:
            leak = new[name] > old.get(name, 0) + OTHER_SLACKS.get(name, slack)
            leaked |= leak
            print(f"    {name:32} {old.get(name, 0):8} -> {new[name]:8}{'  LEAK' * leak}")
    return leaked


def adopt_orphans():
    """A process that outlived the keeper would otherwise pass to init, and out of sight."""
    set_child_subreaper = 36
    ctypes.CDLL(None).prctl(set_child_subreaper, ctypes.c_ulong(1))
