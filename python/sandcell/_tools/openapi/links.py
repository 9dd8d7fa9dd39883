"""A response's `Link` header, as the arguments with which a script follows each link."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

import httpx

from sandcell._tools.openapi.document import Document, listing
from sandcell._tools.openapi.operation import Operation, Parameter, Reserved

_TYPES = {"integer": (int,), "number": (int, float), "boolean": (bool,)}


def note_type(document: Document, parameter: Parameter) -> None:
    """A link has only text, so keep what it takes to read this parameter from one."""
    parameter.kind, schema = _typed(document, parameter.schema)
    if parameter.kind == "array":
        parameter.is_list, parameter.kind = True, _typed(document, schema.get("items"))[0]


def _typed(document: Document, node: object) -> tuple[str, dict[str, Any]]:
    """A schema's first type other than null, and the part of the schema that states it."""
    schema = document.schema(node)
    parts = (it for key in ("allOf", "anyOf", "oneOf") for it in listing(schema.get(key)))
    for part in (schema, *map(document.schema, parts)):
        for kind in listing(part.get("type")) or [part.get("type")]:
            if isinstance(kind, str) and kind != "null":
                return kind, part
    return "string", schema


def read(response: httpx.Response, operation: Operation, reserved: Reserved) -> dict[str, Any]:
    return {
        relation: {"url": link["url"], "query": _arguments(link["url"], operation, reserved)}
        for link in response.links.values()
        for relation in link.get("rel", "").split()
    }


def _arguments(url: str, operation: Operation, reserved: Reserved) -> dict[str, Any]:
    """A link's query, without what the host or the operation's own path adds to every call."""
    keys = {it.name: key for key, it in operation.parameters.items() if it.place == "query"}
    fixed, arguments = _query(operation.path), dict[str, Any]()
    for name, texts in _query(url).items():
        if name in keys:
            arguments[keys[name]] = _value(operation.parameters[keys[name]], texts)
        elif not (reserved("query", name) or name in fixed):
            arguments[name] = texts[-1]
    return arguments


def _query(url: str) -> dict[str, list[str]]:
    return parse_qs(url.partition("#")[0].partition("?")[2])


def _value(parameter: Parameter, texts: list[str]) -> object:
    if parameter.style == "json":
        with suppress(ValueError, RecursionError):
            return json.loads(texts[-1])
    if not parameter.is_list:
        return _scalar(texts[-1], parameter.kind)
    if not parameter.explode:
        texts = texts[-1].split(parameter.delimiter)
    return [_scalar(it, parameter.kind) for it in texts]


def _scalar(text: str, kind: str) -> object:
    with suppress(ValueError, RecursionError):
        if kind in _TYPES and type(value := json.loads(text.lower())) in _TYPES[kind]:
            return value
    return text
