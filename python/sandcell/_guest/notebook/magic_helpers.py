"""What the magics do. `magics` translates each into a call of one of these functions."""

from __future__ import annotations

import io
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

from .. import notices
from ..advice.spelling import is_tool
from .displays import display as display
from .inner_values import tell_of_inner_value as tell_of_inner_value
from .magics import NO_PIP

clock = time.perf_counter

_MAX_HELP = 4_000
# The options of installers that are followed by something other than a package.
_WITH_VALUE = r"(?<!\S)(?:-[cfit]|--(?:extra-)?index-url|--channel|--target)\s+\S+"

# What the cell magics of this run have left to do at its end.
_endings: list[ExitStack] = []


def end_run() -> None:
    while _endings:
        _endings.pop().close()


def _until_the_end(*managers: Any) -> None:
    _endings.append(stack := ExitStack())
    for manager in managers:
        stack.enter_context(manager)


def _duration(seconds: float) -> str:
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    size, unit = next((it for it in units if seconds >= it[0]), (1e-9, "ns"))
    return f"{seconds / size:.2f} {unit}"


def timed(start: float, value: object) -> object:
    print(f"Wall time: {_duration(clock() - start)}")
    return value


@contextmanager
def timing() -> Iterator[None]:
    start = clock()
    try:
        yield
    finally:
        timed(start, None)


def time_the_rest() -> None:
    _until_the_end(timing())


def time_once(statement: str, variables: dict[str, Any]) -> None:
    with timing():
        exec(statement, variables)


def time_often(statement: str, variables: dict[str, Any]) -> None:
    """A notebook repeats it for many seconds, which would use up the run's time."""
    import timeit

    loops, seconds = timeit.Timer(statement, globals=variables).autorange()
    print(f"{_duration(seconds / loops)} per loop (mean of {loops:,})")


class Captured:
    def __init__(self) -> None:
        self.streams = io.StringIO(), io.StringIO()

    stdout = property(lambda self: self.streams[0].getvalue())
    stderr = property(lambda self: self.streams[1].getvalue())

    def show(self) -> None:
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)

    __call__ = show


def capture_the_rest() -> Captured:
    captured = Captured()
    _until_the_end(redirect_stdout(captured.streams[0]), redirect_stderr(captured.streams[1]))
    return captured


def install(words: str) -> None:
    """Say which of the packages are here. As in a notebook, the script goes on in any case."""
    wanted = re.split(r"\s(?:#|\||\d?>|&>)", re.sub(_WITH_VALUE, "", words))[0]
    names = re.findall(r"(?<!\S)['\"]?([A-Za-z][\w.-]*)", wanted)
    missing = [it for it in names if not _is_installed(it)]
    if missing:
        state = f"Not installed: {', '.join(missing)}; use the standard library or another package."
    else:
        state = f"Already installed: {', '.join(names)}; just import what you need." * bool(names)
    notices.tell(f"{NO_PIP} {state}".strip())


def _is_installed(name: str) -> bool:
    from importlib import metadata, util

    with suppress(metadata.PackageNotFoundError):
        return bool(metadata.distribution(name))
    return name.isidentifier() and (name in sys.modules or util.find_spec(name) is not None)


def list_packages(words: str) -> None:
    """`pip list` and `pip show`. Any other words, such as those for `grep`, narrow the list."""
    from importlib import metadata

    wanted = {*re.findall(r"(?<![\w=-])\w[\w.-]*", words.lower())} - {"grep", "egrep", "head"}
    wanted = {it for it in wanted if not it.isdigit()}
    lines = {f"{it.name}=={it.version}" for it in metadata.distributions()}
    found = [it for it in lines if not wanted or any(word in it.lower() for word in wanted)]
    print("\n".join(sorted(found, key=str.lower)) or "No such package is installed.")


def explain(thing: Any, with_source: bool) -> None:
    import inspect

    parts = [f"Type: {type(thing).__name__}"]
    with suppress(TypeError, ValueError):
        parts.append(f"Signature: {getattr(thing, '__name__', '')}{inspect.signature(thing)}")
    if not callable(thing):
        parts.append(f"Value: {repr(thing)[:200]}")
    text = inspect.getdoc(thing) or ""
    with suppress(OSError, TypeError):
        text = inspect.getsource(thing) if with_source and not is_tool(thing) else text
    if len(text) > _MAX_HELP:
        text = f"{text[:_MAX_HELP]}\n[{len(text) - _MAX_HELP} characters left out]"
    print(*parts, text, sep="\n")


def cd(folder: str) -> None:
    os.chdir(os.path.expanduser(folder or notices.work))


def pwd(_: str) -> str:
    return os.getcwd()


def env(setting: str) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", setting, maxsplit=1)
    if not value:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name] = value[0]
    return None


def _own_variables() -> dict[str, Any]:
    """The script's variables, without the tools and the rest of what the session was given."""
    ours = __name__.partition(".")[0]
    return {
        name: thing
        for name, thing in sorted(vars(sys.modules["__main__"]).items())
        if not (name.startswith("_") or is_tool(thing))
        and not str(getattr(thing, "__module__", "")).startswith(ours)
    }


def who(_: str) -> None:
    lines = (f"{name}: {type(thing).__name__}" for name, thing in _own_variables().items())
    print("\n".join(lines) or "There are no variables.")


whos = who


def reset(_: str) -> None:
    for name in _own_variables():
        delattr(sys.modules["__main__"], name)


def write_file(arguments: str, text: str) -> None:
    import shlex

    words = shlex.split(arguments)
    paths = [it for it in words if it not in ("-a", "--append")]
    if len(paths) != 1:
        raise ValueError("%%writefile needs the path of one file")
    with open(paths[0], "w" if paths == words else "a", encoding="utf-8") as file:
        file.write(text if text.endswith("\n") else f"{text}\n")
    print(f"Wrote {paths[0]}")


def run(arguments: str, variables: dict[str, Any]) -> None:
    import runpy
    import shlex

    words = shlex.split(arguments.removeprefix("-i "))
    if not words:
        raise ValueError("%run needs the path of a Python file")
    before, sys.argv = sys.argv, words
    try:
        made = runpy.run_path(words[0], variables, "__main__")
    finally:
        sys.argv = before
    variables.update((name, it) for name, it in made.items() if not name.startswith("__"))
