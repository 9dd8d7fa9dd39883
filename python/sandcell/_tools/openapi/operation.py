"""One operation of an API, and its parameters."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sandcell._tools.openapi.document import listing
from sandcell._tools.schemas.values import is_file

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"

_WITH_HEADERS = {
    "type": "boolean",
    "description": "it then returns {status, headers, links, body}. The arguments for a next "
    'page are in links["next"]["query"].',
    "x-wraps-result": True,
}

# Says whether the host sets a parameter, given its place and name. A script then may not.
Reserved = Callable[[str, str], bool]


def is_json(media: str) -> bool:
    return bare_media_type(media).endswith(("/json", "+json"))


def bare_media_type(media: str) -> str:
    return media.partition(";")[0].strip().lower()


@dataclass
class Parameter:
    name: str
    place: str
    """`path`, `query`, `header` or `cookie`; `field` of the body; or the whole `body`."""
    schema: Any
    required: bool
    style: str = "form"
    """One of OpenAPI's styles, or `json`."""
    explode: bool = True
    kind: str = "string"
    """Of a query parameter: the JSON type of its value, or of its items if it `is_list`."""
    is_list: bool = False

    @property
    def is_in_body(self) -> bool:
        return self.place in ("body", "field")

    @property
    def delimiter(self) -> str:
        """What stands between the items of a list that is not exploded."""
        return {"spaceDelimited": " ", "pipeDelimited": "|"}.get(self.style, ",")


@dataclass
class Operation:
    method: str
    path: str
    fields: dict[str, Any]
    servers: list[Any]
    name: str = ""
    parameters: dict[str, Parameter] = field(default_factory=dict)
    """Its parameters, by the name of the tool's argument."""
    declared: dict[str, Parameter] | None = None
    """The parameters as the document has them for the usual media type, if there is a body."""
    media: str = ""
    encodings: dict[str, Any] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)
    """The names of the body's parameters that are files."""
    with_file: "Operation | None" = None
    """The same operation in another media type, for a call that gives a file."""
    file_arguments: dict[str, Parameter] = field(default_factory=dict)
    """The parameters of `with_file` that are files."""
    as_patch: "Operation | None" = None
    """The same operation as a merge patch, for a call that the usual form cannot express."""
    arguments: dict[str, Parameter] | None = None
    """The parameters of all its forms together, if there are several."""
    needs_body: bool = False
    body_needs: list[str] = field(default_factory=list)
    """The fields that a body must have, if one is sent."""
    accept: str = "*/*"
    output_schema: Any = None

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def description(self) -> str:
        texts = (str(self.fields.get(it) or "").strip() for it in ("summary", "description"))
        text = "\n\n".join(dict.fromkeys(filter(None, texts))) or str(self)
        return text + "\n\nDeprecated." * (self.fields.get("deprecated") is True)

    @property
    def group(self) -> str | None:
        return next(map(str, listing(self.fields.get("tags"))), None)

    @property
    def input_schema(self) -> dict[str, Any]:
        # Calls by position follow the declared parameters, of which the required come first.
        declared, arguments = self.declared or self.parameters, self.arguments or self.parameters
        first = sorted(declared, key=lambda key: not declared[key].required)
        schema = _object({key: arguments[key] for key in (*first, *arguments)})
        if self.method != "HEAD":
            schema["properties"][self.headers_argument] = _WITH_HEADERS
        return schema | {"x-ordered": True}

    @property
    def declared_schema(self) -> dict[str, Any]:
        """The schema of which a waiting proposal keeps a hash."""
        return _object(self.declared or self.parameters)

    @property
    def headers_argument(self) -> str:
        """The argument by which a script asks for the response's headers too."""
        key = "with_headers"
        while key in (self.arguments or self.parameters):
            key += "_"
        return key

    def form_for(self, arguments: dict[str, Any]) -> "Operation":
        """The form in which these arguments are sent. Raises TypeError if they do not fit it."""
        has_file = any(
            key in arguments and (key not in self.parameters or is_file(arguments[key]))
            for key in self.file_arguments
        )
        form = self.with_file if self.with_file and has_file else self
        if self.as_patch and not has_file and self._needs_patch(arguments):
            form = self.as_patch
        how = f"{self} is sent as {form.media} when it has {'a' if has_file else 'no'} file"
        if foreign := [key for key in arguments if key not in form.parameters]:
            raise TypeError(f"{how}, and then cannot take {foreign[0]!r}")
        needed = (key for key, it in form.parameters.items() if it.required)
        if missing := [key for key in needed if key not in arguments]:
            raise TypeError(f"{how}, and then also needs: {', '.join(map(repr, missing))}")
        return form

    def _needs_patch(self, arguments: dict[str, Any]) -> bool:
        if not arguments.keys() <= self.parameters.keys():
            return True
        given = ((self.parameters[key], value) for key, value in arguments.items())
        body = {it.name: value for it, value in given if it.is_in_body}
        is_partial = any(name not in body for name in self.body_needs)
        return _has_null(body) or (is_partial and bool(body or self.needs_body))

    def add(self, parameter: Parameter) -> None:
        key = parameter.name
        while key in self.parameters:
            key += "_body" if parameter.place == "field" else f"_{parameter.place}"
        self.parameters[key] = parameter


def _has_null(value: object) -> bool:
    """A merge patch replaces a list whole, so a null inside one removes nothing."""
    return value is None or (isinstance(value, dict) and any(map(_has_null, value.values())))


def _object(parameters: dict[str, Parameter]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {key: it.schema for key, it in parameters.items()},
        "required": [key for key, it in parameters.items() if it.required],
        "additionalProperties": False,
    }
