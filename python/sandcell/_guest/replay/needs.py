"""Finds out beforehand that a script could not be replayed, because of a variable that it reads."""

from __future__ import annotations

import dis
from collections.abc import Container
from types import CodeType, FunctionType
from typing import Any


def first_read(script: CodeType, names: Container[str], variables: dict[str, Any]) -> str | None:
    """One of `names` that the script, or a function that it names, reads before it assigns it."""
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
                value = variables.get(name)
                if type(value) is FunctionType and value.__globals__ is variables:
                    codes.append(value.__code__)
    return None
