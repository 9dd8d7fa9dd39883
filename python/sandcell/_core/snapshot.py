"""A session's variables and files at one moment, and the files that a host gives to a session."""

import os
from typing import Self, TypeAlias

from sandcell import _native
from sandcell._base.errors import UsageError
from sandcell._base.text import brief, storable

Bytes: TypeAlias = bytes | bytearray | memoryview
Upload: TypeAlias = Bytes | str | os.PathLike[str]


class Snapshot:
    """A session's variables, `out/`, uploads and spending. `Session.snapshot` makes one.

    `bytes(snapshot)` is its stored form, which `Snapshot(data)` checks and `restore=` also takes.

    Its checksums catch accidents and not forgery, so do not let a user supply the bytes if ceilings
    matter. A conversation's saves are snapshots too, so what follows holds for them.

    ## What is saved

    Values, imports, functions, classes and their instances come back. Two names for one object stay
    so, and a function sees the current globals. Arrays and frames go in bulk. Code is kept as
    source, and no script's statements run again when it is loaded. So what a script did to its
    process does not come back: environment variables, logging, the contents of an `lru_cache`, or a
    module that it wrote outside `out/`. The working folder, seeded random generators, the options
    of numpy, pandas and matplotlib, and the last figure do. Locks, tasks and the parts of a
    document are left out by name, like connections. A function that calls a tool which the new
    session lacks raises `NameError`.

    A view of a numpy array stays a view, but a masked array, a matrix, a view of `StringDType` and
    most arrays on a library's own memory become copies. A library's object comes back as its own
    `pickle` has it: a tag of BeautifulSoup's is then a copy, and no longer a part of its document.
    Numbers and short texts keep their value but not their identity, so `x is np.nan` is false, and
    a variable that was `vars(thing)` is a copy.

    Loading changes no file in `out/`, even if an object's own code writes there. Files come back
    without their modes, and links do not. In `landlock` mode each cell has another folder. An
    absolute path into one of the last 50 still works in Python's file functions. Native code may
    need a relative path, and so does a session that is restored in the other mode.

    Only a confined cell saves or loads variables, under the session's limits and with tools and
    requests refused. The host hashes and stores the bytes, and never interprets them.

    ## When something goes wrong

    - A variable that cannot be saved or loaded is left out, and the next result names it with the
      line that made it. So is one that crashes the cell that loads it.
    - A variable is also left out if it would take more than the cell's free memory to save or load.
      Arrays and pandas' frames need none, and other data needs about its own size.
    - If a variable crashes the cell that saves it, the cell is lost, unless it has a checkpoint.
    - After an upgrade of Python or a package, the files come back, as does every variable that
      still can.
    - If the data is damaged, cut off or from a newer sandcell, opening the session raises an error
      that says which, and the save is left as it is. The same holds if loading would pass
      `Limits.memory`, `disk` or `seconds`. Importing a package that is not preloaded counts as
      time.
    """

    def __init__(self, data: Bytes) -> None:
        if not isinstance(data, Bytes):
            raise UsageError(f"a snapshot is read from bytes, not from {type(data).__name__}")
        self._native = _native.Snapshot(bytes(data))

    @classmethod
    def _of(cls, native: _native.Snapshot) -> Self:
        snapshot = cls.__new__(cls)
        snapshot._native = native
        return snapshot

    @property
    def skipped(self) -> dict[str, str]:
        """Each variable that could not be saved, with the reason and the line that made it."""
        return {
            name: f"{why}; made by `{line}`" if line else why
            for name, why, line in self._native.skipped()
        }

    def __bytes__(self) -> bytes:
        return self._native.to_bytes()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (bytes(self),)

    def __repr__(self) -> str:
        return f"<Snapshot skipped={brief(list(self.skipped))}>"


def add_file(engine: _native.Engine, name: str, content: Upload) -> None:
    if not isinstance(name, str) or storable(name) != name:
        raise UsageError(f"an upload's name must be text such as 'q3.xlsx', not {brief(name)}")
    if isinstance(content, Bytes):
        engine.add_bytes(name, bytes(content))
    elif isinstance(content, str | os.PathLike):
        path = os.path.expanduser(content)
        if isinstance(content, str) and not os.path.exists(path):
            raise UsageError(
                f"cannot upload {brief(content)}: a string is a path, and no file was found there; "
                "to upload the text itself, pass text.encode()"
            )
        engine.add_path(name, path)
    else:
        raise UsageError(f"an upload is bytes or the path of a file, not {type(content).__name__}")
