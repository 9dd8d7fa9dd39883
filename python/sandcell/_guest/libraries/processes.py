"""Makes the libraries that start threads and processes work the same in both isolation modes.

The locks of `multiprocessing` normally live in the host's /dev/shm, which a cell without
namespaces cannot be given.
"""

from __future__ import annotations

import os
from typing import Any

from ..hooks import when_imported


def install() -> None:
    os.system = _system  # type: ignore[assignment]
    when_imported("multiprocessing.context", _always_fork)
    when_imported("_multiprocessing", _private_semaphores)
    when_imported("_posixshmem", _private_shared_memory)


def _system(command: str) -> int:
    """Like `os.system`, but a refused process raises, where that would say "command not found"."""
    import subprocess

    code = subprocess.call(command, shell=True)
    return -code if code < 0 else code << 8


def _always_fork(context: Any) -> None:
    # The other methods import the main module again, and a script is no file.
    fork = context._concrete_contexts["fork"]
    context._concrete_contexts.update(spawn=fork, forkserver=fork)
    context._default_context._default_context = fork


def _private_semaphores(module: Any) -> None:
    class SemLock(module.SemLock):  # type: ignore[misc]
        def __new__(cls, kind: int, value: int, most: int, name: str, unlink: bool) -> Any:
            import ctypes
            import mmap
            import tempfile

            with tempfile.TemporaryFile() as file:
                file.truncate(mmap.PAGESIZE)
                page = mmap.mmap(file.fileno(), mmap.PAGESIZE)
            address = ctypes.addressof(ctypes.c_char.from_buffer(page))
            if ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, value):
                raise ValueError(f"a semaphore cannot start at {value}")
            lock = cls._rebuild(address, kind, most, None)
            lock._page = page
            return lock

    module.SemLock = SemLock


def _private_shared_memory(module: Any) -> None:
    def path(name: str) -> str:
        return f"/dev/shm/{name.lstrip('/')}"

    module.shm_open = lambda name, flags, mode=0o777: os.open(path(name), flags, mode)
    module.shm_unlink = lambda name: os.unlink(path(name))
