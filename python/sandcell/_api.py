"""The public names that every host loads."""

# ruff: noqa: F401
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
from sandcell._task import Task
from sandcell._values import Opaque
from sandcell._verify import PendingCall

EXPORTS = {name: it for name, it in globals().items() if not name.startswith("_")}
for _it in EXPORTS.values():
    _it.__module__ = "sandcell"
