"""Taking values apart: indexing, attributes, iteration and `await`."""

import ast
from collections.abc import Collection, Iterable
from types import CoroutineType

from ..advice.spelling import did_you_mean, nearest, quoted, typo_of
from . import classes
from .findings import Errors
from .schemas import listing, shapes_of
from .shapes import (
    ANY,
    OTHER,
    PROBE,
    STR,
    VARIES,
    Atom,
    Instance,
    Items,
    Lazy,
    Named,
    Pending,
    Record,
    Shape,
    Tool,
    Value,
    constant_of,
    usable,
)
from .walk import Walk

_OF_COROUTINES = frozenset(dir(CoroutineType))
_OF_DICTS = frozenset(dir(dict))


class Access(Walk):
    def check_awaited(
        self, node: ast.AST, value: Value, error: type[Exception] | None = TypeError
    ) -> bool:
        """Report the use of an unawaited call. With no `error`, a later `await` excuses it."""
        if error and len(value) == 1 and isinstance(value[0], Tool):
            name = value[0].contract["alias"]
            self.findings.add(node, error, f"`{name}` is a function. Call it: `{name}(...)`.")
        pending = [it for it in value if isinstance(it, Pending)]
        if not pending or len(pending) < len(value):
            return False
        if error is None and any(it.kind == "task" for it in pending):
            return False
        name = pending[0].name
        text = f"`{name}(...)` is not awaited. Write `await {name}(...)`"
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.value, ast.Call):
            text += ", in parentheses before `[` or `.`"
        if pending[0].kind == "task":
            text = "This is a task, not its result. Put `await` before it"
        mistake = self.findings.add(node, error, f"{text}.", is_typo=True)
        mistake.unless_awaited = [] if error else pending
        if name in self.contracts and (error or isinstance(node, ast.Expr)):
            mistake.callee = name
        return True

    def check_output(self, node: ast.AST, value: Value, depth: int = 3) -> None:
        """Report coroutines in a value that is printed or sent away, also among its items."""
        if self.check_awaited(node, value, None) or not depth or len(value) != 1:
            return
        shape, inner = value[0], list[Lazy]()
        if isinstance(shape, Items) and not shape.released:
            inner = [*shape.parts] if shape.parts else [shape.item]
        elif isinstance(shape, Record) and not shape.released:
            inner = [*shape.fields.values(), *shape.written.values()]
        for it in inner:
            if not callable(it):
                self.check_output(node, it, depth - 1)

    def await_value(self, node: ast.AST, value: Value, caught: Errors = ()) -> Value:
        """The result of awaiting a value."""
        # Some of sandcell's own tools give a list or a text that can be awaited.
        either = any(it["awaitable"] is None for it in self.contracts.values())
        if value and not either and all(map(_is_data, value)):
            self.findings.add(node, TypeError, "This is a plain value already. Do not await it.")
        if all(isinstance(it, Tool) for it in value):
            self.check_awaited(node, value)
        results = []
        for shape in value:
            if isinstance(shape, Pending):
                shape.awaited = True
                self.findings.excuse(shape.mistakes, self.findings.caught + caught)
                results.append(ANY if shape.released else shape.result)
            else:
                results.append((shape,) if _is_data(shape) else ANY)
        return self.heap.union(results)

    def each(self, node: ast.AST, value: Value) -> Value:
        """What iterating over a value gives."""
        self.check_awaited(node, value)
        return self.heap.union(map(self._each, value))

    def _each(self, shape: Shape) -> Value:
        if isinstance(shape, Items):
            self.findings.excuse(shape.mistakes, self.findings.caught)
            return self.heap.item(shape)
        if isinstance(shape, Record):
            keys = [*shape.fields, *shape.written]
            known = keys and not shape.other and not shape.released
            return STR if known and all(type(key) is str for key in keys) else ANY
        if isinstance(shape, Atom) and shape.kind in ("str", "None"):
            return STR if shape.kind == "str" else ()
        self.heap.release((shape,))
        return ANY

    def part(self, value: Value, index: int) -> Value:
        """What unpacking gives at a position."""
        return self.heap.union(_part(it, index) or self._each(it) for it in value)

    def index(self, node: ast.Subscript, value: Value, key: Value) -> Value:
        if self.check_awaited(node, value):
            return ANY
        constant = constant_of(key)
        if isinstance(node.slice, ast.Constant) and type(constant) is str:
            self._check_key(node, value, constant)
        elif isinstance(node.slice, ast.Constant) and type(constant) is int:
            closed = _closed(value)
            if closed and not any(it.written for it in closed):
                keys = f"Its keys are {listing(closed[0].fields)}."
                self.findings.add(node, KeyError, f"`{_quote(node.value)}` is a dict. {keys}")
        results = []
        for shape in value:
            if isinstance(shape, Record):
                results.append(self.heap.field(shape, constant))
            elif isinstance(shape, Items) and isinstance(node.slice, ast.Slice):
                results.append(self.heap.items((node, shape.kind), shape.kind, self._each(shape)))
            elif isinstance(shape, Items | Atom):
                is_error = shape.kind == "exception"
                results.append(() if is_error else _part(shape, constant) or self._each(shape))
            else:
                results.append(ANY)
        return self.heap.union(results) or (ANY if value else ())

    def _check_key(self, node: ast.Subscript, value: Value, key: str) -> None:
        # An MCP tool's result has its pictures under this key, whatever its schema says.
        if key in self.facts.tested_keys or key == "mcp_content":
            return
        # Indexing None or an exception fails too, so those shapes cannot excuse the line.
        shapes = usable(value)
        records = [it for it in shapes if isinstance(it, Record)]
        if not shapes or not all(map(_is_data, shapes)):
            return
        if any(key in it.fields for it in records):
            return
        if not records:
            kind = shapes[0].kind
            fix = " Loop over it, or index it by position." * isinstance(shapes[0], Items)
            text = f"`{_quote(node.value)}` is of type {kind}, so it has no key {key!r}.{fix}"
            self.findings.add(node, TypeError, text)
            return
        keys = {name: None for it in records for name in (*it.fields, *it.written)}
        if all(self._lacks(it, key, keys) for it in records):
            is_typo = bool(_closed(value) and typo_of(key, keys))
            self.findings.add(node, KeyError, _no_key(node.value, key, keys), is_typo)

    def check_get(self, node: ast.Call, value: Value) -> None:
        """Report a misspelt key in `.get()`, which would raise nothing and give a wrong answer."""
        match node:
            case ast.Call(ast.Attribute(owner, "get"), [ast.Constant(str(key)), *_]):
                keys = {name: None for it in _closed(value) for name in (*it.fields, *it.written)}
                meant = None if key in keys or VARIES in keys else typo_of(key, keys)
                # A script may try each of two spellings, or hope for `data` where there is `date`.
                if not meant or meant in self.facts.tested_keys:
                    return
                if len(key) != len(meant) or sorted(key.lower()) == sorted(meant.lower()):
                    self.findings.add(node, None, _no_key(owner, key, keys))

    def _lacks(self, record: Record, key: str, known: Iterable[object]) -> bool:
        if record.released or key in record.fields or {key, VARIES} & record.written.keys():
            return False
        if record.other:
            return typo_of(key, record.fields) is not None
        if record.source or not self.has_branched:
            return True
        # No schema rules the key out, and a condition may keep the line from dicts without it.
        return nearest(key, known, 0.75) is not None

    def attribute(self, node: ast.Attribute, value: Value) -> Value:
        self.check_attribute(node, value)
        return self.heap.union(self.member(it, node.attr) for it in value)

    def member(self, shape: Shape, name: str) -> Value:
        if isinstance(shape, Named) and shape.name.count(".") < 4:
            dotted = f"{shape.name}.{name}"
            return (self.heap.once(dotted, Named, dotted),)
        if isinstance(shape, Instance) and classes.is_checked(shape.cls):
            contract = classes.contract_of(shape.cls, name)
            if name in self.facts.set_attributes:
                return ANY
            if "parameters" in contract:
                return (self.heap.once((shape.cls, name), Tool, contract),)
            return shapes_of(self.heap, contract, contract["returns"])
        if shape in PROBE:
            return PROBE
        if isinstance(shape, Atom):
            return () if shape.kind == "None" else OTHER if shape.kind == "exception" else ANY
        if not isinstance(shape, Record) or name in _OF_DICTS:
            self.heap.release((shape,))
        return ANY

    def check_attribute(self, node: ast.Attribute, value: Value) -> None:
        name = node.attr
        shapes = [it for it in value if it.kind != "None"]
        if not shapes or name in self.facts.set_attributes:
            return
        first = shapes[0]
        if isinstance(first, Pending):
            if name not in _OF_COROUTINES and all(it.kind == "coroutine" for it in shapes):
                self.check_awaited(node, value, AttributeError)
        elif isinstance(first, Record):
            # One without a source or keys may stand for a subclass of dict.
            plain = all(isinstance(it, Record) and (it.source or it.fields) for it in shapes)
            if plain and name not in _OF_DICTS and name != "default_factory":
                subject = _quote(node.value)
                key = name if name in first.fields else nearest(name, first.fields)
                fix = f" Write `{subject}[{key!r}]`." if key else ""
                if first.fields and not key:
                    fix = f" Its keys are {listing(first.fields)}."
                text = f"`{subject}` is a dict, so it has no attribute `{name}`.{fix}"
                self.findings.add(node, AttributeError, text)
        elif name in ("get", "items", "keys", "values") and isinstance(first, Items):
            if all(it.kind == "list" for it in shapes):
                text = f"`{_quote(node.value)}` is a list, so it has no `{name}`. Loop over it."
                self.findings.add(node, AttributeError, text)
        elif isinstance(first, Instance) and all(_lacks_member(it, name) for it in shapes):
            public = sorted(it for it in classes.members_of(first.cls) if it[0] != "_")
            advice = did_you_mean(name, public, "`{}`")
            text = f"{first.cls.__name__} has no attribute `{name}`.{advice}"
            self.findings.add(node, AttributeError, f"{text} It has {quoted(public)}.")


def _closed(value: Value) -> list[Record]:
    """The value's shapes, if each is a dict of which a tool's schema lists every key."""
    shapes = usable(value)
    records = [it for it in shapes if isinstance(it, Record) and it.source]
    closed = [it for it in records if not (it.other or it.released)]
    return closed if len(closed) == len(shapes) else []


def _no_key(owner: ast.expr, key: str, keys: Collection[object]) -> str:
    known = f"Its keys are {listing(keys)}." if keys else "It is empty."
    return f"`{_quote(owner)}` has no key {key!r}.{did_you_mean(key, keys)} {known}"


def _lacks_member(shape: Shape, name: str) -> bool:
    checked = isinstance(shape, Instance) and classes.is_checked(shape.cls)
    return checked and classes.lacks(shape.cls, name)  # type: ignore[attr-defined]


def _is_data(shape: Shape) -> bool:
    if isinstance(shape, Atom):
        return shape.kind != "other"
    return isinstance(shape, Record) or (isinstance(shape, Items) and shape.kind != "iterator")


def _part(shape: Shape, index: object) -> Value:
    parts = shape.parts if isinstance(shape, Items) else None
    known = parts and type(index) is int and -len(parts) <= index < len(parts)
    return parts[index] if known else ()  # type: ignore[index, call-overload]


def _quote(node: ast.expr) -> str:
    text = ast.unparse(node)
    text = text if len(text) <= 60 else f"{text[:57]}..."
    return f"({text})" if isinstance(node, ast.Await) else text
