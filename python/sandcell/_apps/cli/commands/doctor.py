"""`sandcell doctor`: try each isolation mode, and say what protects the host in it.

It runs a script in each mode, and lists the protections and how each limit is enforced, or the step
that failed. It exits 2 if no mode works. With `SANDCELL_URL` set, it tries that server, and with
an image, a container of that.
"""

import argparse
import platform

from sandcell._apps.cli import container_flags
from sandcell._apps.console import Console
from sandcell._base.errors import Error, IsolationError
from sandcell._core.launcher import Isolation, place_of_cells
from sandcell._core.pool import Pool
from sandcell._native import VERSION

_MODES: tuple[Isolation, ...] = ("namespaces", "landlock")

# Each Landlock ABI that adds something for a cell, and what it adds.
_LANDLOCK = {
    1: "files",
    2: "moves between folders",
    3: "truncation",
    4: "TCP",
    6: "signals and abstract sockets",
    9: "sockets with a path",
}

# A pool's cells may be on another machine, so the trial script says which kernel it has.
_TRIAL = "import os; open('out/answer', 'w').write(str(6 * 7)), os.uname()[2:4]"

_GVISOR = {
    "in force": [
        "gVisor's kernel, between every process here and the machine's",
        "a seccomp allow-list, with no network sockets and no anonymous shared memory",
        "no capabilities, and no way to gain any",
        "own user, pid, net, ipc and uts namespaces, and a minimal root by chroot",
    ],
    "missing": [
        "own mount namespace: a cell can neither change its mounts nor leave its root",
        "Landlock: the minimal root and seccomp cover that",
        "a seccomp listener: threads and processes are counted once they exist",
        "checkpoints: rollback goes by snapshot",
        "exact figures: pages that forks share count for each, and a wait for a core is time",
    ],
    "limits that the kernel enforces": ["disk (the size of each file)"],
    "limits that the host enforces": ["seconds, value, output, calls, concurrency"],
    "limits that are sampled, so a script can pass them briefly": [
        "memory, disk (the total), threads, processes"
    ],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    container_flags.add_arguments(parser)


def main(options: argparse.Namespace, console: Console) -> int:
    say, system = console.stdout.line, platform.uname()
    machine = f"{system.system} {system.release} on {system.machine}"
    say(f"sandcell {VERSION}, Python {platform.python_version()}, {machine}")
    url, image = place_of_cells(None, options.image)
    if url or image or options.runtime:
        place = f"the server at {url}" if url else f"the container of {image}"
        with Pool(image=image, runtime=options.runtime) as pool:
            say(f"\n{place}, {pool.isolation}: works\n{_try(pool)}")
        return 0
    working = []
    for mode in _MODES:
        try:
            with Pool(isolation=mode, image="") as pool:
                review = _try(pool)
        except (Error, OSError) as error:
            say(f"\n{mode}: unavailable")
            say("\n".join(f"  {line.strip()}" for line in _reason(error, mode).splitlines()))
            continue
        working.append(mode)
        say(f"\n{mode}: works\n{review}")
    if not working:
        raise IsolationError("no isolation mode works here, so no script can run")
    with Pool(image="") as pool:
        say(f"\nauto picks {pool.isolation}")
    return 0


def _try(pool: Pool) -> str:
    """Run a trial script, and describe what protects the machine that has the pool's cells."""
    with pool.session() as session:
        result = session.run(_TRIAL)
    written, (release, version) = result.value
    if written != 2 or "answer" not in result.files:
        raise IsolationError(f"a trial script did not give its value and its file: {result.text}")
    # The engine knows gVisor by the same two signs.
    if version == "#1 SMP Sun Jan 10 15:06:54 PST 2016" or release.endswith("-gvisor"):
        review = _GVISOR
    else:
        review = _review(pool.isolation == "namespaces", *pool._native.protections())
    return "\n".join(
        "\n    ".join([f"  {title}:", *(lines or ["nothing"])]) for title, lines in review.items()
    )


def _reason(error: Exception, mode: str) -> str:
    # Drop the error's opening words, that nothing will run, since the other mode may work.
    return str(error).split(f"\n  {mode}: ", 1)[-1]


def _review(namespaced: bool, abi: int, gated: bool) -> dict[str, list[str]]:
    in_force = [
        "a seccomp allow-list, with no network sockets",
        "no capabilities, and no way to gain any",
    ]
    missing = []
    namespaces = "own user, mount, pid, net, ipc and uts namespaces, and a minimal root"
    if namespaced:
        in_force.append(namespaces)
    else:
        missing.append(f"{namespaces}: a script can tell which of the host's files exist")

    if abi:
        covered = ", ".join(what for since, what in _LANDLOCK.items() if abi >= since)
        in_force.append(f"Landlock ABI {abi}: {covered}")
        cover = "the minimal root" if namespaced else "the host, through seccomp,"
        missing += [
            f"Landlock for {what} (ABI {since}): {cover if since <= 3 else 'seccomp'} covers that"
            for since, what in _LANDLOCK.items()
            if abi < since
        ]
    else:
        missing.append("Landlock: the minimal root and seccomp cover that")

    kernel = ["disk" if namespaced else "disk (the size of each file)"]
    sampled = ["memory"] if namespaced else ["memory", "disk (the total)"]
    if gated:
        in_force.append("a seccomp listener: the host rules on each new thread and process")
        kernel += ["threads", "processes"]
    else:
        missing.append("a seccomp listener: threads and processes are counted once they exist")
        sampled += ["threads", "processes"]

    return {
        "in force": in_force,
        "missing": missing,
        "limits that the kernel enforces": [", ".join(kernel)],
        "limits that the host enforces": ["seconds, value, output, calls, concurrency"],
        "limits that are sampled, so a script can pass them briefly": [", ".join(sampled)],
    }
