"""Stores the other objects that `pickle` refuses or gets wrong, and refuses what cannot be kept."""

from __future__ import annotations

import asyncio
import collections
import copyreg
import functools
import gc
import io
import re
import sys
import types
import typing
import weakref
from collections.abc import Callable
from typing import Any

from .. import loop
from ..documents.parts import Part
from . import memory
from .layout import PROTOCOL
from .recipes import Call, Recipe, Unsaveable, builder, filler, imported, is_importable

_Reducer = Callable[[Any], Recipe]

_MAPPINGS = (collections.defaultdict, collections.OrderedDict, dict)
_CONNECTION = "a connection; connect again"
_WORKER = "a thread or a pool of workers; start another"
_LOCK = "a lock; make a new one"
# By the top package and the name of the class or of one of its bases.
_REFUSED = {
    "builtins.generator": "a generator; make it again, or keep its items in a list",
    "builtins.async_generator": "a generator; make it again, or keep its items in a list",
    "builtins.coroutine": "a coroutine; await it, and keep the result",
    "_asyncio.Future": "a task; await it, and keep the result",
    "concurrent.Future": "a task; keep its result",
    "concurrent.Executor": _WORKER,
    "multiprocessing.Pool": _WORKER,
    "threading.Thread": _WORKER,
    "subprocess.Popen": "a process; start another",
    "_thread.lock": _LOCK,
    "_thread.RLock": _LOCK,
    "_socket.socket": _CONNECTION,
    "sqlite3.Connection": _CONNECTION,
    "sqlite3.Cursor": "a cursor; connect again, or keep its rows in a list",
    "_duckdb.DuckDBPyConnection": _CONNECTION,
    "duckdb.DuckDBPyConnection": _CONNECTION,
    "_csv.reader": "a reader of a file; open it again, or keep its rows in a list",
    "_csv.writer": "a writer to a file; open it again",
    "tempfile.TemporaryDirectory": "a temporary folder; make a new one",
}


def reducer_for(cls: type) -> _Reducer | None:
    """How to store the instances of a class, or None if `pickle` knows best."""
    for base in cls.__mro__:
        if why := _REFUSED.get(f"{str(base.__module__).partition('.')[0]}.{base.__name__}"):
            return functools.partial(_refuse, why)
    if cls in _EXACT:
        return _EXACT[cls]
    if issubclass(cls, io.IOBase) and not issubclass(cls, io.BytesIO | io.StringIO):
        return _reduce_file
    if issubclass(cls, Part):
        return functools.partial(_refuse, "a part of a document; find it again")
    if issubclass(cls, asyncio.AbstractEventLoop):
        return lambda _: (session_loop, ())
    if cls.__module__ in _TYPING_MODULES and cls.__name__ in _TYPING:
        return _reduce_typing
    if cls.__module__ == "pydantic.fields" and cls.__name__ in ("FieldInfo", "ModelPrivateAttr"):
        return _reduce_field
    if cls.__module__.startswith("polars.") and hasattr(cls, "estimated_size"):
        return _require_memory_for_polars
    return _reducer_for_subclass(cls)


def _reducer_for_subclass(cls: Any) -> _Reducer | None:
    """`pickle` calls methods that a subclass may have changed, on an object that is still empty."""
    if cls.__reduce_ex__ is not object.__reduce_ex__ or cls in copyreg.dispatch_table:
        return None
    if issubclass(cls, BaseException):
        is_plain = cls.__reduce__ is BaseException.__reduce__ and not is_importable(cls)
        return _reduce_exception if is_plain else None
    if issubclass(cls, type) or hasattr(cls, "__setstate__"):
        return None
    base = next((it for it in _MAPPINGS if issubclass(cls, it)), cls)
    if base is not cls and cls.__reduce__ is base.__reduce__ and not hasattr(cls, "__getnewargs__"):
        return functools.partial(_reduce_mapping, base)
    return _reduce_delegate if hasattr(cls, "__getattr__") else None


def _refuse(why: str, thing: object) -> Recipe:
    raise Unsaveable(why, thing)


def _require_memory_for_polars(table: Any) -> Recipe:
    """polars copies its data as it is pickled, and ends the process if it cannot."""
    memory.require(3 * table.estimated_size())
    return NotImplemented


def _reduce_file(file: Any) -> Recipe:
    for name in ("stdin", "stdout", "stderr"):
        if file is getattr(sys, name):
            return imported, ("sys", name)
    raise Unsaveable(f"{'a closed' if file.closed else 'an open'} file; open it again", file)


def _reduce_module(module: types.ModuleType) -> Recipe:
    if sys.modules.get(module.__name__) is not module:
        raise Unsaveable("a module that was not imported by name; load it again", module)
    return imported, (module.__name__,)


@builder
def session_loop() -> asyncio.AbstractEventLoop:
    return loop._current()


def _reduce_exception(error: BaseException) -> Recipe:
    # `pickle` would call `__init__` with the arguments that it passed on to its base.
    return new_exception, (type(error), error.args), (vars(error), None), None, None, set_attributes


@builder
def new_exception(cls: type[BaseException], arguments: tuple[object, ...]) -> BaseException:
    return cls.__new__(cls, *arguments)


def _reduce_delegate(thing: Any) -> Recipe:
    """`pickle` would ask the empty object for `__setstate__`, which its `__getattr__` fails at."""
    recipe = thing.__reduce_ex__(PROTOCOL)
    if isinstance(recipe, str) or len(recipe) != 5 or recipe[2] is None:
        return recipe
    function, arguments, state, items, pairs = recipe
    state = state if isinstance(state, tuple) else (state, None)
    return function, arguments, state, items, pairs, set_attributes


@filler
def set_attributes(thing: object, state: tuple[Any, Any]) -> None:
    attributes, slots = state
    if attributes and attributes is not thing:
        vars(thing).update(attributes)
    elif attributes is thing:
        # `self.__dict__ = self` makes a dict's keys its attributes.
        object.__setattr__(thing, "__dict__", thing)
    for name, value in (slots or {}).items():
        object.__setattr__(thing, name, value)


def _reduce_mapping(base: Any, mapping: Any) -> Recipe:
    is_own_dict = type(mapping).__dictoffset__ and vars(mapping) is mapping
    state = mapping if is_own_dict else mapping.__getstate__()
    attributes = state if isinstance(state, tuple) else (state, None)
    factory = mapping.default_factory if base is collections.defaultdict else None
    contents = base, [*base.keys(mapping)], [*base.values(mapping)], factory, attributes
    return new_mapping, (base, type(mapping)), contents, None, None, fill_mapping


@builder
def new_mapping(base: Any, cls: type) -> object:
    return base.__new__(cls)


@filler
def fill_mapping(mapping: Any, contents: tuple[Any, ...]) -> None:
    base, keys, values, factory, attributes = contents
    set_attributes(mapping, attributes)
    if factory is not None:
        base.default_factory.__set__(mapping, factory)
    for key, value in zip(keys, values, strict=True):
        base.__setitem__(mapping, key, value)


def _reduce_method(method: types.MethodType) -> Recipe:
    function = method.__func__
    # A script's method may be a lambda, or its class may not have been filled yet.
    if isinstance(function, types.FunctionType) and function.__module__ == "__main__":
        return bound_method, (function, method.__self__)
    return NotImplemented


@builder
def bound_method(function: Any, owner: object) -> types.MethodType:
    return types.MethodType(function, owner)


def _reduce_cache(cached: Any) -> Recipe:
    if is_importable(cached):
        return NotImplemented
    arguments = cached.__wrapped__, cached.cache_parameters()
    attributes = {key: it for key, it in vars(cached).items() if not key.startswith("__annotate")}
    del attributes["cache_parameters"]
    return cached_function, arguments, attributes


@builder
def cached_function(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_cached_property(member: Any) -> Recipe:
    return functools.cached_property, (member.func,), {"attrname": member.attrname}


def _reduce_view(view: Any) -> Recipe:
    # The view's own `mapping` is only a proxy of the dict.
    mapping = next(it for it in gc.get_referents(view) if isinstance(it, dict))
    return dict_view, (mapping, type(view).__name__.partition("_")[2])


@builder
def dict_view(mapping: object, method: str) -> Any:
    return getattr(mapping, method)()


def _reduce_proxy(proxy: Any) -> Recipe:
    return types.MappingProxyType, tuple(gc.get_referents(proxy))


def _reduce_reference(reference: Any) -> Recipe:
    target = reference()
    return (weakref.ref, (Call(set),)) if target is None else (weakref.ref, (target,))


def _reduce_match(match: re.Match[Any]) -> Recipe:
    for method in ("match", "fullmatch"):
        again = getattr(match.re, method)(match.string, match.start(), match.endpos)
        if again and again.regs == match.regs:
            return match_again, (match.re, method, match.string, match.start(), match.endpos)
    raise Unsaveable("a match; search again", match)


@builder
def match_again(pattern: object, method: str, text: object, start: int, end: int) -> Any:
    return getattr(pattern, method)(text, start, end)


def _reduce_field(field: Any) -> Recipe:
    """Each version of Pydantic gives a field other slots, so start from the defaults."""
    slots = {name: getattr(field, name) for name in field.__slots__ if hasattr(field, name)}
    return type(field), (), slots, None, None, fill_field


@filler
def fill_field(field: Any, slots: dict[str, object]) -> None:
    for name in slots.keys() & {*field.__slots__}:
        setattr(field, name, slots[name])


_TYPING_MODULES = ("annotationlib", "typing", "typing_extensions")
_TYPING = ("ForwardRef", "NewType", "ParamSpec", "TypeAliasType", "TypeVar", "TypeVarTuple")


def _reduce_typing(thing: Any) -> Recipe:
    """`pickle` would look these up by name, among variables that are not yet loaded."""
    cls, options = type(thing), {}
    if cls.__name__ == "ForwardRef":
        return forward_reference, (thing.__forward_arg__,)
    home = None if thing.__module__ == "__main__" else sys.modules.get(thing.__module__)
    if getattr(home, thing.__name__, None) is thing:
        return NotImplemented
    arguments = [thing.__name__, *getattr(thing, "__constraints__", ())]
    if cls.__name__ == "NewType":
        arguments.append(thing.__supertype__)
    elif cls.__name__ == "TypeAliasType":
        arguments.append(thing.__value__)
        options["type_params"] = thing.__type_params__
    for option in ("bound", "covariant", "contravariant"):
        if value := getattr(thing, f"__{option}__", None):
            options[option] = value
    return typing_object, (cls, arguments, options)


@builder
def forward_reference(text: str) -> object:
    return typing.ForwardRef(text)


@builder
def typing_object(cls: Any, arguments: list[object], options: dict[str, object]) -> Any:
    # These classes take their module from the globals of their caller.
    scope = {"__name__": "__main__", "make": functools.partial(cls, *arguments, **options)}
    return eval("make()", scope)


_EXACT: dict[type, _Reducer] = {
    types.ModuleType: _reduce_module,
    types.MethodType: _reduce_method,
    types.MappingProxyType: _reduce_proxy,
    property: lambda it: (property, (it.fget, it.fset, it.fdel, it.__doc__)),
    classmethod: lambda it: (classmethod, (it.__func__,)),
    staticmethod: lambda it: (staticmethod, (it.__func__,)),
    functools.cached_property: _reduce_cached_property,
    type(functools.cache(len)): _reduce_cache,
    weakref.ref: _reduce_reference,
    re.Match: _reduce_match,
    type({}.keys()): _reduce_view,
    type({}.values()): _reduce_view,
    type({}.items()): _reduce_view,
}
