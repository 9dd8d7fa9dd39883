"""Attributes that are worked out when they are first read."""

import functools
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    def _without_lock(function: Callable[..., object]) -> object:
        """Python 3.11 has all instances share one lock. A worker that held it would stall the
        event loop, and a fork would inherit it held. Later versions have no lock either."""
        attribute = functools.cached_property(function)
        attribute.lock = nullcontext()
        return attribute

    cached_property = _without_lock
