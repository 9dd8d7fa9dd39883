"""What the parts of a policy have in common: they cannot be changed, and compare by value."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NoReturn, Self


class Value:
    """An immutable object that is compared, hashed and shown by its `_fields`.

    A frozen dataclass would not do: the fields include mappings, which it cannot hash, and
    properties that read from the core.
    """

    _fields: tuple[str, ...] = ()
    _defaults: Mapping[str, object] = MappingProxyType({})

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; make a new one")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        values = self._values().values()
        return hash(tuple(frozenset(it) if isinstance(it, Mapping) else it for it in values))

    def __repr__(self) -> str:
        fields = (
            f"{name}={dict(value) if isinstance(value, Mapping) else value!r}"
            for name, value in self._values().items()
            if value not in (None, (), {}, self._defaults.get(name))
        )
        return f"{type(self).__name__}({', '.join(fields)})"
