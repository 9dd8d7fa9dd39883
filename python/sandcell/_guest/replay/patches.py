"""Changes to Python and its libraries that last for one run."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import _native, hooks

_ABSENT = object()

_undo: list[Callable[[], object]] = []
_redirections: dict[str, _native.Redirection] = {}
_awaited: dict[str, Callable[[Any], None] | None] = {}


def replace(owner: Any, name: str, value: object) -> None:
    before = vars(owner).get(name, _ABSENT)
    setattr(owner, name, value)
    _undo.append(
        partial(delattr, owner, name)
        if before is _ABSENT
        else partial(setattr, owner, name, before)
    )


def redirect(target: Any, make_handler: Callable[[Any], Callable[..., object]]) -> None:
    """Replace a function that is written in C, for all who hold it.

    `make_handler` gets `original`, and `original(owner)` is the function as it was. The handler
    gets `owner`, which is the function's module, instance or class, and then the arguments.
    """
    name = _name_of(target)
    if name not in _redirections:
        handler = make_handler(lambda owner: _redirections[name].original(owner))
        _redirections[name] = _native.Redirection(target, handler)
    _redirections[name].switch(True)
    _undo.append(partial(_redirections[name].switch, False))


def original_of(function: Any) -> Callable[..., Any]:
    """A module's function that has been redirected, as it was."""
    return _redirections[_name_of(function)].original(function.__self__)


def _name_of(function: Any) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def when_imported(name: str, adjust: Callable[[Any], None]) -> None:
    """Adjust a module now, or when this run imports it."""
    if module := sys.modules.get(name):
        adjust(module)
        return
    if name not in _awaited:
        hooks.when_imported(name, partial(_on_import, name))
    _awaited[name] = adjust


def _on_import(name: str, module: object) -> None:
    if adjust := _awaited[name]:
        adjust(module)


def undo() -> None:
    _awaited.update(dict.fromkeys(_awaited))
    while _undo:
        _undo.pop()()
