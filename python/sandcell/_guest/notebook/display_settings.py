"""What the host has said of how it will receive the displays of this run."""

from __future__ import annotations

import time

from .._native import DEFAULT_MAX_CHARS

# File times come from this clock, which lags the exact one.
_CLOCK_REALTIME_COARSE = 5

max_chars = DEFAULT_MAX_CHARS
"""The most characters of the run's text."""
is_verified = False
"""Whether the application checks the run's files before it accepts them."""
began = 0.0
"""No file that the run writes is older."""


def begin_run(characters: int | None, verified: bool) -> None:
    global max_chars, is_verified, began
    max_chars, is_verified = characters or DEFAULT_MAX_CHARS, verified
    began = time.clock_gettime(_CLOCK_REALTIME_COARSE)
