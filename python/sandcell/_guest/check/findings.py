"""Collects mistakes, less those that the script shields, and words the refusal."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager

from .shapes import Pending

_MAX_SHOWN = 5
_MAX_LINE = 160
Errors = tuple[type[BaseException], ...]
_CATCH_ALLS = (Exception, BaseException)


class UnfitError(TypeError):
    """What a tool raises for an argument's value."""


class Mistake:
    def __init__(self, node: ast.AST, error: type[Exception] | None, text: str, slip: bool) -> None:
        self.line: int = getattr(node, "lineno", 1)
        self.node, self.error, self.text = node, error, text
        self.slip = slip
        """Nobody writes it on purpose, so only a handler that names its error excuses it."""
        self.callee = ""
        """If given, it is a mistake for as long as this name keeps its meaning."""
        self.excused = self.only_noted = False
        self.unless_awaited: list[Pending] = []


class Findings:
    def __init__(self) -> None:
        self.all: list[Mistake] = []
        self.caught: Errors = ()
        self.muted = False
        """In code that may never be meant to run here."""

    def add(
        self, node: ast.AST, error: type[Exception] | None, text: str, slip: bool = False
    ) -> Mistake:
        """`error` is what the mistake would raise, if anything."""
        mistake = Mistake(node, error, text, slip)
        if not self.muted:
            self.all.append(mistake)
            self.excuse([mistake], self.caught)
        return mistake

    def excuse(self, mistakes: list[Mistake], caught: Errors) -> None:
        for mistake in mistakes if caught else ():
            errors = tuple(it for it in caught if not (mistake.slip and it in _CATCH_ALLS))
            mistake.excused |= mistake.error is not None and issubclass(mistake.error, errors)

    @contextmanager
    def shielded(self, *, muted: bool = False, caught: Errors = ()) -> Iterator[None]:
        before = self.muted, self.caught
        self.muted, self.caught = self.muted or muted, self.caught + caught
        yield
        self.muted, self.caught = before

    def standing(self) -> list[Mistake]:
        return [
            it
            for it in self.all
            if not it.excused and not any(pending.awaited for pending in it.unless_awaited)
        ]


def note(mistakes: list[Mistake]) -> str:
    lines = dict.fromkeys(f"Line {it.line}: {it.text}\n" for it in mistakes)
    return "".join(list(lines)[:_MAX_SHOWN])


def word(mistakes: list[Mistake], source: str) -> str:
    # One misspelling may be on many lines, and the first is enough to mend them all.
    first: dict[str, int] = {}
    for mistake in sorted(mistakes, key=lambda it: it.line):
        first.setdefault(mistake.text, mistake.line)
    lines, count, last = re.split(r"\r\n|\r|\n", source), len(first), 0
    text = [f"The type check found {count} mistake{'s' * (count > 1)}."]
    for advice, number in list(first.items())[:_MAX_SHOWN]:
        line = lines[number - 1].strip()
        if number != last:
            text.append(f"Line {number}: {line[:_MAX_LINE]}{'...' * (len(line) > _MAX_LINE)}")
        text.append(f"  {advice}")
        last = number
    if count > _MAX_SHOWN:
        text.append(f"The first {_MAX_SHOWN} are shown.")
    return "\n".join(text)
