"""Loads a variable whose objects are hashed by their attributes and also hold each other.

The nodes of a graph may keep their neighbours in sets, or as the keys of dicts. `pickle` then adds
a node to a set before it has given the node its attributes, and `__hash__` fails.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

from .objects import fill_mapping
from .recipes import imported
from .sets import fill_set


class CycleUnpickler(pickle._Unpickler):
    """Python's own unpickler, which fills such containers last. It is slow, but seldom needed."""

    stack: list[Any]
    pop_mark: Callable[[], list[Any]]

    def __init__(self, file: io.BytesIO, buffers: Any, resolve: Callable[[Any], object]) -> None:
        super().__init__(file, buffers=buffers)
        self._resolve = resolve
        # For a container's id, the calls that are still to fill it, in their order.
        self._postponed: dict[int, list[Callable[[], object]]] = {}
        self.dispatch = self.dispatch | {  # type: ignore[misc]
            pickle.SETITEM[0]: CycleUnpickler._set_item,
            pickle.SETITEMS[0]: CycleUnpickler._set_items,
        }

    def load(self) -> Any:
        value = super().load()
        for calls in self._postponed.values():
            for call in calls:
                call()
        self._postponed.clear()
        return value

    def persistent_load(self, identifier: Any) -> object:
        found = self._resolve(identifier)
        return partial(self._fill, found) if found is fill_set or found is fill_mapping else found

    def find_class(self, module: str, name: str) -> Any:
        return imported(module, name)

    def _set_item(self) -> None:
        value, key = self.stack.pop(), self.stack.pop()
        self._fill(_set_all, self.stack[-1], [key, value])

    def _set_items(self) -> None:
        items = self.pop_mark()
        self._fill(_set_all, self.stack[-1], items)

    def _fill(self, filler: Any, container: object, contents: object) -> None:
        if id(container) not in self._postponed:
            try:
                filler(container, contents)
                return
            except AttributeError:
                pass
        self._postponed.setdefault(id(container), []).append(partial(filler, container, contents))


def _set_all(mapping: Any, keys_and_values: list[object]) -> None:
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        mapping[key] = value
