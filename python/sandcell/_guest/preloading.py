"""Imports a pool's preloads in its template."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from contextlib import suppress
from typing import NoReturn

from . import _native
from .libraries import font_cache

# What the name "auto" stands for.
_AUTO = ("numpy", "pandas", "matplotlib")
# What these packages import only when they are first used, which every cell would otherwise do.
_LATE_IMPORTS = {
    ("matplotlib",): (
        "matplotlib.pyplot",
        "matplotlib.backends.backend_agg",
        "PIL.JpegImagePlugin",
    ),
    ("pandas",): ("pandas.io.formats.csvs", "pandas.io.formats.string"),
    ("pandas", "pyarrow"): ("pyarrow.pandas_compat",),
    ("pandas", "matplotlib"): ("pandas.plotting._matplotlib",),
}


def load(template: _native.Template, names: list[str]) -> None:
    before = set(sys.modules)
    for name in names:
        for module in filter(importlib.util.find_spec, _AUTO) if name == "auto" else [name]:
            _load(template, module)
    font_cache.save()
    # An upgrade replaces all of a package's files, so one file of each package is enough to watch.
    files = {}
    for name in sorted(sys.modules.keys() - before, reverse=True):
        package, file = name.partition(".")[0], getattr(sys.modules[name], "__file__", None)
        if isinstance(file, str) and package not in sys.stdlib_module_names:
            files[package] = file
    for file in files.values():
        template.note_loaded(file)


def _load(template: _native.Template, name: str) -> None:
    try:
        importlib.import_module(name)
        for packages, modules in _LATE_IMPORTS.items():
            if name in packages and sys.modules.keys() >= set(packages):
                # Another version of the package may not have them.
                with suppress(ModuleNotFoundError):
                    for module in modules:
                        importlib.import_module(module)
    except BaseException as error:
        missing = isinstance(error, ModuleNotFoundError)
        fix = f"; install it for {sys.executable}" if missing else ""
        _refuse(name, f"{type(error).__name__}: {error}{fix}")
    if reason := template.unfit():
        _refuse(name, f"it {reason}. Import it in the script instead.")


def _refuse(name: str, why: str) -> NoReturn:
    """End the template with the status that tells the host not to try another isolation mode."""
    try:
        print(f"cannot preload {name!r}: {why}", file=sys.stderr)
    finally:
        os._exit(_native.PRELOAD_FAILED)
