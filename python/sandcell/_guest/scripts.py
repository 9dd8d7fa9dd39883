"""Compiles a script so that its last expression is its value, and it may `await` and `return`."""

import linecache
from io import StringIO
from types import CodeType

FILE_PREFIX = "<run "
# ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
FLAGS = 0x2000
# Where a script of several statements leaves its value. No script can name this variable.
VALUE = "<value>"


def prepare(source: str, number: int) -> CodeType:
    name = f"{FILE_PREFIX}{number}>"
    source = source.removeprefix("\ufeff")
    # Not `splitlines`, which also splits at characters that end no line of Python.
    linecache.cache[name] = len(source), None, StringIO(f"{source}\n", None).readlines(), name
    try:
        # A lone expression needs no tree.
        return compile(source, name, "eval", FLAGS, True)  # type: ignore[no-any-return]
    except SyntaxError:
        pass
    from .rewriting import compile_statements

    try:
        return compile_statements(source, name)
    except SyntaxError as error:
        # Only the parser quotes the line; the compiler would look for it in a file.
        if error.text is None and error.lineno:
            error.text = linecache.getline(name, error.lineno)
        raise
