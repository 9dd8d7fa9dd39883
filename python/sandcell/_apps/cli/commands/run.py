r"""`sandcell run`: one script, in a fresh cell.

`SCRIPT` is a file, or `-` for stdin, which is the default in a pipeline. Files are decoded as
Python does, by their BOM or coding line. Output appears as it is printed, followed by the `repr` of
the last expression unless that is `None`.

- A run that fails or is rejected saves nothing, and ends with the tools that had already run and
  the staged calls that were discarded.
- Scripts await the tools that are `async def`. A script that a model wrote for a code tool awaits
  them all, so run it with `--tool-style async`. `sandcell runs show` and the page name the style of
  a recorded run that needs one. In JSON and in exports it is the last line of the run's `policy`.
- When stdin and stderr are a terminal, you are asked about each call under an `ask` rule; otherwise
  the answer is no.
- A pipe or a file gets the script's text exactly, in UTF-8. Bytes that are not UTF-8 become U+FFFD,
  so write binary data to `out/`.
- A terminal gets control characters other than tab, newline and carriage return spelled out
  (`\x1b`), so a script cannot send it escape sequences. `runs` and `review` spell out bidi controls
  too.
- The file of `--tools` runs on the host, unconfined, and can import its neighbours. Its tools are
  the names in its `__all__`, or else the public functions that it defines. What it prints goes to
  stderr. If `--verify` names the same file, it is loaded once.
- `--mount` adds to the policy's mounts. `--out` saves figures as `figure-N.png`, and atomically
  replaces files of the same names. Its folder is made and tried before the run.
- If the default store cannot be opened, a run with neither `--tools` nor `--policy` goes ahead
  unrecorded and says so. Any other run stops. `XDG_DATA_HOME` moves the default store.

## JSON

The document of `sandcell run --json` has the same keys whether the run succeeded, failed or never
began.

- `error`: `null`, or `type` (such as `ScriptError` or `PolicyError`), `message`, `type_name`,
  `traceback` and `limit`; the last three are `null` where they do not apply.
- `value`: the last expression, as below.
- `stdout`, `stderr`: what the script printed, within `Limits.output`.
- `files`: `name`, `size` and `path` of each; `path` is `null` without `--out`.
- `images`: `size` and `path` of each.
- `calls`: `tool`, `arguments`, `outcome`, `error`, `start` and `duration` of each.
- `id`, `proposals`: the run's id in the store, and the calls that it staged.
- `duration`: seconds; `null` if there is no result.

Values that JSON lacks are written as follows.

- NaN, `pd.NA` and `pd.NaT` become `null`, and infinities become `"Infinity"` or `"-Infinity"`.
- An `int` of more than 4,300 digits becomes a string in hexadecimal, `"0x…"`.
- `bytes` become a string in base64, and a `Decimal` or a `UUID` becomes its text.
- Tuples, sets and arrays become arrays. Sets are sorted.
- A key that is not a string becomes its JSON text. If two keys would then be equal, the dict
  becomes an array of pairs.
- Dates and times are written in ISO 8601, and a `timedelta` in seconds.
- A data frame has `columns`, and `data` by row. A series has `name` and `data`. Those of pandas
  also have `index`.
- Anything else becomes its `repr`.
"""

import argparse
import os
import sys
import threading
from functools import partial
from typing import get_args

from sandcell import _native
from sandcell._apps.cli import json_output, session_flags, tool_flags, transaction_flags, user_files
from sandcell._apps.cli.approval_prompt import ask
from sandcell._apps.cli.reports import list_consequences, list_proposals
from sandcell._apps.console import Console
from sandcell._apps.out_folder import OutFolder
from sandcell._base.errors import UsageError
from sandcell._base.policy import Policy
from sandcell._base.text import quantity, show
from sandcell._core.pool import Pool
from sandcell._core.result import Result, RunError, ScriptError
from sandcell._tools.tool import ToolStyle


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("script", nargs="?", metavar="SCRIPT", help="a file, or - for stdin")
    source.add_argument("-c", dest="code", metavar="CODE", help="the script itself")
    session_flags.add_arguments(parser)
    parser.add_argument(
        "--tool-style",
        choices=get_args(ToolStyle),
        default="mirror",
        metavar="STYLE",
        help="which tools the script awaits: mirror (the default: the `async def` ones), "
        "async (all, as under a code tool) or blocking (none)",
    )
    parser.add_argument(
        "--conversation",
        metavar="NAME",
        help="begin this conversation in the store, or go on with its variables and files",
    )
    parser.add_argument(
        "--json", action="store_true", help="print all that happened as one JSON document"
    )


def main(options: argparse.Namespace, console: Console) -> int:
    console.reserve_stdout()
    out = None if options.out is None else OutFolder(options.out)
    code, policy = _script(options), session_flags.policy(options)
    policy = Policy._wrap(_native.Skills(options.skill).mounted_in(policy._native))
    verify = transaction_flags.load_check(options)
    store = transaction_flags.open_store(options, console)
    budget = transaction_flags.budget(options, store)
    if options.conversation is not None and store is None:
        advice = "leave out --no-store" if options.no_store else "pass --store FILE"
        raise UsageError(f"--conversation needs a store to keep it in; {advice}")
    documents, screen, approver = session_flags.documents(options), threading.Lock(), None
    if os.isatty(0) and os.isatty(2):
        approver = partial(ask, console, screen)

    def echo(stream: str, text: str) -> None:
        with screen:
            (console.stdout if stream == "stdout" else console.stderr).write(text)

    with (
        tool_flags.loaded(options, session_flags.tool_timeout(policy)) as tools,
        Pool(
            preload=options.preload,
            isolation=options.isolation,
            store=store,
            image=options.image,
            runtime=options.runtime,
        ) as pool,
        pool.session(
            tools=tools,
            policy=policy,
            tool_style=options.tool_style,
            approver=approver,
            budget=budget,
            documents=documents,
            conversation=options.conversation,
        ) as session,
    ):
        if out:
            out.prepare()
        on_output = None if options.json else echo
        try:
            result = session.run(code, verify=verify, on_output=on_output, raise_on_error=False)
        except SystemExit as error:
            # A tool's `sys.exit(0)` would make the command seem to have succeeded.
            advice = "raise an exception instead, which the script can catch"
            raise UsageError(f"a tool called sys.exit({error.code!r}); {advice}") from None

    list_proposals(result, options, console)
    accepted = result.error is None
    files, images = out.save(result) if out and accepted else ({}, [])
    if options.json:
        console.stdout.line(json_output.of_result(result, files, images))
    elif result.error:
        console.stderr.line(_explain(result.error))
        list_consequences(result, console)
    elif result.value is not None:
        console.stdout.line(show(result.value))

    if any("without approver=" in (call.error or "") for call in result.calls):
        console.note("only a terminal can ask for approval; run it in one, or use a `stage` rule")
    if accepted and (made := _count(result)):
        console.note(
            f"saved {made} in {options.out}" if out else f"{made} not saved; pass --out DIR"
        )
    return 1 if result.error else 0


def _script(options: argparse.Namespace) -> str:
    if options.code is not None:
        return str(options.code)
    if options.script not in (None, "-"):
        return user_files.read_source(options.script)
    if sys.stdin is None or (options.script is None and sys.stdin.isatty()):
        raise UsageError("no script to run; name a file, pipe one in, or pass -c CODE")
    return user_files.decode(sys.stdin.buffer.read(), "the standard input")


def _explain(error: RunError) -> str:
    return (isinstance(error, ScriptError) and error.traceback) or str(error)


def _count(result: Result) -> str:
    counts = {"file": len(result.files), "figure": len(result.images)}
    return " and ".join(quantity(n, noun) for noun, n in counts.items() if n)
