"""Makes random bytes repeatable, and with them `uuid`, `secrets` and every new generator.

Bytes are derived from a secret seed, of which each attempt has a fresh one. So the tape holds only
which seed a place used, and how often.
"""

from __future__ import annotations

import _random
import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from . import patches, tape

_SEED_BYTES = 32

_seed = b""
_process = 0


def begin() -> None:
    global _seed, _process
    _seed, _process = os.urandom(_SEED_BYTES), os.getpid()
    patches.redirect(os.urandom, _random_bytes)
    if hasattr(os, "getrandom"):
        patches.redirect(os.getrandom, _random_bytes)
    patches.redirect(_random.Random(0).seed, _seeding)
    patches.when_imported("random", partial(_keep_state, "getstate", "setstate"))
    patches.when_imported("numpy.random", partial(_keep_state, "get_state", "set_state"))
    patches.when_imported("tempfile", lambda it: patches.replace(it, "_name_sequence", None))
    patches.when_imported("uuid", _adjust_uuid)


def _derive(size: int, frame: FrameType | None) -> bytes | None:
    # A child process seeds `random` afresh before it has heard that it is one.
    stream = tape.stream_at("random", frame) if os.getpid() == _process else None
    if stream is None:
        return None
    with tape.lock:
        if (seed := stream.recall()) is None:
            stream.record(seed := _seed)
        position = stream.position
    return hashlib.shake_256(seed + stream.name + position.to_bytes(8)).digest(size)


def _random_bytes(original: Any) -> Callable[..., bytes]:
    def draw(module: object, *given: Any, **named: Any) -> bytes:
        # This raises the usual errors for a wrong argument.
        real: bytes = original(module)(*given, **named)
        return _derive(len(real), sys._getframe().f_back) or real

    return draw


def _seeding(original: Any) -> Callable[..., None]:
    def seed(generator: object, value: object = None, /) -> None:
        if value is None and (derived := _derive(_SEED_BYTES, sys._getframe().f_back)):
            value = int.from_bytes(derived)
        original(generator)(value)

    return seed


def _keep_state(getter: str, setter: str, module: Any) -> None:
    """A script may have seeded the global generator, so it cannot simply be seeded again."""
    stream = tape.stream_named("state", module.__name__)
    if state := stream.recall():
        getattr(module, setter)(pickle.loads(state))
    else:
        stream.record(pickle.dumps(getattr(module, getter)()))


def _adjust_uuid(module: Any) -> None:
    """`uuid1` would ask a library in C, and it and its kin remember the last time that they saw."""
    for name in vars(module).copy():
        if name == "_generate_time_safe" or name.startswith("_last_timestamp"):
            patches.replace(module, name, None)
    stream = tape.stream_named("node")
    if (node := stream.recall()) is None:
        # This bit says that the number is not a network card's.
        stream.record(node := module._node or int.from_bytes(os.urandom(6)) | 1 << 40)
    module._node = node
