"""Compiles a script so that its last expression is its value, and it may `await` and `return`."""

from __future__ import annotations

import linecache
from io import StringIO
from types import CodeType

from .notebook import magics
from .rewriting import FLAGS, compile_statements

FILE_PREFIX = "<run "


def prepare(source: str, number: int) -> tuple[CodeType, str]:
    """The script's code, and its source as plain Python, with the same lines as it had."""
    name = f"{FILE_PREFIX}{number}>"
    source = source.removeprefix("\ufeff")
    # Not `splitlines`, which also splits at characters that end no line of Python.
    lines = StringIO(f"{source}\n", None).readlines()
    linecache.cache[name] = len(source), None, lines, name
    try:
        # A lone expression needs no tree.
        return compile(source, name, "eval", FLAGS, True), source
    except SyntaxError:
        pass
    try:
        return _compile(source, name, lines), source
    except SyntaxError:
        # Only a script that is not Python is read as a notebook's cell, so no other pays for that.
        translated = magics.translate(lines, name)
        if translated is None:
            raise
    return _compile(translated, name, lines, has_magics=True), translated


def _compile(source: str, name: str, lines: list[str], has_magics: bool = False) -> CodeType:
    try:
        return compile_statements(source, name, has_magics)
    except SyntaxError as error:
        # Only the parser quotes the line; the compiler would look for it in a file.
        if error.lineno and (error.text is None or magics.HELPERS in error.text):
            if error.text is not None:
                error.offset = None
            error.text = "".join(lines[error.lineno - 1 : error.lineno])
        raise
