"""The blocking pool, and `run` for a single script."""

import threading
from collections.abc import Iterable, Mapping
from typing import Self, Unpack

from sandcell._base.forks import after_fork
from sandcell._base.paths import StrPath
from sandcell._base.threads import wait_for
from sandcell._core.batch import Batch
from sandcell._core.driver import OnOutput
from sandcell._core.launcher import Isolation, Launcher
from sandcell._core.options import Options, SessionOptions, takes_session_options
from sandcell._core.result import Result
from sandcell._core.session import Session
from sandcell._core.verify import Verify
from sandcell._records.store import Store


class Pool:
    """A warm interpreter, and a few cells that are confined and ready before they are asked for.

    A pool is safe to use from many threads, and restarts its template if that dies. It belongs to
    the process that made it, so make it after any `fork`. Use it in a `with` block, or call
    `close`.

    Args:
        preload: Modules to import once, for all cells. One that starts a thread is refused, so
            import it in the script. `"auto"` loads those of numpy, pandas and matplotlib that are
            installed, in the background.
        python: Any CPython 3.11 or later, whose installed packages scripts can import. The default
            is this one. A project that is installed as editable is left out.
        isolation: `"namespaces"`, `"landlock"`, or `"auto"` for the strongest mode whose whole
            set-up succeeds.
        store: A `Store`, or its path or URL, in which every run is recorded.
        url: The address of a `sandcell serve` that runs the cells. The default is `SANDCELL_URL`,
            and `""` uses no server whatever the environment says.
        api_key: The key for that server. The default is `SANDCELL_API_KEY`.
        memory: A size, such as `"4GiB"`, that bounds all of the sessions together. By default there
            is no such bound.
        image: An image that `sandcell image build` made, in a container of which the cells run.
            The default is `SANDCELL_IMAGE`, and `""` uses no container.
        runtime: That container's runtime, as the engine takes it, such as `"runsc"` for gVisor.

    ## Preloading

    With `"auto"`, no script waits for the loading. A session whose first script comes before it is
    done imports the libraries itself, as does every session if one of them cannot be preloaded. The
    price of a preload is a dearer checkpoint, since there is more to fork.

    If a preloaded package is upgraded, new sessions get a new template, so that none mixes two
    versions. Sessions that have already run a script keep the old one.

    A template that preloads matplotlib keeps its list of fonts in `~/.cache/sandcell`, or under
    `XDG_CACHE_HOME`, and the cells of later pools get a copy. Remove that folder after installing
    fonts.

    ## The bound on memory

    - When the sessions use over nine tenths of the bound, a new session waits up to 10 s for room,
      and then raises an `Error` that says why. A session that is open can still replace a lost
      cell, unless it is on a server.
    - When they use more than the bound, then as soon as a script grows by 1 MiB, the running script
      whose end would free the most is stopped. It fails with `LimitExceeded`, and is rolled back if
      its session asks for that. A session whose checkpoint has grown loses that instead.

    Before either of those, the pool ends the idle cells of conversations that are saved. Any other
    idle session is never stopped, so close those that you no longer need.

    A session counts what `Limits.memory` counts, and 4 MiB for its processes. In `namespaces` mode
    its files count too, since they are kept in memory, and a script that is stopped after writing
    some is not rolled back. The template and the host are not counted, nor are the template's pages
    that a script overwrites, so leave room for them. Like the limit, the bound is sampled.

    ## When the host is short of something

    - If it is short of CPU, the time that a script waits for a core does not count against its time
      limit. A run waits for its checkpoint for up to a minute.
    - If it is suspended or stalled, a cell that has not been watched for 0.1 s is stopped until the
      host is back, and that time does not count either.
    - If it is short of descriptors, new sessions are refused. Open ones go on under their limits,
      and wait up to 10 s for a descriptor to return files or to make a checkpoint.
    - If the whole system is out of descriptors or threads, a cell that cannot be measured is
      killed.

    A session holds 7 descriptors in the host, or 8 with `rollback`, and none once it is closed.
    When the process has used half of its soft limit, opening a session raises that limit, up to the
    hard one.

    Cells run at a lower priority than the host, by 5 steps of `nice`. When a script keeps many
    threads or processes busy, their priority is lowered further, so that together they weigh about
    as much as one. They still get every core that is free.

    A fork of the host waits while another thread is importing or validating for sandcell, for about
    10 s at most, so that the child can make a pool of its own. The child can read the files of its
    parent's results for as long as the parent keeps them, and gets an `OSError` after that.

    ## With a server

    - `memory` and `python` are refused, because the server's own options set them.
    - `preload` and `isolation` are checked against the server's, and a mismatch is a
      `TemplateError` or an `IsolationError`. `preload="auto"` takes whatever the server has.
    - Opening a session whose `Limits` are past the key's ceilings raises `PolicyError`.
    - `Limits.seconds` is plain wall time, the network's included, because a client cannot trust a
      server to say that it was held up.
    - The client connects directly, and reads no proxy variables.
    - A run costs one round trip, and each tool call that the script waits for costs another.
      Gathered calls share theirs. A failed run costs one more to undo its files, and another to
      roll back.

    Ctrl-C, or cancelling the task, also stops a transfer. If a cancelled run's files are still
    arriving three seconds later, the cell is given up and its variables are lost.

    The client hashes a mount's files, and sends only those whose bytes the server lacks for that
    key. It lists the mount again before each run, which takes longer the more files it has. A pool
    reads an unchanged file once. Times of modification, the executable bit, empty folders and links
    within the mount arrive too; links that lead out of it, devices and pipes are left out. A file
    that cannot be read is a `PolicyError`. One mount holds at most 250,000 entries.

    Each session has one WebSocket, and its cell ends with it. Both ends send a heartbeat, and take
    six seconds of silence for a cut, so a client that is suspended or stopped in a debugger loses
    its cells.

    A run under way raises `CellLost`, whose result lists the calls that were made. Nothing is sent
    again, so no tool is called twice. The session's next run connects anew, to whichever server
    answers, and gets a fresh cell with the mounts and the accepted files of `out/`. Its variables
    are lost, unless it is a conversation, which goes on from its last save.

    A client tries four times in about three seconds to reach a server. A full server queues a
    client for two seconds, and then answers 503, or 429 for a key at its ceiling, with
    `Retry-After`. The client follows that for a minute before it raises `ServerError`.

    ## In a container

    The pool starts one container, through the first of the `docker` and `podman` commands that is
    running and has the image, and downloads nothing. The container has no network, no capabilities,
    a read-only root and none of the host's files or variables. Cells are confined inside it too.

    It is a server on the command's standard streams, so mounts are copied into it, and the above
    holds, except that `preload`, `isolation` and `memory` are the pool's to set.

    The container is removed when the pool closes or the host ends. If a fork of a killed host keeps
    the streams open, that takes six seconds. If the container stops first, as it does when the host
    is suspended for that long, sessions lose their cells and the pool starts another.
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
        image: str | None = None,
        runtime: str | None = None,
    ) -> None:
        self._launcher = Launcher(
            preload, python, isolation, store, url, api_key, memory, image, runtime
        )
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

        Args:
            tools: A list of functions, or a dict of them by name, which scripts can call.
            policy: What the session may touch. The default has no mounts and no network.
            tool_style: Which tools a script awaits: all of them with `"async"`, none with
                `"blocking"`, and the `async def` ones with `"mirror"`.
            type_check: Whether a script that is sure to be wrong is refused before it runs.
            rollback: When the variables go back to the start of a run: never with `None`, after the
                cell has died with `"crash"`, and after any failure with `"error"`.
            approver: `approver(call)`, blocking or async, answers for calls under `ask` rules.
            budget: A `Budget`. Sessions that share one share the totals of the policy's rules.
            documents: A `Document` for each variable's name, which scripts read and propose edits
                to.
            conversation: The name of a conversation in the pool's store. The session begins it or
                goes on with it, and holds it until it is closed.
            restore: A `Snapshot`, or its bytes, to begin from.

        ## Tools

        Arguments are validated and converted to the function's annotations with Pydantic, in the
        host. A mistake is a `TypeError` in the script, and the tool does not run. A tool's own
        exception arrives under its name, with its message and no traceback of the host's. Names
        such as `get-user`, `2fa` and `import` become `get_user`, `_2fa` and `import_`. A script
        cannot override what `functools.partial` binds.

        In a blocking session, an `async def` tool runs on one background event loop, and a `def`
        tool runs on the calling thread, or on a worker if `tool_style="async"`. In an async
        session, the first kind runs on the caller's loop and the second on a worker. Each sees the
        caller's context variables. Cancelling a call cancels an `async def` tool, while a `def`
        tool runs to its end.

        ## The approver

        Only `True` is a yes, and `sandcell.LATER` pauses the run. No approver, any other answer, or
        an exception, which is logged, is a no. The script's other calls go on, and the run's clock
        stands still meanwhile. A yes that comes after the script has stopped waiting runs nothing.

        In a blocking session, a tool that the script does not await runs on the caller's thread,
        and so does the wait for its approver. Until the answer, no other call starts and
        `on_output` gets nothing. To avoid that, use `tool_style="async"` or an `AsyncPool`.

        ## Rolling back

        After each run the cell forks a checkpoint, which the host keeps stopped. Rolling back makes
        the checkpoint the cell, so no code runs again and no tool call is repeated.

        - Variables and the positions of open files go back, and `out/` does in any case. Scratch
          files and shared memory do not.
        - No checkpoint can be made while the cell has other threads or processes, such as those
          that polars, DuckDB and Parquet readers leave, or where the kernel gives no seccomp
          listener. The session then takes a snapshot after each run, and goes back by loading that
          in a fresh cell. This is slower, and loses scratch files and the variables that cannot be
          saved, which the text names.
        - There is no way back for a cell past its disk limit, or if the checkpoint took over a
          second of CPU time or has died. The state is then `"kept"` or `"lost"`, and the text says
          why. A server sends only some of those reasons.
        - A conversation or a restored session whose cell dies goes back to its last save in any
          case.
        - What only the checkpoint still holds counts as the session's memory, and even reading an
          object copies its page. If that takes the session past its limit, the checkpoint is given
          up so that the script can go on, and the text says so, except through a server. But if the
          script has allocated more than the checkpoint holds, and that is under an eighth of the
          limit, it is stopped and rolled back.

        ## Saving a conversation

        A second session that opens a held conversation waits for up to 10 s, and then raises
        `ConversationBusy`. A `budget` in memory counts as well as the conversation's own totals,
        and a stored one counts in their place.

        A save begins 50 ms after a run, in the background, and closing the session or its pool
        waits for the last one, stopping any script that is in its way. So a turn never sees older
        state than the last closed turn's. If that save fails, `close` raises a `StoreError`.

        A script that comes during a save interrupts it, so runs that follow each other closely
        share one save. That goes on for at most 5 s, or ten times what the last save took if that
        is longer, and then a run waits. Data that has not changed is neither sent nor stored again.

        After a turn, its cell stays warm for five minutes, and the next turn in the same pool goes
        on in it if the session's options are the same. A pool keeps up to 32 such cells. Cells that
        are saved and idle, those of open conversations too, are the first to go when the pool nears
        its bound on memory or a server is full.

        - If a warm cell is lost, the conversation keeps everything that can be saved.
        - If the cell, a server or a Ray node is lost, the conversation keeps all files, and the
          variables of the last save.
        - If the host dies, even by `kill -9`, the conversation keeps the last save, which is always
          whole.

        If scripts came after the last save, `result.state` is `"lost"` and the text names them. The
        calls that they made stay made and counted.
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

        The results are in order, and a failure stays in its item's `error`. `verify` and the
        arguments of `session` apply to every item. `concurrency` bounds how many run at once, and
        is by default twice the number of CPUs, and at least 8. `progress` shows a bar on stderr,
        which by default appears only on a terminal or in a notebook.

        The items share one `Budget`, so a rule's totals bound the whole batch. Their tools run at
        the same time: `def` tools on worker threads, and `async def` ones on one event loop. A
        mistake in `inputs` is raised before anything runs. An item for which a server has no cell
        waits as long as other items hold theirs, and otherwise fails with `CellLost`. Ctrl-C, or
        cancelling the task, stops the batch.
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
    """Run one script in a session of its own, on a pool that starts with the first call.

    It takes the arguments of `Pool.session` and of `Session.run`.
    """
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
