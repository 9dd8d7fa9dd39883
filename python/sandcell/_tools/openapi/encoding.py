"""A call's arguments as the parts of a request, in OpenAPI's styles."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from sandcell._tools.credentials import fits_header
from sandcell._tools.openapi.document import table
from sandcell._tools.openapi.operation import (
    FORM,
    MULTIPART,
    PLACEHOLDER,
    Operation,
    Parameter,
    Reserved,
    bare_media_type,
    is_json,
)
from sandcell._tools.schemas.values import is_file

escape = partial(quote, safe="")


@dataclass
class Parts:
    path: str = ""
    query: list[str] = field(default_factory=list)
    """Escaped `name=value` pairs. The cookies have the same form."""
    cookies: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    content: bytes | None = None
    files: list[tuple[str, Any]] | None = None
    """All the parts of a multipart body."""


def encode(operation: Operation, arguments: dict[str, Any], reserved: Reserved) -> Parts:
    parts, segments, body = Parts(), {}, dict[str, Any]()
    declared = {(it.place, it.name) for it in operation.parameters.values()}
    has_body = operation.needs_body
    for key, value in arguments.items():
        it = operation.parameters[key]
        if it.is_in_body:
            body, has_body = value if it.place == "body" else body | {it.name: value}, True
        elif it.place == "path":
            segments[it.name] = _segment(it, value)
        elif value is None:
            continue
        elif it.place == "header":
            parts.headers[it.name] = _header(it, value)
        else:
            for name, text in _pairs(it, value):
                # The script chooses the keys of an exploded object, so they need checking too.
                other = unquote(name).partition("[")[0]
                is_taken = reserved(it.place, other) or (it.place, other) in declared
                if is_taken and other != it.name.partition("[")[0]:
                    raise ValueError(f"{key} cannot have the key {other!r}: another parameter does")
                (parts.query if it.place == "query" else parts.cookies).append(f"{name}={text}")
    # Some documents tell operations on one path apart by a query or a fragment.
    template = PLACEHOLDER.split(operation.path.partition("#")[0])
    template[::2] = (quote(it, safe="/?%:@!$&'()*+,;=") for it in template[::2])
    template[1::2] = (segments[it] for it in template[1::2])
    parts.path, _, fixed = "".join(template).partition("?")
    parts.query[:0] = filter(None, [fixed])
    if has_body:
        if missing := [it for it in operation.body_needs if it not in body]:
            names = ", ".join(map(repr, missing))
            raise TypeError(f"the body of {operation} also needs: {names}")
        _add_body(parts, operation, body, reserved)
    return parts


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else _json(value)


def _json(value: Any) -> str:
    # Bytes reach this point only if the schema gives a JSON string the format `binary`.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=bytes.decode)


def _escaped(value: Any) -> str:
    return escape(value if isinstance(value, bytes) else _text(value))


def _items(parameter: Parameter, value: Any, show: Any = _escaped) -> list[str]:
    if parameter.style == "json":
        return [show(_json(value))]
    if isinstance(value, dict):
        joint = "=" if parameter.explode else ","
        return [f"{show(key)}{joint}{show(it)}" for key, it in value.items()]
    return [show(it) for it in (value if isinstance(value, list) else [value])]


def _segment(parameter: Parameter, value: Any) -> str:
    items = _items(parameter, value)
    if not any(items):
        raise ValueError(f"{parameter.name} is part of the path, and cannot be empty")
    if parameter.style == "label":
        return "." + ("." if parameter.explode else ",").join(items)
    if parameter.style == "matrix":
        return "".join(f";{name}={text}" for name, text in _pairs(parameter, value))
    return ",".join(items)


def _header(parameter: Parameter, value: Any) -> str:
    text = ",".join(_items(parameter, value, _text))
    if not fits_header(parameter.name, text):
        raise ValueError(f"{parameter.name} is a header, and cannot hold a line break or a control")
    return text.strip()


def _pairs(parameter: Parameter, value: Any) -> Iterator[tuple[str, str]]:
    name = escape(parameter.name)
    if parameter.style == "deepObject":
        yield from _deep(name, value)
    elif parameter.style == "json" or not parameter.explode:
        yield name, quote(parameter.delimiter, safe=",").join(_items(parameter, value))
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from ((escape(key), it) for it in _each(inner))
    else:
        yield from ((name, it) for it in _each(value))


def _each(value: Any) -> list[str]:
    return [_escaped(it) for it in (value if isinstance(value, list) else [value])]


def _deep(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _deep(f"{name}%5B{escape(str(key))}%5D", inner)
    else:
        yield name, _escaped(value)


def _add_body(parts: Parts, operation: Operation, body: Any, reserved: Reserved) -> None:
    kind = bare_media_type(operation.media)
    for name in table(body) if kind in (FORM, MULTIPART) else ():
        # Many servers read a form and the query as one.
        if reserved("query", name.partition("[")[0]):
            raise ValueError(f"body cannot have the key {name!r}, which the host sets")
    if kind == MULTIPART:
        parts.files = [
            (name, _part(operation, name, it))
            for name, value in table(body).items()
            for it in (value if isinstance(value, list) else [value])
            if it is not None
        ]
        return
    if is_json(kind):
        body = _json(body)
    elif kind == FORM:
        fields = ((_field(operation, k), it) for k, it in table(body).items() if it is not None)
        body = "&".join(f"{name}={text}" for one in fields for name, text in _form_pairs(*one))
    parts.content = body if isinstance(body, bytes) else _text(body).encode()
    parts.headers["Content-Type"] = operation.media


def _field(operation: Operation, name: str) -> Parameter:
    encoding = table(operation.encodings.get(name))
    styled = "style" in encoding or "explode" in encoding
    style = str(encoding.get("style", "form"))
    if not styled:
        style = "json" if is_json(str(encoding.get("contentType"))) else ""
    explode = bool(encoding.get("explode", style in ("form", "")))
    return Parameter(name, "field", None, False, style, explode)


def _form_pairs(parameter: Parameter, value: Any) -> Iterator[tuple[str, str]]:
    # With no style an object goes as JSON. Exploded, its keys could pass for other fields.
    is_whole = isinstance(value, dict) and not parameter.style
    return _pairs(parameter, _json(value) if is_whole else value)


def _part(operation: Operation, name: str, value: Any) -> tuple[str | None, bytes, str | None]:
    declared = str(table(operation.encodings.get(name)).get("contentType", ""))
    media = declared if declared and not {"*", ","} & set(declared) else None
    filename = name if name in operation.files or is_file(value) else None
    if isinstance(value, dict) and filename:
        filename, value = value["filename"] or name, value["content"]
    elif isinstance(value, dict | list):
        media = media or "application/json"
    return filename, value if isinstance(value, bytes) else _text(value).encode(), media
