"""The stored format.

The parts come in this order:

1. for each variable, its pickle if that is large, and then its large buffers;
2. bundles, each a pickled list of `Record`s as plain tuples, in the order of loading;
3. the index, which is a line with the version, and then an `Index` as a plain tuple.

No part holds the number or the place of another, so a part changes only with its own variables.
"""

from __future__ import annotations

import binascii
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

VERSION = 1
PROTOCOL = 5
# A pickle or a buffer of this many bytes gets a part of its own.
LARGE = 32 * 1024
# The last run's value is stored as a variable that no script can name.
LAST_VALUE = "<last value>"

# A variable's name, why it was left out, and the line that made it.
Skipped = tuple[str, str, str]

_HEADING = b"sandcell variables "
# The usual size of a bundle. Each save stores anew the bundles in which anything has changed.
_BUNDLE = 4 * 1024


class Record(NamedTuple):
    name: str
    line: str
    # None if it has a part of its own.
    pickled: bytes | None
    buffers: int
    # An earlier variable that is the very same object.
    same_as: str | None
    # For each object that it borrows: the variable that has it, and its number there.
    lenders: list[str]
    numbers: list[int]
    # A second pickle, which goes on from the first, of what others may borrow, by number.
    lent: bytes

    def size(self) -> int:
        """At least as many bytes as it takes in its bundle and in the index."""
        texts = (self.name, self.name, self.line, self.same_as or "", *set(self.lenders))
        size = len("".join(texts).encode(errors="surrogatepass")) + 6 * len(texts)
        return 64 + size + len(self.pickled or b"") + 11 * len(self.numbers) + len(self.lent)


class Index(NamedTuple):
    bundles: int
    # The variables in the order in which the session had them.
    names: list[str]
    runs: int
    submodules: list[str]
    # What scripts have added to `sys.path`.
    paths: list[str]
    # The folders of the session's cells, if scripts could see them.
    folders: Sequence[str] = ()
    # The working folder, by its portable name.
    folder: str = ""


def bundle(records: Iterable[Record]) -> Iterator[bytes]:
    waiting = []
    for record in records:
        waiting.append(tuple(record))
        # A record decides alone whether it ends a bundle, so a change moves no other boundary.
        if binascii.crc32(record.name.encode(errors="replace")) % _BUNDLE < record.size():
            yield pickle.dumps(waiting, PROTOCOL)
            waiting = []
    if waiting:
        yield pickle.dumps(waiting, PROTOCOL)


def write_index(index: Index) -> bytes:
    return b"%s%d\n%s" % (_HEADING, VERSION, pickle.dumps(tuple(index), PROTOCOL))


def read(parts: list[bytearray]) -> tuple[Index, list[Record]]:
    heading, _, rest = (parts[-1] if parts else b"").partition(b"\n")
    version = heading.removeprefix(_HEADING)
    if not (heading.startswith(_HEADING) and version.isdigit()):
        raise ValueError("the saved variables are damaged: their index is missing")
    if int(version) > VERSION:
        raise ValueError(
            f"the variables were saved by a newer release of sandcell, in format {int(version)}, "
            f"and this one reads up to format {VERSION}; upgrade sandcell"
        )
    try:
        index = Index(*pickle.loads(rest))
        bundles = parts[-1 - index.bundles : -1]
        records = [Record(*fields) for part in bundles for fields in pickle.loads(part)]
    except Exception as error:
        raise ValueError(f"the saved variables are damaged: {error}") from None
    if sum((it.pickled is None) + it.buffers for it in records) + index.bundles + 1 != len(parts):
        raise ValueError("the saved variables are damaged: a part is missing")
    return index, records
