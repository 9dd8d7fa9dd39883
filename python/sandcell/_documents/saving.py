"""Writes an approved proposal's documents: all of them, or none."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from sandcell._documents.plans import EditRefused, Plan, redline
from sandcell._documents.source import Reading, Unreadable, digest, read
from sandcell._errors import UsageError
from sandcell._frozen import Stale

_PATIENCE = 60.0

_Writer = Callable[[str], bytes]


@contextmanager
def prepared(plans: list[Plan]) -> Iterator[Callable[[], dict[str, str]]]:
    """The call that applies `plans`, or `Stale`. Until the block ends, no other approval can come
    between the check and the write."""
    with _locked({os.path.dirname(plan["save_as"]) for plan in plans}):
        yield partial(_save, plans, list(map(_checked, plans)))


def _checked(plan: Plan) -> _Writer:
    content = _unchanged(plan["path"], plan["sha256"]) or b""
    if plan["save_as"] != plan["path"]:
        _unchanged(plan["save_as"], plan["replaces"])
    try:
        reading = Reading(plan["path"], content, plan["sha256"])
        checked, changes = redline(plan["name"], reading, plan["edits"])
    except (EditRefused, Unreadable) as why:
        raise Stale(str(why)) from None
    if changes != plan["redline"]:
        raise Stale(f"the edits to {plan['name']} no longer give the redline that was shown")
    return partial(reading.file.apply, checked, plan["author"])


def _unchanged(path: str, sha256: str | None) -> bytes | None:
    try:
        content = read(path)
    except Unreadable as why:
        # That may pass, or another user may fare better.
        raise UsageError(f"cannot read {path}: {why}; the proposal is still pending") from None
    if digest(content) != sha256:
        how = "is gone" if content is None else "has changed since the edits were staged"
        raise Stale(f"{path} {how}")
    return content


def _save(plans: list[Plan], writers: list[_Writer]) -> dict[str, str]:
    date = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    with ExitStack() as cleanup, ExitStack() as undo:
        drafts = [
            cleanup.enter_context(_draft(plan["save_as"], write(date), plan["path"]))
            for plan, write in zip(plans, writers, strict=True)
        ]
        for plan, draft in zip(plans, drafts, strict=True):
            path = plan["save_as"]
            # Word heeds no lock of ours, so look again at the last moment.
            if digest(before := read(path)) != plan["replaces"]:
                raise OSError(f"{path} changed just as it was to be saved; nothing was written")
            os.replace(draft, path)
            undo.callback(_restore, path, before)
        undo.pop_all()
    for folder in {os.path.dirname(plan["save_as"]) for plan in plans}:
        # The files are in place, and not every file system can flush a folder.
        with suppress(OSError), _opened(folder) as descriptor:
            os.fsync(descriptor)
    return {plan["name"]: plan["save_as"] for plan in plans}


@contextmanager
def _draft(path: str, content: bytes, original: str) -> Iterator[str]:
    """A whole file beside `path`, as private as that is, or else as `original`."""
    exists = os.path.exists(path)
    model = os.stat(path if exists else original)
    draft = os.path.join(os.path.dirname(path), f".sandcell-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
            file.flush()
            if exists:
                for owner in (-1, model.st_uid):
                    with suppress(OSError):
                        os.chown(file.fileno(), owner, model.st_gid)
            with suppress(OSError):
                os.chmod(file.fileno(), stat.S_IMODE(model.st_mode) | (0 if exists else 0o200))
            os.fsync(file.fileno())
        yield draft
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _restore(path: str, content: bytes | None) -> None:
    if content is None:
        return os.unlink(path)
    with _draft(path, content, path) as draft:
        os.replace(draft, path)


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _locked(folders: set[str]) -> Iterator[None]:
    """Folders, because saving replaces a file and its lock with it. In order, against deadlock."""
    import fcntl

    deadline = time.monotonic() + _PATIENCE
    with ExitStack() as held:
        for folder in sorted(folders):
            try:
                descriptor = held.enter_context(_opened(folder))
                while not _try_lock(descriptor):
                    if time.monotonic() > deadline:
                        raise TimeoutError(0, "another process keeps it locked")
                    time.sleep(0.01)
            except FileNotFoundError:
                raise Stale(f"{folder} is gone") from None
            except OSError as error:
                why = f"cannot lock {folder}: {error.strerror}"
                raise UsageError(f"{why}; the proposal is still pending") from None
            # Closing would not do it, if the host has forked meanwhile.
            held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield


def _try_lock(descriptor: int) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
