"""`sandcell store`: copy a store into PostgreSQL.

`copy` takes all of the file or nothing, and the database must hold no records yet. Stop whatever
writes to the file first, and do not use it afterwards: a proposal could be applied from both.
To keep the password off the command line, set PGPASSWORD.
"""

import argparse

from sandcell._apps.cli import store_flag
from sandcell._apps.console import Console
from sandcell._base.errors import UsageError
from sandcell._base.text import quantity
from sandcell._records.store import Store, is_url


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    copy = actions.add_parser("copy", help="copy a SQLite store into an empty PostgreSQL one")
    copy.add_argument("store", metavar="FILE", help="the store to copy")
    copy.add_argument("url", metavar="URL", help="such as postgresql://user@host/database")


def main(options: argparse.Namespace, console: Console) -> int:
    if is_url(options.store) or not is_url(options.url):
        raise UsageError("give the SQLite file first, and then a postgresql:// URL")
    source, target = store_flag.existing(options), Store(options.url)
    count = source._native.copy_to(target._native)
    console.note(f"copied {source._shown}, with {quantity(count, 'run')}, to {target._shown}")
    return 0
