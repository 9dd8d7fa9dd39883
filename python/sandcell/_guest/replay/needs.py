"""Finds out beforehand that a script could not be replayed, because of a variable that it reads."""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Container, Iterator
from types import CodeType, FunctionType
from typing import Any, cast

from .. import PACKAGE_FOLDER

_MAX_DECORATORS = 10
_CACHE = type(functools.cache(len))


def first_read(script: CodeType, names: Container[str], variables: dict[str, Any]) -> str | None:
    """One of `names` that the script, or code that it names, reads before it assigns it."""
    settled: set[str] = set()
    codes = [script]
    for code in codes:
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if isinstance(name, CodeType):
                codes.append(name)
            elif instruction.opname in ("STORE_NAME", "STORE_GLOBAL"):
                settled.add(name)
            elif instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL") and name not in settled:
                if name in names:
                    return str(name)
                settled.add(name)
                functions = functions_of(variables.get(name))
                codes += (it.__code__ for it in functions if it.__globals__ is variables)
    return None


def caches_of_calls(variables: dict[str, Any]) -> list[str]:
    """The functions whose `functools` cache may hold what a tool has returned. No save keeps such a
    cache, so a replay would call the tool again."""
    values = variables.copy().items()
    filled = {name: it for name, it in values if type(it) is _CACHE and it.cache_info().currsize}
    if not filled:
        return []
    tools = {name for name, it in values if _is_tool(it)}
    return [
        name
        for name, cached in filled.items()
        for it in functions_of(cached)
        if _is_tool(it) or first_read(it.__code__, tools, variables)
    ]


def _is_tool(value: object) -> bool:
    return type(value) is FunctionType and value.__code__.co_filename.startswith(PACKAGE_FOLDER)


def functions_of(value: object) -> Iterator[FunctionType]:
    """A function itself, or the methods of a class or an object, each without its decorators."""
    kind = value if issubclass(type(value), type) else type(value)
    bases = (it for it in inspect.getmro(cast(type, kind)) if it.__module__ == "__main__")
    members = (it for base in bases for it in vars(base).values())
    for member in (value, *members):
        for _ in range(_MAX_DECORATORS):
            if type(member) is FunctionType:
                yield member
            if type(member) is property:
                member = member.fget
            elif type(member) in (classmethod, staticmethod):
                member = cast(Any, member).__func__
            elif (member := inspect.getattr_static(member, "__wrapped__", None)) is None:
                break
