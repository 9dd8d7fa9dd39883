"""A guarded call's arguments: those that a person sees, and binding them again at approval."""

import inspect
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from sandcell import _native
from sandcell._tools import fingerprint
from sandcell._tools.exposed import exposed
from sandcell._tools.parameters import Arguments, Bound, Parameters
from sandcell._tools.tool import Tool, unpack_arguments


def shown_arguments(bound: Bound, needed: Collection[str] = ()) -> dict[str, object]:
    """The validated arguments that rules check and a person sees, by name. Those that are `needed`
    are among them even if they were left to their defaults."""
    if not isinstance(bound, Arguments):
        return dict(bound.kwargs)
    passed, shown = bound.passed, {}
    for name, parameter in bound.signature.parameters.items():
        value = bound.arguments.get(name, parameter.default)
        if name in passed and isinstance(value, Iterator):
            # Pydantic validates an `Iterable` lazily.
            value = list(value)
            bound.arguments[name] = iter(value)
        # Any other default may be a secret or a connection.
        is_needed = name in needed and value is not parameter.empty
        if name in passed or is_needed or isinstance(value, int | float | Decimal):
            shown[name] = value
    return shown


def as_sent(parameters: object, shown: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments that a person saw, as the `(args, kwargs)` that a script would send."""
    if not isinstance(parameters, Parameters):
        return (), shown
    named = inspect.BoundArguments(parameters._signature, shown)
    return named.args, named.kwargs


class Binder:
    """A tool as the core's approval needs it. See `sandcell::proposals::Binder`."""

    def __init__(self, tool: Tool) -> None:
        self._function, self._parameters = tool.function, tool.parameters
        self._shown: Collection[str] = ()

    def fingerprint(self) -> str:
        return fingerprint.of(self._parameters)

    def bind(self, encoded: bytes, by_name: bool) -> tuple[bytes, Callable[[], Any]] | None:
        """Validates a dict of arguments if `by_name`, or else `(args, kwargs)`. It gives what a
        person would see of them and the call to make, or `None` if they do not fit."""
        try:
            given = _native.Store.decode(encoded)
            if by_name:
                # The core tries this first. What the script sent may leave some of these out.
                self._shown = set(given)
                given = as_sent(self._parameters, given)
            bound = self._parameters.bind(*unpack_arguments(given))
            shown = _native.Store.encode(exposed(shown_arguments(bound, self._shown)))
        except Exception:
            return None
        return shown, partial(self._function, *bound.args, **bound.kwargs)
