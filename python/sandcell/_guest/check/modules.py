"""Tells whether a module is installed, without importing anything or touching import's caches."""

import os
import sys
from contextlib import suppress
from importlib.machinery import all_suffixes
from typing import Any

from .. import skills
from ..advice.spelling import nearest
from .classes import module_of


def is_missing(name: str) -> bool:
    if name in sys.modules or name in sys.builtin_module_names or skills.has_module(name):
        return False
    # setuptools supplies it through a finder, and so can a script.
    finders: list[Any] = list(sys.meta_path)
    classes = (it if type(it) is type else type(it) for it in finders)
    if name == "distutils" or any(module_of(it) == "__main__" for it in classes):
        return False
    for entry in sys.path:
        if type(entry) is not str or os.path.isfile(entry):
            return False
        if any(os.path.exists(os.path.join(entry, name + end)) for end in ("", *all_suffixes())):
            return False
    return True


def advise(name: str) -> str:
    installed = [*sys.stdlib_module_names]
    for entry in sys.path:
        with suppress(OSError):
            installed += [it.removesuffix(".py") for it in os.listdir(entry)]
    meant = nearest(name, sorted(it for it in installed if it.isidentifier() and it[0] != "_"), 0.8)
    if meant and not is_missing(meant):
        return f"Did you mean `{meant}`?"
    return "Nothing can be installed here; use the standard library or another package."
