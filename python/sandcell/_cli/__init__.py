"""The `sandcell` command. This module imports next to nothing before it has started a pool."""

import sys

from sandcell import _head_start
from sandcell._cli._console import Console


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    console = Console()
    if arguments[:1] == ["run"] and not any(it.startswith("--preload") for it in arguments):
        _head_start.begin(_guess_isolation(arguments))
    try:
        from sandcell._cli._commands import dispatch

        return dispatch(arguments, console)
    finally:
        _head_start.cancel()


def _guess_isolation(arguments: list[str]) -> str:
    words = "\0".join(arguments).replace("--isolation=", "--isolation\0").split("\0")
    return words[words.index("--isolation") + 1] if "--isolation" in words[:-1] else "auto"
