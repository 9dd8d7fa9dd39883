"""Puts the calls under `ask` rules to the person at the terminal."""

import os
import sys
import threading

from sandcell._apps.console import Console
from sandcell._apps.display import arguments
from sandcell._base.text import inert
from sandcell._core.questions import PendingCall
from sandcell._tools.exposed import exposed


def ask(console: Console, screen: threading.Lock, call: PendingCall) -> bool:
    """Ask whether to allow a call. Holding `screen` keeps output from covering the question."""
    with screen:
        console.note(f"the script asks to call {inert(call.tool)}")
        console.stderr.line(arguments(exposed(call.arguments)))
        return confirm(console, "Allow it?")


def confirm(console: Console, question: str) -> bool:
    # Keys that were pressed before the question must not count as its answer.
    _discard_typing()
    console.stderr.write(f"{question} [y/N] ")
    # `input` holds a lock that would stop Python from exiting while a thread waits here.
    return os.read(0, 4096).strip().lower() in (b"y", b"yes")


def _discard_typing() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(0, termios.TCIFLUSH)
