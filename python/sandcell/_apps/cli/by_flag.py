"""Who a command's decisions are recorded under."""

import argparse
import getpass

from sandcell._base.errors import UsageError
from sandcell._records.proposals import person


def add_argument(parser: argparse.ArgumentParser) -> None:
    # With a default, a subcommand would overwrite a value that was given before its name.
    summary = "who decides (default: your login name)"
    parser.add_argument("--by", metavar="NAME", default=argparse.SUPPRESS, help=summary)


def chosen(options: argparse.Namespace) -> str:
    return person(options.by if hasattr(options, "by") else _login())


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise UsageError("you have no login name to record; pass --by NAME") from None
