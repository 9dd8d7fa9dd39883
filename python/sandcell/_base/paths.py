"""Paths on the host."""

import os
from typing import TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]


def data_folder() -> str:
    """Where the user's store and logins are kept. It is not absolute if there is no home folder."""
    folder = os.environ.get("XDG_DATA_HOME", "")
    if not os.path.isabs(folder):
        folder = os.path.expanduser("~/.local/share")
    return os.path.join(folder, "sandcell")
