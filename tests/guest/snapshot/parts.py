"""Calls the guest's `save` and `load` in a real cell, for tests of the parts themselves."""

from dataclasses import dataclass

_PREPARE = """
import contextvars, sys
runner = sys._getframe().f_back.f_back.f_back.f_locals["self"]
# Between runs, where saves and loads belong, the scripts' context is not in use.
runner._context = contextvars.copy_context()
"""
_SAVE = """
parts = [bytearray()]
class Writer:
    def write(self, buffer):
        parts[-1] += memoryview(buffer)
    def end_part(self):
        parts.append(bytearray())
        return len(parts) - 2
    def working_on(self, name):
        if name == stop_at:
            raise sys.modules["_sandcell._guest.exceptions"].Interrupted
runner._count -= 1
kept, skipped = sys.modules["_sandcell._guest.snapshot"].save(runner, Writer(), skip, limit)
result = [bytes(parts[it]) for it in kept], skipped, sum(map(len, parts))
"""
_LOAD = """
parts = [bytearray(it) for it in runner.variables.pop("_parts")]
result = sys.modules["_sandcell._guest.snapshot"].load(runner, parts, skip, len)
"""


@dataclass
class Saved:
    parts: list
    skipped: dict
    written: int


def _apart(session, code, inputs=None, **scope):
    """Runs the code with variables of its own."""
    script = f"(lambda scope: exec({_PREPARE + code!r}, scope) or scope['result'])({scope!r})"
    return session.run(script, inputs=inputs).value


def _by_name(skipped):
    return {name: (why, line) for name, why, line in skipped}


def save(session, skip=(), limit=1 << 30, stop_at=None):
    parts, skipped, written = _apart(session, _SAVE, skip=[*skip], limit=limit, stop_at=stop_at)
    return Saved(parts, _by_name(skipped), written)


def load(session, parts, skip=()):
    return _by_name(_apart(session, _LOAD, {"_parts": parts}, skip=[*skip]))
