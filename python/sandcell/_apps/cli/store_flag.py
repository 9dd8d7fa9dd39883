"""Which store a command uses."""

import argparse
import os

from sandcell._base.errors import UsageError
from sandcell._base.paths import data_folder
from sandcell._records.store import Store, is_url


def add_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--store",
        metavar="FILE",
        # With a default, a subcommand would overwrite a value that was given before its name.
        default=argparse.SUPPRESS,
        help="the store, or a postgresql:// URL (default: $SANDCELL_STORE, or "
        "runs.db in ~/.local/share/sandcell)",
    )


def chosen(options: argparse.Namespace) -> str | None:
    path: str | None = getattr(options, "store", os.environ.get("SANDCELL_STORE") or None)
    return path


def default() -> str:
    folder = data_folder()
    if not os.path.isabs(folder):
        raise UsageError("there is no home folder to keep a store in; pass --store FILE")
    return os.path.join(folder, "runs.db")


def existing(options: argparse.Namespace) -> Store:
    """Open the store, but do not create a named one: a typo would look like an empty store."""
    path = chosen(options)
    if path is not None and not is_url(path) and not os.path.exists(os.path.expanduser(path)):
        raise UsageError(f"there is no store at {path}; `sandcell run --store FILE` makes one")
    return Store(path or default())
