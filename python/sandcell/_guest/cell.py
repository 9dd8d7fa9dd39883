"""A cell's life: get ready, take a session, and run its scripts one by one."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from . import _native, loop, network, skills, streams, tools, warm_up
from .documents import DocumentSet
from .files import listings, paths
from .inheritance import reset_in_cell
from .libraries import programs, workers
from .replay import process
from .runner import Runner
from .runs import RunServer


def install() -> Runner:
    """Do the set-up that all cells share. The template calls this, so that no cell repeats it."""
    streams.install()
    process.note_environment()
    runner = Runner()
    sys.modules["__main__"] = runner.module
    sys.argv[:] = [""]
    sys.dont_write_bytecode = True
    signal.signal(_native.INTERRUPT_SIGNAL, runner.interrupt)
    loop.install()
    return runner


def serve(cell: _native.Cell, runner: Runner, readable: list[str]) -> NoReturn:
    """Seal this fork, wait for a session, and run its scripts until the host ends the cell."""
    folder = cell.folder()
    work = f"{folder}/work"
    reset_in_cell(folder)
    # As for a script file, modules in the working folder can be imported.
    sys.path.insert(0, work)
    os.register_at_fork(after_in_child=runner.note_fork)
    paths.configure(folder, readable)

    channel = cell.seal(tools.deliver)
    tools.connect(channel)
    warm_up.in_spare(channel, work)
    runs = RunServer(channel, runner, work)
    runs.prepare()
    signatures, mounts, has_network, limit, documents, checked, processes = channel.open()
    if processes:
        workers.allow(processes)
        programs.provide(folder, processes)
    if mounts:
        paths.add_mounts(mounts)
        listings.configure(work, (name for name, _ in mounts))
        skills.install(work, mounts)
    if has_network:
        runner.variables["fetch"] = network.fetch
    if signatures:
        runner.variables.update(tools.define(signatures))
    if documents:
        document_set = DocumentSet(documents)
        runner.variables.update(document_set.variables)
        runner.before_run, runner.after_success = document_set.begin_run, document_set.submit
    if checked:
        warm_up.before_checking(channel, work)
        runs.prepare()

    while True:
        runs.serve_next(limit)
        runs.prepare()
