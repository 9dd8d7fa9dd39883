"""Saves in out/ the displays that a model cannot be shown, so that the user gets them."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .. import notices
from . import display_settings

_DISPLAY = "display-"
ATTACHMENT = "attachment-"
"""The host passes the files whose names begin so on to the model."""
_PREFIXES = (_DISPLAY, ATTACHMENT)

_is_unasked = False


@contextmanager
def unasked() -> Iterator[None]:
    """Within it, things are shown because they are a value, and not at the script's request."""
    global _is_unasked
    before, _is_unasked = _is_unasked, True
    try:
        yield
    finally:
        _is_unasked = before


def save(what: str, content: str | bytes, suffix: str, prefix: str = _DISPLAY) -> str:
    """Write it to a new file, and return a sentence that says what became of it."""
    # An application that checks a run's files, or takes its one file, expects only the script's.
    if _is_unasked and (display_settings.is_verified or _script_wrote_files()):
        return f"{what} is not saved; if the user should get it, pass it to display()."
    # Files of all types are numbered together, so that the host knows their order.
    taken = {it.partition(".")[0] for it in os.listdir(f"{notices.work}/out")}
    stems = (f"{prefix}{number}" for number in itertools.count(1))
    name = f"out/{next(it for it in stems if it not in taken)}.{suffix}"
    try:
        with open(f"{notices.work}/{name}", "wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
    except OSError:
        with suppress(OSError):
            os.remove(f"{notices.work}/{name}")
        raise
    return f"{what} is saved as {name} for the user."


def _script_wrote_files() -> bool:
    return any(
        os.lstat(f"{folder}/{name}").st_ctime >= display_settings.began
        for folder, _, names in os.walk(f"{notices.work}/out")
        for name in names
        if not name.startswith(_PREFIXES)
    )
