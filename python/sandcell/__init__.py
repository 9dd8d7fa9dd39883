"""Give an AI agent a computer: real CPython in a cell that the Linux kernel confines."""

from typing import TYPE_CHECKING

from sandcell._errors import (
    CellLost,
    Error,
    IsolationError,
    LimitExceeded,
    PolicyError,
    RunError,
    ScriptError,
    TemplateError,
    UsageError,
)
from sandcell._files import File, Image
from sandcell._native import VERSION as _VERSION
from sandcell._policy import Budget, Limits, Policy, Rule, Secret
from sandcell._pool import Pool, run
from sandcell._result import Call, Result
from sandcell._session import Session
from sandcell._values import Opaque

__version__ = _VERSION

__all__ = [
    "AsyncPool",
    "AsyncSession",
    "Budget",
    "Call",
    "CellLost",
    "Error",
    "File",
    "Image",
    "IsolationError",
    "LimitExceeded",
    "Limits",
    "Opaque",
    "Policy",
    "PolicyError",
    "Pool",
    "Result",
    "Rule",
    "RunError",
    "ScriptError",
    "Secret",
    "Session",
    "TemplateError",
    "UsageError",
    "run",
]

if TYPE_CHECKING:
    from sandcell._async import AsyncPool, AsyncSession
else:

    def __getattr__(name: str) -> object:
        # Importing asyncio takes longer than all the rest, and a blocking host has no use for it.
        if name in ("AsyncPool", "AsyncSession"):
            from sandcell import _async

            return getattr(_async, name)
        raise AttributeError(f"module 'sandcell' has no attribute {name!r}")


for _name in set(__all__) & set(globals()):
    globals()[_name].__module__ = __name__
