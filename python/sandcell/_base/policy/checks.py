"""Checks the Python types of a policy's arguments. The engine checks their values."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

from sandcell._base.errors import PolicyError


def as_items(mapping: object, what: str, example: str) -> list[tuple[str, Any]]:
    if not isinstance(mapping, Mapping):
        raise wrong_type(what, f"a dict such as {example}", mapping)
    return [(as_text(key, f"a key of {what}"), value) for key, value in mapping.items()]


def as_texts(given: object, what: str, example: str, each: str) -> list[str]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise wrong_type(what, f"a list such as {example}", given)
    return [as_text(entry, each) for entry in given]


def as_number(value: object, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, Number):
        raise wrong_type(what, "a number", value)
    # This lets a whole float, such as 2e9, stand for an integer.
    return str(value).removesuffix(".0")


def as_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise wrong_type(what, "a str", value)
    return value


def as_path(value: object, what: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(what, "a path", value)
    return os.fsdecode(value)


def wrong_type(what: str, expected: str, value: object) -> PolicyError:
    # Only the type is named, because the value may be a secret.
    return PolicyError(f"{what} must be {expected}, not {type(value).__name__}")
