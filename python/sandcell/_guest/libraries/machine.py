"""Gives libraries other ways to learn about the machine than /proc, /sys and helper programs.

With namespaces those files are missing. Under Landlock they seem to exist and cannot be read,
which few libraries expect.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..hooks import around_import, when_imported

_LIBRARY_CACHE = "/etc/ld.so.cache"


def install() -> None:
    # The original runs `uname -p`, which on Linux says this or "unknown".
    when_imported("platform", lambda it: setattr(it._Processor, "get", lambda: os.uname().machine))
    if os.path.exists(_LIBRARY_CACHE):
        when_imported("ctypes.util", lambda it: setattr(it, "find_library", _find_library))
    around_import("duckdb", _size_duckdb)
    when_imported("threadpoolctl", _ask_the_loader)
    for name in ("joblib.externals.loky.backend.context", "loky.backend.context"):
        when_imported(name, _count_cores)


def _find_library(name: str) -> str | None:
    """Like `ctypes.util.find_library`, which runs `ldconfig`, and then a compiler and a linker."""
    import re

    with open(_LIBRARY_CACHE, "rb") as cache:
        pattern = rb"(?<=[\0/])(lib%s\.so[.\d]*)(?=\0)" % re.escape(os.fsencode(name))
        found = [*map(os.fsdecode, re.findall(pattern, cache.read()))]
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    found += [f"lib{name}.so" for it in folders if os.path.exists(f"{it}/lib{name}.so")]
    return max(found, key=lambda it: [*map(int, re.findall(r"\d+", it))], default=None)


@contextmanager
def _size_duckdb(_module: object) -> Iterator[None]:
    """Unless a scheduler gives it its size, DuckDB starts a thread for every core, and fails on
    the cgroup files that Landlock shows but does not let it read."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    os.environ.setdefault("SLURM_CPUS_ON_NODE", str(min(len(os.sched_getaffinity(0)), 8)))
    os.environ.setdefault("SLURM_MEM_PER_NODE", str(memory // 10**6))
    yield


def _ask_the_loader(threadpoolctl: Any) -> None:
    """It lists the loaded libraries from /proc/self/maps, or else in a way that can deadlock."""

    def find(controller: Any) -> None:
        for path in _loaded_libraries():
            controller._make_controller_from_path(path)

    controller = threadpoolctl.ThreadpoolController
    controller._find_libraries_with_linux = controller._find_libraries_with_dl_iterate_phdr = find


def _loaded_libraries() -> list[str]:
    import ctypes

    # The program's handle is the first `struct link_map` of the loader's list. The second word of
    # each is its file's name, and the fourth leads to the next.
    link, paths = ctypes.CDLL(None)._handle, []
    while link:
        words = (ctypes.c_size_t * 4).from_address(link)
        paths.append(os.fsdecode(ctypes.string_at(words[1])))
        link = words[3]
    return [path for path in paths if path.startswith("/")]


def _count_cores(loky: Any) -> None:
    """The host has put the CPU quota in LOKY_MAX_CPU_COUNT, and `lscpu` would need a process."""
    loky._cpu_count_cgroup = lambda cores: cores
    loky._count_physical_cores = lambda *_, **__: (loky.cpu_count(), None)
