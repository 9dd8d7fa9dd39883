"""Gives `None` the fixed hash that it has from Python 3.12.

Before that it is hashed by its address, which differs between interpreters. A set that holds it,
as a set of a column's values often does, would change its order in a replay or a snapshot.
"""

import gc
import sys

from . import _native


def install() -> None:
    """Call this before other imports. It does nothing if some table has already used the hash."""
    if sys.version_info < (3, 12) and not _is_in_a_key():
        _native.fix_hash_of_none()


def _is_in_a_key() -> bool:
    tracked = gc.get_objects()
    # The collector does not track a dict of plain values, but it does track what holds one.
    things = [*tracked, *gc.get_referents(*tracked)]
    tables = {id(it): it for it in things if isinstance(it, (dict, set, frozenset))}
    keys = [key for table in tables.values() for key in table if type(key) is not str]
    for key in keys:
        if key is None:
            return True
        if isinstance(key, tuple):
            keys += key
    return False
