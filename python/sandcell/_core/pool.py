"""The blocking pool, and `run` for a single script."""

import threading
from collections.abc import Iterable, Mapping
from typing import Self, Unpack

from sandcell._base.forks import after_fork
from sandcell._base.threads import wait_for
from sandcell._core.batch import Batch
from sandcell._core.driver import OnOutput
from sandcell._core.launcher import Isolation, Launcher, StrPath
from sandcell._core.options import Options, SessionOptions, takes_session_options
from sandcell._core.result import Result
from sandcell._core.session import Session
from sandcell._core.verify import Verify
from sandcell._records.store import Store


class Pool:
    """A warm interpreter and a few cells that are confined and ready before they are asked for.

    It is safe to use from many threads. `preload` names modules to import once, in the template.
    With `"auto"`, those of numpy, pandas and matplotlib that are installed load in the background.
    `python` is any CPython 3.11 or later, whose packages scripts can import; the default is this
    one. `isolation="auto"` takes the strongest mode whose whole set-up succeeds. With a `store`,
    or the path of one, every run is recorded there. `memory`, a size such as `"4GiB"`, bounds all
    of the sessions together.

    With `url` and `api_key`, or `SANDCELL_URL` and `SANDCELL_API_KEY`, the cells are those of a
    `sandcell serve`, against which `preload` and `isolation` are checked. `url=""` stays local.
    """

    def __init__(
        self,
        *,
        preload: Iterable[str] | None = (),
        python: StrPath | None = None,
        isolation: Isolation = "auto",
        store: Store | StrPath | None = None,
        url: str | None = None,
        api_key: str | None = None,
        memory: int | str | None = None,
    ) -> None:
        self._launcher = Launcher(preload, python, isolation, store, url, api_key, memory)
        self._native = self._launcher.start()

    @property
    def isolation(self) -> str:
        """How its cells are confined: `"namespaces"` or `"landlock"`."""
        return self._native.isolation()

    @property
    def store(self) -> Store | None:
        """Where its runs are recorded, if anywhere."""
        return self._launcher.public_store

    @takes_session_options()
    def session(
        self,
        **options: Unpack[SessionOptions],
    ) -> Session:
        """Open a session on a cell that no other session or conversation has used.

        `tools` is a list of functions, or a dict of them by name. Scripts await all of them with
        `tool_style="async"`, none with `"blocking"`, and the `async def` ones with `"mirror"`.
        `type_check` refuses a script with a certain mistake before any of it runs.
        `rollback="crash"` restores the variables to the start of a run whose cell died, and
        `"error"` after any failed run. `approver(call)` says yes or no to calls under `ask` rules.
        Sessions that share a `budget` share the totals of the policy's rules. `documents` are Word
        files by variable name, which scripts read and propose edits to.

        `conversation` names one in the pool's store, which the session begins or goes on with, and
        holds until it is closed. `restore` begins the session from a `Snapshot` or its bytes.
        """
        return Session(Options(**options), self._launcher)

    @takes_session_options()
    def map(
        self,
        code: str,
        inputs: Iterable[Mapping[str, object]],
        *,
        verify: Verify | None = None,
        concurrency: int | None = None,
        progress: bool | None = None,
        **options: Unpack[SessionOptions],
    ) -> list[Result]:
        """Run a script once for each dict of variables in `inputs`, each time in a fresh cell.

        The results are in order, and a failure stays in its item's `error`. The items share the
        arguments of `session`, and one budget. `concurrency` bounds how many run at once.
        `progress` shows a bar, which by default appears only on a terminal or in a notebook.
        """
        batch = Batch(
            self._launcher, Options(**options), code, inputs, verify, concurrency, progress
        )
        return wait_for(batch.run(awaited=False))

    def close(self) -> None:
        """Save the open conversations, kill every cell, and wait until nothing is left."""
        self._launcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_shared: Pool | None = None
_shared_lock = threading.Lock()
after_fork(lambda: globals().update(_shared=None, _shared_lock=threading.Lock()))


@takes_session_options()
def run(
    code: str,
    *,
    inputs: Mapping[str, object] | None = None,
    verify: Verify | None = None,
    reply: str | None = None,
    on_output: OnOutput | None = None,
    raise_on_error: bool = True,
    **options: Unpack[SessionOptions],
) -> Result:
    """Run one script in a session of its own, on a pool that starts with the first call."""
    global _shared
    with _shared_lock:
        pool = _shared = _shared or Pool()
    with pool.session(**options) as session:
        return session.run(
            code,
            inputs=inputs,
            verify=verify,
            reply=reply,
            on_output=on_output,
            raise_on_error=raise_on_error,
        )
