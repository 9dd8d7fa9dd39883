"""Pickles one variable, and borrows the objects that an earlier variable has already stored.

Every variable has a memo of its own, so its bytes do not depend on the others. A persistent id is
one of three things: the number of a borrowed object, the name of a builder, or the object itself.
"""

from __future__ import annotations

import pickle
import sys
import types
from collections.abc import Callable
from itertools import compress, count
from typing import Any, Protocol

from .._native import LONG_TEXT, shared_in_plain_data
from . import arrays, classes, functions, objects, provided
from .layout import LARGE, PROTOCOL
from .recipes import BUILDERS, Call, Recipe, imported, is_importable
from .sets import StoredSet

_ATOMS = frozenset({int, float, bool, type(None)})
_CONTAINERS = frozenset({dict, list, bytearray})
# Those of the memo, of the list of objects, of the call that counts, and of a single holder.
_UNSHARED_REFERENCES = 4
_NEVER_SHARED = (
    Call,
    StoredSet,
    pickle.PickleBuffer,
    types.ModuleType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)
_GLOBAL_GENERATORS = ("_inst", "_rand")
_PICKLING = ("__reduce__", "__reduce_ex__", "__setstate__")
_END_OF_FRAME = Call(int)
_CODE: dict[type, Callable[[Any], Recipe]] = {
    types.CellType: functions.reduce_cell,
    types.CodeType: functions.reduce_code,
}


class Sink(Protocol):
    def write(self, data: Any, /) -> object: ...


class Kind:
    """How the instances of one class are treated."""

    def __init__(self, cls: type) -> None:
        names = {f"{str(it.__module__).partition('.')[0]}.{it.__name__}" for it in cls.__mro__}
        self.is_definition = cls is types.FunctionType or issubclass(cls, type)
        self.is_array = "numpy.ndarray" in names and cls.__name__ == "ndarray"
        self.is_column = "pandas.ExtensionArray" in names
        self.is_frame = "pandas.NDFrame" in names
        self.is_index = "pandas.Index" in names
        self.is_of_pandas = str(cls.__module__).partition(".")[0] == "pandas"
        self.reduce = _CODE.get(cls) or objects.reducer_for(cls)
        if "numpy.ndarray" in names and not is_importable(cls):
            plain = sys.modules["numpy"].ndarray
            if all(getattr(cls, it) is getattr(plain, it) for it in _PICKLING):
                self.reduce = arrays.reduce_subclass
        in_library = is_importable(cls) or cls is types.CodeType
        # A library's object that is hashed by its value, such as a date, does not change.
        hashing: object = cls.__hash__
        is_value = in_library and hashing not in (None, object.__hash__)
        self.has_identity = not (is_value or issubclass(cls, _NEVER_SHARED))
        # The instances that belong to the class's module, such as `os.environ`, by their ids.
        self.residents: dict[int, Call] = {}
        if in_library and self.has_identity and cls.__module__ != "builtins":
            for name, it in vars(sys.modules[cls.__module__]).items():
                if type(it) is cls and (name[0] != "_" or name in _GLOBAL_GENERATORS):
                    self.residents[id(it)] = Call(imported, cls.__module__, name)


class Shared:
    """What the variables of one save have in common."""

    def __init__(self) -> None:
        # For an object's id: the variable that stored it, its number there, and the object.
        self.stored: dict[int, tuple[str, int, object]] = {}
        self.kinds: dict[type, Kind] = {}
        self.importable: dict[int, object] = {}


class VariablePickler:
    def __init__(self, shared: Shared, sink: Sink) -> None:
        self.lenders: list[str] = []
        self.numbers: list[int] = []
        self.buffers: list[arrays.Buffer] = []
        self._shared, self._sink = shared, sink
        self._met: list[object] = []
        self._borrowed: dict[int, int] = {}
        self._classes: dict[int, Recipe] = {}
        self._sets: dict[int, StoredSet] = {}
        self._open_frames = 0

    def dump(self, value: object, lent: Callable[[], None]) -> dict[int, object]:
        """Write the value's pickle, call `lent`, and write a pickle of the objects that other
        variables may hold too. Return those objects by number."""
        offered = shared_in_plain_data(value, self._shared.stored)
        pickler = _Pickler(self) if offered is None else pickle.Pickler(self._sink, PROTOCOL)
        try:
            pickler.dump(value)
            lent()
            if offered is None:
                offered = self._shared_among_met()
            if offered:
                pickler.dump(offered)
            return offered
        finally:
            self._met.clear()
            self._classes.clear()
            self._sets.clear()

    def _shared_among_met(self) -> dict[int, object]:
        for stand_in in self._sets.values():
            # The list would count as one more holder of each item.
            stand_in.items.clear()
        met = self._met
        is_shared = map(_UNSHARED_REFERENCES.__lt__, map(sys.getrefcount, met))
        numbers = {id(met[it]): it for it in compress(count(), is_shared)}
        return {it: met[it] for it in numbers.values()}

    def identifier(self) -> Callable[[Any], object]:
        """The function that gives persistent ids. It sees every object, so it must be quick."""
        stored, meet = self._shared.stored, self._met.append
        kinds, importable = self._shared.kinds, self._shared.importable
        variables = vars(sys.modules["__main__"])

        def identify(thing: Any) -> object:
            cls = type(thing)
            if cls is str or cls is bytes:
                if len(thing) < LONG_TEXT:
                    return None
            elif cls in _ATOMS:
                return None
            elif cls is tuple:
                if not thing:
                    return None
            elif cls is set or cls is frozenset:
                if id(thing) not in stored:
                    meet(thing)
                    return self._stand_in(thing)
            elif cls not in _CONTAINERS:
                kind = kinds.get(cls) or kinds.setdefault(cls, Kind(cls))
                if thing is _END_OF_FRAME:
                    self._open_frames -= 1
                if not kind.has_identity or id(thing) in importable:
                    return None
                if (special := self._special(thing, kind)) is not NotImplemented:
                    return special
            elif thing is variables:
                return Call(vars, Call(imported, "__main__"))
            if id(thing) in stored:
                return self._borrow(id(thing))
            meet(thing)
            return None

        return identify

    def _special(self, thing: Any, kind: Kind) -> object:
        if isinstance(thing, provided.CLASSES) and (name := provided.name_of(thing)):
            given = provided.given_function if callable(thing) else provided.given_document
            return Call(given, name)
        if kind.is_definition:
            if BUILDERS.get(name := thing.__name__) is thing:
                return name
            if id(thing) not in self._shared.stored and is_importable(thing):
                self._shared.importable[id(thing)] = thing
                return None
        elif self._open_frames and not kind.is_frame:
            # pandas lets frames share memory until one is written to, and a loaded frame would
            # not know that it does. So each gets arrays of its own.
            if kind.is_array or kind.is_column:
                return thing.view() if kind.is_array else thing[:]
            if kind.is_of_pandas:
                return None
        return kind.residents.get(id(thing), NotImplemented)

    def _stand_in(self, original: Any) -> StoredSet:
        if id(original) not in self._sets:
            self._sets[id(original)] = StoredSet(original)
        return self._sets[id(original)]

    def _borrow(self, key: int) -> int:
        if key not in self._borrowed:
            lender, number, _ = self._shared.stored[key]
            self._borrowed[key] = len(self.numbers)
            self.lenders.append(lender)
            self.numbers.append(number)
        return self._borrowed[key]

    def reduce(self, thing: Any) -> Recipe:
        cls, kinds = type(thing), self._shared.kinds
        kind = kinds.get(cls) or kinds.setdefault(cls, Kind(cls))
        if kind.reduce:
            return kind.reduce(thing)
        if kind.is_definition and id(thing) not in self._shared.importable:
            if cls is types.FunctionType:
                return functions.reduce_function(thing)
            # A cycle can lead here twice, and must meet the same calls, so that they are made once.
            if id(thing) not in self._classes:
                self._classes[id(thing)] = classes.reduce_class(thing)
            return self._classes[id(thing)]
        if kind.is_array:
            return arrays.reduce_array(thing, may_share=not self._open_frames)
        if kind.is_frame or kind.is_index:
            self._open_frames += 1
            return arrays.reduce_frame(thing, _END_OF_FRAME)
        return NotImplemented

    def keeps_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        memory = buffer.raw()
        if isinstance(owner := memoryview(buffer).obj, arrays.Scattered):
            self.buffers.append(owner)
        elif memory.nbytes >= LARGE:
            self.buffers.append(memory)
        else:
            return True
        return False


class _Pickler(pickle.Pickler):
    def __init__(self, variable: VariablePickler) -> None:
        self.persistent_id = variable.identifier()  # type: ignore[method-assign]
        self.reducer_override = variable.reduce  # type: ignore[method-assign]
        super().__init__(variable._sink, PROTOCOL, buffer_callback=variable.keeps_in_band)
