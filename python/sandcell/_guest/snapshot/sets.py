"""Stores sets so that they keep their order, which `pickle` would change.

A script may have paired a set's items with a list, and a replay must meet them as the first attempt
did. Items that are hashed by their address get a new order.
"""

from __future__ import annotations

from typing import Any

from .. import _native
from .recipes import Recipe, builder, filler


class StoredSet:
    """It is pickled in the place of a set, for which `pickle` would not ask how."""

    __slots__ = ("items", "original")

    def __init__(self, original: set[Any] | frozenset[Any]) -> None:
        self.original = original
        self.items = [*original]

    def __reduce__(self) -> Recipe:
        layout = _native.set_layout(self.original)
        if type(self.original) is frozenset:
            # An item may lead back here, and a tuple is then pickled again, where a list would be
            # used half filled.
            return new_frozenset, ((*self.items,), layout)
        return set, (), (self.items, layout), None, None, fill_set


@builder
def new_frozenset(items: tuple[object, ...], layout: bytes) -> frozenset[object]:
    made = frozenset(items)
    return made if _arrange(made, items, layout) else frozenset(items)


@filler
def fill_set(target: set[object], state: tuple[list[object], bytes]) -> None:
    items, layout = state
    target.update(items)
    if not _arrange(target, items, layout):
        target.clear()
        target.update(items)


def _arrange(target: Any, items: Any, layout: bytes) -> bool:
    """Put the items in their old places, and tell whether the set can still find them there."""
    _native.arrange_set(target, items, layout)
    return all(map(target.__contains__, items))
