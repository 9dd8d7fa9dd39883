"""Tools that JSON Schema describes: those of MCP servers, OpenAPI files and agent frameworks."""

import re
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sandcell import _native
from sandcell._base import extras
from sandcell._base.caching import cached_property
from sandcell._base.text import storable
from sandcell._tools.parameters import JsonArguments, is_async, refuse
from sandcell._tools.schemas import Schema
from sandcell._tools.schemas.values import as_json

if TYPE_CHECKING:
    from sandcell._tools.schemas.validation import Validator

# The tools of one document share its definitions. The key is the document's `id`, which cannot
# be reused while the value keeps the document alive.
_documents: weakref.WeakValueDictionary[int, _native.Definitions] = weakref.WeakValueDictionary()


class SchemaTool:
    """A tool that calls `invoke(arguments)` with JSON that fits `input_schema`.

    `$ref`s resolve against `document`, or else against the schema that holds them. Unless it is
    `vetted`, its default rule is `ask`. With `validate=False` only names are checked.
    With `zoned`, a `date-time` always gets an offset. If `input_schema` only adds ways to call a
    tool, `declared_schema` is the one without them, which its fingerprint is made from.
    """

    def __init__(
        self,
        name: str,
        invoke: Callable[[dict[str, Any]], Any],
        *,
        description: str | None = "",
        input_schema: object = None,
        output_schema: object = None,
        document: object = None,
        group: str | None = None,
        vetted: bool = True,
        validate: bool = True,
        zoned: bool = False,
        declared_schema: object = None,
    ) -> None:
        self.__name__, self.invoke, self.group = name, invoke, group
        self.description = self.__doc__ = storable(str(description or ""))
        self.input_schema, self.output_schema, self.document = input_schema, output_schema, document
        self.vetted, self.validate, self.zoned = vetted, validate, zoned
        self.declared_schema = declared_schema
        self.approved: Callable[[dict[str, Any]], Any] | None = None
        """Takes the place of `invoke` for a call that a person has approved."""

    def __call__(self, /, **arguments: Any) -> Any:
        return self.invoke(arguments)

    @cached_property
    def parameters(self) -> "SchemaParameters":
        return SchemaParameters(self)

    def __repr__(self) -> str:
        return f"<SchemaTool {self.__name__!r}>"


class SchemaParameters:
    """Like `Parameters`, but for a schema. Scripts use aliases, and the host gets the keys."""

    module = ""

    def __init__(self, tool: SchemaTool) -> None:
        self.origin: _native._Origin = "host" if tool.vetted else "unvetted"
        self.may_ask = tool.approved is not None
        self.is_async, self.doc = is_async(tool.invoke), tool.description
        self.group = storable(str(tool.group or ""))
        self._validates, self._output_schema = tool.validate, tool.output_schema
        self._has_document, self._zoned = tool.document is not None, tool.zoned
        definitions = _native.Definitions(
            tool.document if self._has_document else tool.input_schema
        )
        if self._has_document:
            definitions = _documents.setdefault(id(tool.document), definitions)
        self.native = _native.SchemaParameters(definitions, tool.input_schema)
        self._definitions, self._declared_schema = definitions, tool.declared_schema
        self.aliases = dict(self.native.aliases())
        self.names, self.outline = list(self.aliases), self.native.signature()
        self._keys = {alias: key for key, alias in self.aliases.items()}

    @cached_property
    def contract(self) -> _native.Contract:
        return self.native.contract(self._output_schema, self._has_document, not self._validates)

    def declared(self) -> _native.SchemaParameters:
        if self._declared_schema is None:
            return self.native
        return _native.SchemaParameters(self._definitions, self._declared_schema)

    @cached_property
    def _schemas(self) -> tuple[dict[str | None, tuple[bool, bool, Schema]], dict[str, Schema]]:
        """For each key: whether it is required, whether it may be null, and its schema. The key
        `None` stands for all others, if the tool takes others. Then come the definitions."""
        return dict(self.native.keys()), self.native.schema(words=True)[1]

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> JsonArguments:
        """Raise TypeError, with every fault named, if the arguments do not fit."""
        if len(args) > len(self.names):
            raise TypeError("too many positional arguments")
        keys, definitions = self._schemas
        given = dict(zip(self.names, args, strict=False))
        for name, value in kwargs.items():
            key = self._keys.get(name, name)
            if key in given:
                raise TypeError(f"multiple values for argument {self.aliases[key]!r}")
            if key not in keys and None not in keys:
                raise TypeError(f"got an unexpected keyword argument {name!r}")
            given[key] = value
        missing = (it for it in self.names if it not in given and keys[it][0])
        faults = [f"missing a required argument: {self.aliases[it]!r}" for it in missing]
        arguments = {}
        try:
            for key, value in given.items():
                required, nullable, schema = keys.get(key) or keys[None]
                if value is None and not required and not nullable:
                    continue
                try:
                    arguments[key] = as_json(value, [schema], definitions, self._zoned)
                except ValueError as error:
                    faults.append(f"{self.aliases.get(key, key)}: {error}")
            if self._validates and not faults:
                faults = self._validator.faults(arguments, self.aliases)
        except RecursionError:
            faults = ["the arguments nest too deeply, or the tool's schema is defined by itself"]
        except re.error as error:
            faults = [f"the tool's schema has a pattern that cannot be read: {error}"]
        refuse(faults)
        return JsonArguments((), arguments)

    @cached_property
    def _validator(self) -> "Validator":
        # Several extras install jsonschema. The error names this one, since it is the smallest.
        with extras.needed("openapi"):
            from sandcell._tools.schemas.validation import Validator
        schema, definitions = self.native.schema(words=True)
        return Validator(schema | {"$defs": definitions})

    def name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by key, as they are, even if they do not fit."""
        named = {self._keys.get(name, name): value for name, value in kwargs.items()}
        return dict(zip(self.names, args, strict=False)) | named

    def __str__(self) -> str:
        return self.outline
