"""Matches a call's arguments to parameters, and says which of them cannot fit a schema."""

from collections.abc import Iterator
from typing import Any

from ..advice.spelling import did_you_mean, nearest, typo_of
from .schemas import KINDS, annotation_of, branches_of, choices_of, listing, resolve, types_of
from .shapes import VARIES, Atom, Heap, Instance, Items, Record, Schema, Shape, Value

_MAX_DEPTH = 6
_MAX_STEPS = 5_000
_TRUTHS = {"0", "1", "t", "f", "y", "n", "true", "false", "yes", "no", "on", "off"}


class Arguments:
    def __init__(self, *positional: Value) -> None:
        self.positional = list(positional)
        self.named: dict[str, Value] = {}
        self.starred: Value | None = None
        """What comes at unknown positions, from the first `*` on."""
        self.spread: Value | None = None
        """What comes under unknown names."""

    def all(self) -> list[Value]:
        return [*self.positional, *self.named.values(), self.starred or (), self.spread or ()]


def bind(
    parameters: list[Schema], given: Arguments
) -> tuple[list[tuple[Schema, Value]], list[str]]:
    """Each argument with its parameter, and what is wrong, as phrases after the function's name."""
    by_position = [it for it in parameters if it["kind"] in ("positional", "either")]
    by_name = {it["name"]: it for it in parameters if it["kind"] in ("either", "keyword")}
    by_key = {it["key"]: it for it in parameters if "key" in it}
    rest = {it["kind"]: it for it in parameters}
    bound, faults = list(zip(by_position, given.positional, strict=False)), []
    filled = {it["name"] for it, _ in bound}
    if surplus := given.positional[len(by_position) :]:
        if "args" not in rest:
            most, count = len(by_position), len(given.positional)
            takes = f"at most {most}" if most else "no"
            return [], [f"takes {takes} positional argument{'s' * (most != 1)}, and got {count}."]
        bound += [(rest["args"], value) for value in surplus]
    for name, value in given.named.items():
        if name in by_name and name in filled:
            faults.append(f"got `{name}` twice, by position and by name.")
        elif parameter := by_name.get(name) or by_key.get(name) or rest.get("kwargs"):
            bound.append((parameter, value))
            filled.add(parameter["name"])
        elif any(it["name"] == name for it in by_position):
            faults.append(f"takes `{name}` only by position.")
            filled.add(name)
        else:
            free = [it for it in by_name if it not in filled and it not in given.named]
            faults.append(f"has no parameter `{name}`.{did_you_mean(name, free, '`{}`')}")
            filled.add(nearest(name, free))
    supplied = {"args", "kwargs"}
    supplied.update(() if given.starred is None else ("positional", "either"))
    supplied.update(() if given.spread is None else ("keyword", "either"))
    wanted = (it["name"] for it in parameters if it["required"] and it["kind"] not in supplied)
    if missing := [f"`{name}`" for name in wanted if name not in filled]:
        faults.append(f"needs {', '.join(missing)}.")
    return bound, faults


class SchemaMatcher:
    """Each method gives the reason why something cannot fit, or nothing if it may."""

    def __init__(self, heap: Heap, contract: Schema) -> None:
        self._heap, self._contract, self._lax = heap, contract, contract["lax"]
        self._steps = 0

    def argument(self, parameter: Schema, value: Value) -> str:
        # The host may take None for an optional parameter, whatever its schema.
        if not parameter["required"] and any(it.kind == "None" for it in value):
            return ""
        return self._value(value, parameter["schema"], parameter["name"], 0)

    def _value(self, value: Value, schema: Any, place: str, depth: int) -> str:
        reasons = [self._shape(shape, schema, place, depth) for shape in value]
        return reasons[0] if reasons and all(reasons) else ""

    def _shape(self, shape: Shape, written: Any, place: str, depth: int) -> str:
        self._steps += 1
        schema, kind = resolve(written, self._contract), _kind(shape)
        if not (schema and kind) or depth > _MAX_DEPTH or self._steps > _MAX_STEPS:
            return ""
        for part in schema.get("allOf", ()):
            if reason := self._shape(shape, part, place, depth + 1):
                return reason
        if branches := branches_of(schema):
            reasons = [self._shape(shape, it, place, depth + 1) for it in branches]
            if not all(reasons):
                return ""
            # A branch of the right type has more to say than the union.
            for branch, reason in zip(branches, reasons, strict=True):
                if self._admits(shape, kind, resolve(branch, self._contract)):
                    return reason
        elif self._admits(shape, kind, schema):
            if isinstance(shape, Record):
                return next(filter(None, self._record(shape, schema, place, depth + 1)), "")
            if isinstance(shape, Items):
                return next(filter(None, self._items(shape, schema, place, depth + 1)), "")
            return self._choice(shape, schema, place)
        known = isinstance(shape, Atom) and shape.constant is not VARIES
        got = listing([shape.constant]) if known else kind  # type: ignore[attr-defined]
        return f"`{place}` must be {annotation_of(written, self._contract)}, not {got}."

    def _admits(self, shape: Shape, kind: str, schema: Schema) -> bool:
        if "x-class" in schema:
            cls = schema["x-class"]
            return isinstance(shape, Instance) and (
                issubclass(shape.cls, cls) or issubclass(cls, shape.cls)
            )
        python = schema.get("x-python")
        if python in ("DataFrame", "Series", "ndarray"):
            return True
        if (python or (self._lax and "format" in schema)) and kind in ("str", "int", "float"):
            return "array" not in types_of(schema)
        types = types_of(schema)
        return not types or any(self._is(shape, kind, it, schema) for it in types)

    def _is(self, shape: Shape, kind: str, name: str, schema: Schema) -> bool:
        if isinstance(shape, Items):
            return name == "array"
        if isinstance(shape, Record):
            return name == "object" or (self._lax and "prefixItems" in schema)
        if not isinstance(shape, Atom):
            # A dataclass crosses as a dict, and a subclass as what it extends.
            plain = isinstance(shape, Instance) and issubclass(shape.cls, str | int | list | tuple)
            return plain or name == "object"
        constant = shape.constant
        if KINDS.get(name) == kind or (name, kind) == ("number", "int"):
            return True
        if (name, kind) == ("integer", "float"):
            return constant is VARIES or constant.is_integer()
        if not self._lax or kind == "None" or name not in ("integer", "number", "boolean"):
            return False
        if kind != "str" or constant is VARIES:
            return True
        return constant.lower() in _TRUTHS if name == "boolean" else _is_number(constant)

    def _choice(self, shape: Shape, schema: Schema, place: str) -> str:
        choices = choices_of(schema)
        if not choices or not isinstance(shape, Atom) or shape.constant is VARIES:
            return ""
        given = shape.constant
        if given in choices or (self._lax and str(given) in map(str, choices)):
            return ""
        wanted = f"one of {listing(choices)}"
        return f"`{place}` must be {wanted}, not {listing([given])}.{did_you_mean(given, choices)}"

    def _items(self, shape: Items, schema: Schema, place: str, depth: int) -> Iterator[str]:
        prefix, rest = schema.get("prefixItems", []), schema.get("items")
        if shape.parts is None and not prefix and not shape.live:
            yield self._value(self._heap.item(shape), rest, f"{place}[...]", depth)
        for index, part in enumerate(shape.parts or ()):
            inner = prefix[index] if index < len(prefix) else rest
            yield self._value(part, inner, f"{place}[{index}]", depth)

    def _record(self, shape: Record, schema: Schema, place: str, depth: int) -> Iterator[str]:
        if shape.released or "patternProperties" in schema:
            return
        declared, other = schema.get("properties", {}), schema.get("additionalProperties")
        present = {*shape.fields, *shape.written}
        absent = [key for key in declared if key not in present]
        for key in shape.certain:
            if key not in declared and (
                other is False or (not other and not shape.source and typo_of(key, absent))
            ):
                keys = f"Its keys are {listing(declared)}."
                yield f"`{place}` takes no key {key!r}.{did_you_mean(key, absent)} {keys}"
            inner = declared.get(key, other)
            yield self._value(self._heap.field(shape, key), inner, f"{place}[{key!r}]", depth)
        if shape.other or VARIES in present:
            return
        missing = [key for key in schema.get("required", ()) if key not in present]
        if missing:
            yield f"`{place}` needs the key{'s' * (len(missing) > 1)} {listing(missing)}."


def _kind(shape: Shape) -> str:
    if isinstance(shape, Atom | Items):
        return "" if shape.kind in ("other", "exception") else shape.kind
    if isinstance(shape, Instance):
        return shape.cls.__name__
    return "dict" if isinstance(shape, Record) else ""


def _is_number(text: str) -> bool:
    try:
        float(text.replace("_", ""))
    except ValueError:
        return False
    return True
