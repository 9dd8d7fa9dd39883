"""Give an AI agent a computer: real CPython in a cell that the Linux kernel confines."""

from sandcell._agents.codetool import AsyncCodeTool, CodeTool
from sandcell._base.errors import (
    ConversationBusy,
    Error,
    IsolationError,
    PolicyError,
    ServerError,
    StoreError,
    TemplateError,
    UsageError,
)
from sandcell._base.policy import Budget, Limits, Policy, Rule, Secret
from sandcell._core.async_pool import AsyncPool
from sandcell._core.async_session import AsyncSession
from sandcell._core.files import File, Image
from sandcell._core.pool import Pool, run
from sandcell._core.questions import LATER, PendingCall
from sandcell._core.result import (
    Call,
    CellLost,
    LimitExceeded,
    Paused,
    Rejected,
    Result,
    RunError,
    ScriptError,
    TypeCheckError,
)
from sandcell._core.session import Session
from sandcell._core.snapshot import Snapshot
from sandcell._native import VERSION as _VERSION
from sandcell._records.proposals import Proposal, proposal_id
from sandcell._records.store import Store
from sandcell._records.task import Task
from sandcell._tools.described import schema_tool
from sandcell._values import Opaque

__version__ = _VERSION

__all__ = [
    "LATER",
    "AsyncCodeTool",
    "AsyncPool",
    "AsyncSession",
    "Budget",
    "Call",
    "CellLost",
    "CodeTool",
    "ConversationBusy",
    "Error",
    "File",
    "Image",
    "IsolationError",
    "LimitExceeded",
    "Limits",
    "Opaque",
    "Paused",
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
    "ServerError",
    "Session",
    "Snapshot",
    "Store",
    "StoreError",
    "Task",
    "TemplateError",
    "TypeCheckError",
    "UsageError",
    "proposal_id",
    "run",
    "schema_tool",
]

# Pickles and tracebacks name a class by its module, so each of these claims the public one.
for _name in __all__:
    globals()[_name].__module__ = __name__
