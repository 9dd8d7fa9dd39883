"""What makes `sandcell run` a transaction: its check, its store and its questions."""

import argparse
import os
import shlex
import sys
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sandcell import Error, Result, Store, UsageError
from sandcell._cli import _host, _sources, _storage
from sandcell._cli._console import Console
from sandcell._verify import is_awaitable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verify",
        metavar="FILE.py:FUNCTION",
        help="release files and proposals only if this function accepts the result",
    )
    recording = parser.add_mutually_exclusive_group()
    _storage.add_argument(recording)
    recording.add_argument("--no-store", action="store_true", help="record nothing")


def load_check(options: argparse.Namespace) -> Callable[..., Any] | None:
    if options.verify is None:
        return None
    path, _, name = options.verify.rpartition(":")
    if not (path and name.isidentifier()):
        raise UsageError(
            f"--verify takes FILE.py:FUNCTION, such as checks.py:accept, not {options.verify!r}"
        )
    check: Callable[..., Any] | None = getattr(_host.load_module(path), name, None)
    if not callable(check):
        raise UsageError(f"{path} has no function {name!r}; name one that takes a result")

    # An exit's status could pass for the script's success, and would stop an event loop.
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


def open_store(options: argparse.Namespace, console: Console) -> Store | None:
    if options.no_store:
        return None
    if (path := _storage.chosen(options)) is not None:
        return Store(path)
    try:
        return Store(_storage.default())
    except Error as error:
        # With no tools and no policy a script has no consequences, and many containers no home.
        if not (_sources.given(options) or options.policy or options.document):
            console.note(f"this run is not recorded: {error}")
            return None
        raise UsageError(f"{error}\nPass --store FILE, or --no-store.") from None


class Prompt:
    """Puts the calls under `ask` rules to the person at the terminal."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.screen = threading.Lock()
        """Held during a question, so that neither output nor another question can cover it."""

    def approver(self) -> Callable[[Any], bool] | None:
        return self._ask if os.isatty(0) and os.isatty(2) else None

    def _ask(self, call: Any) -> bool:
        from sandcell._cli._display import arguments, inert
        from sandcell._exposed import exposed

        with self.screen:
            # What was typed before the question is no answer to it.
            _discard_typing()
            self._console.note(f"the script asks to call {inert(call.tool)}")
            self._console.stderr.line(arguments(exposed(call.arguments)))
            self._console.stderr.write("Allow it? [y/N] ")
            # Not `input`, whose lock would stop Python from exiting while a thread waits here.
            return os.read(0, 4096).strip().lower() in (b"y", b"yes")


def _discard_typing() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(0, termios.TCIFLUSH)


def list_consequences(result: Result, console: Console) -> None:
    """What a failed run did all the same, which a person must know before running it again."""
    if not result.calls:
        return
    from sandcell._cli._display import counted, inert

    for title, outcomes in (
        ("had already run", ("ok", "error")),
        ("may have run", ("unknown", "cancelled")),
        ("staged and now discarded", ("staged",)),
    ):
        if counts := Counter(it.tool for it in result.calls if it.outcome in outcomes):
            calls = (f"{counted(n, 'call')} to {inert(tool)}" for tool, n in counts.items())
            console.note(f"{title}: {', '.join(calls)}")


def list_proposals(result: Result, options: argparse.Namespace, console: Console) -> None:
    if not result.proposals:
        return
    from sandcell._cli._display import counted, inert, proposed

    console.note(f"staged {counted(len(result.proposals), 'proposal')}")
    for it in result.proposals:
        console.stderr.line(f"{it.id}  {inert(it.tool)}\n{proposed(it)}")
    if options.no_store:
        console.note("nothing was kept to approve; run it again without --no-store")
    else:
        store = ["--store", options.store] if hasattr(options, "store") else []
        command = shlex.join(
            ["sandcell", "review", "approve", "ID", *_sources.given(options), *store]
        )
        console.note(f"to apply one: {command}")
