"""Reads a pickle that cannot be loaded whole, for the objects that other variables borrow from it.

So `settings` comes back even if it was stored within a `model` whose library has gone.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..exceptions import Interrupted
from .recipes import FILLERS, imported

# The instructions that run code: how many operands each takes, and whether it leaves a new object.
# The others leave their first operand, which they have changed.
_CALLS = {
    pickle.STACK_GLOBAL: (2, True),
    pickle.BINPERSID: (1, True),
    pickle.REDUCE: (2, True),
    pickle.NEWOBJ: (2, True),
    pickle.NEWOBJ_EX: (3, True),
    pickle.BUILD: (2, False),
}
# The instructions that add to a container, and how many operands lie above it.
_ADDITIONS = {pickle.APPEND: 1, pickle.SETITEM: 2}
_MARKED_ADDITIONS = (pickle.APPENDS, pickle.SETITEMS, pickle.ADDITEMS)
_ATOMS = (str, bytes, int, float, type(None), ModuleType)


def intact_objects(
    file: io.BytesIO, buffers: list[bytearray], resolve: Callable[[Any], object], may_call: bool
) -> dict[int, object]:
    """Those of the lent objects in which nothing is missing."""
    reader = _Reader(file, buffers, resolve, may_call)
    reader.load()
    lent: dict[int, object] = reader.load()
    damaged = reader.all_damaged()
    return {number: it for number, it in lent.items() if id(it) not in damaged}


class _Reader(pickle._Unpickler):
    """Python's own unpickler, which notes a failure and goes on. It is slow, but seldom needed."""

    stack: list[Any]
    metastack: list[list[Any]]
    memo: dict[int, Any]

    def __init__(
        self, file: io.BytesIO, buffers: Any, resolve: Callable[[Any], object], may_call: bool
    ) -> None:
        super().__init__(file, buffers=buffers)
        self._resolve, self._may_call = resolve, may_call
        self._damaged: dict[int, object] = {}
        # For an object's id, the objects that were made from it or were given it.
        self._users: dict[int, list[object]] = {}
        self._operands: list[object] = []
        self.dispatch = dict(self.dispatch)  # type: ignore[misc]
        for code, (count, is_new) in _CALLS.items():
            self._guard(code, count, is_new)
        for code, count in _ADDITIONS.items():
            self._guard(code, count + 1, False)
        for code in _MARKED_ADDITIONS:
            self._guard(code, None, False)

    def persistent_load(self, identifier: Any) -> object:
        return self._resolve(identifier)

    def find_class(self, module: str, name: str) -> Any:
        return imported(module, name)

    def _guard(self, code: bytes, count: int | None, is_new: bool) -> None:
        step: Any = self.dispatch[code[0]]
        is_allowed = self._may_call or code not in _CALLS or code == pickle.BINPERSID

        def guarded(_: object) -> None:
            stack = self.stack if count else self.metastack[-1]
            start, depth = len(stack) - (count or 1), len(self.metastack) - (not count)
            operands = stack[start:] + ([] if count else self.stack)
            try:
                if not is_allowed:
                    raise pickle.UnpicklingError
                step(self)
            except Interrupted:
                raise
            except BaseException:
                result = _Missing() if is_new else operands[0]
                self._damaged[id(result)] = result
                del self.metastack[depth:]
                stack[start:] = [result]
                self.stack, self.append = stack, stack.append
            if code == pickle.REDUCE and any(operands[0] is it for it in FILLERS):
                self._note(operands[1][0], [*operands, stack[-1]])
            else:
                self._note(stack[-1], operands)

        self.dispatch[code[0]] = guarded

    def _note(self, user: object, operands: list[object]) -> None:
        self._operands += operands
        if not isinstance(user, _ATOMS):
            for operand in operands:
                if not isinstance(operand, _ATOMS):
                    self._users.setdefault(id(operand), []).append(user)

    def all_damaged(self) -> set[int]:
        """The ids of what failed, and of all that holds it."""
        for thing in self.memo.values():
            if type(thing) in (tuple, frozenset):
                self._note(thing, list(thing))
        damaged, waiting = set(self._damaged), list(self._damaged)
        for key in waiting:
            for user in self._users.get(key, ()):
                if id(user) not in damaged:
                    damaged.add(id(user))
                    waiting.append(id(user))
        return damaged


class _Missing:
    """Takes the place of an object that could not be made."""

    __slots__ = ()
