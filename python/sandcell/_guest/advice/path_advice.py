"""Explains why a path failed, and says where a script's files are.

Without namespaces, `paths` redirects `/data`, `/out` and `/tmp` in Python's file functions alone,
so a C library may fail on a path that works in Python.
"""

import errno
import os
import re
import stat
import traceback
from collections.abc import Iterator
from itertools import islice

from .. import notices
from ..exceptions import FROM_HOST
from ..files import paths
from ..scripts import FILE_PREFIX
from .spelling import nearest

_NOT_FOUND = (
    "no such|not found|no files found|not exist|(unable|failed) to open|cannot open|denied"
    "|non-zero exit status"
)
_CANNOT_USE = f"{_NOT_FOUND}|non-existent|read-only|readonly"
# Where hosted interpreters and their containers keep a user's files.
_ELSEWHERE = re.compile(
    r"(?<![\w./])/(?:mnt|content|kaggle|workspace|app|sandbox|outputs?|uploads?|home/\w+)"
    r"(?![\w.-])[^\s'\"`,:)]*"
)
_MAX_FILES_SEARCHED = 2_000


def advice(error: BaseException, context: str) -> str | None:
    """What to do, if `error` looks like a C library's failure to follow an alias in `context`."""
    is_followed = getattr(error, "_redirected", False) or not paths.aliases
    if is_followed or not re.search(_NOT_FOUND, context, re.IGNORECASE):
        return None
    context = " ".join([context, *_variables(error)])
    # The first path is the likeliest, since the context begins with the error's own message.
    aliases = "|".join(map(re.escape, paths.aliases))
    for match in re.finditer(rf"(?<![\w./])({aliases})(?![\w.-])[^\s'\"`,:)]*", context):
        # A real path may lie beneath an alias, such as that of a mount beneath /tmp.
        if paths.follow(match[0]) != match[0]:
            relative = match[0][1:] if match[1] not in ("/tmp", "/dev/shm") else "scratch.tmp"
            return (
                f"This library or program cannot follow {match[0]!r} here. "
                f"Use a relative path, such as {relative!r}."
            )
    return None


def where_files_are(error: BaseException, message: str, line: str) -> str:
    """What to do about a path that is missing or cannot be written, if that is the error."""
    if FROM_HOST in vars(error) or not re.search(_CANNOT_USE, message, re.IGNORECASE):
        return ""
    given = error.filename if isinstance(error, OSError) else None
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    # Libraries often leave the path out of their errors, or have it only in the message.
    context = path or " ".join([message, line, *_variables(error)])
    foreign = next((it for it in _ELSEWHERE.findall(context) if not _is_in_cell(it)), "")
    if getattr(error, "errno", None) in (errno.EROFS, errno.EACCES) and not foreign:
        return f"That path is closed to scripts, or read-only. {layout()}" if path else ""
    missing = foreign or (path if isinstance(error, FileNotFoundError) else "")
    if missing and (meant := _similar_file(missing)):
        return f"Did you mean {meant!r}?"
    if foreign:
        return f"There is no {foreign} here. {layout()}"
    return layout() if missing and _mounts() and not missing.startswith("out/") else ""


def layout() -> str:
    """Where a script finds files, and where it leaves them."""
    mounts = ", ".join(f"{it}/" if os.path.isdir(f"/{it}") else it for it in _mounts()[:10])
    return "Write files for the user to out/" + (f"; read theirs from {mounts}." if mounts else ".")


def _is_in_cell(path: str) -> bool:
    """Whether the path begins in a mount, or in another folder that the script may write to."""
    own = [os.path.dirname(notices.work), os.environ.get("HOME", "")]
    folders = tuple(f"{it}/" for it in own if it.strip("/"))
    return path.split("/")[1] in _mounts() or f"{path}/".startswith(folders)


def _mounts() -> list[str]:
    """Each is a link in the working folder, which only `lstat` tells apart from a folder."""
    names = sorted(os.listdir(notices.work))[:_MAX_FILES_SEARCHED]
    return [it for it in names if stat.S_ISLNK(os.lstat(f"{notices.work}/{it}").st_mode)]


def _similar_file(path: str) -> str | None:
    """The file of the working folder and its mounts that has this name, or nearly."""
    walk = os.walk(notices.work)
    found = ((name, folder) for folder, folders, files in walk for name in (*files, *folders))
    folders = dict(reversed([*islice(found, _MAX_FILES_SEARCHED)]))
    name = os.path.basename(path)
    meant = name if name in folders else nearest(name, folders, 0.85)
    return meant and os.path.relpath(f"{folders[meant]}/{meant}")


def _variables(error: BaseException) -> Iterator[str]:
    """The paths in the variables that the script's failing line names. SQLite's error has none."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame, n) for frame, n in frames if frame.f_code.co_filename.startswith(FILE_PREFIX)]
    for frame, number in own[-1:]:
        line = traceback.FrameSummary(frame.f_code.co_filename, number, "").line
        for name in re.findall(r"\w+", line or ""):
            value = frame.f_locals.get(name, frame.f_globals.get(name))
            if isinstance(value, str) or type(value).__name__ == "PosixPath":
                yield str(value)[:4096]
