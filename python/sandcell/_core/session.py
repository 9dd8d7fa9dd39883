"""The blocking session. A run's I/O happens on the caller's own thread."""

import threading
from collections.abc import Mapping
from typing import Self

from sandcell import _native
from sandcell._base.threads import wait_for
from sandcell._core.driver import Driver, OnOutput, Script, refuse_reentry
from sandcell._core.launcher import Launcher
from sandcell._core.options import Options
from sandcell._core.questions import PendingCall, pending_calls
from sandcell._core.result import Result
from sandcell._core.snapshot import Snapshot, Upload, add_file
from sandcell._core.verify import Verify
from sandcell._tools.tool import Tools


class Session:
    """A series of runs whose variables persist. `Pool.session` makes one."""

    def __init__(self, options: Options, launcher: Launcher) -> None:
        self._options, self._turn = options, threading.Lock()
        self._engine = options.engine(launcher.start(), launcher.store)
        try:
            self._engine.prepare()
        except BaseException:
            # The traceback would keep the session alive, and with it the hold on its conversation.
            self._engine.close()
            raise

    def run(
        self,
        code: str,
        *,
        inputs: Mapping[str, object] | None = None,
        tools: Tools | None = None,
        verify: Verify | None = None,
        reply: str | None = None,
        on_output: OnOutput | None = None,
        raise_on_error: bool = True,
    ) -> Result:
        """Run a script, and return its `Result`. Runs from several threads take turns.

        Args:
            code: The script, whose last expression is the result's value.
            inputs: Variables to set first.
            tools: Tools that are added for this run alone.
            verify: `verify(result)`, blocking or async, accepts or rejects a script that has
                succeeded. It sees copies of the files, which the cell cannot change.
            reply: A drafted answer, which is released only if the run is accepted.
            on_output: `on_output(stream, text)` gets what is printed, as it comes.
            raise_on_error: With `False`, a failed run returns its result and raises no `RunError`.

        If `verify` returns `None` or `True`, the files, proposals and reply are released. If it
        raises or returns `False`, the run fails with `Rejected` and the check's own words, or for a
        bare `assert` its line. numpy's booleans count. Any other answer is a `UsageError`, and
        nothing is released.

        Ctrl-C, or an exception from `on_output`, stops the script.

        Jobs, threads and processes that a failed or rejected run started are ended, so that they
        cannot finish in the next run. Cancelling a run discards it too, unless it has already been
        accepted and is being recorded; the store then has it, with its proposals.
        """
        return self._run(Script(code, inputs, tools, verify, reply, on_output, raise_on_error))

    @property
    def questions(self) -> list[PendingCall]:
        """The calls that the conversation's paused run waits for: those that have no answer yet, or
        all of them once each has one. It is empty only if there is no run to resume."""
        return pending_calls(self._engine.questions())

    def resume(
        self,
        answers: Mapping[str, bool] | None = None,
        *,
        by: str | None = None,
        verify: Verify | None = None,
        on_output: OnOutput | None = None,
        raise_on_error: bool = True,
    ) -> Result:
        """Go on with the conversation's paused run, and give the result of the whole of it.

        `answers` has `True` or `False` for the ids of `questions`, and `by` names who gave them.
        They come on top of those in the review queue. The run stays paused until each question has
        an answer. The other arguments are those of `run`.
        """
        script = Script("", verify=verify, on_output=on_output, raise_on_error=raise_on_error)
        return self._run(script.resuming(answers, by))

    def _run(self, script: Script) -> Result:
        refuse_reentry(self)
        engine, driver = self._engine, Driver(script, self._options, None)
        with self._turn, driver.trace() as trace:
            engine.prepare()
            try:
                driver.enter(self, engine)
                step = driver.start() or engine.next()
                while not isinstance(step, _native.Outcome):
                    if (pending := driver.answer(step)) is not None:
                        wait_for(pending)
                    step = engine.next()
                trace.ended(step)
            except BaseException:
                trace.ended(engine.abandon())
                raise
            finally:
                driver.close()
        return driver.result(step)

    def _budget(self) -> _native.Budget | None:
        return self._engine.budget()

    def add_file(self, name: str, content: Upload) -> None:
        """Let scripts read `content`, bytes or a copy of the file at a path, as `uploads/NAME`.

        Adding a name again replaces the file. A session may have 1,000 uploads, which together may
        be as large as `Limits.disk`.
        """
        refuse_reentry(self)
        with self._turn:
            add_file(self._engine, name, content)

    def snapshot(self) -> Snapshot:
        """Save the variables, `out/`, the uploads and what the budget has spent."""
        refuse_reentry(self)
        with self._turn:
            return Snapshot._of(self._engine.snapshot())

    def close(self) -> None:
        """Give up the cell, once any conversation is saved. The results' files stay readable."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
