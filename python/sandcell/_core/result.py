"""A run and all that it did, and the exceptions that carry a failed one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from sandcell import _native
from sandcell._base.caching import cached_property
from sandcell._base.errors import Error
from sandcell._base.text import show
from sandcell._core.files import File, Image
from sandcell._core.questions import PendingCall, pending_calls
from sandcell._core.summary import fit
from sandcell._records.proposals import Proposal
from sandcell._tools.tool import Tool, unpack_arguments
from sandcell._values import Opaque

MAX_CHARS = 8_000
# The parameters of the tools that the engine serves itself.
_OWN_PARAMETERS = dict(_native.DocumentSet.TOOLS)


class Call:
    """A tool call, or an HTTP request."""

    def __init__(self, outcome: _native.Outcome, index: int, tools: dict[str, Tool]) -> None:
        tool, is_request, start, duration, how, error = outcome.call(index)
        self.tool: str = tool
        """The host's name for the tool; `"fetch"` for a request."""
        self.start: float = start
        """Seconds from the start of the run."""
        self.duration: float = duration
        """Seconds until it was answered, or the run ended."""
        self.outcome: str = how
        """`ok`, `error`, `cancelled` or `unknown`. If its tool has not run, it is `staged`,
        `waiting`, `refused` or `skipped`."""
        self.error: str | None = error
        """The exception that the script got, as `Name: message`."""
        self._source = outcome, index, None if is_request else tools.get(tool)

    @cached_property
    def arguments(self) -> dict[str, Any] | None:
        """What the script passed, by parameter name. `None` for the calls that came after a run's
        arguments had added up to `Limits.value`, and for arguments that cannot be read."""
        outcome, index, tool = self._source
        try:
            args, kwargs = unpack_arguments(outcome.arguments(index))
        except (TypeError, ValueError):
            return None
        if tool is not None:
            return tool.parameters.name(args, kwargs)
        return dict(zip(_OWN_PARAMETERS.get(self.tool, ()), args, strict=False)) | kwargs

    def __repr__(self) -> str:
        return f"<Call {self.tool!r}: {self.outcome}>"


class Result:
    """What one script did."""

    _max_chars = MAX_CHARS

    def __init__(self, outcome: _native.Outcome, tools: Sequence[Tool], awaited: bool) -> None:
        self._outcome, self._tools, self._awaited = outcome, tools, awaited
        try:
            value = outcome.value()
        except (TypeError, ValueError) as error:
            value = Opaque("object", f"<a value that cannot be read: {error}>")
        self.value: Any = value
        """The last expression's value; `None` if there is none, or the run failed."""
        failure = outcome.failure()
        self.error: RunError | None = _error(self, *failure) if failure else None
        """Why the run failed, if it did."""

    @property
    def stdout(self) -> str:
        """What it printed. Past `Limits.output`, a count stands in for the middle."""
        return self._outcome.stdout()

    @property
    def stderr(self) -> str:
        return self._outcome.stderr()

    @property
    def state(self) -> Literal["kept", "rolled_back", "lost"]:
        """What has become of the session's variables."""
        return self._outcome.state()

    @property
    def duration(self) -> float:
        """How many seconds it took."""
        return self._outcome.duration()

    @cached_property
    def text(self) -> str:
        """An account of the run for a model, of at most 8,000 characters or a code tool's
        `max_chars`. A value that does not fit is summarised."""
        outcome, most = self._outcome, self._max_chars
        if self.value is None:
            return outcome.text(None, most)
        return outcome.text(fit(self.value, outcome.room_for_value(most), outcome.keep_value), most)

    @cached_property
    def files(self) -> dict[str, File]:
        """What this run wrote, by its path in `out/`. Empty if the run failed."""
        return {name: File(name, file) for name, file in self._outcome.files()}

    @cached_property
    def earlier_files(self) -> dict[str, File]:
        """For `verify`, the other files in `out/`, which earlier runs wrote. Otherwise empty."""
        return {name: File(name, file) for name, file in self._outcome.earlier_files()}

    @cached_property
    def images(self) -> list[Image]:
        """The figures that it showed or left open."""
        return [Image(data) for data in self._outcome.images()]

    @cached_property
    def calls(self) -> list[Call]:
        """Its tool calls and HTTP requests, in the order in which it made them."""
        tools = {tool.name: tool for tool in self._tools}
        return [Call(self._outcome, index, tools) for index in range(self._outcome.call_count())]

    @cached_property
    def proposals(self) -> list[Proposal]:
        """The calls that it staged for a person to approve. Empty if the run failed."""
        return [Proposal(it, self._tools, self._awaited) for it in self._outcome.proposals()]

    @cached_property
    def questions(self) -> list[PendingCall]:
        """The calls that it waits for, if it has paused."""
        return pending_calls(self._outcome.questions())

    @property
    def reply(self) -> str | None:
        """The reply that was drafted with the script, if the run was accepted."""
        return self._outcome.reply()

    @property
    def id(self) -> str | None:
        """The run's id in the pool's store, if it has one."""
        return self._outcome.id()

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write `files` beneath `folder`, each atomically, and return their paths."""
        paths = [Path(os.path.expanduser(folder), name) for name in self.files]
        for path, file in zip(paths, self.files.values(), strict=True):
            file.save(path)
        return paths

    def __repr__(self) -> str:
        if self.error:
            return f"<Result error={self.error!r}>"
        return f"<Result value={show(self.value)[:200]}>"


class RunError(Error):
    """A run failed."""

    result: Result
    """What happened up to then. A pickled error goes without it, as its files cannot travel."""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args, {k: v for k, v in vars(self).items() if k != "result"}


class ScriptError(RunError):
    """The script raised an exception, or has a syntax error."""

    type_name: str
    """The name of the exception's class."""
    traceback: str
    """As Python prints it, with the script's own lines."""


class LimitExceeded(RunError):
    """The run went past one of its `Limits`."""

    limit: str
    """The name of that field."""


class TypeCheckError(RunError):
    """The type check found a mistake in the script, so none of it ran."""


class Rejected(RunError):
    """The host's verification refused the outcome. The message has the check's own words."""


class Paused(RunError):
    """The run waits for a person. `result.questions` has the calls, and `resume` goes on."""


class CellLost(RunError):
    """The cell crashed, or its connection broke. `result.state` tells of the variables."""


def _error(result: Result, kind: str, message: str, traceback: str, name: str) -> RunError:
    error: RunError
    if kind == "script":
        error = ScriptError(message)
        error.type_name, error.traceback = name, traceback
        if traceback:
            error.add_note(f"\nIn the cell:\n{traceback.rstrip()}")
    elif kind == "limit":
        error = LimitExceeded(message)
        error.limit = name
    elif kind == "check":
        error = TypeCheckError(message)
    elif kind == "rejected":
        error = Rejected(message)
    elif kind == "paused":
        error = Paused(message)
    elif kind == "not_resumable":
        error = RunError(message)
    else:
        error = CellLost(message)
    error.result = result
    return error
