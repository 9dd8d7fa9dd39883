"""What a run leaves for the next, which the framework's own executor would simply still have."""

import threading

from sandcell._agents.codetool import CodeTool
from sandcell._base.errors import Error
from sandcell._base.policy import Policy
from sandcell._core.snapshot import Snapshot


class KeptVariables:
    """An agent may never run again, so it keeps a snapshot and frees its cell. It keeps the cell
    too only if a snapshot would lose something, such as a connection or a generator."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._open: tuple[CodeTool, Policy] | None = None

    def keep(self, code_tool: CodeTool, policy: Policy) -> None:
        try:
            snapshot = code_tool.snapshot()
        except Error:
            snapshot = None
        if snapshot is None or snapshot.skipped:
            self._replace(snapshot, (code_tool, policy))
        else:
            self._replace(snapshot, None)
            code_tool.close()

    def take(self, policy: Policy) -> CodeTool | Snapshot | None:
        """The open code tool if it has this policy, which cannot be changed, or else a snapshot."""
        with self._lock:
            if self._open is None or self._open[1] != policy:
                return self._snapshot
            (code_tool, _), self._open = self._open, None
        return code_tool

    def clear(self) -> None:
        self._replace(None, None)

    def _replace(self, snapshot: Snapshot | None, opened: tuple[CodeTool, Policy] | None) -> None:
        with self._lock:
            before, self._snapshot, self._open = self._open, snapshot, opened
        if before is not None:
            before[0].close()
