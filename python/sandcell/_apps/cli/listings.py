"""How the commands that list a store's records print them: as text, or with `--json`."""

import argparse
from collections.abc import Callable
from typing import TypeVar

from sandcell._apps.cli import record_json
from sandcell._apps.console import Console

_T = TypeVar("_T")


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    # With a default, a subcommand would overwrite a value that was given before its name.
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")


def print_records(
    console: Console, as_json: bool, found: list[_T], as_text: Callable[[list[_T]], str], what: str
) -> None:
    if as_json:
        console.stdout.line(record_json.dumps([record_json.of_record(it) for it in found]))
    elif found:
        console.stdout.line(as_text(found))
    else:
        console.note(f"no {what}")


def print_count(console: Console, as_json: bool, key: str, count: int, sentence: str) -> None:
    """Say how many records a command has acted on. `key` names the count in JSON."""
    if as_json:
        console.stdout.line(record_json.dumps({key: count}))
    else:
        console.note(sentence)
