"""Stores classes that cannot be imported.

A class is made empty and then filled, since its members may refer to it. Neither its body nor a
script's hooks, such as `__init_subclass__`, run again. What the standard library generated, as for
a dataclass, is generated afresh, so that it suits the Python that loads it.
"""

from __future__ import annotations

import _abc  # type: ignore[import-not-found]
import abc
import collections
import enum
import functools
import sys
import types
import typing
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from ..scripts import FILE_PREFIX
from .history import history
from .recipes import (
    Call,
    Recipe,
    Unsaveable,
    annotations_of,
    builder,
    filler,
    imported,
    is_importable,
    last_of,
)

_Members = dict[str, Any]

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_BUILT_IN = {it: name for name, it in vars(types).items() if isinstance(it, type)}
_REMADE = {"_abc_impl", "__slotnames__", "__annotations__", "__annotations_cache__"}
_REMADE |= {"__annotate__", "__annotate_func__", "__firstlineno__", "__static_attributes__"}
_REMADE |= {"__protocol_attrs__", "__non_callable_proto_members__", "__classdictcell__"}
# What must be there when the class is made.
_AT_CREATION = ("__module__", "__slots__", "__orig_bases__")
_METHODS = (FunctionType, classmethod, staticmethod, property)
_DATACLASS_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
_FIELD_OPTIONS = ("default", "default_factory", "init", "repr", "hash", "compare", "kw_only")
# Pydantic builds these when the model is first used.
_BUILT_BY_PYDANTIC = {"__signature__", "__pydantic_complete__", "__pydantic_core_schema__"}
_BUILT_BY_PYDANTIC |= {"__pydantic_validator__", "__pydantic_serializer__"}
_BUILT_BY_PYDANTIC |= {"__pydantic_parent_namespace__", "__pydantic_setattr_handlers__"}

# The ids of the loaded classes that compute a hash, which may depend on an instance's attributes.
with_own_hash: set[int] = set()


def reduce_class(cls: type) -> Recipe:
    if not cls.__flags__ & _HEAP_TYPE or cls.__flags__ & _IMMUTABLE_TYPE:
        if cls in _BUILT_IN:
            return imported, ("types", _BUILT_IN[cls])
        raise Unsaveable(f"the class {cls.__name__}, which cannot be imported", cls)
    members = {name: it for name, it in vars(cls).items() if not _is_remade(cls, name, it)}
    first = {name: members.pop(name) for name in _AT_CREATION if name in members}
    first["__qualname__"] = cls.__qualname__
    creation, members = _plan_creation(cls, first, members)
    if annotations := annotations_of(cls):
        members["__annotations__"] = annotations
    steps = []
    if "__dataclass_params__" in members:
        steps.append(_plan_dataclass(cls, annotations))
        members = {name: it for name, it in members.items() if not _is_generated(name, it)}
    if isinstance(cls, enum.EnumType):
        steps += _plan_enum_members(cls)
    # Methods come first: loading an instance that the class holds may need them.
    methods = {name: it for name, it in members.items() if isinstance(it, _METHODS)}
    data = {name: it for name, it in members.items() if name not in methods}
    steps = [Call(set_members, cls, methods), *steps, Call(set_members, cls, data)]
    if isinstance(cls, abc.ABCMeta):
        steps += [Call(register_subclass, cls, it) for it in _registered_with(cls)]
    if history.may_have_registered:
        registered = _registered_with_libraries(abc.get_cache_token())
        steps += [Call(register_subclass, base, cls) for base, it in registered if it() is cls]
    if members.get("__pydantic_generic_metadata__", {}).get("origin"):
        steps.append(Call(remember_generic_model, cls))
    if members.get("_is_protocol"):
        steps.append(Call(finish_protocol, cls))
    # A base may hold this class, in which case it is made while that base is loaded.
    return last_of, (type(cls), *cls.__bases__, creation), steps, None, None, last_of


def _registered_with(cls: abc.ABCMeta) -> list[type]:
    alive = (it for reference in _abc._get_dump(cls)[0] if (it := reference()) is not None)
    return sorted(alive, key=lambda it: (it.__module__, it.__qualname__))


@functools.lru_cache(maxsize=1)
def _registered_with_libraries(_token: object) -> list[tuple[type, weakref.ref[type]]]:
    """Pairs of a library's abstract class and a class that is registered with it. Python lists
    them nowhere, so this looks at every class. `_token` changes with each registration."""
    classes: list[type] = [object]
    for cls in classes:
        below: list[type] = type.__subclasses__(cls)
        classes += [it for it in below if it.__base__ is cls]
    abstract = (it for it in classes if isinstance(it, abc.ABCMeta) and "_abc_impl" in vars(it))
    pairs = [(base, it) for base in abstract for it in _registered_with(base)]
    return [(base, weakref.ref(it)) for base, it in pairs if is_importable(base)]


@filler
def register_subclass(cls: abc.ABCMeta, subclass: type) -> None:
    abc.ABCMeta.register(cls, subclass)
    history.may_have_registered = True


@filler
def remember_generic_model(cls: Any) -> None:
    """Have Pydantic give this class for an expression such as `Page[int]`, and not make another."""
    origin, arguments = (cls.__pydantic_generic_metadata__[it] for it in ("origin", "args"))
    # Pydantic has no public way, and the model works without it.
    with suppress(Exception):
        remember = imported("pydantic._internal._generics", "set_cached_generic_type")
        remember(origin, arguments, cls, origin, arguments)


def _is_remade(cls: type, name: str, member: object) -> bool:
    if isinstance(member, GetSetDescriptorType | MemberDescriptorType):
        return member.__objclass__ is cls
    # `typing` gives a protocol methods of its own.
    function = _function_in(member)
    return name in _REMADE or (function is not None and function.__globals__ is vars(typing))


def _function_in(member: object) -> FunctionType | None:
    inner = member.__func__ if isinstance(member, classmethod | staticmethod) else member
    return inner if isinstance(inner, FunctionType) else None


def _is_written(member: object) -> bool:
    """Whether it is a method that a script wrote, with or without decorators."""
    function = _function_in(member)
    function = function and _function_in(getattr(function, "__wrapped__", function))
    return function is not None and function.__code__.co_filename.startswith(FILE_PREFIX)


def _plan_creation(cls: Any, first: _Members, members: _Members) -> tuple[Call, _Members]:
    """The call that makes the empty class, and the members that it still needs after that."""
    meta, name, bases = type(cls), cls.__name__, (*cls.__bases__,)
    if isinstance(cls, enum.EnumType):
        values = [(key, it._value_, _mixed_in(it)) for key, it in cls._member_map_.items()]
        options = {"boundary": cls._boundary_.value} if issubclass(cls, enum.Flag) else {}  # type: ignore[attr-defined]
        kept = _own(members, lambda key: key in cls._member_map_ or key[0] == key[-1] == "_")
        return Call(new_enum, meta, name, bases, first, values, options), kept
    if tuple in bases and "_field_defaults" in members:
        fields, defaults = cls._fields, cls.__new__.__defaults__
        made = {*fields, *vars(collections.namedtuple("Empty", ""))}
        kept = _own(members, made.__contains__)
        return Call(new_named_tuple, name, bases, first, fields, defaults), kept
    if meta.__name__ == "_TypedDictMeta":
        bases = tuple(it for it in bases if it is not dict)
    elif "__pydantic_decorators__" in members and hasattr(cls, "model_rebuild"):
        first["model_config"] = {"defer_build": True}
        members = {key: it for key, it in members.items() if key not in _BUILT_BY_PYDANTIC}
    return Call(new_class, meta, name, bases, first), members


def _own(members: _Members, is_generated: Callable[[str], bool]) -> _Members:
    return {
        name: it
        for name, it in members.items()
        if name == "__doc__" or _is_written(it) or not is_generated(name)
    }


@builder
def new_class(meta: Any, name: str, bases: tuple[type, ...], first: _Members) -> Any:
    library: Any = next(filter(is_importable, meta.__mro__))
    with _without_hooks(bases):
        return library.__new__(meta, name, bases, first)


@contextmanager
def _without_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    """Hide the scripts' hooks for new subclasses. What they did the first time has been saved."""
    hooks = {
        (ancestor, name): vars(ancestor)[name]
        for base in bases
        for ancestor in base.__mro__
        for name in ("__init_subclass__", "__pydantic_init_subclass__")
        if name in vars(ancestor) and not is_importable(ancestor)
    }
    for ancestor, name in hooks:
        type.__delattr__(ancestor, name)
    try:
        yield
    finally:
        for (ancestor, name), hook in hooks.items():
            type.__setattr__(ancestor, name, hook)


@filler
def set_members(cls: type, members: _Members) -> None:
    for name, member in members.items():
        type.__setattr__(cls, name, member)
    if isinstance(cls.__hash__, FunctionType) and not isinstance(cls, enum.EnumType):
        with_own_hash.add(id(cls))


@filler
def finish_protocol(cls: Any) -> None:
    """Have `typing` look again at which members the protocol asks for."""
    type(cls).__init__(cls, cls.__name__, cls.__bases__, {})
    if getattr(cls, "_is_runtime_protocol", False):
        typing.runtime_checkable(cls)


@builder
def new_named_tuple(
    name: str, bases: tuple[type, ...], first: _Members, fields: Any, defaults: Any
) -> type:
    cls: type = collections.namedtuple(name, fields, rename=True, defaults=defaults)  # type: ignore[misc]
    set_members(cls, first)
    if bases != (tuple,):
        cls.__bases__ = bases
    return cls


def _mixed_in(member: Any) -> tuple[object, ...]:
    """The arguments that make the `int` or the like that an enum's member also is."""
    kind = member._member_type_
    if hasattr(kind, "__getnewargs__"):
        return tuple(kind.__getnewargs__(member))
    if kind.__new__ is object.__new__:
        return ()
    return member._value_ if isinstance(member._value_, tuple) else (member._value_,)


@builder
def new_enum(
    meta: Any, name: str, bases: tuple[type, ...], first: _Members, values: Any, options: Any
) -> Any:
    waiting = iter(values)

    def make_member(cls: Any, *_: object) -> Any:
        _, value, arguments = next(waiting)
        member = cls._member_type_.__new__(cls, *arguments)
        member._value_ = value
        return member

    body = meta.__prepare__(name, bases)
    # The script's own `__new__` and `__init__` took arguments that are no longer known.
    given = first | {"__new__": make_member, "__init__": lambda *_: None}
    for key, value in [*given.items(), *((key, enum.member(it)) for key, it, _ in values)]:
        body[key] = value
    library: Any = next(filter(is_importable, meta.__mro__))
    options = {key: enum.FlagBoundary(it) for key, it in options.items()}
    with _without_hooks(bases):
        cls = library.__new__(meta, name, bases, body, **options)
    for key in {"__init__", "__new_member__"} & vars(cls).keys():
        type.__delattr__(cls, key)
    return cls


def _plan_enum_members(cls: Any) -> Iterator[Call]:
    for name, member in cls._member_map_.items():
        if own := {key: it for key, it in vars(member).items() if not key[0] == key[-1] == "_"}:
            yield Call(fill_enum_member, cls, name, own)


@filler
def fill_enum_member(cls: Any, name: str, attributes: _Members) -> None:
    vars(cls._member_map_[name]).update(attributes)


def _is_generated(name: str, member: object) -> bool:
    """Whether `dataclass` made the member."""
    if name in ("__dataclass_params__", "__dataclass_fields__"):
        return True
    function = _function_in(member)
    function = function and _function_in(getattr(function, "__wrapped__", function))
    if function is None or not name.startswith("__"):
        return False
    return function.__code__.co_filename == "<string>" or function.__name__ == "_replace"


def _plan_dataclass(cls: Any, annotations: _Members) -> Call:
    missing, fields = sys.modules["dataclasses"].MISSING, []
    for name, field in cls.__dataclass_fields__.items():
        if name in annotations:
            given = {
                key: it for key in _FIELD_OPTIONS if (it := getattr(field, key)) is not missing
            }
            given["metadata"] = dict(field.metadata)
            fields.append((name, field.type, field._field_type.name, given))
    options = {key: getattr(cls.__dataclass_params__, key) for key in _DATACLASS_OPTIONS}
    return Call(make_dataclass, cls, fields, options)


@filler
def make_dataclass(cls: Any, fields: list[Any], options: _Members) -> None:
    dataclasses = imported("dataclasses")
    slots = {name: it for name, it in vars(cls).items() if isinstance(it, MemberDescriptorType)}
    # An annotation that is a string would be looked up among variables that are not yet loaded.
    markers = {"_FIELD_CLASSVAR": typing.ClassVar, "_FIELD_INITVAR": dataclasses.InitVar}
    annotations = {name: markers.get(kind, it) for name, it, kind, _ in fields}
    set_members(cls, {name: dataclasses.field(**given) for name, _, _, given in fields})
    # Without a docstring it would take the time to write one.
    set_members(cls, {"__annotations__": annotations, "__doc__": cls.__name__})
    dataclasses.dataclass(cls, **options)
    for name, annotation, _, _ in fields:
        cls.__dataclass_fields__[name].type = annotation
    set_members(cls, slots)
