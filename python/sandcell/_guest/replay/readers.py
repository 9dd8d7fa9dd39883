"""Finds out whether a script reads files only through the functions that `files` watches.

A library that is not known here is taken to open files from C. That never fails a run by itself: it
only makes the host stricter about what may happen to the mounts.
"""

from __future__ import annotations

import dis
import sys
from types import CodeType, ModuleType
from typing import Any

from .. import PACKAGE_FOLDER
from . import needs

_WATCHED_PACKAGES = {"__main__", "bs4", "dateutil", "docx", "matplotlib", "numpy", "openpyxl"}
_WATCHED_PACKAGES |= {"pandas", "pypdf", "pytz", "seaborn", "yaml"}
_WATCHED_PACKAGES |= sys.stdlib_module_names
_WATCHED_PACKAGES -= {"ctypes", "dbm", "importlib", "multiprocessing", "runpy", "shelve"}
_WATCHED_PACKAGES -= {"sqlite3", "subprocess", "_ctypes", "_dbm", "_gdbm", "_sqlite3"}
# The ways out of those packages.
_UNWATCHED_NAMES = {"read_feather", "read_hdf", "read_orc", "read_parquet", "HDFStore"}
_UNWATCHED_NAMES |= {"read_sql", "read_sql_query", "read_sql_table"}
_UNWATCHED_NAMES |= {"ProcessPoolExecutor", "create_subprocess_exec", "create_subprocess_shell"}
_UNWATCHED_NAMES |= {"fork", "fwalk", "popen", "system", "__import__", "eval", "exec"}


def are_all_watched(script: CodeType, variables: dict[str, Any]) -> bool:
    """It goes by all that the script, and the code that it names, imports and mentions."""
    seen: set[str] = set()
    codes = [script]
    for code in codes:
        if not _UNWATCHED_NAMES.isdisjoint(code.co_names):
            return False
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if isinstance(name, CodeType):
                codes.append(name)
            elif instruction.opname == "IMPORT_NAME" and not _is_watched(name):
                return False
            elif instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL") and name not in seen:
                seen.add(name)
                if name in variables and not _is_watched_value(variables[name]):
                    return False
                functions = needs.functions_of(variables.get(name))
                codes += (it.__code__ for it in functions if it.__globals__ is variables)
    return True


def _is_watched_value(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return _is_watched(value.__name__)
    owner = value if callable(value) and hasattr(value, "__qualname__") else type(value)
    return _is_watched(str(owner.__module__)) and owner.__name__ not in _UNWATCHED_NAMES


def _is_watched(module: str) -> bool:
    if module.partition(".")[0] in _WATCHED_PACKAGES:
        return True
    # Documents and `fetch` are ours, and go to the host.
    return str(getattr(sys.modules.get(module), "__file__", "")).startswith(PACKAGE_FOLDER)
