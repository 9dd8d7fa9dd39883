"""Loads a variable whose objects are hashed by their attributes and also hold each other.

The nodes of a graph may keep their neighbours in sets, or as the keys of dicts. `pickle` then adds
a node to a set before it has given the node its attributes. `__hash__` then fails, or worse, it
uses the class's defaults, and the set cannot find the node afterwards.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .objects import fill_mapping
from .recipes import imported
from .sets import fill_set

_HASH_TABLES: tuple[Any, ...] = (dict, set)


def _is_hashed_by_script(thing: object) -> bool:
    cls: Any = type(thing)
    return cls.__module__ == "__main__" and cls.__hash__ not in (None, object.__hash__)


def has_misplaced_keys(loaded: Iterable[object]) -> bool:
    """Whether any of these objects is a dict or a set that cannot find one of its own keys."""
    return any(
        # A subclass may have given these two methods another meaning.
        _is_hashed_by_script(key) and not base.__contains__(container, key)
        for container in loaded
        for base in _HASH_TABLES
        if issubclass(type(container), base)
        for key in base.__iter__(container)
    )


class CycleUnpickler(pickle._Unpickler):
    """Python's own unpickler, which fills such containers last. It is slow, but seldom needed."""

    stack: list[Any]
    pop_mark: Callable[[], list[Any]]

    def __init__(self, file: io.BytesIO, buffers: Any, resolve: Callable[[Any], object]) -> None:
        super().__init__(file, buffers=buffers)
        self._resolve = resolve
        # For a container's id, the calls that are still to fill it, in their order.
        self._postponed: dict[int, list[Callable[[], object]]] = {}
        self.dispatch = self.dispatch | {  # type: ignore[misc, assignment]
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

    def _fill(self, filler: Any, container: object, contents: Any) -> None:
        keys = _KEYS[filler](contents)
        if id(container) not in self._postponed and not any(map(_is_hashed_by_script, keys)):
            try:
                filler(container, contents)
                return
            except AttributeError:
                pass
        self._postponed.setdefault(id(container), []).append(partial(filler, container, contents))


def _set_all(mapping: Any, keys_and_values: list[object]) -> None:
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        mapping[key] = value


# Where the keys are, in what each of these functions is given.
_KEYS: dict[object, Callable[[Any], list[object]]] = {
    _set_all: lambda keys_and_values: keys_and_values[::2],
    fill_set: lambda state: state[0],
    fill_mapping: lambda contents: contents[1],
}
