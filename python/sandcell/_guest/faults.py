"""Describes a script's exception with the script's own lines, and none of ours."""

from __future__ import annotations

import errno
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress

from . import PACKAGE_FOLDER, _native, notices
from .advice import column_advice, library_advice, path_advice, spelling
from .check import modules
from .exceptions import FROM_HOST, CheckFailed
from .notebook import magics
from .scripts import FILE_PREFIX

_MAX_MESSAGE = 8_000
_MAX_TRACEBACK = 32_000


def describe(error: BaseException) -> _native._Fault:
    if type(error) is CheckFailed:
        return "check", "TypeCheckError", _shorten(str(error), _MAX_MESSAGE), "", None
    report = traceback.TracebackException.from_exception(error)
    _drop_our_frames(report)
    frames = [frame for frame in report.stack if frame.filename.startswith(FILE_PREFIX)]
    line = (frames[-1].lineno or 0, _shorten(frames[-1].line or "", 200)) if frames else None
    message, text = str(report), "".join(report.format())
    advice = path_advice.advice(error, f"{message} {line[1] if line else ''}")
    if advice := advice or _advise_on_name(error, text, line[1] if line else ""):
        message, text = f"{message}\n{advice}", f"{text}{advice}\n"
    elif hint := _hint(error, message, line[1] if line else ""):
        text = f"{text}{hint}\n"
    if line and isinstance(error, OSError) and re.search(r"\bpip\b.*\binstall\b", line[1]):
        # The host reports a refused process in words of its own, which would drop a hint.
        notices.tell(magics.NO_PIP)
    name = _shorten(type(error).__name__, 200)
    return (
        _cause(error),
        name,
        _shorten(message, _MAX_MESSAGE),
        _shorten(text, _MAX_TRACEBACK),
        line,
    )


def _hint(error: BaseException, message: str, line: str) -> str:
    """What to do next. It follows the traceback, and the exception's message stays as it is."""
    # The advisers look at the script's own objects, which may fail in any way.
    with suppress(Exception):
        if isinstance(error, EOFError) and re.search(r"\b(input|getpass)\(", line):
            return "Nobody can type here. Put the value in the script, or ask the user for it."
        if isinstance(error, ImportError) and "google.colab" in f"{message} {line}":
            return f"This is not Colab. {path_advice.layout()}"
        if type(error) is ModuleNotFoundError and modules.is_missing(name := error.name or "."):
            return "" if "." in name else modules.advise(name)
        if isinstance(error, SyntaxError):
            return magics.advise_on_markdown(error)
        if advice := library_advice.advice(error, message, line):
            return advice
        if isinstance(error, ImportError) and re.search(r"\b(pip|conda)\b", message):
            return magics.NO_PIP + " Use .to_string() or .to_csv()." * ("to_markdown" in line)
        return column_advice.advice(error) or path_advice.where_files_are(error, message, line)
    return ""


def _advise_on_name(error: BaseException, text: str, line: str) -> str:
    if type(error) is not NameError or type(error.name) is not str or not error.__traceback__:
        return ""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if not frame.f_code.co_filename.startswith(FILE_PREFIX):
        return ""
    local, called = frame.f_code.co_varnames, f"{error.name}(" in line
    advice = spelling.advise_on_name(error.name, frame.f_globals, local, called)
    # From Python 3.12 the traceback may have advice of its own.
    return "" if ". Did you " in text and "tool" not in advice else advice


def exit_status(error: BaseException | None) -> int:
    """Report `error` as the interpreter would at its end."""
    if error is None or (isinstance(error, SystemExit) and isinstance(error.code, int | None)):
        return getattr(error, "code", 0) or 0
    sys.stderr.write(describe(error)[3])
    return 1


def _drop_our_frames(report: traceback.TracebackException) -> None:
    reports, scripts = [report], (FILE_PREFIX, *sys.path[:1])
    for report in reports:
        kept, in_ours = [], False
        for frame in report.stack:
            # What our code calls, such as asyncio, is dropped too, until the script's code resumes.
            name = frame.filename
            in_ours = name.startswith(PACKAGE_FOLDER) or (in_ours and not name.startswith(scripts))
            if name.startswith(FILE_PREFIX) and magics.is_magic(frame.line or ""):
                # The columns are those of the Python that it was translated to.
                frame.colno = frame.end_colno = None
            if not in_ours:
                kept.append(frame)
        report.stack[:] = kept
        related = [report.__cause__, report.__context__, *(report.exceptions or ())]
        reports.extend(other for other in related if other is not None)


def _chain(error: BaseException) -> Iterator[BaseException]:
    errors = [error]
    for error in errors:
        yield error
        related = [error.__cause__, error.__context__]
        related += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        if len(errors) < 100:
            errors.extend(other for other in related if other is not None)


def _cause(error: BaseException) -> str:
    """Guess which limit lay behind the error, if any. It only chooses the host's wording."""
    if isinstance(error, MemoryError) and FROM_HOST not in vars(error):
        return "memory"
    if isinstance(error, _native.TooLarge):
        return "value"
    for link in _chain(error):
        if FROM_HOST in vars(link):
            continue
        number = link.errno if isinstance(link, OSError) else None
        if number in (errno.EFBIG, errno.ENOSPC):
            return "disk"
        # This is a guess. The host reports a limit only if it did refuse a thread or a process.
        words = type(link).__name__.lower()
        with suppress(Exception):
            words += f" {link}".lower()
        signs = ("thread", "calledprocess", "temporarily unavailable")
        if number in (errno.EAGAIN, errno.ENOMEM) or any(sign in words for sign in signs):
            return "spawn"
    return "script"


def _shorten(text: str, most: int) -> str:
    if len(text) > most:
        text = (
            f"{text[: most // 2]}\n[{len(text) - most} characters left out]\n{text[-most // 2 :]}"
        )
    return text.encode(errors="backslashreplace").decode()


# Call it once in the template, so that no cell waits for what `traceback` imports on first use.
describe(Exception())
