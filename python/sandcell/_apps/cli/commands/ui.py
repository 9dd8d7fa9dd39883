"""`sandcell ui`: look at runs and review proposals in a browser.

It serves the page on loopback until Ctrl-C or SIGTERM. The page fetches nothing from elsewhere, and
needs a browser from mid-2024 or later. It is tested in Chromium and Firefox. Without its tool, a
proposal can only be rejected. From another machine, use `--port` and `ssh -L`.

## Views

The end of the address names the view, with its filters, selected bar and zoom. An id can be
shortened to four characters. Press `?` for the keys.

- `#/?q=WORDS&outcome=failed&tool=NAME` shows tasks with their runs, newest first. Tick two rows to
  compare them.
- `#/task/ID` and `#/run/ID` show a timeline, and beneath it the selected bar's program, arguments,
  result, output, timing, files and sources.
- `#/compare/task/ID/task/ID` shows two tasks on one axis, with their totals. Either may be a `run`.
- `#/file/RUN/N` and `#/figure/RUN/N` show one file or figure, counted from 0.
- `#/review` shows the queue, and `#/review/ID` a proposal with its arguments or redline, its rule,
  its code and its trail.
- `#/review/run/ID` and `#/review/task/ID` show a run's or a task's proposals as a table, to decide
  together.
- `#/audit?q=WORDS` shows every staging, decision and outcome, with its arguments, even after a
  prune. It can be exported as CSV.

The page follows the store, and turns its dot red if the server stops answering or the store's file
is deleted. A script that is running shows within a second, with its code, its latest output, its
calls so far and a clock. Times are in the browser's zone, which is named.

Search finds the runs that have all of the words, in any case, in their code, output, traceback,
reply, task's name or a call's error. A word also matches the start of an id, from four characters,
or from eight if it is a number. `timeout` finds the runs that were stopped at the time limit.

On a timeline, drag to zoom. Overlapping calls share a lane until you press "Show each". The pale
part of a call's bar is its wait for a turn or for a person. A timeline holds the first 20,000 bars
of each kind and up to 2,000 later calls that failed, and says if there are more.

## Files

- `.csv`, `.tsv`: its rows as a spreadsheet numbers them. Its separator and encoding are found as
  for the code tool's previews.
- `.json`, `.jsonl`, `.ndjson`: a table if it is a list of objects, and otherwise text.
- `.xlsx`, `.xlsm`, `.xlsb`, `.xls`, `.ods`: the first 8 sheets, with every row in its place. A
  formula shows its stored value, or its text if it has none. In the first two, numbers have their
  formats, such as `7.5%`.
- `.parquet`: a table. Like a workbook, it is read in a cell, within 20 s and 512 MiB.
- PNG, JPEG, GIF, WebP, `.svg`, figures: the image.
- Any other text, HTML included: its first 200,000 characters, as text.

A table shows 200 rows, 60 columns and 300 characters of a cell. A file that was too large to keep
has only its size and hash.

## Reviewing

A decision is on the disk at the click. Approved tools then run at most once, one proposal at a
time, on the command's main thread. Rejecting needs a reason.

- When you decide by keyboard, or approve with a reason typed, the page asks first. Ctrl+Enter
  answers yes, and the text is kept as a note.
- When an earlier tool is still running, the page shows the approval as waiting, and lets you
  withdraw it.
- When the page is stopped with approvals waiting, it applies them when it next starts with their
  tools, as does any other open page that has those.
- When the tool is missing or has changed, or a document has, the page says so and disables Approve,
  until any edits that clash with an earlier approval are unticked. The proposal stays `pending`.
- When such a change is found only at the proposal's turn, the page makes it `pending` again, with
  the reason in its trail.
- When the proposal edits documents, the page shows each edit in its whole clause, with a tick, and
  offers the file as the ticked ones would leave it.
- When the proposal is a paused run's question, the page only records the answer, which needs no
  tools and cannot be withdrawn. The run's timeline leaves the wait out of its axis.
- When the outcome is `unknown`, the page lets you record whether it took effect.

"Review together" opens a run's proposals as a table for each tool, with the exact sum of every
argument that a rule bounds. Sort by any column, tick rows (Shift ticks a range), and confirm the
count and the total. Each row then shows its own outcome. A cell shows 200 characters, and a number
is never cut.

Arguments are shown whole, up to 500,000 characters; past that the page counts what is left out, and
offers all of it as a download. Characters that are invisible or that reorder text appear as
`U+202E`, and unusual spaces are underlined. Letters that merely look alike are not marked.

## Who can use it

Whoever has the address of `sandcell ui` can read the store and approve as `--by`. The token in it
is new at each start, so after a restart put a saved `#/…` at the end of the new address.

- Other machines cannot reach it, because it listens on 127.0.0.1 alone.
- Other users and programs cannot use it, because every request needs the token. It is in no cookie,
  log or `Referer`, though it is in the browser's history.
- A request from another origin is refused, token or not, as is a `Host` other than `127.0.0.1`,
  `localhost` or `[::1]`. So a link in a web page, such as a terminal in a notebook, must be pasted
  into the address bar.
- Markup from a model stays text, because the page is built from text nodes, under a
  Content-Security-Policy that allows only its own files.
- Files from a model are served only as attachments. An SVG is shown as an `<img>`, in which it runs
  and fetches nothing. A file that you download and open is outside these guards.
"""

import argparse
import signal
from contextlib import suppress

from sandcell._apps.cli import by_flag, store_flag, tool_flags
from sandcell._apps.console import Console
from sandcell._apps.page.approvals import Approvals
from sandcell._apps.page.server import serving
from sandcell._apps.page.site import Site
from sandcell._base.errors import UsageError
from sandcell._base.text import quantity
from sandcell._tools.tool import gather_tools


def add_arguments(parser: argparse.ArgumentParser) -> None:
    store_flag.add_argument(parser)
    tool_flags.add_arguments(parser)
    by_flag.add_argument(parser)
    parser.add_argument(
        "--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any that is free)"
    )


def main(options: argparse.Namespace, console: Console) -> int:
    console.reserve_stdout()
    if not 0 <= options.port <= 65535:
        raise UsageError(f"--port must be from 0 to 65535, not {options.port}")
    store = store_flag.existing(options)
    by = by_flag.chosen(options)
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
