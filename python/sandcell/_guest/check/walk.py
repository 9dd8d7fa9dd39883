"""The state of a walk over a script: its scopes, and what each name holds."""

import ast
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..advice.spelling import advise_on_name, is_tool, nearest
from .facts import ScriptFacts, free_names
from .findings import Findings
from .live import LiveVariables
from .shapes import ANY, Function, Heap, Schema, Value

_MAX_ADVISED = 20


class Scope:
    def __init__(self, node: ast.AST, parent: "Scope | None", deferred: bool = False) -> None:
        self.node, self.parent = node, parent
        self.deferred = deferred
        """It may run at any later time, when outer names hold any value that they ever do."""
        self.names: dict[str, Value] = {}
        self.branches: list[dict[str, Value]] = []
        """For each open branch, all that each name which it binds has held."""
        self.returned: Value = ()
        self.yielded: Value | None = None


class Walk:
    """One walk over a script. A quick one may raise false alarms, and a `thorough` one does not."""

    def __init__(
        self,
        tree: ast.Module,
        contracts: dict[str, Schema],
        variables: Mapping[str, Any],
        deadline: float,
        thorough: bool,
    ) -> None:
        self.tree, self.contracts, self.thorough = tree, contracts, thorough
        self._variables, self._deadline = variables, deadline
        self._next_look = 0.0
        self.facts = ScriptFacts(tree if thorough else None)
        self.heap = Heap(self._release_function)
        self.live = LiveVariables(
            self.heap, variables, contracts, thorough, self._note_earlier_code
        )
        self._ever: dict[tuple[ast.AST, str], Value] = {}
        self._carried: dict[ast.AST, dict[str, Value]] = {}
        self._exposed: set[str] = set()
        self._advice: dict[str, str] = {}
        self.restart()

    def restart(self) -> None:
        self.scope = Scope(self.tree, None)
        self.findings = Findings()
        self.entered: dict[ast.AST, int] = {}
        self.has_branched = self.heap.changed = False

    def close(self) -> None:
        """Break the cycles among shapes, which would keep values alive that the script deletes."""
        for holder in (*self.heap.live, self.live, self.heap, self):
            vars(holder).clear()

    def value(self, node: ast.expr) -> Value:
        raise NotImplementedError

    def block(self, statements: list[ast.stmt]) -> bool:
        """Walk the statements. Return whether they are sure to leave by `return` or the like."""
        raise NotImplementedError

    def keep_time(self) -> None:
        """The deadline is in CPU time, which is costly to read. It passes no faster than the wall
        clock's, so it is read again only when it could have run out."""
        if (now := time.monotonic()) >= self._next_look:
            if (left := self._deadline - time.thread_time()) < 0:
                raise TimeoutError
            self._next_look = now + left

    def read(self, node: ast.Name, called: bool = False, awaited: bool = False) -> Value:
        name = node.id
        value = self.find(name, self.scope)
        if name in self.facts.shared or name in self._exposed:
            self.heap.release(value or ())
            if name in self.facts.shared:
                return ANY
        if value is None and not name.startswith("__") and not self.facts.looks_up_names:
            text = f"`{name}` is not defined. {self._advise(name, called)}".strip()
            tools = (key for key, it in self._variables.items() if is_tool(it))
            is_typo = awaited or (called and nearest(name, tools, 0.85) is not None)
            self.findings.add(node, NameError, text, is_typo)
        return ANY if value is None else value

    def find(self, name: str, scope: Scope | None) -> Value | None:
        deferred = False
        while scope is not None:
            found = self._ever.get((scope.node, name)) if deferred else scope.names.get(name)
            if found is not None:
                if deferred and scope.parent is None:
                    return self.heap.join(found, self.live.get(name))
                return found
            deferred, scope = deferred or scope.deferred, scope.parent
        return self.live.get(name) or None

    def _advise(self, name: str, called: bool) -> str:
        if self.thorough and name not in self._advice and len(self._advice) < _MAX_ADVISED:
            names = [it for _, it in self._ever]
            self._advice[name] = advise_on_name(name, self._variables, names, called)
        return self._advice.get(name, "")

    def bind(self, name: str, value: Value, scope: Scope | None = None) -> None:
        scope = scope or self.scope
        in_class = isinstance(scope.node, ast.ClassDef)
        if in_class or name in self._exposed or name in self.facts.shared:
            self.heap.release(value)
        if scope.branches:
            held = scope.branches[-1]
            before = held[name] if name in held else self._before(name, scope)
            held[name] = self.heap.join(before, value)
        scope.names[name] = value
        key = scope.node, name
        if key not in self._ever:
            self.heap.changed = True
        self._ever[key] = self.heap.widen(self._ever.get(key, ()), value)

    def _before(self, name: str, scope: Scope) -> Value:
        return scope.names.get(name, ()) if scope.deferred else self.find(name, scope) or ()

    @contextmanager
    def branch(self, loop: ast.AST | None = None, muted: bool = False) -> Iterator[None]:
        """Walk code that may be skipped, left at any point or, if it is a `loop`, repeated."""
        scope, held = self.scope, dict[str, Value]()
        carried = self._carried.setdefault(loop, {}) if loop else {}
        scope.branches.append(held)
        for name, value in carried.items():
            self.bind(name, self.heap.join(self._before(name, scope), value))
        before, self.findings.muted = self.findings.muted, self.findings.muted or muted
        yield
        self.findings.muted = before
        scope.branches.pop()
        for name, value in held.items():
            self.bind(name, value)
            if loop:
                self.heap.changed |= name not in carried
                carried[name] = self.heap.widen(carried.get(name, ()), value)

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        before, self.scope = self.scope, scope
        yield
        self.scope = before

    def enclosing(self) -> Scope:
        """The scope that a function made here can see, which is not a class's."""
        scope = self.scope
        while isinstance(scope.node, ast.ClassDef) and scope.parent:
            scope = scope.parent
        return scope

    def _release_function(self, function: Function) -> None:
        """Release all that a function can name, since code that we cannot see may call it."""
        for value in function.defaults.values():
            self.heap.release(value)
        for name in free_names(function.node) if self.thorough else ():
            self._exposed.add(name)
            self.heap.release(self.live.get(name))

    def _note_earlier_code(self, names: Iterable[str], stored: Iterable[str]) -> None:
        """Allow for the names that a function from an earlier run reads and assigns."""
        self.facts.note_names(names)
        self.facts.installs = self.heap.changed = True
        self.facts.shared.update(stored)
        self._exposed.update(names)
