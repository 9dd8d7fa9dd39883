"""Prepares a cell that may start processes, so that two programs work there as they do elsewhere.

Another Python gets the adjustments that need no host. `soffice` becomes `office`, which does
without the socket that LibreOffice's own command insists on. A cell cannot read this package, so
the template reads the files, and each such cell writes its own copies.
"""

from __future__ import annotations

import functools
import os
import re
import shutil
import sys
from contextlib import suppress
from typing import Any

from ..files import paths
from ..hooks import when_imported

_HERE = os.path.dirname(__file__)
_OFFICE_COMMANDS = ("soffice", "libreoffice", "lowriter", "localc", "loimpress")
# The modules that another Python gets. They import only each other and `hooks`.
_FOR_PYTHON = ("joblib_workers", "machine", "managers", "processes", "serial", "workers")
_START_UP = """\
import sys
if sys.version_info >= (3, 11):
    from _sandcell_child.libraries import machine, processes, workers
    for module in (machine, processes, workers):
        module.install()
    workers.allow({room})
"""


def _source(module: str) -> bytes:
    with open(f"{_HERE}/{module}.py", "rb") as file:
        return file.read()


def _gather() -> dict[str, bytes]:
    files = {f"_sandcell_child/libraries/{it}.py": _source(it) for it in _FOR_PYTHON}
    files["_sandcell_child/hooks.py"] = _source("../hooks")
    if office := shutil.which("soffice"):
        import shlex

        folder = os.path.dirname(os.path.realpath(office))
        start = f'{shlex.quote(sys.executable)} -IS "${{0%/*}}/../_sandcell_child/office.py"'
        script = f'#!/bin/sh\nexec {start} {shlex.quote(folder)} "$@"\n'
        files["_sandcell_child/office.py"] = _source("office")
        files.update({f"bin/{name}": os.fsencode(script) for name in _OFFICE_COMMANDS})
    return files


_files = _gather()


def provide(folder: str, limit: int) -> None:
    """Write the files beneath the cell's own `folder`, and have its processes find them."""
    root = f"{folder}/programs"
    # Of the `limit` on processes, the other Python takes one, and a shell may take one to start it.
    files = {**_files, "sitecustomize.py": _START_UP.format(room=max(limit - 2, 0)).encode()}
    # A disk too small for them is no reason to refuse the session.
    with suppress(OSError):
        for name, content in files.items():
            os.makedirs(os.path.dirname(path := f"{root}/{name}"), exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
                file.write(content)
        os.environ["PYTHONPATH"] = root
        os.environ["PATH"] = f"{root}/bin:{os.environ['PATH']}"
        if "bin/soffice" in files:
            when_imported(
                "subprocess", functools.partial(_prefer_our_office, f"{root}/bin/soffice")
            )


def _follow(argument: Any) -> str:
    return paths.follow(os.fsdecode(argument))


def _prefer_our_office(ours: str, subprocess: Any) -> None:
    """A script may name LibreOffice by its full path, which `PATH` has no say in."""
    original = subprocess.Popen.__init__
    theirs = re.compile(rf"^/(usr|opt)/\S*/({'|'.join(_OFFICE_COMMANDS)})(?=\s|$)")

    def replace(command: object) -> object:
        is_text = isinstance(command, str | os.PathLike) and theirs.match(str(command))
        return theirs.sub(lambda _: ours, str(command)) if is_text else command

    @functools.wraps(original)
    def start(self: object, args: object, *others: object, **options: object) -> None:
        if isinstance(args, list | tuple) and args:
            args = [replace(args[0]), *args[1:]]
            if os.path.basename(str(args[0])) in _OFFICE_COMMANDS:
                args[1:] = map(_follow, args[1:])
        original(self, replace(args), *others, **options)

    subprocess.Popen.__init__ = start
