"""What a save needs to know of the scripts that have run.

A script is read at the first save after it, and never again. A session that does not save pays
nothing.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from ..notebook import magics
from ..scripts import FILE_PREFIX
from . import settings

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_MAX_LINE = 200
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


class Source(NamedTuple):
    """The text of one function. As a plain tuple, it is part of the stored format."""

    first_line: int
    # A lambda is padded with spaces, so that it keeps its columns.
    python: str
    # The lines for a traceback, if they differ from `python`.
    written: str | None
    # The class around it, which decides what a name such as `__x` means.
    within: str | None


class _Definition(NamedTuple):
    source: Source
    # Where a lambda's body starts and ends, as a line and a column.
    body: tuple[tuple[int, int], tuple[int, int]] | None


class History:
    def __init__(self) -> None:
        self.runs = 0
        # The line that last assigned each name.
        self.lines: dict[str, str] = {}
        self.submodules: set[str] = set()
        self.settings: set[str] = set()
        # Whether a script may have registered a class with an abstract one.
        self.may_have_registered = False
        self._definitions: dict[tuple[str, int, str], list[_Definition]] = {}
        self._restored_lines: dict[str, list[str]] = {}

    def catch_up(self, runs: int, variables: dict[str, Any]) -> None:
        while self.runs < runs:
            self._read(f"{FILE_PREFIX}{self.runs + 1}>", variables)
            self.runs += 1

    def source_of(self, code: CodeType) -> Source | None:
        found = self._definitions.get((code.co_filename, code.co_firstlineno, code.co_name), [])
        if len({it.source for it in found}) > 1:
            found = _among_lambdas(code, found)
        return found[0].source if found else None

    def restore(self, file: str, source: Source) -> FunctionNode:
        """Parse a stored function, and remember it for tracebacks and for the next save."""
        is_lambda = source.python.lstrip().startswith("lambda")
        opening = "(" if is_lambda else "if 1:" if source.python[0] in " \t" else ""
        node: Any = ast.parse(f"{opening}\n{source.python}{')' * is_lambda}").body[0]
        node = node.value if is_lambda else node.body[0] if opening else node
        ast.increment_lineno(node, source.first_line - 2)

        written, start = _split(source.written or source.python), source.first_line - 1
        lines = self._restored_lines.setdefault(file, [])
        lines += ["\n"] * (start + len(written) - len(lines))
        lines[start : start + len(written)] = written
        linecache.cache[file] = 0, None, lines, file
        python = ["\n"] * start + _split(source.python)
        self._note_functions(node, source.within, file, python, lines)
        function: FunctionNode = node
        return function

    def _read(self, file: str, variables: dict[str, Any]) -> None:
        written = python = linecache.getlines(file)
        text = "".join(written)
        try:
            try:
                tree = ast.parse(text)
            except SyntaxError:
                python = _split(magics.translate(written, file) or "")
                tree = ast.parse("".join(python))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return
        self._note_statements(tree.body, written, None)
        if "def" in text or "lambda" in text:
            self._note_functions(tree, None, file, python, written)
        self.settings |= settings.set_by(text, variables)
        self.may_have_registered |= ".register" in text

    def _note_statements(self, block: list[Any], lines: list[str], only: set[str] | None) -> None:
        """Within a function or a class, `only` has the names that it has declared global."""
        for node in block:
            if isinstance(node, ast.Global) and only is not None:
                only.update(node.names)
            elif isinstance(node, ast.Import):
                self.submodules.update(it.name for it in node.names)
            elif isinstance(node, ast.ImportFrom):
                self.submodules.add(node.module or "")
                self.submodules.update(f"{node.module}.{it.name}" for it in node.names)
            for name in _bound_by(node):
                if only is None or name in only:
                    self.lines[name] = lines[node.lineno - 1].strip()[:_MAX_LINE]
            is_scope = isinstance(node, FunctionNode | ast.ClassDef)
            for field in _BLOCKS:
                if inner := getattr(node, field, None):
                    self._note_statements(inner, lines, set() if is_scope else only)

    def _note_functions(
        self, tree: ast.AST, within: str | None, file: str, python: list[str], written: list[str]
    ) -> None:
        nodes: list[tuple[Any, str | None]] = [(tree, within)]
        for node, within in nodes:
            if isinstance(node, FunctionNode):
                definition = _define(node, within, python, written)
                key = file, definition.source.first_line, getattr(node, "name", "<lambda>")
                if definition not in (known := self._definitions.setdefault(key, [])):
                    known.append(definition)
            inner = node.name if isinstance(node, ast.ClassDef) else within
            nodes += [(it, inner) for it in ast.iter_child_nodes(node)]


def _split(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def _define(node: Any, within: str | None, python: list[str], written: list[str]) -> _Definition:
    first = min(it.lineno for it in [node, *getattr(node, "decorator_list", ())])
    lines, body = python[first - 1 : node.end_lineno], None
    if isinstance(node, ast.Lambda):
        # Columns count bytes.
        lines[-1] = lines[-1].encode()[: node.end_col_offset].decode()
        lines[0] = " " * node.col_offset + lines[0].encode()[node.col_offset :].decode()
        inner: Any = node.body
        body = (inner.lineno, inner.col_offset), (inner.end_lineno, inner.end_col_offset)
    text, shown = "".join(lines), "".join(written[first - 1 : node.end_lineno])
    return _Definition(Source(first, text, None if shown == text else shown, within), body)


def _among_lambdas(code: CodeType, candidates: list[_Definition]) -> list[_Definition]:
    """Of the lambdas on one line, those whose body has the code's instructions, innermost first."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    fitting = [
        it
        for it in candidates
        if it.body and any(it.body[0] <= start and end <= it.body[1] for start, end in spans)
    ]
    return sorted(fitting, key=lambda it: it.body or (), reverse=True)


def _bound_by(node: Any) -> Iterator[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield from (it.asname or it.name.partition(".")[0] for it in node.names)
    elif isinstance(name := getattr(node, "name", None), str):
        yield name
    targets = [*getattr(node, "targets", ())]
    targets += [it.optional_vars for it in getattr(node, "items", ())]
    if not isinstance(node, ast.AugAssign):
        targets.append(getattr(node, "target", None))
    if test := getattr(node, "test", None):
        targets += [it.target for it in ast.walk(test) if isinstance(it, ast.NamedExpr)]
    for target in targets:
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store):
            yield target.id
        elif isinstance(target, ast.Starred):
            targets.append(target.value)
        elif isinstance(target, ast.Tuple | ast.List):
            targets += target.elts


history = History()
