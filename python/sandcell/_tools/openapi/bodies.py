"""The arguments that make an operation's body."""

from dataclasses import replace
from functools import partial
from typing import Any

from sandcell._tools.openapi.document import Document, listing, table
from sandcell._tools.openapi.operation import (
    FORM,
    MULTIPART,
    Operation,
    Parameter,
    Reserved,
    bare_media_type,
    is_json,
)

_JSON_PATCH = "application/json-patch+json"
_BINARY = {"type": "string", "format": "binary"}
_NAMED_FILE = {
    "type": "object",
    "properties": {"filename": {"type": "string"}, "content": _BINARY},
    "required": ["filename", "content"],
    "additionalProperties": False,
}
_MAX_PARTS = 100
# The most objects and unions within a merge patch that are described. Any others may hold anything.
_MAX_PATCHED = 100


def read(document: Document, operation: Operation, reserved: Reserved) -> None:
    """Add the body's arguments. JSON is preferred, but a file goes in a form that can carry it."""
    body = document.follow(operation.fields.get("requestBody"))
    if not (contents := {str(k): table(v) for k, v in table(body.get("content")).items()}):
        return
    operation.needs_body = body.get("required") is True
    usual, *others = sorted(
        contents, key=lambda it: (not is_json(it), bare_media_type(it) not in (FORM, MULTIPART))
    )
    bare = replace(operation, parameters=dict(operation.parameters))
    _read_as(document, operation, reserved, body, usual)
    operation.declared = dict(operation.parameters)
    _loosen(document, operation)
    patch = next(filter(_is_merge_patch, others), None)
    if patch and not _is_merge_patch(usual) and bare_media_type(usual) != _JSON_PATCH:
        _offer_patch(document, operation, bare, reserved, body, patch)
    for media in others if not operation.files else ():
        other = replace(bare, parameters=dict(bare.parameters), files=set(), body_needs=[])
        _read_as(document, other, reserved, body, media)
        _loosen(document, other)
        if files := _files_that_need(document, operation, other):
            _offer_too(operation, other, files)
            return


def _read_as(
    document: Document, operation: Operation, reserved: Reserved, body: dict[str, Any], media: str
) -> None:
    content = table(body["content"].get(media))
    schema = table(content.get("schema"))
    operation.encodings, shape = table(content.get("encoding")), _shape(document, schema)
    is_data = shape or document.schema(schema).get("type") in ("object", "array")
    if "*" in media:
        media = "application/json" if is_data else "application/octet-stream"
    operation.media = media
    if not (is_json(media) or bare_media_type(media) in (FORM, MULTIPART)):
        is_text = media.startswith("text/") or bare_media_type(media).endswith(("xml", "yaml"))
        if not (is_text or is_data):
            operation.files.add("body")
        schema, shape = {"type": "string"} if is_text else _BINARY, None
    elif not is_json(media):
        schema = {"type": "object"} | schema
    if shape is None:
        notes = {"description": body.get("description") or f"The request's body, as {media}."}
        operation.add(Parameter("body", "body", schema | notes, operation.needs_body))
        return
    properties, required = shape
    for name, inner in properties.items():
        is_hosts = not is_json(media) and reserved("query", name)
        if not is_hosts and document.schema(inner).get("readOnly") is not True:
            if bare_media_type(media) == MULTIPART and (upload := _upload(document, inner)):
                operation.files.add(name)
                inner = upload
            elif bare_media_type(media) == MULTIPART and _is_untyped(document, inner):
                inner = table(inner) | {"x-may-be-file": True}
            operation.body_needs += [name] * (name in required)
            needed = operation.needs_body and name in required
            operation.add(Parameter(name, "field", inner, needed))


def _is_merge_patch(media: str) -> bool:
    """Kubernetes has a "strategic" kind, which treats null in the same way."""
    return bare_media_type(media).endswith("merge-patch+json")


def _offer_patch(
    document: Document,
    operation: Operation,
    bare: Operation,
    reserved: Reserved,
    body: dict[str, Any],
    media: str,
) -> None:
    """Let the tool also take a merge patch, which alone can say that a key is to be removed."""
    patch = replace(bare, parameters=dict(bare.parameters), files=set(), body_needs=[])
    _read_as(document, patch, reserved, body, media)
    if not operation.parameters.keys() <= patch.parameters.keys():
        # Documents often describe a patch only as "an object".
        patch.parameters = dict(operation.parameters)
    _loosen(document, patch)
    operation.as_patch, operation.arguments = patch, dict(patch.parameters)
    for key, it in operation.parameters.items():
        if it.is_in_body:
            either = {"anyOf": [it.schema, patch.parameters[key].schema]}
            operation.arguments[key] = replace(patch.parameters[key], schema=either)


def _loosen(document: Document, operation: Operation) -> None:
    """Demand no field that only the server sets. A merge patch needs none, and takes null."""
    is_patch, described = _is_merge_patch(operation.media), list[object]()
    for key, it in operation.parameters.items():
        schema = it.schema
        if is_patch and it.is_in_body:
            schema = _as_patch(document, schema, described)
        if it.place == "field" and (is_patch or _is_read_only(document, schema)):
            operation.body_needs = [name for name in operation.body_needs if name != it.name]
            it = replace(it, required=False)
            schema = _or_null(schema) if is_patch else schema
        operation.parameters[key] = replace(it, schema=schema)


def _files_that_need(
    document: Document, usual: Operation, other: Operation
) -> dict[str, Parameter]:
    """The files of the `other` form, but for those that the `usual` one carries as base64."""

    def is_base64(key: str) -> bool:
        parts = _parts(document, usual.parameters[key].schema) if key in usual.parameters else []
        parts += [document.schema(it) for part in parts for it in listing(part.get("anyOf"))]
        return any(it.get("format") == "byte" or "contentEncoding" in it for it in parts)

    return {
        key: it
        for key, it in other.parameters.items()
        if it.is_in_body and it.name in other.files and not is_base64(key)
    }


def _offer_too(operation: Operation, with_file: Operation, files: dict[str, Parameter]) -> None:
    """Let the tool also take the arguments of `with_file`. Those that only one of the two forms
    needs are demanded when the form is known."""
    ours, theirs = operation.arguments or operation.parameters, with_file.parameters
    operation.with_file, operation.file_arguments, operation.arguments = with_file, files, {}
    for key, it in (theirs | ours).items():
        in_both = key in ours and key in theirs
        required = in_both and it.required and theirs[key].required
        is_either = in_both and key in files
        schema = {"anyOf": [it.schema, theirs[key].schema]} if is_either else it.schema
        operation.arguments[key] = replace(it, schema=schema, required=required)


def _parts(document: Document, schema: object) -> list[dict[str, Any]]:
    """A schema and those under its `allOf`, with their references followed."""
    parts = [document.schema(schema)]
    for part in parts:
        parts += map(document.schema, listing(part.get("allOf"))[: max(0, _MAX_PARTS - len(parts))])
    return parts


def _is_read_only(document: Document, schema: object) -> bool:
    return any(it.get("readOnly") is True for it in _parts(document, schema))


def _is_untyped(document: Document, node: object) -> bool:
    """OpenAPI 3.1 writes a file as a schema with no type, and several as a list of those."""
    schema = document.schema(node)
    one = document.schema(schema.get("items")) if schema.get("type") == "array" else schema
    return not one.keys() - {"description", "title"}


def _as_patch(
    document: Document, schema: Any, described: list[object], within: tuple[object, ...] = ()
) -> Any:
    """In a merge patch no key is required, and null removes one, at any depth. `within` has the
    schemas around this one, since a type may hold itself."""
    parts = _parts(document, schema)
    choices = [it for part in parts for key in ("anyOf", "oneOf") for it in listing(part.get(key))]
    if not (choices or any(it.get("type") == "object" or "properties" in it for it in parts)):
        return schema
    patch = {"description": parts[0].get("description")} | ({} if choices else {"type": "object"})
    if len(described) >= _MAX_PATCHED or any(schema is it for it in within):
        return patch
    described.append(schema)
    inner = partial(_as_patch, document, described=described, within=(*within, schema))
    if choices:
        patch["anyOf"] = list(map(inner, choices))
    if keys := {str(k): it for part in parts for k, it in table(part.get("properties")).items()}:
        patch["properties"] = {name: _or_null(inner(it)) for name, it in keys.items()}
    if others := table(parts[0].get("additionalProperties")):
        patch["additionalProperties"] = _or_null(inner(others))
    return patch


def _or_null(schema: object) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "null"}]}


def _shape(document: Document, schema: object) -> tuple[dict[str, Any], list[Any]] | None:
    """An object's properties and the required ones, if those say all that it may hold. They then
    become arguments, which a rule's ceilings can bound."""
    parts, properties, required = [schema], dict[str, Any](), []
    for node in parts:
        part = document.schema(node)
        others = ("oneOf", "anyOf", "patternProperties", "additionalProperties")
        is_open = any(part.get(it, False) is not False for it in others)
        if is_open or len(parts) > _MAX_PARTS or (node and not part):
            return None
        for name, inner in table(part.get("properties")).items():
            name = str(name)
            properties[name] = {"allOf": [properties[name], inner]} if name in properties else inner
        required += listing(part.get("required"))
        parts += listing(part.get("allOf"))
    complete = properties and all(str(it) in properties for it in required)
    return (properties, required) if complete else None


def _upload(document: Document, node: object) -> dict[str, Any] | None:
    """The schema of a part that is a file, or a list of files."""
    schema = document.schema(node)
    # An optional one may be a union with null.
    for branch in (schema, *map(document.schema, listing(schema.get("anyOf")))):
        is_list = branch.get("type") == "array"
        one = document.schema(branch.get("items")) if is_list else branch
        raw = "contentMediaType" in one and "contentEncoding" not in one
        if raw or one.get("format") == "binary":
            file = {"anyOf": [_BINARY, _NAMED_FILE]}
            notes = {"description": schema.get("description")}
            return ({"type": "array", "items": file} if is_list else file) | notes
    return None
