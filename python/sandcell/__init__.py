"""Give an AI agent a computer: real CPython in a cell that the Linux kernel confines."""

from typing import TYPE_CHECKING

from sandcell._errors import (
    CellLost,
    Error,
    IsolationError,
    LimitExceeded,
    PolicyError,
    Rejected,
    RunError,
    ScriptError,
    StoreError,
    TemplateError,
    UsageError,
)
from sandcell._files import File, Image
from sandcell._native import VERSION as _VERSION
from sandcell._policy import Budget, Limits, Policy, Rule, Secret
from sandcell._pool import Pool, run
from sandcell._proposals import Proposal, proposal_id
from sandcell._result import Call, Result
from sandcell._session import Session
from sandcell._values import Opaque
from sandcell._verify import PendingCall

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
    "PendingCall",
    "Policy",
    "PolicyError",
    "Pool",
    "Proposal",
    "Rejected",
    "Result",
    "Rule",
    "RunError",
    "ScriptError",
    "Secret",
    "Session",
    "Store",
    "StoreError",
    "TemplateError",
    "UsageError",
    "proposal_id",
    "run",
]

if TYPE_CHECKING:
    from sandcell._async import AsyncPool, AsyncSession
    from sandcell._store import Store
else:

    def __getattr__(name: str) -> object:
        # These take longer to import than all the rest, and many hosts have no use for them.
        if name in ("AsyncPool", "AsyncSession"):
            from sandcell import _async

            return getattr(_async, name)
        if name == "Store":
            from sandcell._store import Store

            return Store
        raise AttributeError(f"module 'sandcell' has no attribute {name!r}")


for _name in set(__all__) & set(globals()):
    globals()[_name].__module__ = __name__
