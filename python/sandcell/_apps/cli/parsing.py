"""Parses the arguments, runs a subcommand, and turns its failure into an exit status."""

import argparse
import contextlib
import importlib
from collections.abc import Callable
from typing import NoReturn

from sandcell._apps.cli import json_output, mcp_refusal
from sandcell._apps.cli.passwords import without_passwords
from sandcell._apps.console import Console
from sandcell._base.errors import Error, UsageError
from sandcell._native import VERSION
from sandcell._records.telemetry.export import exporting

_COMMANDS = {
    "run": "run a script in a fresh cell",
    "runs": "list, show, export and prune recorded runs",
    "conversations": "list and forget saved conversations",
    "review": "read, approve and reject proposals",
    "store": "copy a store into PostgreSQL",
    "mcp": "serve the code tool to MCP clients",
    "ui": "look at runs and review proposals in a browser",
    "serve": "run cells for clients on other machines",
    "image": "build an image for cells in a container",
    "policy": "review a policy file",
    "doctor": "try each isolation mode, and list its protections",
}

_WRONG_USE = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def dispatch(arguments: list[str], console: Console) -> int:
    with mcp_refusal.refuser(arguments, console) as tell_client:
        return _run(arguments, console, tell_client)


def _run(arguments: list[str], console: Console, tell_client: Callable[[str], None]) -> int:
    # Until the arguments are parsed, this is the best guess at how to report a mistake in them.
    as_json = "--json" in arguments
    try:
        options = _parser(arguments[0] if arguments else None).parse_args(arguments)
        as_json = getattr(options, "json", False)
        with exporting(console.note):
            status: int = options.main(options, console)
        return status
    except BrokenPipeError:
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        _report(KeyboardInterrupt("interrupted"), console, as_json)
        return _INTERRUPTED
    except (Error, OSError) as error:
        shown = without_passwords(error, arguments)
        _report(shown, console, as_json)
        tell_client(str(shown))
        return _WRONG_USE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nSee `{self.prog} --help`.")


def _parser(chosen: str | None) -> _Parser:
    parser = _Parser(
        prog="sandcell",
        description="Run Python in a cell that the Linux kernel confines.",
        epilog="Exit status: 0 success, 1 the run failed, 2 wrong use or set-up, 130 Ctrl-C, "
        "141 the reader of the output went away.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"sandcell {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # Only the chosen command is imported, which keeps the start quick.
    for name in [chosen] if chosen in _COMMANDS else _COMMANDS:
        summary = _COMMANDS[name]
        description = f"{summary[0].upper()}{summary[1:]}."
        inner = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"{__package__}.commands.{name}")
            module.add_arguments(inner)
            # What follows the first line of the module's docstring is the rest of the help.
            inner.epilog = (module.__doc__ or "").partition("\n\n")[2]
            inner.formatter_class = argparse.RawDescriptionHelpFormatter
            inner.set_defaults(main=module.main)
    return parser


def _report(error: BaseException, console: Console, as_json: bool) -> None:
    # The error may be that a stream cannot be written.
    with contextlib.suppress(OSError):
        console.note(str(error))
    if as_json:
        with contextlib.suppress(OSError):
            console.stdout.line(json_output.document(error))
