"""Rewrites a script of several statements so that it has a value, and may `return`."""

import ast
import warnings
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from .notebook.magics import HELPERS

FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
# Where a script of several statements leaves its value. No script can name this variable.
VALUE = "<value>"

# CO_OPTIMIZED and CO_NEWLOCALS
_CO_OWN_LOCALS = 0x3
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_BLOCKS: dict[type, str] = {ast.If: "if", ast.Match: "match", ast.Try: "try", ast.TryStar: "try"}
_BLOCKS |= {ast.With: "with", ast.AsyncWith: "with"}
# Methods that are called for their effect, and return something that nobody wants to read.
_FOR_EFFECT = {"pop", "popleft", "seek", "setdefault", "truncate"}
_FOR_EFFECT |= {"write", "write_bytes", "write_text", "writeheader", "writerow"}


def compile_statements(source: str, name: str, has_magics: bool = False) -> CodeType:
    tree = ast.parse(source, name)
    if has_magics:
        # A magic may stand above such an import, and the statement that it has become may not.
        tree.body.sort(key=lambda it: getattr(it, "module", "") != "__future__")
    last = tree.body[-1] if tree.body else None
    if keyword := _BLOCKS.get(type(last)):
        _report_inner_values(tree.body, keyword)
    if "return" in source and any(isinstance(node, ast.Return) for node in _top_level(tree)):
        if isinstance(last, ast.Expr):
            tree.body[-1] = ast.copy_location(ast.Return(last.value), last)
        return _compile_as_function(tree, name)
    if isinstance(last, ast.Expr):
        target = ast.copy_location(ast.Name(VALUE, ast.Store()), last)
        tree.body[-1] = ast.copy_location(ast.Assign([target], last.value), last)
    code: CodeType = compile(tree, name, "exec", FLAGS, dont_inherit=True)
    return code


def _report_inner_values(statements: list[ast.stmt], keyword: str) -> None:
    """A last expression in a last block, such as `main()` beneath its `if`, would be lost."""
    waiting = [statements]
    for branch in waiting:
        match branch[-1] if branch else None:
            case ast.Expr(ast.Call(ast.Attribute(attr=method))) if method in _FOR_EFFECT:
                pass
            case ast.Expr() as last:
                report = ast.Attribute(
                    ast.Name(HELPERS, ast.Load()), "tell_of_inner_value", ast.Load()
                )
                last.value = ast.Call(report, [last.value, ast.Constant(keyword)], [])
                for node in (last.value, report, report.value, last.value.args[1]):
                    ast.copy_location(node, last)
            case ast.If() as block:
                waiting += [block.body, block.orelse]
            case ast.Try() | ast.TryStar() as block:
                waiting += [block.orelse or block.body, *(it.body for it in block.handlers)]
            case ast.With() | ast.AsyncWith() as block:
                waiting.append(block.body)
            case ast.Match() as block:
                waiting += [it.body for it in block.cases]


def _top_level(tree: ast.AST, expressions: bool = False) -> list[ast.AST]:
    """The nodes that run in the script's own scope."""
    skipped = _SCOPES if expressions else (*_SCOPES, ast.expr)
    nodes = [tree]
    for node in nodes:
        nodes.extend(it for it in ast.iter_child_nodes(node) if not isinstance(it, skipped))
    return nodes


def _compile_as_function(tree: ast.Module, name: str) -> CodeType:
    """Compile the script as the body of a function whose variables are all global.

    An exception in place of `return` would be caught by the script's own `except` and `with`.
    """
    futures: list[ast.stmt] = [it for it in tree.body if getattr(it, "module", "") == "__future__"]
    tree.body = [statement for statement in tree.body if statement not in futures]
    for node in _top_level(tree, expressions=True):
        if isinstance(node, ast.AnnAssign):
            # Otherwise an annotated name could not be global.
            node.simple = 0
        elif isinstance(node, ast.Yield | ast.YieldFrom):
            raise SyntaxError("'yield' outside function", (name, node.lineno, None, None))
        for field in ("body", "orelse", "finalbody"):
            if isinstance(statements := getattr(node, field, None), list):
                statements[:] = map(_without_star, statements)

    def build(keyword: str) -> CodeType:
        module = ast.parse(f"{keyword} f(): pass")
        function: Any = module.body[0]
        function.name, function.body = "<module>", tree.body
        module.body[:0] = futures
        scope: dict[str, FunctionType] = {}
        exec(compile(ast.fix_missing_locations(module), name, "exec", dont_inherit=True), scope)
        return scope[function.name].__code__

    with warnings.catch_warnings(action="ignore"):
        keyword, draft = "async def", None
        with suppress(SyntaxError):
            keyword, draft = "def", build("def")
        draft = draft or build(keyword)
    if names := [*draft.co_varnames, *draft.co_cellvars]:
        tree.body.insert(0, ast.Global(names))
    code = build(keyword)
    # So that `locals()` and `exec` work on the variables, as at the top of a module.
    return code.replace(co_flags=code.co_flags & ~_CO_OWN_LOCALS)


def _without_star(statement: ast.stmt) -> ast.stmt:
    """A function may not hold `from x import *`."""
    if not (isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*"):
        return statement
    replacement = ast.parse(f"exec({ast.unparse(statement)!r}, globals())").body[0]
    for node in ast.walk(replacement):
        ast.copy_location(node, statement)
    return replacement
