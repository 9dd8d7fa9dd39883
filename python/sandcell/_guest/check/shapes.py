"""What the check knows of a value: the shapes that it may have.

A use is a mistake only if it fails for every shape. Shapes only widen, and whenever the check
loses sight of a container it must `release` it, since anything may then be put in it.
"""

import ast
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Schema = dict[str, Any]
Value = tuple["Shape", ...]
Lazy = Value | Callable[[], Value]
_S = TypeVar("_S", bound="Shape")

_MAX_SHAPES = 12
# Stands for a constant or a key that is not known before the script runs.
VARIES: Any = object()


class Shape:
    """An instance of this base class stands for a value of which nothing is known."""

    released = False
    kind = ""
    """Only an `Atom`, `Items` and a `Pending` have one."""


class Atom(Shape):
    def __init__(self, kind: str, constant: Any = VARIES) -> None:
        self.kind, self.constant = kind, constant


class Container(Shape):
    live = False


class Items(Container):
    """A list, tuple, set or iterator. It has `parts` while each position is known."""

    def __init__(self, kind: str, item: Lazy = (), parts: list[Value] | None = None) -> None:
        self.kind, self.item, self.parts = kind, item, parts
        self.mistakes: list[Any] = []
        """For a generator, the mistakes that would be raised where it is advanced."""


class Record(Container):
    """A dict."""

    def __init__(self, fields: dict[Any, Lazy], other: Lazy = (), source: str = "") -> None:
        self.fields = fields
        self.other = other
        """What is under any other key."""
        self.source = source
        """The tool whose schema describes it."""
        self.certain: Iterable[Any] = ()
        """The keys that it has for sure."""
        self.written: dict[Any, Value] = {}


class Pending(Shape):
    """A coroutine, a `gather` or a task."""

    def __init__(self, kind: str, name: str) -> None:
        self.kind, self.name = kind, name
        self.result: Value = ()
        self.awaited = False
        self.mistakes: list[Any] = []
        """The mistakes that would be raised where it is awaited."""


class Tool(Shape):
    def __init__(self, contract: Schema) -> None:
        self.contract = contract


class Function(Shape):
    """A function that the script defines."""

    def __init__(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: Any):
        self.node, self.scope = node, scope
        self.defaults: dict[str, Value] = {}


class UnseenAsync(Shape):
    """An `async def` whose body is out of sight."""

    def __init__(self, name: str) -> None:
        self.name = name


class Named(Shape):
    """A module, or something in one, by its dotted name."""

    def __init__(self, name: str) -> None:
        self.name = name


class Instance(Shape):
    """An instance of a class that is checked from its annotations."""

    def __init__(self, cls: type) -> None:
        self.cls = cls


ANY: Value = (Shape(),)
# Too many shapes to follow. It absorbs any further one, so that widening comes to an end.
_MANY: Value = (Shape(),)
# The answer to a question about a type, or about the machine.
PROBE: Value = (Shape(),)
# "other" is any value that holds nothing of the script's, and swallows no exception in a `with`.
ATOMS: dict[str, Value] = {
    kind: (Atom(kind),) for kind in ("str", "int", "float", "bool", "exception", "other")
}
ATOMS["None"] = (Atom("None", None),)
STR, INT, BOOL, NONE, OTHER = (ATOMS[kind] for kind in ("str", "int", "bool", "None", "other"))


def constant_of(value: Value) -> Any:
    return value[0].constant if len(value) == 1 and type(value[0]) is Atom else VARIES


def usable(value: Value) -> list[Shape]:
    """Its shapes but for None and exceptions, which a script may have in place of a result."""
    return [it for it in value if it.kind not in ("None", "exception")]


class Heap:
    """The shapes of one script's values. They outlast a pass over it, and so carry round loops."""

    def __init__(self, release_function: Callable[[Function], None]) -> None:
        self.changed = False
        self.live: list[Container] = []
        self.live_released = False
        self._release_function = release_function
        self._made: dict[object, Any] = {}

    def once(self, key: object, make: Callable[..., _S], *arguments: Any) -> _S:
        """The one shape for all that is made at `key`, which is usually a node of the script."""
        shape: _S | None = self._made.get(key)
        if shape is None:
            shape = self._made[key] = make(*arguments)
        return shape

    def constant(self, constant: object) -> Value:
        kind = type(constant).__name__
        if kind not in ("str", "int", "float", "bool"):
            return NONE if constant is None else OTHER
        return (self.once((kind, constant), Atom, kind, constant),)

    def join(self, old: Value, new: Value) -> Value:
        """Return the shapes of both. That is `old` itself, if it has all of `new`."""
        if not old or old is new:
            return new or old
        if old is not _MANY:
            if not (extra := [it for it in new if it not in old and _general(it) not in old]):
                return old
            if len(joined := (*old, *extra)) > _MAX_SHAPES:
                joined = tuple(dict.fromkeys(map(_general, joined)))
            if len(joined) <= _MAX_SHAPES:
                return joined
            self.release(old)
        self.release(new)
        return _MANY

    def union(self, values: Iterable[Value]) -> Value:
        joined: Value = ()
        for value in values:
            joined = self.join(joined, value)
        return joined

    def widen(self, old: Value, new: Value) -> Value:
        """Like `join`, but also note a change, which calls for another pass."""
        joined = self.join(old, new)
        if joined is not old:
            self.changed = True
        return joined

    def items(self, key: object, kind: str, item: Value) -> Value:
        shape = self.once(key, Items, kind)
        self.put(shape, item)
        return (shape,)

    def row(self, key: object, kind: str, parts: list[Value]) -> Value:
        shape = self.once(key, Items, kind, (), [()] * len(parts))
        if shape.parts is not None and len(shape.parts) == len(parts):
            shape.parts = list(map(self.widen, shape.parts, parts))
        else:
            self.forget_layout(shape)
        self.put(shape, self.union(parts))
        return (shape,)

    def item(self, shape: Items) -> Value:
        if shape.released:
            return ANY
        if callable(shape.item):
            shape.item = shape.item()
        return shape.item

    def put(self, shape: Items, item: Value) -> None:
        if shape.live:
            self.release((shape,))
        if shape.released:
            self.release(item)
        else:
            shape.item = self.widen(self.item(shape), item)

    def forget_layout(self, shape: Container) -> None:
        """Forget where each item is, or which keys are sure to be there."""
        if isinstance(shape, Items) and shape.parts is not None:
            shape.parts, self.changed = None, True
        elif isinstance(shape, Record) and shape.certain:
            shape.certain, self.changed = (), True

    def field(self, shape: Record, key: Any) -> Value:
        """What may be under a key, which may be `VARIES`."""
        if shape.released:
            return ANY
        if key is VARIES:
            known = [self.field(shape, it) for it in [*shape.fields]]
            return self.union([*known, self.other(shape), *shape.written.values()])
        found = shape.fields.get(key)
        if found is None:
            found = self.other(shape)
        elif callable(found):
            found = shape.fields[key] = found()
        if written := shape.written:
            return self.union([found, written.get(key, ()), written.get(VARIES, ())])
        return found

    def other(self, shape: Record) -> Value:
        if callable(shape.other):
            shape.other = shape.other()
        return shape.other

    def write(self, shape: Record, key: Any, value: Value) -> None:
        if shape.released:
            self.release(value)
        else:
            shape.written[key] = self.widen(shape.written.get(key, ()), value)

    def merge(self, shape: Record, source: Value) -> None:
        """Do to a record what `dict.update` does."""
        for it in source:
            if isinstance(it, Record) and not it.released:
                for key in [*it.fields, *it.written]:
                    self.write(shape, key, self.field(it, key))
                if other := self.other(it):
                    self.write(shape, VARIES, other)
            else:
                self.release((it,))
                self.write(shape, VARIES, ANY)

    def release(self, value: Lazy) -> None:
        """Assume from now on that unseen code may do anything to these shapes."""
        for shape in () if callable(value) else value:
            if shape.released or not isinstance(shape, Container | Pending | Function):
                continue
            shape.released = self.changed = True
            if isinstance(shape, Function):
                self._release_function(shape)
            elif isinstance(shape, Pending):
                shape.awaited = True
                self.release(shape.result)
            else:
                self._release_contents(shape)

    def _release_contents(self, shape: Container) -> None:
        self.forget_layout(shape)
        if isinstance(shape, Items):
            self.release(shape.item)
        elif isinstance(shape, Record):
            for inner in [*shape.fields.values(), *shape.written.values(), shape.other]:
                self.release(inner)
        if shape.live:
            self.release_live()

    def release_live(self) -> None:
        """Release all containers from earlier runs, since any may be a part of any other."""
        if not self.live_released:
            self.live_released = self.changed = True
            self.release(tuple(self.live))


def _general(shape: Shape) -> Shape:
    return ATOMS[shape.kind][0] if type(shape) is Atom else shape
