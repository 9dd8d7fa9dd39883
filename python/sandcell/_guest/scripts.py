"""Compiles a script so that its last expression is its value, and it may `await` and `return`."""

import linecache
from types import CodeType
from typing import Any

FILE_PREFIX = "<run "
# ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
FLAGS = 0x2000
# Not an identifier, so no script can name it.
VALUE = "<value>"

_CO_COROUTINE = 0x80


class Script:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self.is_async = bool(code.co_flags & _CO_COROUTINE)

    def run(self, variables: dict[str, Any]) -> object:
        value = eval(self._code, variables)
        return variables.pop(VALUE, value)

    async def run_async(self, variables: dict[str, Any]) -> object:
        value = await eval(self._code, variables)
        return variables.pop(VALUE, value)


def prepare(source: str, number: int) -> Script:
    name = f"{FILE_PREFIX}{number}>"
    source = source.removeprefix("\ufeff")
    # Not `splitlines`, which also splits at characters that end no line of Python.
    lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    linecache.cache[name] = (len(source), None, [line + "\n" for line in lines], name)
    try:
        # A lone expression needs no tree.
        return Script(compile(source, name, "eval", FLAGS, dont_inherit=True))
    except SyntaxError:
        pass
    from .rewriting import compile_statements

    try:
        return Script(compile_statements(source, name))
    except SyntaxError as error:
        # Only the parser quotes the line; the compiler would look for it in a file.
        if error.text is None and error.lineno:
            error.text = linecache.getline(name, error.lineno)
        raise
