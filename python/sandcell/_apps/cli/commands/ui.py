"""`sandcell ui`: look at runs and review proposals in a browser."""

import argparse
import signal
from contextlib import suppress

from sandcell._apps.cli import store_flag, tool_flags
from sandcell._apps.cli.commands import review
from sandcell._apps.console import Console
from sandcell._apps.page.approvals import Approvals
from sandcell._apps.page.server import serving
from sandcell._apps.page.site import Site
from sandcell._base.errors import UsageError
from sandcell._base.text import quantity
from sandcell._records.proposals import person
from sandcell._tools.tool import gather_tools


def add_arguments(parser: argparse.ArgumentParser) -> None:
    store_flag.add_argument(parser)
    tool_flags.add_arguments(parser)
    parser.add_argument("--by", metavar="NAME", help="who decides (default: your login name)")
    parser.add_argument(
        "--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any that is free)"
    )


def main(options: argparse.Namespace, console: Console) -> int:
    console.reserve_stdout()
    if not 0 <= options.port <= 65535:
        raise UsageError(f"--port must be from 0 to 65535, not {options.port}")
    store = store_flag.existing(options)
    by = person(review.login() if options.by is None else options.by)
    # So that the servers behind the tools are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tool_flags.loaded(options) as tools:
        approvals = Approvals(store, gather_tools(tools, "mirror"))
        site = Site(store, approvals)
        with serving(site, by, options.port) as address, suppress(KeyboardInterrupt):
            try:
                console.note(f"showing {site.path}; whoever has this address can approve")
                console.stdout.line(address)
                if count := approvals.resume():
                    console.note(f"applying {quantity(count, 'proposal')} approved earlier")
                approvals.work()
            finally:
                if count := approvals.count_waiting():
                    waiting = quantity(count, "approved proposal")
                    console.note(f"{waiting} will be applied when the page next starts")
    return 0
