"""How much a session may use."""

from __future__ import annotations

from sandcell import _native as native
from sandcell._base.policy.checks import as_number
from sandcell._base.policy.value import Value


class Limits(Value):
    """How much a session may use. A size is a number of bytes, or text such as "2GiB".

    A field that is left out has its default, or in `Policy.narrow` the parent's value.

    `MB` and `M` are powers of 1000, and `MiB` is a power of 1024. `seconds` may be at most a year,
    and `value` from 1 KiB to 2 GiB.

    ## Time

    At the deadline the script gets an exception and its child processes are killed. The run fails
    even if the script catches it. A script that has not ended 0.3 s later, such as one in a long
    call to C, is killed.

    The time for which the machine holds the script up does not count. That is while it waits for a
    core that another program has, while the host is suspended, and while the host, with none of the
    script's calls in hand, is late to read what it has sent. So on a busy machine a run can outlast
    `seconds` by the wall clock, but it never gets more CPU time for that. Waiting does count once
    it has come to ten times the limit and a minute, around the start and end of a child process,
    and on a kernel with no seccomp listener. Through a server, `seconds` is plain wall time.

    Time spent in tools counts, and time between runs does not: the cell, its threads and its
    children are stopped then. A `def` tool cannot be interrupted. If it runs on the caller's
    thread, the script is still stopped on time, but `run` returns only when the tool does.

    ## Memory

    The host samples a running cell every 5 ms, or with over eight awake, whenever it has used 2 ms
    of CPU by then. It samples it once more at the end of a run that took a millisecond or longer.

    - The heap, stacks and page tables of all the cell's processes count once touched, so reserving
      is free. Pages that forks share count once.
    - Anonymous shared mappings, such as `mmap.mmap(-1, size)`, count in full, until the last page
      is unmapped.
    - The pages that only a checkpoint holds count too.
    - The template's pages do not count, even if the script overwrites them.
    - Mapped files, and `multiprocessing.shared_memory`, count as disk, if the cell wrote them.
    - Kernel buffers behind pipes and descriptors do not count, but the limit on descriptors bounds
      them.

    An uncaught `MemoryError` is also reported as this limit, and keeps the variables.

    ## Disk

    The working folder, `out/`, `HOME` and `TMPDIR` count together, in allocated blocks, and so do
    deleted files that are still open or mapped. Mounts do not count. In `out/`, holes and each hard
    link count in full, since the host copies them.

    In `namespaces` mode the files live in the cell's own tmpfs, which takes RAM beyond `memory`,
    and the kernel caps their total at 64 KiB past the limit. In `landlock` mode they live beneath
    the host's `TMPDIR`. There the kernel caps each file in the same way, and the total is sampled
    by walking the folder. A deleted file that is mapped but not open then counts only as far as it
    is mapped, and a cell may have 16 of those.

    Each run stats every file in `out/`, even if it wrote none. A file there that the script holds
    open for both reading and writing, such as a database or a mapping, is also read in full.

    A run whose files are within the limit when it ends, as after one write that was too large and
    was cleaned up, may keep its variables. Files in accepted results stay in the host's temporary
    folder for as long as the host refers to them.

    In `landlock` mode a script that is written to cheat can hide up to 16 times the limit in those
    16 files, and can move files about during a walk. Put `TMPDIR` on a volume of its own if that
    matters.

    ## Values, output and calls

    A value weighs the bytes of its strings and buffers, plus 12 for each scalar, 32 for each
    container and 64 for each set. As Python objects in the host it can take several times that. The
    arguments of unanswered calls share the limit with HTTP responses that the cell has not read. A
    cell that does not read its replies has no further calls started.

    A final value or an argument that is too large raises an exception in the script, which it may
    catch. A tool's result or a response that is too large ends the run.

    stdout and stderr share `output`. `on_output` gets everything. Refused calls count towards
    `calls`.

    ## Threads and processes

    These limits are exact. A refused start fails as it would on a full machine, with
    `BlockingIOError` or `RuntimeError`. Uncaught, that is `LimitExceeded`; caught, it leaves a note
    in `result.text`. A failed run's processes are killed. A process counts until it has been waited
    for.

    `subprocess`, `os.system` and `multiprocessing.Process` work once `processes` allows them.
    Children have the cell's confinement, share its limits, and can neither call tools nor make
    requests. `multiprocessing` always forks. A manager takes one more process, and so does shared
    memory.

    `multiprocessing.Pool`, `ProcessPoolExecutor`, joblib and torch's `DataLoader`, and so `n_jobs=`
    and `workers=`, start as many workers as the limit has room for. With no room they do each job
    in the script's own thread, where a job's changes to globals last and a job that outlasts its
    timeout gives a warning and its result. They do so too once polars is imported, since it hangs
    in a fork; in a `Process` whose parent has used polars, its queries raise.

    A start waits for the host, and can fail with `EINTR` if a signal that the script handles
    arrives just then. Where the kernel gives `namespaces` mode no seccomp listener, as under
    gVisor, both limits are sampled and a cell past one is killed.

    ## Fixed limits

    - A script may have 16 MiB, and a value may nest 200 levels deep.
    - A run may return 32 images, of 1 MiB each.
    - A cell may hold 100,000 files and folders. Folders may nest 64 levels deep in `out/`, and in
      `landlock` mode anywhere. Passing either is reported as `disk`.
    - A process may have 1,000 descriptors.
    - When the host must read a process's list of mappings, the list may have 2 MiB, which is about
      15,000 mappings. Passing that is reported as `memory`.
    - The requests under way, with those of earlier runs, may number twice `concurrency`.
    """

    seconds: float
    """Wall time of a run, less time spent waiting for a person. Default: 60."""
    memory: int
    """Bytes that the session uses beyond the template. Default: 1 GiB."""
    disk: int
    """Bytes that the session writes. Default: 1 GiB."""
    value: int
    """Bytes of one value crossing the boundary, and of all in flight. Default: 256 MiB."""
    output: int
    """Bytes of printed text kept per run; the rest is counted. Default: 10 MiB."""
    calls: int
    """Tool calls and HTTP requests per run. Default: 10,000."""
    concurrency: int
    """Tool calls in flight; more wait their turn. Default: 64."""
    threads: int
    """Threads alive at once, besides the main one. Default: 64."""
    processes: int
    """Processes alive at once, besides the cell. Default: 0."""

    _fields = tuple(__annotations__)  # Those above.
    _given: dict[str, str]

    def __init__(
        self,
        *,
        seconds: float | None = None,
        memory: int | str | None = None,
        disk: int | str | None = None,
        value: int | str | None = None,
        output: int | str | None = None,
        calls: int | None = None,
        concurrency: int | None = None,
        threads: int | None = None,
        processes: int | None = None,
    ) -> None:
        values = (seconds, memory, disk, value, output, calls, concurrency, threads, processes)
        given = {
            name: it if isinstance(it, str) else as_number(it, f"limits.{name}")
            for name, it in zip(self._fields, values, strict=True)
            if it is not None
        }
        vars(self).update(native.Policy(None, None, None, None, {}, given).limits(), _given=given)
