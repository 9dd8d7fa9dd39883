"""Has the files that DuckDB's SQL names follow `/data`, `/out` and `/tmp` where they are not real.

Only a text that stands where SQL expects a file is changed, since any other may be data.
"""

from __future__ import annotations

import functools
import re
import sys
from typing import Any

from ..files import paths
from ..hooks import replace_function, when_imported

_TEXT = r"'(?:[^']|'')*+'"
# The first branch passes over what only looks like a file's place, and the last over other texts.
_PLACES = rf"""
      --[^\n]* | /\*.*?\*/ | \$(\w*)\$.*?\$\1\$ | "[^"]*"
    | \b(?:distinct\s+from|similar\s+to) | \b(?:trim|substring)\s*\((?:{_TEXT}|[^'()])*
    | (?P<before>
          \b(?:from|join|to|attach|database|exists|describe|summarize)\s*
        | \b(?:read_\w+|parquet_\w+|sniff_csv|glob)\s*\(\s*\[?\s*
      )(?P<files>{_TEXT}(?:\s*,\s*{_TEXT})*)
    | {_TEXT}
"""
_FUNCTIONS = ("execute", "executemany", "from_query", "query", "sql")
_CALL = compile("_sandcell_call()", __file__, "eval")


def install() -> None:
    when_imported("duckdb", _redirect)


def _redirect(duckdb: Any) -> None:
    for owner, place in ((duckdb, 0), (duckdb.DuckDBPyConnection, 1)):
        for name in _FUNCTIONS if paths.is_redirecting() else ():
            replace_function(owner, name, _following(getattr(owner, name), place))


def _following(original: Any, place: int) -> Any:
    @functools.wraps(original)
    def function(*args: object, **kwargs: object) -> object:
        given = [_follow(it) if at == place else it for at, it in enumerate(args)]
        if "query" in kwargs:
            kwargs["query"] = _follow(kwargs["query"])
        # DuckDB looks for a table among its caller's variables, so it must be called with those.
        caller = sys._getframe().f_back or sys._getframe()
        names = {} if caller.f_locals is caller.f_globals else dict(caller.f_locals)
        names["_sandcell_call"] = functools.partial(original, *given, **kwargs)
        return eval(_CALL, caller.f_globals, names)

    return function


def _follow(query: object) -> object:
    def in_place(found: re.Match[str]) -> str:
        files = found["files"]
        return found["before"] + re.sub(_TEXT, file, files) if files else found[0]

    def file(text: re.Match[str]) -> str:
        real = paths.follow(text[0][1:-1].replace("''", "'"))
        return "'" + real.replace("'", "''") + "'"

    if not isinstance(query, str) or "'/" not in query:
        return query
    return re.sub(_PLACES, in_place, query, flags=re.VERBOSE | re.IGNORECASE | re.DOTALL)
