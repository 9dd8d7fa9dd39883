"""Gives shapes to the session's variables from their real values, and runs none of their code."""

import builtins
import dis
import gc
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from inspect import CO_COROUTINE
from itertools import chain, islice
from types import BuiltinFunctionType, CodeType, CoroutineType, FunctionType, ModuleType
from typing import Any

from ..advice.spelling import is_tool
from .classes import is_checked, module_of
from .shapes import (
    ANY,
    ATOMS,
    NONE,
    OTHER,
    Container,
    Heap,
    Instance,
    Items,
    Lazy,
    Named,
    Pending,
    Record,
    Schema,
    Tool,
    UnseenAsync,
    Value,
)

_SAMPLE = 4
_MAX_VALUES = 200_000
_MAX_KEYS = 200
_MAX_REACHED = 20_000
# By identity, since hashing or comparing a class can run its metaclass's code.
_ATOMS = {id(it): ATOMS[it.__name__] for it in (str, int, float, bool)} | {id(type(None)): NONE}
_SEQUENCES = {id(it): it.__name__ for it in (list, tuple, set, frozenset)}
_INERT = {"datetime", "decimal", "uuid", "re", "pathlib", "pandas", "numpy", "polars", "pyarrow"}


class LiveVariables:
    """Unless it is `thorough`, it takes a few items of a container for all of them."""

    def __init__(
        self,
        heap: Heap,
        variables: Mapping[str, Any],
        contracts: dict[str, Schema],
        thorough: bool,
        note_earlier_code: Callable[[Iterable[str], Iterable[str]], None],
    ) -> None:
        self._heap, self._variables, self._contracts = heap, variables, contracts
        self._thorough, self._note_earlier_code = thorough, note_earlier_code
        self._known: dict[str, Value] = {}
        self._written: dict[Any, Value] = {}
        self._reached: set[int] = set()
        self._values_left = _MAX_VALUES

    def get(self, name: str) -> Value:
        """The shapes of a variable or a builtin, which are none if there is no such name."""
        if (value := self._known.get(name)) is None:
            self._known[name] = ANY
            if name in self._variables:
                value = self._variable(name, self._variables[name])
            elif name in vars(builtins):
                value = (Named(name),)
            self._known[name] = value = value or ()
        return value

    def _variable(self, name: str, thing: Any) -> Value:
        cls = type(thing)
        if id(cls) in _ATOMS:
            return self._heap.constant(thing)
        if cls is ModuleType:
            return (Named(vars(thing).get("__name__", "")),)
        if cls is BuiltinFunctionType and type(thing.__self__) is ModuleType:
            return (Named(f"{thing.__module__}.{thing.__name__}".removeprefix("builtins.")),)
        if cls is CoroutineType:
            self._follow_references(thing)
            pending = Pending("coroutine", thing.__name__)
            pending.result = ANY
            return (pending,)
        if cls is not FunctionType:
            return self._shapes([thing])
        if is_tool(thing):
            alias = thing.__name__
            if alias in self._contracts and self._variables.get(alias) is thing:
                return (Tool(self._contracts[alias]),)
        elif thing.__module__ == "asyncio.tasks":
            return (Named(f"asyncio.{thing.__name__}"),)
        else:
            self._follow_references(thing)
        return (UnseenAsync(name),) if thing.__code__.co_flags & CO_COROUTINE else ANY

    def _shapes(self, things: Iterable[Any]) -> Value:
        groups: dict[int, list[Any]] = {}
        for thing in self._take(things):
            groups.setdefault(id(type(thing)), []).append(thing)
        value = self._heap.union(map(self._group, groups.values()))
        # What is empty now tells nothing of what the script expects in it.
        return value if value and self._values_left > 0 else ANY

    def _take(self, things: Iterable[Any]) -> list[Any]:
        taken = list(islice(things, max(self._values_left, 0) if self._thorough else _SAMPLE))
        self._values_left -= len(taken)
        if self._values_left <= 0:
            self._heap.release_live()
        return taken

    def _group(self, things: list[Any]) -> Value:
        cls = type(things[0])
        if id(cls) in _ATOMS:
            return _ATOMS[id(cls)]
        if cls is dict:
            return self._keep(self._record(things))
        if kind := _SEQUENCES.get(id(cls)):
            shape = Items(kind, partial(self._shapes, chain.from_iterable(things)))
            if cls is tuple and len(sizes := set(map(len, things))) == 1 and max(sizes) <= _SAMPLE:
                shape.parts = list(map(self._shapes, zip(*things, strict=True)))
            return self._keep(shape)
        if is_checked(cls):
            return (self._heap.once(cls, Instance, cls),)
        if cls is bytes or module_of(cls).partition(".")[0] in _INERT:
            return OTHER
        for thing in things:
            self._follow_references(thing)
        return ANY

    def _record(self, dicts: list[dict[Any, Any]]) -> Record:
        record = Record({}, partial(self._shapes, chain.from_iterable(map(dict.values, dicts))))
        keys = chain.from_iterable(dicts)
        taken = self._take(keys) if self._thorough else list(islice(keys, _MAX_KEYS + 1))
        if all(type(key) is str for key in taken) and 0 < len(set(taken)) <= _MAX_KEYS:
            columns = dict.fromkeys(taken)
            fields: dict[Any, Lazy] = {key: partial(self._column, dicts, key) for key in columns}
            record = Record(fields)
        # Two names may lead to one dict.
        record.written = self._written
        return record

    def _column(self, dicts: list[dict[Any, Any]], key: str) -> Value:
        return self._shapes(it[key] for it in dicts if key in it)

    def _keep(self, shape: Container) -> Value:
        shape.live = True
        self._heap.live.append(shape)
        if self._heap.live_released:
            self._heap.release((shape,))
        return (shape,)

    def _follow_references(self, root: object) -> None:
        """Allow for what the script can do through an object: run earlier code, or change data."""
        things = [root] if self._thorough else []
        for thing in things:
            cls = type(thing)
            if id(cls) in _ATOMS or id(thing) in self._reached or issubclass(cls, ModuleType):
                continue
            self._reached.add(id(thing))
            if len(things) + len(self._reached) > _MAX_REACHED:
                self._heap.release_live()
                self._note_earlier_code(["globals"], ())
                return
            if type(thing) is FunctionType:
                things += self._function(thing)
            elif issubclass(cls, type) and module_of(thing) != "__main__":  # type: ignore[arg-type]
                continue
            elif cls is not BuiltinFunctionType or thing is root:
                if cls is dict or cls is list:
                    self._heap.release_live()
                things += gc.get_referents(thing)[:_MAX_REACHED]

    def _function(self, function: FunctionType) -> list[object]:
        held: list[object] = [function.__closure__, function.__defaults__]
        held += (function.__kwdefaults__ or {}).values()
        if function.__globals__.get("__name__") == "__main__":
            codes = [function.__code__]
            for code in codes:
                codes += [it for it in code.co_consts if type(it) is CodeType]
                steps = dis.get_instructions(code)
                stored = [it.argval for it in steps if it.opname == "STORE_GLOBAL"]
                self._note_earlier_code(code.co_names, stored)
                held += [self._variables.get(name) for name in code.co_names]
        return held
