"""The shapes of expressions, and the binding of them to targets."""

import ast
from collections.abc import Callable
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from .arguments import Arguments
from .library import Library
from .shapes import (
    ANY,
    BOOL,
    INT,
    NONE,
    OTHER,
    PROBE,
    STR,
    VARIES,
    Atom,
    Items,
    Named,
    Record,
    Value,
    constant_of,
)
from .walk import Scope

_COMPREHENSIONS = {ast.ListComp: "list", ast.SetComp: "set", ast.GeneratorExp: "iterator"}
_DISPLAYS = {ast.List: "list", ast.Tuple: "tuple", ast.Set: "set"}
_ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: eq,
    ast.NotEq: ne,
    ast.Lt: lt,
    ast.LtE: le,
    ast.Gt: gt,
    ast.GtE: ge,
}


class Expressions(Library):
    def value(self, node: ast.expr) -> Value:
        return _RULES.get(type(node), Expressions._unknown)(self, node)

    def _unknown(self, node: ast.expr) -> Value:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.heap.release(self.value(child))
        return ANY

    def _constant(self, node: ast.Constant) -> Value:
        return self.heap.constant(node.value)

    def _text(self, node: ast.JoinedStr) -> Value:
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                self.check_output(part.value, self.value(part.value))
                if part.format_spec:
                    self.value(part.format_spec)
        return STR

    def _display(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        kind, parts = _DISPLAYS[type(node)], list(map(self.value, node.elts))
        if kind == "set" or any(isinstance(it, ast.Starred) for it in node.elts):
            return self.heap.items(node, kind, self.heap.union(parts))
        return self.heap.row(node, kind, parts)

    def _starred(self, node: ast.Starred) -> Value:
        return self.each(node, self.value(node.value))

    def _dict_display(self, node: ast.Dict) -> Value:
        keys = [it.value for it in node.keys if isinstance(it, ast.Constant)]
        record = self.heap.once(node, _literal, keys)
        for key, inner in zip(node.keys, node.values, strict=True):
            index, value = self.value(key) if key else None, self.value(inner)
            if index is None:
                self.check_awaited(inner, value)
                self.heap.merge(record, value)
            else:
                self.store(record, index, value)
        return (record,)

    def _comprehension(self, node: Any) -> Value:
        source = self.value(node.generators[0].iter)
        lazy = isinstance(node, ast.GeneratorExp)
        outer, start = self.scope, len(self.findings.all)
        with self.branch(node), self.inside(Scope(node, outer, lazy)), self.findings.shielded():
            for index, clause in enumerate(node.generators):
                item = self.each(clause.iter, self.value(clause.iter) if index else source)
                self.findings.muted |= self.thorough and not item
                self.assign(clause.target, item)
                for test in clause.ifs:
                    self.findings.muted |= self.condition(test)[0]
            if lazy:
                return self.generator(node, self.value(node.elt), start)
            if not isinstance(node, ast.DictComp):
                return self.heap.items(node, _COMPREHENSIONS[type(node)], self.value(node.elt))
            record = self.heap.once(node, Record, {})
            self.store(record, self.value(node.key), self.value(node.value))
            return (record,)

    def condition(self, test: ast.expr) -> tuple[bool, bool]:
        """Whether to keep quiet about the code for a true test, and about that for a false one."""
        return self.muted_branches(test, self.value(test))

    def muted_branches(self, test: ast.expr, value: Value) -> tuple[bool, bool]:
        self.check_awaited(test, value, None)
        self.has_branched = True
        if not self.thorough:
            return False, False
        if self.facts.is_probe(test) or any(isinstance(it, Named) or it in PROBE for it in value):
            return True, True
        constant = constant_of(value)
        if constant is not VARIES:
            return not constant, bool(constant)
        # A test that we cannot work out may be what keeps a constant from where it does not fit.
        names = [it.id for it in ast.walk(test) if isinstance(it, ast.Name)]
        fixed = [it for it in names if constant_of(self.find(it, self.scope) or ()) is not VARIES]
        if self.scope.deferred and names and names == fixed:
            # The function may be testing one argument to learn the type of another.
            return True, True
        for name in fixed:
            self.bind(name, OTHER)
        return False, False

    def _choice(self, node: ast.IfExp) -> Value:
        values = []
        for inner, muted in zip((node.body, node.orelse), self.condition(node.test), strict=True):
            with self.branch(muted=muted):
                values.append(self.value(inner))
        return self.heap.union(values)

    def _boolean(self, node: ast.BoolOp) -> Value:
        values, is_or = [], isinstance(node.op, ast.Or)
        with self.branch():
            for inner in node.values:
                values.append(value := self.value(inner))
                if inner is not node.values[-1]:
                    self.findings.muted |= self.muted_branches(inner, value)[is_or]
        first = constant_of(values[0])
        decided = first is not VARIES and bool(first) == is_or
        return values[0] if decided else self.heap.union(values)

    def _unary(self, node: ast.UnaryOp) -> Value:
        value = self.value(node.operand)
        constant, negates = constant_of(value), isinstance(node.op, ast.Not)
        self.check_awaited(node, value, None if negates else TypeError)
        if negates and PROBE[0] in value:
            return PROBE
        if negates:
            return BOOL if constant is VARIES else self.heap.constant(not constant)
        # Only a literal, or a loop could count for ever.
        if isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant):
            return self.heap.constant(-constant) if type(constant) in (int, float) else OTHER
        return OTHER

    def _compare(self, node: ast.Compare) -> Value:
        left = self.value(node.left)
        probes = PROBE[0] in left
        for operator, inner in zip(node.ops, node.comparators, strict=True):
            right = self.value(inner)
            probes |= PROBE[0] in right
            if isinstance(operator, ast.In | ast.NotIn):
                self.check_awaited(node, right)
                self.facts.tested_keys.add(constant_of(left))
            elif type(operator) in _ORDERINGS:
                self.check_awaited(node, left, None)
                self.check_awaited(node, right, None)
            one, other, left = constant_of(left), constant_of(right), right
        if len(node.ops) == 1 and one is not VARIES and other is not VARIES:
            if type(operator) in _ORDERINGS and type(one) is type(other) and one is not None:
                return self.heap.constant(_ORDERINGS[type(operator)](one, other))
            if isinstance(operator, ast.Is | ast.IsNot) and other is None:
                return self.heap.constant((one is None) == isinstance(operator, ast.Is))
        # Not always a bool: arrays compare item by item.
        return PROBE if probes else OTHER

    def _binary(self, node: ast.BinOp) -> Value:
        return self.combine(node, self.value(node.left), self.value(node.right))

    def combine(self, node: ast.BinOp | ast.AugAssign, left: Value, right: Value) -> Value:
        both, operator = (*left, *right), type(node.op)
        formats = operator is ast.Mod and bool(left) and all(it.kind == "str" for it in left)
        self.check_awaited(node, left)
        if formats:
            self.check_output(node, right)
            return STR
        self.check_awaited(node, right)
        if all(isinstance(it, Atom) for it in both):
            if operator is ast.Add and all(it.kind == "str" for it in both):
                return STR
            whole = operator in (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)
            return INT if whole and all(it.kind == "int" for it in both) else OTHER
        if operator is ast.Add and all(it.kind == "list" for it in both):
            return self.heap.items(node, "list", self.each(node, both))
        if operator is ast.BitOr and all(isinstance(it, Record) for it in both):
            record = self.heap.once((node, "merged"), Record, {})
            self.heap.merge(record, both)
            return (record,)
        self.heap.release(both)
        return ANY

    def _subscript(self, node: ast.Subscript) -> Value:
        return self.index(node, self.value(node.value), self.value(node.slice))

    def _attribute(self, node: ast.Attribute) -> Value:
        return self.attribute(node, self.value(node.value))

    def _await(self, node: ast.Await) -> Value:
        inner = node.value
        value = self._invoke(inner, True) if isinstance(inner, ast.Call) else self.value(inner)
        return self.wait_for(inner, value)

    def _walrus(self, node: ast.NamedExpr) -> Value:
        value, scope = self.value(node.value), self.scope
        while hasattr(scope.node, "generators") and scope.parent:
            if scope.deferred:
                # It binds the name whenever the generator is advanced.
                self.facts.shared.add(node.target.id)
            scope = scope.parent
        self.bind(node.target.id, value, scope)
        return value

    def _yield(self, node: ast.Yield | ast.YieldFrom) -> Value:
        value = self.value(node.value) if node.value else NONE
        item = self.each(node, value) if isinstance(node, ast.YieldFrom) else value
        self.scope.yielded = self.heap.join(self.scope.yielded or (), item)
        return ANY

    def _invoke(self, node: ast.Call, awaited: bool = False) -> Value:
        target = node.func
        if not isinstance(target, ast.Attribute):
            is_name = isinstance(target, ast.Name)
            callee = self.read(target, True, awaited) if is_name else self.value(target)  # type: ignore[arg-type]
            return self.call(node, callee, self._arguments(node))
        owner, given = self.value(target.value), self._arguments(node)
        self.check_attribute(target, owner)
        self.check_get(node, owner)
        shapes = [it for it in owner if it.kind != "None"]
        with self.findings.shielded(muted=len(shapes) > 1):
            return self.heap.union([self.method(node, it, target.attr, given) for it in shapes])

    def _arguments(self, node: ast.Call) -> Arguments:
        given = Arguments()
        for argument in node.args:
            value = self.value(argument)
            if given.starred is not None or isinstance(argument, ast.Starred):
                given.starred = self.heap.join(given.starred or (), value)
            else:
                given.positional.append(value)
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if keyword.arg:
                given.named[keyword.arg] = value
                continue
            self.check_awaited(node, value)
            given.spread = self.heap.join(given.spread or (), value)
            if len(value) == 1 and isinstance(record := value[0], Record):
                given.named |= {str(it): self.heap.field(record, it) for it in record.certain}
        return given

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            item, placed = self.each(target, value), True
            for index, inner in enumerate(target.elts):
                if isinstance(inner, ast.Starred):
                    self.assign(inner.value, self.heap.items(inner, "list", item))
                    placed = False
                else:
                    place = index if placed else index - len(target.elts)
                    self.assign(inner, self.part(value, place))
        elif isinstance(target, ast.Subscript):
            self.assign_item(target, self.value(target.value), self.value(target.slice), value)
        else:
            self._unknown(target)
            self.heap.release(value)

    def assign_item(self, target: ast.Subscript, owner: Value, key: Value, value: Value) -> None:
        self.check_awaited(target, owner)
        for shape in owner:
            if isinstance(shape, Record):
                self.store(shape, key, value)
            elif isinstance(shape, Items):
                sliced = isinstance(target.slice, ast.Slice)
                self.heap.forget_layout(shape)
                self.heap.put(shape, self.each(target, value) if sliced else value)
            else:
                self.heap.release((*key, *value))


def _literal(keys: list[Any]) -> Record:
    record = Record(dict.fromkeys(keys, ()))
    record.certain = keys
    return record


_RULES: dict[type, Callable[[Any, Any], Value]] = {
    ast.Name: Expressions.read,
    ast.Constant: Expressions._constant,
    ast.JoinedStr: Expressions._text,
    ast.Starred: Expressions._starred,
    ast.Dict: Expressions._dict_display,
    ast.IfExp: Expressions._choice,
    ast.BoolOp: Expressions._boolean,
    ast.UnaryOp: Expressions._unary,
    ast.Compare: Expressions._compare,
    ast.BinOp: Expressions._binary,
    ast.Subscript: Expressions._subscript,
    ast.Attribute: Expressions._attribute,
    ast.Await: Expressions._await,
    ast.NamedExpr: Expressions._walrus,
    ast.Call: Expressions._invoke,
    ast.Lambda: Expressions.define,
    **dict.fromkeys((ast.Yield, ast.YieldFrom), Expressions._yield),
    **dict.fromkeys(_DISPLAYS, Expressions._display),
    **dict.fromkeys((*_COMPREHENSIONS, ast.DictComp), Expressions._comprehension),
}
