"""Writes the command reference from the commands' own parsers."""

import argparse
import re
from collections.abc import Iterator

from sandcell._apps.cli import parsing

MARKER = "<!-- commands -->"
# These defaults are worked out on the machine that runs the command.
LOCAL_DEFAULTS = {"python": "its own", "cache": "`$TMPDIR`"}


def on_page_markdown(markdown: str, **_) -> str:
    return markdown.replace(MARKER, reference()) if MARKER in markdown else markdown


def reference() -> str:
    parts = [parsing._parser(None).epilog]
    for name in parsing._COMMANDS:
        for parser, summary in _subcommands(parsing._parser(name)):
            parts += _command(parser, summary, level=2)
    return "\n\n".join(parts)


def _subcommands(parser: argparse.ArgumentParser) -> list[tuple[argparse.ArgumentParser, str]]:
    return [
        (action.choices[choice.dest], choice.help)
        for action in parser._actions
        if isinstance(action, argparse._SubParsersAction)
        for choice in action._choices_actions
    ]


def _command(parser: argparse.ArgumentParser, summary: str, level: int) -> Iterator[str]:
    yield f"{'#' * level} `{parser.prog}`"
    yield f"{summary[0].upper()}{summary[1:]}."
    rows = [
        f"| `{_spelling(action)}` | {_meaning(action)} |"
        for action in parser._actions
        if not isinstance(action, argparse._SubParsersAction | argparse._HelpAction)
    ]
    if rows:
        yield "\n".join(["| argument | meaning |", "|---|---|", *rows])
    if parser.epilog:
        yield re.sub(r"^## ", f"{'#' * (level + 1)} ", parser.epilog, flags=re.MULTILINE)
    for inner, its_summary in _subcommands(parser):
        yield from _command(inner, its_summary, level=3)


def _spelling(action: argparse.Action) -> str:
    words = " ".join(filter(None, [*action.option_strings, action.metavar]))
    return {"?": "[{}]", "*": "[{} ...]", "+": "{} ..."}.get(action.nargs, "{}").format(words)


def _meaning(action: argparse.Action) -> str:
    default = LOCAL_DEFAULTS.get(action.dest, action.default)
    return (action.help or "") % (vars(action) | {"default": default})
