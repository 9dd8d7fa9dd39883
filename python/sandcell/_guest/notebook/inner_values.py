"""Tells the model what a last expression gave inside a block, where it is not the value."""

from __future__ import annotations

import io
import re
import reprlib
from contextlib import redirect_stdout, suppress
from itertools import islice
from typing import Any

from ..._values import image_label
from .. import notices
from . import display_files, display_settings
from .displays import Showing

_MAX_ITEMS = 50
_MAX_PARTS = 1_000


def tell_of_inner_value(value: object, keyword: str) -> None:
    if value is None:
        return
    # The script did not ask for this, so nothing in it may fail the script.
    with suppress(Exception):
        brief = _Brief()
        with display_files.unasked(), redirect_stdout(io.StringIO()) as text:
            outline = brief.repr(value)
        # A bare address says nothing, and the pieces of a plot are seen in its figure.
        is_address = re.fullmatch(r"\[?<.* at 0x\w+>\]?", outline)
        if is_address or value is brief.shown or type(value).__module__.startswith("matplotlib"):
            outline = ""
        if said := f"{text.getvalue()}{outline}".rstrip():
            where = f"The last expression is inside `{keyword}`, so it is not the value."
            notices.tell(f"{where} It gave:\n{said}")


class _Brief(reprlib.Repr):
    """Spells only the beginning of a large value, and shows the displays that it meets there."""

    def __init__(self) -> None:
        super().__init__()
        self.maxdeque = self.maxlist = self.maxset = self.maxtuple = _MAX_ITEMS
        self.maxlong = self.maxother = self.maxstring = display_settings.max_chars
        self._showing, self._parts_left = Showing(again=False), _MAX_PARTS
        self.shown: object = None

    def repr1(self, x: Any, level: int) -> str:
        self._parts_left -= 1
        if self._parts_left < 0:
            return "..."
        if not self._showing.show(x):
            return super().repr1(x, level)
        self.shown = x
        return image_label(x) or f"<{type(x).__name__}>"

    def repr_dict(self, x: dict[Any, Any], level: int) -> str:
        """`reprlib` sorts the keys, which would spoil a ranking."""
        first = islice(x.items(), _MAX_ITEMS if level > 0 else 0)
        parts = [f"{self.repr1(key, level - 1)}: {self.repr1(it, level - 1)}" for key, it in first]
        return f"{{{', '.join(parts + ['...'] * (len(parts) < len(x)))}}}"
