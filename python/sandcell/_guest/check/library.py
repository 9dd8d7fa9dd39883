"""What the builtins, asyncio and the methods of lists and dicts do with the shapes they get."""

import ast

from .arguments import Arguments
from .calls import Calls
from .findings import ArgumentValueError
from .shapes import (
    ANY,
    ATOMS,
    BOOL,
    INT,
    NONE,
    OTHER,
    PROBE,
    STR,
    VARIES,
    Atom,
    Function,
    Items,
    Named,
    Pending,
    Record,
    Shape,
    Value,
    constant_of,
    usable,
)

# These neither change nor keep what they are given.
_READERS = {"len": INT, "int": INT, "float": ATOMS["float"], "round": OTHER, "abs": OTHER}
_SHOWING = {"print": NONE, "str": STR, "repr": STR, "format": STR, "json.dumps": STR, "bool": BOOL}
_SHOWING |= {"pprint.pprint": NONE, "json.dump": NONE}
_HARMLESS = {"id", "open"}
_HARMLESS |= {"asyncio.Semaphore", "asyncio.Lock", "asyncio.timeout", "pandas.DataFrame"}
_HARMLESS |= {"pandas.json_normalize", "pandas.DataFrame.from_records", "polars.DataFrame"}
_WRITERS = ("csv.writer", "csv.DictWriter")
_SHOWING |= {f"{it}.{method}": OTHER for it in _WRITERS for method in ("writerow", "writerows")}
_WANTING_DATA = ("pandas.DataFrame", "polars.DataFrame", "statistics.", "collections.Counter")
_PROBES = {"isinstance", "issubclass", "type", "hasattr", "callable", "dir", "inspect.isawaitable"}
_PROBES |= {"inspect.iscoroutine", "inspect.iscoroutinefunction", "asyncio.iscoroutine"}
_PROBES |= {"asyncio.iscoroutinefunction", "asyncio.isfuture"}
_COLLECTORS = {"list": "list", "sorted": "list", "tuple": "tuple", "set": "set"}
_COLLECTORS |= {"frozenset": "frozenset", "reversed": "iterator", "iter": "iterator"}
_OF_TEXT = {"join", "format", "lower", "upper", "strip", "lstrip", "rstrip", "replace", "title"}
# An object that one of these makes gets the same dotted name, so that its use is recognised.
_GROUP, _GETTER = "asyncio.TaskGroup", "operator.itemgetter"


class Library(Calls):
    def library(self, node: ast.AST, name: str, given: Arguments) -> Value:
        heap, values = self.heap, given.positional
        if name.startswith("asyncio.") and (result := self._asyncio(node, name, given)):
            return result
        if name in (_GROUP, _GETTER) and all(
            isinstance(it, Atom) for value in values for it in value
        ):
            return (heap.once(name, Named, name),)
        if name in _WRITERS:
            return (heap.once(name, Named, name),)
        if name.startswith(_WANTING_DATA) and values:
            self.check_awaited(node, values[0])
        if name == "isinstance" and len(values) == 2 and _is_instance(*values):
            return heap.constant(True)
        if name in _PROBES and len(values) <= 2:
            # Looking for errors among the results of `gather` shields nothing.
            against = [getattr(it, "name", "") for value in values[1:] for it in value]
            return BOOL if against in (["Exception"], ["BaseException"]) else PROBE
        if name in _READERS or name in _SHOWING or name in _HARMLESS:
            for value in values:
                if name in _READERS:
                    self.check_awaited(node, value)
                elif name in _SHOWING:
                    self.check_output(node, value)
            for value in given.named.values():
                heap.release(tuple(it for it in value if isinstance(it, Function)))
            return _READERS.get(name) or _SHOWING.get(name) or OTHER
        if given.starred is not None or given.spread is not None:
            return self.call_unknown(given)
        if name in ("dict", "collections.defaultdict"):
            return self._dict(node, name, given)
        if name in _COLLECTORS and len(values) <= 1:
            item = self.each(node, values[0]) if values else ()
            self._apply_key(node, given, item)
            return heap.items((node, name), _COLLECTORS[name], item)
        return (self._iterate(node, name, given) if values else None) or self.call_unknown(given)

    def _iterate(self, node: ast.AST, name: str, given: Arguments) -> Value | None:
        heap, values, item, start = self.heap, given.positional, ANY, len(self.findings.all)
        match name:
            case "min" | "max":
                item = self.each(node, values[0]) if len(values) == 1 else heap.union(values)
                self._apply_key(node, given, item)
                return heap.join(item, given.named.get("default", ()))
            case "next":
                return heap.union([self.each(node, values[0]), *values[1:]])
            case "any" | "all" | "sum" if len(given.all()) == 3:
                self.check_awaited(node, self.each(node, values[0]), None)
                return OTHER if name == "sum" else BOOL
            case "range":
                item = INT
            case "enumerate":
                item = heap.row((node, "pair"), "tuple", [INT, self.each(node, values[0])])
            case "zip":
                item = heap.row((node, "pair"), "tuple", [self.each(node, it) for it in values])
            case "map" | "filter" if len(values) > 1:
                items = [self.each(node, it) for it in values[1:]]
                if values[0] != NONE:
                    item = self.call(node, values[0], Arguments(*items))
                item = items[0] if name == "filter" else item
            case "itertools.chain":
                item = heap.union([self.each(node, it) for it in values])
            case "itertools.chain.from_iterable":
                item = self.each(node, self.each(node, values[0]))
            case "heapq.nlargest" | "heapq.nsmallest" if len(values) == 2:
                item = self.each(node, values[1])
                self._apply_key(node, given, item)
                return heap.items((node, name), "list", item)
            case "itertools.groupby" if len(values) == 1:
                rows = self.each(node, values[0])
                keys = heap.join(self._apply_key(node, given, rows), ANY)
                heap.release(keys)
                group = heap.items((node, "group"), "iterator", rows)
                item = heap.row((node, "pair"), "tuple", [keys, group])
            case "itertools.islice":
                item = self.each(node, values[0])
            case _:
                return None
        return self.generator((node, name), item, start)

    def _apply_key(self, node: ast.AST, given: Arguments, item: Value) -> Value:
        key = given.named.get("key", NONE)
        if key != NONE and not all(getattr(it, "name", "") == _GETTER for it in key):
            return self.call(node, key, Arguments(item))
        for keyword in getattr(node, "keywords", ()):
            match keyword:
                case ast.keyword("key", ast.Call(_, [ast.Constant(str(name)) as constant])):
                    read = ast.copy_location(ast.Subscript(ast.Name("row"), constant), constant)
                    return self.index(read, item, self.heap.constant(name))
        return item

    def _dict(self, node: ast.AST, name: str, given: Arguments) -> Value:
        record, sources = self.heap.once((node, name), Record, {}), given.positional
        if name != "dict" and sources:
            self.heap.write(record, VARIES, self.call(node, sources[0], Arguments()))
            sources = sources[1:]
        self._update(node, record, sources, given)
        return (record,)

    def _update(
        self, node: ast.AST, record: Record, sources: list[Value], given: Arguments
    ) -> None:
        for source in sources:
            self.check_awaited(node, source)
            for shape in source:
                if isinstance(shape, Items):
                    pair = self.heap.item(shape)
                    self.heap.release(self.part(pair, 0))
                    self.heap.write(record, VARIES, self.part(pair, 1))
                else:
                    self.heap.merge(record, (shape,))
        for key, value in given.named.items():
            self.heap.write(record, key, value)

    def _asyncio(self, node: ast.AST, name: str, given: Arguments) -> Value:
        values, start = given.positional, len(self.findings.all)
        if name == "asyncio.gather" and isinstance(node, ast.Call):
            value = self.pending(node, "gather", name, self._gather(node, given), start)
            self._inherit(value, given.all())
            return value
        if name == "asyncio.sleep" and len(given.all()) == 3:
            return self.pending(node, "coroutine", name, ANY, start)
        if not values or not isinstance(node, ast.Call) or not node.args:
            return ()
        match name.removeprefix("asyncio."):
            case "run":
                return self.wait_for(node.args[0], values[0])
            case "create_task" | "ensure_future" | "TaskGroup.create_task" | "shield":
                kind = "task"
            case "wait_for":
                kind = "coroutine"
            case "as_completed":
                return self.heap.items(node, "iterator", self.each(node, values[0]))
            case _:
                return ()
        value = self.pending(node, kind, name, self.wait_for(node.args[0], values[0]), start)
        self._inherit(value, values[:1])
        return value

    def _gather(self, node: ast.Call, given: Arguments) -> Value:
        lenient = constant_of(given.named.get("return_exceptions", NONE))
        # It hands back what a call raises, but a typo in the script's own code is still a mistake.
        caught = (ArgumentValueError,) if lenient else ()
        errors = ATOMS["exception"] if lenient else ()
        for value in given.positional:
            if len(value) != 1 or not isinstance(value[0], Items):
                continue
            # What `search_tools` gives is a list of dicts that can be awaited.
            if not all(isinstance(it, Record) for it in self.heap.item(value[0])):
                self.findings.add(node, TypeError, "Unpack the calls: `asyncio.gather(*calls)`.")
                return self.call_unknown(given)
        nodes = zip(node.args, given.positional, strict=False)
        parts = [self.heap.join(self.wait_for(it, value, caught), errors) for it, value in nodes]
        if given.starred is None:
            return self.heap.row((node, "results"), "list", parts)
        last = node.args[-1]
        source = getattr(getattr(last, "value", None), "elt", last)
        parts += [self.wait_for(source, given.starred, caught), errors]
        return self.heap.items((node, "results"), "list", self.heap.union(parts))

    def _inherit(self, outer: Value, inner: list[Value]) -> None:
        """Pass the inner awaitables' mistakes to the outer one, where they would be raised."""
        for shape in outer:
            if isinstance(shape, Pending):
                waiting = [it for value in inner for it in value if isinstance(it, Pending)]
                shape.mistakes += [mistake for it in waiting for mistake in it.mistakes]

    def method(self, node: ast.Call, shape: Shape, name: str, given: Arguments) -> Value:
        result = None
        if given.starred is None and given.spread is None:
            if isinstance(shape, Record):
                result = self._of_record(node, shape, name, given)
            elif isinstance(shape, Items):
                result = self._of_items(node, shape, name, given)
        if shape.kind == "str":
            for value in given.all():
                self.check_output(node, value)
            return STR if name in _OF_TEXT else OTHER
        if isinstance(shape, Pending) and name == "result" and shape.kind != "coroutine":
            return self.await_value(node, (shape,))
        return self.call(node, self.member(shape, name), given) if result is None else result

    def _of_record(
        self, node: ast.Call, shape: Record, name: str, given: Arguments
    ) -> Value | None:
        heap, values = self.heap, given.positional
        match name:
            case "get" | "pop" | "setdefault" if values:
                key, default = constant_of(values[0]), values[1] if values[1:] else NONE
                if name == "setdefault":
                    self.store(shape, values[0], default)
                elif name == "pop":
                    heap.forget_layout(shape)
                found = heap.field(shape, key)
                return heap.join(found or ANY, default if name == "get" or values[1:] else ())
            case "keys":
                return heap.items((node, name), "iterator", self.each(node, (shape,)))
            case "values":
                return heap.items((node, name), "iterator", heap.field(shape, VARIES))
            case "items":
                parts = [self.each(node, (shape,)), heap.field(shape, VARIES)]
                return heap.items(
                    (node, name), "iterator", heap.row((node, "pair"), "tuple", parts)
                )
            case "copy":
                return (shape,)
            case "update":
                self._update(node, shape, values, given)
                return NONE
        return None

    def store(self, shape: Record, key: Value, value: Value) -> None:
        self.heap.release(key)
        self.heap.write(shape, constant_of(key), value)

    def _of_items(self, node: ast.Call, shape: Items, name: str, given: Arguments) -> Value | None:
        heap, values = self.heap, given.positional
        match name:
            case "append" | "add" | "insert" if values:
                heap.put(shape, values[-1])
            case "extend" | "update":
                heap.put(shape, heap.union([self.each(node, it) for it in values]))
            case "sort":
                self._apply_key(node, given, heap.item(shape))
            case "pop" | "remove" | "discard" | "reverse":
                pass
            case "copy":
                return (shape,)
            case "index" | "count":
                return INT
            case _:
                return None
        heap.forget_layout(shape)
        return heap.item(shape) if name == "pop" else NONE


def _is_instance(value: Value, cls: Value) -> bool:
    """Whether `isinstance` is sure to be true, leaving None and exceptions aside."""
    kinds = {"dict" if isinstance(it, Record) else it.kind for it in usable(value)}
    names = {getattr(it, "name", None) for it in cls}
    return names in ({"dict"}, {"list"}) and kinds == names
