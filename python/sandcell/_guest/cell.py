"""A cell's life: get ready, take a session, and run its scripts one by one."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys
from functools import partial

from .. import _native
from . import listings, network, paths, streams, tools
from .hooks import when_imported
from .inheritance import make_own
from .orders import Orders
from .runner import Runner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def install() -> Runner:
    """In the template, all that is the same for every cell, which pays for each page it writes."""
    streams.install()
    runner = Runner()
    sys.modules["__main__"] = runner.module
    sys.argv[:] = [""]
    sys.dont_write_bytecode = True
    # `signal` would wrap the old handler in an enum, after importing all that takes.
    _signal.signal(_native.INTERRUPT_SIGNAL, runner.interrupt)
    when_imported("asyncio", partial(_install_loop, runner))
    return runner


def serve(cell: _native.Cell, runner: Runner, readable: list[str], is_spare: bool) -> NoReturn:
    folder = cell.folder()
    work = f"{folder}/work"
    make_own(folder, runner)
    # As for a script file, modules in the working folder can be imported.
    sys.path.insert(0, work)
    os.register_at_fork(after_in_child=runner.note_fork)
    paths.configure(folder, readable)

    expects_mounts = cell.expects_mounts()
    channel = cell.seal(tools.deliver)
    tools.connect(channel)
    if is_spare:
        from . import rehearsal

        rehearsal.in_spare(channel, work, expects_mounts)
    orders = Orders(channel, runner, work)
    orders.get_ready()
    signatures, mounts, has_network, limit, documents, checked = channel.open()
    if mounts:
        paths.add_mounts(mounts)
        listings.configure(work, (name for name, _ in mounts))
    if has_network:
        runner.variables["fetch"] = network.fetch
    if signatures:
        runner.variables.update(tools.define(signatures))
    if documents:
        from .documents import Desk

        desk = Desk(documents)
        runner.variables.update(desk.variables)
        runner.before_run, runner.after_success = desk.begin_run, desk.submit
    if is_spare and checked:
        rehearsal.before_checking(channel, work)
        orders.get_ready()

    while True:
        orders.take(limit)
        orders.get_ready()


def _install_loop(runner: Runner, _asyncio: object) -> None:
    from . import loop

    loop.install()
    runner.loop = loop
