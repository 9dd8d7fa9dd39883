"""Stores functions that cannot be imported.

A script's function goes as its source, which is compiled at the load and never run. One that a
library made inside another function, such as a decorator's wrapper, goes by its place in that
library. Only what has neither, having come from `exec`, goes as bytecode.
"""

from __future__ import annotations
import __future__

import ast
import functools
import marshal
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from types import CellType, CodeType, FunctionType
from typing import Any

from .history import Source, history
from .recipes import Call, Lost, Recipe, annotations_of, builder, filler, imported

_LATE_ANNOTATIONS = __future__.annotations.compiler_flag
_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__kwdefaults__")

# Many closures may share one code object, in as many variables.
_compiled: dict[tuple[object, ...], CodeType] = {}


def reduce_function(function: FunctionType) -> Recipe:
    code, scope = function.__code__, function.__globals__
    if code.co_qualname == "singledispatch.<locals>.wrapper" and scope is vars(functools):
        # Its closure is different in each version of Python.
        members = vars(function)
        state: object = dict(members["registry"])
        return new_dispatcher, (members["__wrapped__"],), state, None, None, fill_dispatcher
    module: str | None = scope.get("__name__")
    used = {}
    if getattr(sys.modules.get(module or ""), "__dict__", None) is not scope:
        names = [name for it in _with_inner(code) for name in it.co_names]
        module, used = None, {name: scope[name] for name in names if name in scope}
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    attributes = {name: getattr(function, name) for name in _ATTRIBUTES}
    # The compiler shares equal tuples of defaults between functions, so this is a copy.
    attributes["__defaults__"] = (*function.__defaults__,) if function.__defaults__ else None
    attributes["__annotations__"] = annotations_of(function)
    if parameters := getattr(function, "__type_params__", ()):
        attributes["__type_params__"] = parameters
    stored = code if module in (None, "__main__") else _in_library(code, module or "")
    state = attributes, dict(vars(function)), used
    return new_function, (stored, module, cells), state, None, None, fill_function


@builder
def new_function(code: CodeType, module: str | None, cells: dict[str, CellType]) -> FunctionType:
    if not cells.keys() >= set(code.co_freevars):
        raise Lost(f"{code.co_qualname} has changed in this version of {module}")
    scope = vars(imported(module)) if module else {"__builtins__": sys.modules["builtins"]}
    return FunctionType(code, scope, closure=tuple(cells[name] for name in code.co_freevars))


@filler
def fill_function(function: FunctionType, state: tuple[dict[str, Any], ...]) -> None:
    attributes, members, used = state
    for name, value in attributes.items():
        setattr(function, name, value)
    vars(function).update(members)
    function.__globals__.update(used)


@builder
def new_dispatcher(default: Any) -> object:
    return functools.singledispatch(default)


@filler
def fill_dispatcher(dispatcher: Any, registry: dict[type, object]) -> None:
    for cls, function in registry.items():
        dispatcher.register(cls, function)


def reduce_cell(cell: CellType) -> Recipe:
    try:
        return new_cell, (), [cell.cell_contents], None, None, fill_cell
    except ValueError:
        return new_cell, ()


@builder
def new_cell() -> CellType:
    return CellType()


@filler
def fill_cell(cell: CellType, contents: list[object]) -> None:
    cell.cell_contents = contents[0]


def reduce_code(code: CodeType) -> Recipe:
    if source := history.source_of(code):
        late = bool(code.co_flags & _LATE_ANNOTATIONS)
        # As a tuple, this could be taken for an object that two variables share.
        free = " ".join(code.co_freevars)
        return code_from_source, (code.co_filename, code.co_qualname, free, late, *source)
    # Later versions of `marshal` write bytes that depend on counts of references.
    return code_from_bytes, (MAGIC_NUMBER, marshal.dumps(code, 2))


@builder
def code_from_source(file: str, qualname: str, free: str, late: bool, *source: Any) -> CodeType:
    key = file, qualname, free, late, source
    if key not in _compiled:
        _compiled[key] = _compile(file, qualname, free.split(), late, Source(*source))
    return _compiled[key]


def _compile(file: str, qualname: str, free: list[str], late: bool, source: Source) -> CodeType:
    """Compile one function, within scopes that give each of its names the meaning that it had."""
    node: Any = history.restore(file, source)
    name = getattr(node, "name", "<lambda>")
    # What the `def` statement itself evaluated is stored as values.
    node.type_params, node.returns = [], None
    # A function's first line is that of its first decorator.
    decorators = getattr(node, "decorator_list", [])[:1]
    node.decorator_list = [ast.copy_location(ast.Constant(None), it) for it in decorators]
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for parameter in ast.iter_child_nodes(node.args):
        vars(parameter)["annotation"] = None

    module = ast.parse(f"def scope({', '.join(free)}): pass")
    scope: Any = module.body[0]
    if source.within:
        declaration = [] if source.within in free else [ast.Global([source.within])]
        scope.body = [*declaration, *ast.parse(f"class {source.within}: pass").body]
        scope = scope.body[-1]
    if isinstance(node, ast.Lambda):
        scope.body = [ast.Expr(node)]
    else:
        # A global function's name is taken as its full name, which those inside it then extend.
        node.name = qualname
        scope.body = [ast.Global([qualname]), node]
    flags = _LATE_ANNOTATIONS if late else 0
    code: CodeType = compile(ast.fix_missing_locations(module), file, "exec", flags, True)
    for _ in range(3 if source.within else 2):
        code = next(it for it in code.co_consts if isinstance(it, CodeType))
    return code.replace(co_name=name, co_qualname=qualname)


@builder
def code_from_bytes(magic: bytes, data: bytes) -> CodeType:
    if magic != MAGIC_NUMBER:
        raise Lost("it holds a function without source, which another version of Python compiled")
    code: CodeType = marshal.loads(data)
    return code


def _in_library(code: CodeType, module: str) -> object:
    with suppress(AttributeError):
        for number, candidate in enumerate(_namesakes(module, code.co_qualname)):
            if candidate is code:
                return Call(code_from_library, module, code.co_qualname, number)
    return code


@builder
def code_from_library(module: str, qualname: str, number: int) -> CodeType:
    try:
        return _namesakes(module, qualname)[number]
    except (AttributeError, IndexError):
        raise Lost(f"this version of {module} no longer has {qualname}") from None


def _namesakes(module: str, qualname: str) -> list[CodeType]:
    outer = imported(module, qualname.partition(".<locals>")[0])
    while not hasattr(outer, "__code__") or not qualname.startswith(outer.__code__.co_qualname):
        outer = outer.__wrapped__
    return [it for it in _with_inner(outer.__code__) if it.co_qualname == qualname]


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
