"""What a pickle is made of here: calls of the functions that rebuild an object."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from .. import notebook

_Function = TypeVar("_Function", bound=Callable[..., Any])

# What `__reduce__` returns, or `NotImplemented` to leave the object to `pickle`.
Recipe = Any

BUILDERS: dict[str, Callable[..., Any]] = {}
FILLERS: list[Callable[..., Any]] = []


class Unsaveable(Exception):
    """The message says what the object is, as in "an open file"."""

    def __init__(self, what: str, culprit: object) -> None:
        super().__init__(what)
        self.culprit = id(culprit)


class Lost(Exception):
    """The message says why a variable cannot come back."""


def builder(function: _Function) -> _Function:
    """Let pickles call the function. Its name and parameters become part of the stored format."""
    BUILDERS[function.__name__] = function
    return function


def filler(function: _Function) -> _Function:
    """A builder that makes no object, but completes its first argument."""
    FILLERS.append(function)
    return builder(function)


class Call:
    """It is loaded as the result of the call. The call is made once, however often it is used."""

    __slots__ = ("_recipe",)

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._recipe = function, arguments

    def __reduce__(self) -> Recipe:
        return self._recipe


@builder
def last_of(*values: object) -> object:
    """Its arguments are there to be loaded in their order."""
    return values[-1]


@builder
def imported(module: str, path: str = "") -> Any:
    if module not in sys.modules:
        notebook.provide_names(module, {})
    found = sys.modules.get(module) or importlib.import_module(module)
    for name in path.split(".") if path else ():
        found = getattr(found, name)
    return found


def is_importable(thing: Any) -> bool:
    """Whether a function or a class is a library's, and can be found there by its name."""
    module = getattr(thing, "__module__", None)
    found: Any = sys.modules.get(module) if isinstance(module, str) else None
    if found is None or module == "__main__":
        return False
    for name in getattr(thing, "__qualname__", "<none>").split("."):
        found = getattr(found, name, None)
    return found is thing


def annotations_of(thing: Any) -> dict[str, Any]:
    try:
        return dict(thing.__annotations__)
    except NameError:
        # From Python 3.14 they are evaluated late, and may name what does not exist.
        library = imported("annotationlib")
        return dict(library.get_annotations(thing, format=library.Format.STRING))
