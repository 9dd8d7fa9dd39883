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

MAX_CHARS = _native.DEFAULT_MAX_CHARS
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
        """What became of the call.

        It is `ok` if the tool returned, and `error` if it raised. If the tool was still running, it
        is `cancelled` when the script cancelled the call, and `unknown` when the run ended.

        If the tool has not run, it is `staged` for a proposal, `waiting` for a paused run's
        question, `refused` if its rule or arguments stopped it, and `skipped` if it had no turn.
        """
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
        """What it printed to stderr, and sandcell's notices to the model."""
        return self._outcome.stderr()

    @property
    def state(self) -> Literal["kept", "rolled_back", "lost"]:
        """What has become of the session's variables: `"kept"`, `"rolled_back"` or `"lost"`."""
        return self._outcome.state()

    @property
    def duration(self) -> float:
        """How many seconds it took."""
        return self._outcome.duration()

    @cached_property
    def text(self) -> str:
        """An account of the run for a model, of at most 8,000 characters or a code tool's
        `max_chars`.

        It has the output, the value or the error, and the files written. After a failure it also
        says what became of the variables, and which tools had already run. Short parts stay whole,
        and long output keeps its head and tail. A value that does not fit becomes its shape, its
        keys or columns, and a few samples.

        The variable `_last` keeps such a value until another is too large to show. In a bare
        session it is set only if you read this text before the next run.

        `result.text` has no colours, a label in place of an image's printed bytes, and only the
        last state of a progress bar. Its tracebacks leave out the frames of libraries, and a
        missing column's names the nearest. `result.stdout`, `result.stderr` and `error.traceback`
        keep everything.
        """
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
        """Write `files` beneath `folder`, each atomically, and return their paths.

        On Windows, a character that a name cannot have becomes its counterpart from U+F000, as
        under WSL.
        """
        paths = [Path(os.path.expanduser(folder), name) for name in self.files]
        for path, file in zip(paths, self.files.values(), strict=True):
            file.save(path)
        return paths

    def __repr__(self) -> str:
        if self.error:
            return f"<Result error={self.error!r}>"
        return f"<Result value={show(self.value)[:200]}>"


class RunError(Error):
    """A run failed.

    It is a `ScriptError`, `TypeCheckError`, `LimitExceeded`, `Rejected`, `CellLost` or `Paused`,
    unless the run could not be paused or resumed. The session goes on.
    """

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
    """The type check found a mistake in the script, so none of it ran.

    ## What it refuses

    - A name or tool that does not exist, such as `tikets("a")`, or `asyncio.gather(...)` with no
      import.
    - A package that is not installed, such as `import requests`.
    - A missing, surplus, repeated or misspelt argument, such as `tickets()`.
    - An argument that cannot fit, such as `"seven"` for an `int`, a wrong `Literal`, or a dict
      without a required key, or with a misspelt one.
    - A missing `await`, such as a coroutine that is dropped, indexed, iterated, printed, compared,
      passed to a tool or left as the value.
    - An `await` too many, on a blocking tool, or on a result.
    - A key that a dict does not have, such as `row["state"]`, `row.status`, or `row.get("staus")`
      where the tool's schema has `status`.
    - A misuse of a Word document's methods or attributes, such as `contract.find_first("a")`.

    It follows values through assignments, loops, comprehensions, common builtins, `asyncio`, and
    the script's own lists, dicts and functions. For inputs and the variables of earlier runs it
    reads the real values, up to 200,000 of them.

    Keys come from a tool's return annotation or output schema, so `list[Ticket]` is checked and
    `list[dict]` is not, until its rows are in a variable of an earlier run. If a schema allows
    further keys, only a slip of one letter, or of case or underscores, is refused. The same slip is
    refused in a dict argument, where the host would ignore the key.

    ## What it lets through

    A line is refused only if it would be wrong for every value that can reach it. So these pass:

    - an argument that the host converts, such as `"7"` for an `int`, and a value that only may be
      `None`;
    - a key that the script adds or tests for, and any key of a dict that unknown code has been
      given;
    - an error that a `try` or `suppress` catches. A catch-all such as `except Exception` does not
      cover a wrong tool or parameter name, a missing argument or `await`, or a result's key one
      letter off;
    - a coroutine that is awaited later. One that is only kept in a variable gets a line in
      `stderr`;
    - dead code, and code under a test of a type, version or platform;
    - methods, decorated functions, and functions that the script does not call;
    - names and keys in a script that uses `exec`, `eval` or `globals()`. Its calls of tools are
      still checked, unless it also has the tool's name in a string, a keyword or an assigned
      attribute;
    - all of a script that gives `exec` anything but a literal, or imports `*` from a module not yet
      loaded.

    The check does not know whether an ordinary condition will hold: a wrong line under `if` is
    refused even if this run would have skipped it. It does not check the use of libraries such as
    pandas.

    ## Its limits

    The check imports no package and calls no method of the script's objects. It runs in the cell,
    so it enforces nothing: the host validates every call's arguments all the same.

    If it fails, takes more than a second of CPU time, or the script is longer than 500,000
    characters, the script runs and the result's text says that it was not checked.
    """


class Rejected(RunError):
    """The host's verification refused the outcome. The message has the check's own words."""


class Paused(RunError):
    """The run waits for a person. `result.questions` has the calls, and `resume` goes on.

    It is a `RunError`. The run has no cell while it waits. To resume it, a fresh cell gets the
    variables from before the run, and the script is replayed with the results that it got the first
    time.

    The script's other calls settle first, and the calls that it gathers are asked together. A
    script that keeps making calls meanwhile is paused between two of them, after 10 seconds or half
    of the time that it has left. No file, proposal or reply is released until the run ends. A no
    raises `PermissionError` at the call. The script may pause again, and does so at any further
    `ask` if the session has no approver.

    The result of `resume` is that of the whole run, with all of its output and calls, and the
    record shows one run with its wait. `on_output` gets only what it was not given before. A run
    that was started with `verify=` must be resumed with it, and tools that were given to `run` must
    now be given to the session.

    Until every question has an answer, `resume` only records those that it is given, and returns
    the pause again. A no is final, and replaces a yes until the run has been resumed.
    `session.questions` lists the questions that had no answer when the session last looked, or all
    of them once each has one, so it is empty only if there is nothing to resume.

    A pause expires after 30 days. A new script in the conversation cancels it, and the model is
    told.

    ## What a replay guarantees

    - No tool or request runs twice. Results and errors are handed back in their first order, and no
      new call runs until all of them have been.
    - An approval covers exactly the arguments that the person saw, including an id or a time that a
      validator filled in. The rules and ceilings are those of the session that resumes, also for
      the calls that the script had staged. Staged and waiting calls take no share of a budget
      during the pause.
    - The replayed part of the script finds in its mounts what it found the first time, whichever
      library reads them. Files that have come since are hidden from it.
    - The environment, the working folder and the settings that a save keeps are as earlier scripts
      left them. Their other changes to a library, such as a replaced function, are gone, as after
      any restore.
    - Clocks, `random`, numpy's generators, `uuid`, `os.urandom` and the order of sets are as they
      were. That does not reach the clocks and randomness inside SQLite, DuckDB and polars,
      `np.array("now")`, the order in which plain threads run, or a set of objects that are hashed
      by their address. A script whose calls depend on those diverges, and fails.
    - Of two processes that resume at once, one runs. The other waits for the conversation, and then
      finds nothing to resume.
    - If the process dies while it resumes, a later `resume` goes on from the last call that had
      ended.

    ## When a run is lost

    A lost run fails with a `RunError` that says why, and which calls had already run. Each pause is
    rehearsed at once, by a replay that runs no tool, so that these are found at the pause:

    - The script makes other calls when it is replayed.
    - Its inputs and results are past 64 MiB together.
    - It uses something from an earlier script that cannot be saved: a variable such as a
      connection, a tool's results in a `functools` cache, or a file outside `out/`.
    - A mounted file or a document changed after the script may have read it.
    - The session has no conversation, or its variables could not be saved before the run.

    These are found at the resume, before any new call:

    - A mounted file, an upload or a document has changed or is gone. The bounds on a run's sources
      in `Store.run` apply, and a file that was not hashed is compared by its size and time.
    - A mount has a new file, and the script uses a library that could find it from C, such as
      SQLite or DuckDB.
    - The signature of a tool that the script names has changed, or its arguments no longer validate
      to what the person saw.
    - A call was under way when an earlier resume died. Its outcome is `unknown`, and it is not
      tried again.
    - The script makes other calls than before, although its rehearsal did not. A rehearsal is cut
      short at a search for tools, and left out if the pool has no cell for it.

    Each attempt has the whole of `Limits.seconds`, and the replayed computing counts. A rehearsal
    adds a restore and that computing to each pause. In a conversation with an approver, a run waits
    until the one before it has been saved. Other sessions pay nothing for pauses.
    """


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
