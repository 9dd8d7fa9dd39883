"""The API of `pydantic_monty`, on sandcell's cells: `import sandcell.monty as pydantic_monty`.

What it does not support, it refuses by name.

Mounts, files, the network and rules for tools need sandcell's own `Pool`.

## What changes nothing

- `min_processes`, `pre_warm`, `max_checkouts_per_worker`: the pool keeps its own spares, and no
  cell serves two sessions.
- `print_flush_interval`, `stream_async_calls`: output and calls are sent at once.
- `feed_duration_limit_grace`, `turn_duration_limit_grace`: the grace is fixed.
- `type_check_stubs`, `type_check_format`, `type_check_color`: the check reads no stubs, and has one
  format.

## What differs

- `max_feed_duration_secs` and `request_timeout` count the wall time of a whole feed. Monty leaves
  out time in external functions, so allow for it.
- `max_memory` is sampled, has 16 MiB added for the interpreter, and defaults to 1 GiB. Passing it
  can lose the session's variables, and the error then says so.
- `max_suspensions` counts external calls in each feed, and defaults to 10,000.
- `type_check` is sandcell's, which refuses only what would fail. It knows the names in
  `external_lookup`, but not those functions' arguments or results.
- `max_processes` caps open sessions, and has no default.
- Other limits have the defaults of `sandcell.Limits`.
- A value in `external_lookup` is sent once its name appears anywhere in the fed code, a comment
  included.
- Named tuples and dataclasses come back as plain data, and other objects as `sandcell.Opaque`.
- Messages and tracebacks are CPython's. A `Frame` spans one line.
- `exception()` is a plain `Exception` for a class that is neither built in nor `JSONDecodeError`.
- `MontyCrashedError.exit_status` is `None`, and the message has the status.

## What is refused

Each refusal names the thing and what to use instead.

- `binary_path`, `execution_clock="cpu"`, `assert_message_annotations`, `os_policy`,
  `external_modules`, `mount`, `cwd`, `os`: these raise `sandcell.UsageError`.
- `max_turn_duration_secs`, `max_total_sleep_secs`, `gc_interval`, a `max_recursion_depth` other
  than 1000: these raise `sandcell.UsageError`.
- `feed_start`, `dump`, `load_session`, `load_snapshot`, `install_dependencies`, `worker_pid`,
  session ids: these raise `AttributeError`.
- The module's other names, such as `MountDir`, `ClassInstance` and `AsyncMontyRemote`: these raise
  `ImportError`.
"""

import typing as _typing

from sandcell._compat.monty import refusals as _refusals
from sandcell._compat.monty.errors import (
    Frame,
    MontyConfigurationError,
    MontyConversionError,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    MontyTypingError,
)
from sandcell._compat.monty.feeds import ResourceLimits
from sandcell._compat.monty.output import CollectStreams, CollectString, PrintCallback
from sandcell._compat.monty.pools import AsyncMonty, AsyncMontySession, Monty, MontySession

__all__ = [
    "AsyncMonty",
    "AsyncMontySession",
    "CollectStreams",
    "CollectString",
    "Frame",
    "Monty",
    "MontyConfigurationError",
    "MontyConversionError",
    "MontyCrashedError",
    "MontyError",
    "MontyRuntimeError",
    "MontySession",
    "MontySyntaxError",
    "MontyTypingError",
    "PrintCallback",
    "ResourceLimits",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if advice := _refusals.NAMES.get(name):
            # `from ... import` would replace an AttributeError, and the advice with it.
            raise ImportError(_refusals.explain(name, advice))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
