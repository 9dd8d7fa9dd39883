"""Monty's exceptions, made from a run's error."""

import builtins
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Literal, TypeAlias

from sandcell._base.errors import Error
from sandcell._core.result import ScriptError

# For each run of a cell that was a feed: Monty's name for it, and its source.
Sources: TypeAlias = Mapping[int, tuple[str, str]]

_FRAME = re.compile(
    r'^  File "<run (?P<run>\d{1,9})>", line (?P<line>\d{1,9})(?:, in (?P<function>.*))?\n'
    r"(?:    .*\n(?:    (?P<before> *)(?P<marks>[~^]+)\n)?(?:    .*\n)*)?",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Frame:
    """A frame of a script's traceback. Lines and columns count from 1.

    Attributes:
        filename: The script's name.
        line: The line on which it starts.
        column: The column at which it starts.
        end_line: The line on which it ends.
        end_column: The column at which it ends.
        function_name: The function that was running.
        source_line: The line's text.
    """

    filename: str
    line: int
    column: int
    end_line: int
    end_column: int
    function_name: str | None
    source_line: str | None

    def dict(self) -> dict[str, int | str | None]:
        """Its fields, as a dict."""
        return asdict(self)


class MontyError(Error):
    """The base of Monty's exceptions."""

    def exception(self) -> BaseException:
        """The inner exception."""
        return RuntimeError(str(self))


class _Raised(MontyError):
    def __init__(
        self, name: str, message: str, text: str = "", frames: Sequence[Frame] = ()
    ) -> None:
        super().__init__(name, message, text, frames)
        self._name, self._message, self._text, self._frames = name, message, text, frames

    def exception(self) -> BaseException:
        """The script's exception, as a built-in class of its name or else as `Exception`."""
        if self._name == "JSONDecodeError":
            error = json.JSONDecodeError("", "", 0)
            error.args = (self._message,)
            return error
        kind = vars(builtins).get(self._name)
        known = isinstance(kind, type) and issubclass(kind, BaseException)
        return nearest_builtin(kind if kind and known else Exception, self._message)

    def traceback(self) -> list[Frame]:
        """The frames of the session's own code, outermost first."""
        return list(self._frames)

    def display(self, format: Literal["traceback", "type-msg", "msg"] = "traceback") -> str:
        """The error as text, by default with its traceback."""
        summary = f"{self._name}: {self._message}" if self._message else self._name
        forms = {"traceback": self._text or summary, "type-msg": summary, "msg": self._message}
        if format not in forms:
            raise ValueError(f"format must be 'traceback', 'type-msg' or 'msg', not {format!r}")
        return forms[format]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"


class MontyRuntimeError(_Raised):
    """The script raised an exception, or went past a limit."""

    def __str__(self) -> str:
        return self.display("type-msg")


class MontySyntaxError(_Raised):
    """The script has a syntax error."""

    def __str__(self) -> str:
        return self.display("msg")


class MontyTypingError(MontyError):
    """The type check found a mistake, and none of the feed ran."""

    def exception(self) -> BaseException:
        return TypeError(str(self))

    def display(self) -> str:
        """The mistakes, as text."""
        return str(self)


class MontyConfigurationError(MontyError):
    """The pool's options contradict each other."""


class MontyConversionError(MontyError):
    """A value of the host's cannot reach the script."""

    def exception(self) -> BaseException:
        return TypeError(str(self))


class MontyCrashedError(MontyError):
    """The cell died, or passed `request_timeout`. The session is over."""

    timed_out = False
    """Whether it passed `request_timeout`."""
    exit_status: int | None = None
    """Always `None`. The message has the status."""


def nearest_builtin(kind: type[BaseException], message: str) -> BaseException:
    for base in kind.__mro__:
        # Some, such as UnicodeDecodeError, cannot be made from a message alone.
        with suppress(TypeError):
            if base.__module__ == "builtins" and issubclass(base, BaseException):
                return base(message)
    return Exception(message)


def translate(error: ScriptError, sources: Sources) -> MontyError:
    name, text = error.type_name, error.traceback
    message = str(error).removeprefix(name).removeprefix(": ")
    # The message may quote a traceback, and earlier blocks belong to the exception's causes.
    stack = text.rpartition(f": {message}")[0] or text
    stack = stack.rpartition("Traceback (most recent call last):\n")[2]
    frames = [
        _frame(it, *sources[int(it["run"])])
        for it in _FRAME.finditer(stack)
        if _is_feed(it, sources)
    ]

    def rename(match: re.Match[str]) -> str:
        if not _is_feed(match, sources):
            return ""
        return match[0].replace(f"<run {match['run']}>", sources[int(match["run"])][0], 1)

    text = _FRAME.sub(rename, text).rstrip("\n")
    if name in ("SyntaxError", "IndentationError", "TabError"):
        return MontySyntaxError(name, message.partition(" (<run ")[0], text, frames)
    if name == "KeyError" and (quoted := re.fullmatch(r"'([^'\\]*)'", message)):
        message = quoted[1]
    return MontyRuntimeError(name, message, text, frames)


def _is_feed(match: re.Match[str], sources: Sources) -> bool:
    return int(match["run"]) in sources


def _frame(match: re.Match[str], filename: str, source: str) -> Frame:
    number, lines = int(match["line"]), re.split(r"\r\n|\r|\n", source)
    line = lines[number - 1] if 0 < number <= len(lines) else ""
    # Python prints a line without its indentation, and with no markers if the whole line failed.
    start, end = len(line) - len(line.lstrip()), len(line.rstrip())
    if match["marks"]:
        start += len(match["before"])
        end = start + len(match["marks"])
    return Frame(filename, number, start + 1, number, end + 1, match["function"], line or None)
