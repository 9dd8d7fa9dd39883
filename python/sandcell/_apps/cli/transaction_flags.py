"""What makes `sandcell run` a transaction: its check, its store and its budget."""

import argparse
import functools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sandcell._apps.cli import store_flag, tool_flags, user_files
from sandcell._apps.console import Console
from sandcell._base.errors import Error, UsageError
from sandcell._base.policy import Budget
from sandcell._core.result import Result
from sandcell._core.verify import is_awaitable
from sandcell._records.store import MAX_FILE_SIZE, Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verify",
        metavar="FILE.py:FUNCTION",
        help="release files and proposals only if this function accepts the result",
    )
    parser.add_argument(
        "--budget",
        metavar="NAME",
        help="count the rules' totals in the store's budget of this name, so that they last",
    )
    parser.add_argument(
        "--max-file-size",
        metavar="SIZE",
        default=MAX_FILE_SIZE,
        help="of a larger file, the store keeps only the size and hash (default: 4MiB)",
    )
    recording = parser.add_mutually_exclusive_group()
    store_flag.add_argument(recording)
    recording.add_argument("--no-store", action="store_true", help="record nothing")


def load_check(options: argparse.Namespace) -> Callable[..., Any] | None:
    if options.verify is None:
        return None
    path, _, name = options.verify.rpartition(":")
    if not (path and name.isidentifier()):
        raise UsageError(
            f"--verify takes FILE.py:FUNCTION, such as checks.py:accept, not {options.verify!r}"
        )
    check: Callable[..., Any] | None = getattr(user_files.load_module(path), name, None)
    if not callable(check):
        raise UsageError(f"{path} has no function {name!r}; name one that takes a result")

    # If the check called `sys.exit(0)`, the command would seem to have succeeded.
    @functools.wraps(check)
    def guarded(result: Result) -> object:
        with _no_exit(name):
            answer = check(result)
        return finish(answer) if is_awaitable(answer) else answer

    async def finish(answer: Awaitable[object]) -> object:
        with _no_exit(name):
            return await answer

    return guarded


@contextmanager
def _no_exit(name: str) -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        advice = "return True to accept; raise, or return False, to reject"
        raise UsageError(f"the check {name} called sys.exit({error.code!r}); {advice}") from None


def budget(options: argparse.Namespace, store: Store | None) -> Budget | None:
    if options.budget is None:
        return None
    if store is None:
        raise UsageError("--budget needs a store to keep its totals in; pass --store FILE")
    return store.budget(options.budget)


def open_store(options: argparse.Namespace, console: Console) -> Store | None:
    if options.no_store:
        return None
    if (path := store_flag.chosen(options)) is not None:
        return Store(path, max_file_size=options.max_file_size)
    try:
        return Store(store_flag.default(), max_file_size=options.max_file_size)
    except Error as error:
        # Many containers have no home folder. Go on without a record if the script can do no harm,
        # which is when it has no tools, policy or documents.
        is_asked_for = options.max_file_size != MAX_FILE_SIZE
        if not (is_asked_for or tool_flags.given(options) or options.policy or options.document):
            console.note(f"this run is not recorded: {error}")
            return None
        raise UsageError(f"{error}\nPass --store FILE, or --no-store.") from None
