"""The stand-in for a value that cannot cross."""

from typing import final

from ._forms import exactly, fields, type_name

_MAX_NAME = 200
_MAX_REPR = 10_000


@final
class Opaque:
    """A value that could not cross the boundary, known only by its type's name and its `repr`.

    It equals only itself, since different objects can share a `repr`.
    """

    __module__ = "sandcell"
    __slots__ = ("_repr", "_type_name")

    def __init__(self, type_name: str, repr: str) -> None:
        self._type_name = type_name
        self._repr = repr

    @property
    def type_name(self) -> str:
        """The name of the value's class."""
        return self._type_name

    @property
    def repr(self) -> str:
        """The value's `repr`."""
        return self._repr

    def __repr__(self) -> str:
        return self._repr


def describe(obj: object) -> tuple[str, str]:
    name = _printable(type_name(obj), _MAX_NAME)
    try:
        text = repr(obj)
    except (Exception, SystemExit) as error:
        text = f"<{name} object, whose repr raised {type(error).__name__}>"
    return name, _printable(text, _MAX_REPR)


def lift_opaque(payload: object) -> Opaque:
    name, text = fields(payload, 2)
    return Opaque(exactly(str, name), exactly(str, text))


def _printable(text: str, limit: int) -> str:
    # `repr` may return a subclass of str, or lone surrogates.
    text = str.__str__(text)[: limit + 1].encode(errors="backslashreplace").decode()
    return text if len(text) <= limit else text[: limit - 3] + "..."
