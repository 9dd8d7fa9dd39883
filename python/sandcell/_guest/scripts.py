"""Compiles a script so that its last expression is its value, and it may `await` and `return`."""

from __future__ import annotations

from io import StringIO
from types import CodeType

from .hooks import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FILE_PREFIX = "<run "
# ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
FLAGS = 0x2000
# Where a script of several statements leaves its value. No script can name this variable.
VALUE = "<value>"

# For tracebacks and `inspect`: the cache of `linecache`, or what will go there on its import.
_sources: dict[str, object] = {}


def _share_sources(linecache: Any) -> None:
    global _sources
    linecache.cache.update(_sources)
    _sources = linecache.cache


when_imported("linecache", _share_sources)


def prepare(source: str, number: int) -> CodeType:
    name = f"{FILE_PREFIX}{number}>"
    source = source.removeprefix("\ufeff")
    # Not `splitlines`, which also splits at characters that end no line of Python.
    lines = StringIO(f"{source}\n", None).readlines()
    _sources[name] = len(source), None, lines, name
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
            error.text = "".join(lines[error.lineno - 1 : error.lineno])
        raise
