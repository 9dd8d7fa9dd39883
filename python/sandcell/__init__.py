"""Give an AI agent a computer: real CPython in a cell that the Linux kernel confines."""

from sandcell._native import VERSION as _VERSION

__version__ = _VERSION

__all__ = [
    "AsyncCodeTool",
    "AsyncPool",
    "AsyncSession",
    "Budget",
    "Call",
    "CellLost",
    "CodeTool",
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
    "ServerError",
    "Session",
    "Store",
    "StoreError",
    "Task",
    "TemplateError",
    "TypeCheckError",
    "UsageError",
    "proposal_id",
    "run",
]

# Type checkers know the name, and `typing` takes a third as long to import as Python to start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from sandcell._async_pool import AsyncPool
    from sandcell._async_session import AsyncSession
    from sandcell._codetool import AsyncCodeTool, CodeTool
    from sandcell._errors import (
        CellLost,
        Error,
        IsolationError,
        LimitExceeded,
        PolicyError,
        Rejected,
        RunError,
        ScriptError,
        ServerError,
        StoreError,
        TemplateError,
        TypeCheckError,
        UsageError,
    )
    from sandcell._files import File, Image
    from sandcell._policy import Budget, Limits, Policy, Rule, Secret
    from sandcell._pool import Pool, run
    from sandcell._proposals import Proposal, proposal_id
    from sandcell._result import Call, Result
    from sandcell._session import Session
    from sandcell._store import Store
    from sandcell._task import Task
    from sandcell._values import Opaque
    from sandcell._verify import PendingCall
else:
    del TYPE_CHECKING
    # Each is imported at its first use, so that the command can start its pool before any.
    _HOMES = {
        "_async_pool": "AsyncPool",
        "_async_session": "AsyncSession",
        "_codetool": "AsyncCodeTool CodeTool",
        "_errors": "CellLost Error IsolationError LimitExceeded PolicyError Rejected "
        "RunError ScriptError ServerError StoreError TemplateError "
        "TypeCheckError UsageError",
        "_files": "File Image",
        "_policy": "Budget Limits Policy Rule Secret",
        "_pool": "Pool run",
        "_proposals": "Proposal proposal_id",
        "_result": "Call Result",
        "_session": "Session",
        "_store": "Store",
        "_task": "Task",
        "_values": "Opaque",
        "_verify": "PendingCall",
    }

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in (exported := names.split()):
                from importlib import import_module

                module = import_module(f"{__name__}.{home}")
                for each in exported:
                    globals()[each] = it = getattr(module, each)
                    it.__module__ = __name__
                return globals()[name]
        raise AttributeError(f"module 'sandcell' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
