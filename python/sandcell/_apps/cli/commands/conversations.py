"""`sandcell conversations`: list and forget saved conversations.

`forget` deletes nothing if one of the names is unknown, or if its conversation is open.
"""

import argparse

from sandcell._apps.cli import listings, store_flag
from sandcell._apps.console import Console
from sandcell._apps.display import table, when
from sandcell._base.errors import UsageError
from sandcell._base.text import quantity
from sandcell._records.entries import ConversationSummary
from sandcell._records.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="[ACTION]", dest="action")
    forget = actions.add_parser("forget", help="delete conversations, with their runs")
    forget.add_argument("names", metavar="NAME", nargs="+", help="a conversation's whole name")
    for each in (parser, forget):
        store_flag.add_argument(each)
        listings.add_json_argument(each)


def main(options: argparse.Namespace, console: Console) -> int:
    store, as_json = store_flag.existing(options), hasattr(options, "json")
    if options.action == "forget":
        count = _forget(store, list(dict.fromkeys(options.names)))
        sentence = f"forgot {quantity(count, 'conversation')}"
        listings.print_count(console, as_json, "forgotten", count, sentence)
        return 0
    what = f"conversations in {store._shown}"
    listings.print_records(console, as_json, store.conversations(), _listing, what)
    return 0


def _listing(found: list[ConversationSummary]) -> str:
    rows = (
        (it.name, it.updated and when(it.updated), str(it.runs), f"{it.size:,}", "yes" * it.is_open)
        for it in found
    )
    return table(["NAME", "UPDATED", "RUNS", "BYTES", "OPEN"], rows)


def _forget(store: Store, names: list[str]) -> int:
    """Forgetting cannot be undone, so one wrong name stops it all."""
    known = {it.name: it for it in store.conversations()}
    for name in names:
        if name not in known:
            raise UsageError(
                f"there is no conversation {name!r}, so nothing was forgotten; "
                "`sandcell conversations` lists them"
            )
        if known[name].is_open:
            raise UsageError(
                f"the conversation {name!r} is open, so nothing was forgotten; try again when its "
                "session has closed"
            )
    for name in names:
        store.forget(name)
    return len(names)
