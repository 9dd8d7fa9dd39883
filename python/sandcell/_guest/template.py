"""Warms the template, and tells the confinement which files the interpreter needs."""

from __future__ import annotations

import gc
import os
import site
import sys
from typing import NoReturn

from . import _native
from .files import listings, paths

_LIBRARY_FOLDERS = ("site-packages", "dist-packages", "lib-dynload")


def main(template: _native.Template, preloads: list[str]) -> NoReturn:
    try:
        if template.isolation() == "landlock":
            # This comes first, so that no module keeps a reference to the functions it replaces.
            paths.install()
        listings.install()
        from . import network, notebook, preloading
        from .libraries import font_cache, processes
        from .notebook import figures

        for module in (figures, font_cache, network, notebook, processes):
            module.install()
        _adjust_libraries()
        preloading.load(template, preloads)
        readable = _confine_imports()
        from . import cell, warm_up

        runner = cell.install()
        warm_up.in_template()
        gc.collect()
        # Keep cells' collections off these objects: a visit writes to one, which copies its page.
        gc.freeze()
        cell.serve(template.serve(readable), runner, readable)
    except BaseException as error:
        print(error if isinstance(error, SystemExit | OSError) else repr(error), file=sys.stderr)
    os._exit(1)


def _adjust_libraries() -> None:
    from .libraries import data_files, duckdb_sql, http_clients, library_paths, machine, workers

    for module in (data_files, duckdb_sql, http_clients, library_paths, machine, workers):
        module.install()


def _confine_imports() -> list[str]:
    """Drop projects' own folders from `sys.path`, and return what a cell may read."""
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    roots = [os.path.realpath(root) + "/" for root in (os.path.dirname(os.__file__), *installed)]

    def is_library(entry: str) -> bool:
        # Resolve it first, since a link among the packages may lead to a project.
        real = os.path.realpath(entry)
        return os.path.basename(real) in _LIBRARY_FOLDERS or f"{real}/".startswith(tuple(roots))

    sys.path[:] = filter(is_library, sys.path)
    # A virtual environment's folder may also be the project's, so only parts of it are listed.
    libraries = os.path.join(sys.base_prefix, "lib")
    data = [os.path.join(sys.base_prefix, "share", name) for name in ("zoneinfo", "gdal", "proj")]
    data += [os.path.join(sys.prefix, parent, "nltk_data") for parent in ("", "share", "lib")]
    wanted = [*sys.path, libraries, *data, sys.executable, os.path.join(sys.prefix, "pyvenv.cfg")]
    # Libraries resolve the paths of their own files, so a cell must know both spellings.
    return [*dict.fromkeys([*wanted, *map(os.path.realpath, wanted)])]
