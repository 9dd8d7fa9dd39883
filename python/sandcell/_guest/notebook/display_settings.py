"""What the host has said of how it will receive the displays of this run."""

from __future__ import annotations

import time

from .. import _native

# The host sends them in the place of a tool with this name, unless they are the defaults.
_NAME = "display.settings"
# File times come from this clock, which lags the exact one.
_CLOCK_REALTIME_COARSE = 5

max_chars = 8_000
"""The most characters of the run's text."""
is_verified = False
"""Whether the application checks the run's files before it accepts them."""
began = 0.0
"""No file that the run writes is older."""


def begin_run(signatures: list[_native._Signature]) -> None:
    global max_chars, is_verified, began
    max_chars, is_verified, began = 8_000, False, time.clock_gettime(_CLOCK_REALTIME_COARSE)
    if signatures and signatures[-1][0] == _NAME and signatures[-1][4]:
        characters, verified, *_ = signatures[-1][3].split()
        max_chars, is_verified = int(characters), verified == "1"
