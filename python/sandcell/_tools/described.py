"""`schema_tool`, which makes a tool from a description such as an agent framework keeps."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from sandcell._base.errors import UsageError
from sandcell._tools import fingerprint
from sandcell._tools.parameters import Arguments, Parameters
from sandcell._tools.schema_tool import SchemaParameters, SchemaTool
from sandcell._tools.tool import checked_name


def schema_tool(
    name: str,
    invoke: Callable[[dict[str, Any]], Any],
    *,
    description: str | None = None,
    input_schema: object = None,
    returns: object = None,
    vetted: bool = True,
    validate: bool = True,
    function: Callable[..., Any] | None = None,
    approved: Callable[[dict[str, Any]], Any] | None = None,
) -> Callable[..., Any]:
    """Make a tool, for any `tools=`, that calls `invoke(arguments)` with a dict of JSON values.

    `input_schema` is the JSON Schema of that dict, and with `validate=False` only its names are
    checked. `returns` is the result's JSON Schema or its Python type. A tool that is not `vetted`
    has the rule `ask` unless the policy gives another. If `invoke` ends in a Python `function`,
    pass that too: rules then see its defaults, and `Store.approve` accepts it for this tool.

    If only `invoke` can tell that a call needs approval, it does nothing and returns `LATER`. The
    call is then asked about as under an `ask` rule, and after a yes `approved(arguments)` runs.

    `invoke` may be blocking or async. Checking the arguments' values needs `jsonschema`, which the
    `openapi` extra installs.

    Drafts 4 to 2020-12 and OpenAPI 3.0 and 3.1 are understood. A reference to another file or host
    is never fetched. It stands for anything, as do malformed keywords and what nests past 40
    levels.

    - A key that is no identifier has an alias: `from_` for `from`, `per_page` for `per-page`.
      Rules, approvers, proposals and `result.calls` use the original key. By position, required
      parameters come first.
    - `None` leaves out an optional parameter that does not allow null. Defaults are not filled in,
      so a parameter with a ceiling must be passed.
    - Dates, decimals, UUIDs, tuples, sets, arrays and frames become JSON.
    - An unknown parameter is refused, unless the schema asks for more with `additionalProperties`
      or `patternProperties`, or has no `properties`.
    """
    checked_name(name)
    if not callable(invoke):
        raise UsageError(f"invoke must be a function that takes a dict, not {invoke!r}")
    if not (approved is None or callable(approved)):
        raise UsageError(f"approved must be a function that takes a dict, not {approved!r}")
    is_schema = isinstance(returns, Mapping | bool | None)
    tool = SchemaTool(
        name,
        invoke,
        description=description,
        input_schema=input_schema,
        output_schema=returns if is_schema else _schema_of(returns),
        vetted=vetted,
        validate=validate,
    )
    tool.approved = approved
    if function is not None and (own := _parameters(name, function, tool.parameters.names)):
        tool.parameters = _FunctionParameters(tool, own)
    return tool


def _schema_of(annotation: object) -> object:
    # Pydantic takes a while to import.
    from sandcell._tools.annotations import result_schema

    def sample() -> None: ...

    sample.__annotations__["return"] = annotation
    return result_schema(Parameters("sample", sample).returns)


def _parameters(name: str, function: Callable[..., Any], names: list[str]) -> Parameters | None:
    """The function's parameters that the schema has. A framework fills in the others."""

    def sample() -> None: ...

    with suppress(KeyError, TypeError, ValueError, UsageError):
        kept = [it for it in inspect.signature(function).parameters.values() if it.name in names]
        if len(kept) == len(names) and all(it.kind is not it.POSITIONAL_ONLY for it in kept):
            vars(sample).update(__signature__=inspect.Signature(kept), __wrapped__=function)
            return Parameters(name, sample)
    return None


class _FunctionParameters(SchemaParameters):
    """Makes rules and proposals see a call as they would see a call of the Python function."""

    def __init__(self, tool: SchemaTool, own: Parameters) -> None:
        super().__init__(tool)
        self._own = own
        fingerprint._known[self] = fingerprint.of(own)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        sent = super().bind(args, kwargs).kwargs
        bound = self._own.bind((), sent)
        arguments = _UnconvertedArguments(bound.signature, bound.arguments)
        arguments.passed, arguments.sent = tuple(sent), sent
        return arguments


class _UnconvertedArguments(Arguments):
    """Gives `invoke` what the script sent. It validates that itself, and a validator that ran
    twice could change a value twice."""

    __slots__ = ("sent",)
    sent: dict[str, Any]

    @property
    def args(self) -> tuple[Any, ...]:
        return ()

    @property
    def kwargs(self) -> dict[str, Any]:
        return self.sent
