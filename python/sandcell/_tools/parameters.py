"""Checks a script's arguments against a tool's signature, and converts them to its annotations."""

import functools
import inspect
import reprlib
import sys
import typing
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias

from sandcell import _native
from sandcell._base.caching import cached_property
from sandcell._base.errors import UsageError
from sandcell._base.text import storable
from sandcell._base.threads import FreedInParts

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_MAX_FAULTS = 5
# Pydantic keeps the GIL until it has finished, so a longer list is validated in parts of this size.
_MOST_ITEMS = 2_000

# Sessions come and go with the same tools, and building a validator takes a millisecond.
_known: weakref.WeakKeyDictionary[object, dict[bool, "Parameters"]] = weakref.WeakKeyDictionary()


class JsonArguments(NamedTuple):
    args: tuple[()]
    kwargs: dict[str, Any]


# Validated arguments, ready for the tool.
Bound: TypeAlias = inspect.BoundArguments | JsonArguments


class Arguments(inspect.BoundArguments):
    __slots__ = ("parts", "passed")
    passed: tuple[str, ...]
    """The parameters that the script gave, however many defaults have been filled in since."""
    parts: FreedInParts
    """The parts of its long lists, if it has any."""


class _Positional(Arguments):
    """Arguments that all came by position. Skipping the signature saves an eighth of a call."""

    __slots__ = ()

    @property
    def args(self) -> tuple[Any, ...]:
        return tuple(self.arguments.values())

    @property
    def kwargs(self) -> dict[str, Any]:
        return {}


class Parameters:
    origin: "_native._Origin" = "host"
    may_ask = False
    group = ""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.is_async = is_async(function)
        self.doc = _doc(function)
        # A partial's keywords are the host's choices, such as a tenant. Python would let a caller
        # override them, so a script must be stopped from passing them.
        self._fixed = _fixed_keywords(function)
        if isinstance(function, functools.partial):
            if "__doc__" not in vars(function):
                self.doc = _doc(function.func)
            # Make a fresh partial, since one that went through `update_wrapper` reports the whole
            # signature of the function that it wraps.
            function = functools.partial(function.func, *function.args, **function.keywords)
        try:
            self._signature = inspect.signature(function)
        except ValueError:
            # Some built-in functions have none.
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        self.annotations: dict[str, Any] = {}
        self.module = str(_globals(function).get("__name__", ""))
        self.returns = _returns(function, self._signature.return_annotation)
        self.adapters: dict[str, TypeAdapter[Any]] = {}
        self._typed_dicts: dict[type, Any] = {}
        self._fields: dict[str, Any] = {}
        self._shown: list[inspect.Parameter] = []
        parameters = []
        for parameter in self._signature.parameters.values():
            try:
                if parameter.name not in self._fixed:
                    self._add_parameter(parameter, function)
                    parameters.append(parameter)
            except Exception as error:
                raise UsageError(
                    f"cannot check the argument {parameter.name!r} of the tool {name!r}: {error}"
                ) from error
        self._signature = inspect.Signature(parameters)
        self.names = list(self._signature.parameters)
        self._is_plain = all(it.kind is it.POSITIONAL_OR_KEYWORD for it in parameters)
        self.outline = _spell([it.replace(annotation=it.empty) for it in self._shown])

    def _add_parameter(self, parameter: inspect.Parameter, function: Callable[..., Any]) -> None:
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        annotation = _resolved(annotation, function)
        # A default may be one of the host's secrets, and `Annotated` can hold one too.
        shown = parameter
        if parameter.default is not parameter.empty:
            shown = shown.replace(default=_HIDDEN)
        if "Annotated[" in repr(parameter.annotation):
            shown = shown.replace(annotation=_resolved(annotation, function, extras=False))
        self._shown.append(shown)
        if type(parameter.default).__name__ == "FieldInfo":
            self._fields[parameter.name] = parameter.default
            annotation = Annotated[annotation, parameter.default]
        self.annotations[parameter.name] = annotation
        if annotation in (Any, object):
            return
        if parameter.kind is parameter.VAR_POSITIONAL:
            annotation = tuple[annotation, ...]  # type: ignore[valid-type]
        elif parameter.kind is parameter.VAR_KEYWORD:
            unpacked = getattr(typing.get_origin(annotation), "_name", "") == "Unpack"
            annotation = typing.get_args(annotation)[0] if unpacked else dict[str, annotation]  # type: ignore[valid-type]
        elif parameter.default is None:
            annotation = typing.Optional[annotation]  # noqa: UP045 - not every annotation has `|`
        from sandcell._tools.type_adapters import adapter_of

        self.adapters[parameter.name] = adapter_of(annotation, self._typed_dicts)

    @cached_property
    def contract(self) -> _native.Contract:
        # Pydantic takes a while to import.
        from sandcell._tools.annotations import contract_parts

        parts = contract_parts(self._signature, self.adapters, self.returns, self._typed_dicts)
        return _native.Contract(*parts)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        """Raise TypeError, with every fault named, if the arguments do not fit. A long list among
        them is converted in place."""
        if self._fixed and (fixed := self._fixed & kwargs.keys()):
            raise TypeError(f"got an unexpected keyword argument {min(fixed)!r}")
        bound: Arguments
        if self._is_plain and len(args) == len(self.names) and not kwargs:
            bound = _Positional(self._signature, dict(zip(self.names, args, strict=True)))
        else:
            bound = Arguments(self._signature, self._signature.bind(*args, **kwargs).arguments)
        bound.passed = tuple(bound.arguments)
        values, faults = bound.arguments, list[str]()
        for name, adapter in self.adapters.items():
            if name not in values:
                continue
            value = values[name]
            if type(value) is list and len(value) > _MOST_ITEMS and self._takes_any_list(name):
                bound.parts = getattr(bound, "parts", None) or FreedInParts()
                for start in range(0, len(value), _MOST_ITEMS):
                    span = slice(start, start + _MOST_ITEMS)
                    value[span] = part = _validate(adapter, name, value[span], faults, start)
                    bound.parts.append(part)
            else:
                values[name] = _validate(adapter, name, value, faults)
        for name, field in self._fields.items():
            if name not in values and field.is_required():
                faults.append(f"missing a required argument: {name!r}")
            elif name not in values:
                values[name] = field.get_default(call_default_factory=True)
        refuse(faults)
        return bound

    def _takes_any_list(self, name: str) -> bool:
        """Whether the annotation says nothing of a list but what each of its items must be."""
        return typing.get_origin(self.annotations[name]) in (list, Sequence)

    def name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, as they are, even if they do not fit."""
        named: dict[str, Any] = {}
        for index, parameter in enumerate(list(self._signature.parameters.values())[: len(args)]):
            if parameter.kind is parameter.VAR_POSITIONAL:
                named[parameter.name] = args[index:]
            if parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
                break
            named[parameter.name] = args[index]
        return named | kwargs

    def __str__(self) -> str:
        """The signature as a script may see it."""
        return _spell(self._shown)


class _Hidden:
    """Takes the place of a default in a signature that a script may see."""

    def __repr__(self) -> str:
        return "..."


_HIDDEN = _Hidden()


def _spell(parameters: list[inspect.Parameter]) -> str:
    return str(inspect.Signature(parameters))


def parameters_of(name: str, function: Callable[..., Any]) -> Parameters:
    # A bound method is a new object each time that it is looked up.
    key = getattr(function, "__func__", function)
    with suppress(KeyError, TypeError):
        return _known[key][key is function]
    parameters = Parameters(name, function)
    with suppress(TypeError):
        _known.setdefault(key, {})[key is function] = parameters
    return parameters


@functools.cache
def import_pydantic() -> None:
    """Does ahead of time what the first tool with annotations would wait for."""
    from sandcell._tools.type_adapters import adapter_of

    adapter_of(int, {})


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def refuse(faults: list[str]) -> None:
    if faults:
        more = f"; and {len(faults) - _MAX_FAULTS} more" if len(faults) > _MAX_FAULTS else ""
        raise TypeError("; ".join(faults[:_MAX_FAULTS]) + more)


def _fixed_keywords(function: Any) -> set[str]:
    fixed: set[str] = set()
    while isinstance(function := inspect.unwrap(function, stop=_is_partial), functools.partial):
        fixed.update(function.keywords)
        function = function.func
    return fixed


def _is_partial(function: object) -> bool:
    return isinstance(function, functools.partial)


def _globals(function: Any) -> dict[str, Any]:
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    module = sys.modules.get(getattr(function, "__module__", ""))
    return getattr(function, "__globals__", None) or getattr(module, "__dict__", {})


def _doc(function: object) -> str:
    doc = inspect.getdoc(function) or ""
    kind = function if isinstance(function, type) else type(function)
    # A dataclass's own docstring is its signature, with defaults that may be secrets.
    if hasattr(kind, "__dataclass_fields__") and doc.startswith(f"{kind.__name__}("):
        doc = "" if function is kind else inspect.cleandoc(kind.__call__.__doc__ or "")
    return storable(doc)


def _resolved(annotation: Any, function: Any, extras: bool = True) -> Any:
    holder = SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, _globals(function), include_extras=extras)["it"]


def _returns(function: Any, annotation: Any) -> Any:
    if isinstance(made := getattr(function, "func", function), type):
        return made
    try:
        annotation = Any if annotation is inspect.Signature.empty else annotation
        annotation = _resolved(annotation, function)
        awaited = typing.get_origin(annotation) in (Awaitable, Coroutine)
        return typing.get_args(annotation)[-1] if awaited else annotation
    except Exception:
        # Results are not validated, so this may name what is imported only for type checkers.
        return Any


def _validate(
    adapter: "TypeAdapter[Any]", name: str, value: Any, faults: list[str], start: int = 0
) -> Any:
    """Converts `value`, or adds to `faults`. It may be the part of a list from `start` on."""
    try:
        # A script gets a Pydantic model by its field names, not its aliases, so accept those
        # names when it passes the model back.
        return adapter.validator.validate_python((value,), by_name=True)[0]
    except ValueError as error:
        faults += _faults(name, error, start)
        return value


def _faults(name: str, error: Any, start: int) -> list[str]:
    if not hasattr(error, "errors"):
        return [f"{name}: {error}"]
    faults = []
    for fault in error.errors(include_url=False, include_context=False):
        steps = list(fault["loc"][1:])
        if start:
            steps[0] += start
        place = "".join(f"[{step!r}]" for step in steps)
        given = "" if fault["type"] == "missing" else f", not {brief(fault['input'])}"
        faults.append(f"{name}{place[:200]}: {fault['msg']}{given}")
    return faults


def brief(value: object) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:
        return f"a very large {type(value).__name__}"
