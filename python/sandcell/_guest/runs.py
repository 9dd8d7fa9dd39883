"""Receives each run from the host, restores what a failed run disturbed, and sends the result."""

from __future__ import annotations

import warnings
from contextlib import suppress
from functools import partial

from . import _native, notices, replay, saving, scripts, streams, threads, tools
from .check import check_script
from .files import listings, paths
from .files.open_files import OpenFiles
from .files.stray_files import StrayFiles
from .files.working_folder import WorkingFolder
from .notebook import display_settings, figures, images
from .replay import readers
from .runner import Runner


class RunServer:
    def __init__(self, channel: _native.Channel, runner: Runner, work: str) -> None:
        self._channel, self._runner = channel, runner
        self._folder, self._open_files = WorkingFolder(work), OpenFiles(f"{work}/out")
        self._work, self._stray_files = work, StrayFiles(work)

    def prepare(self) -> None:
        """Get ready for the next run, while the host is still busy with the last result."""
        threads.note_threads()
        self._folder.remember()
        notices.begin_run(self._work)
        images.begin_run(self._channel)
        figures.begin_run()
        streams.begin_run()
        tools.begin_run()

    def serve_next(self, limit: int) -> None:
        """Wait for a run, execute it, and send its result. `limit` bounds the value's size."""
        channel, runner = self._channel, self._runner
        while not isinstance(order := channel.next_run(), tuple):
            saving.serve(channel, runner, self._folder, order)
            if isinstance(order, _native.LoadOrder):
                self.prepare()
        code, inputs, signatures, after_failure, contracts, recall, settings = order
        max_chars, is_verified, has_uploads, tape = settings or (None, False, False, None)
        if has_uploads:
            paths.add_uploads()
            listings.configure(self._work, ["uploads"])
        if recall:
            runner.recall()
        paths.find_replaced_mounts()
        self._folder.follow_mount()
        if after_failure:
            # Only the host knows of a run that was rejected after it had ended well.
            threads.stop()
            self._folder.go_back()
        threads.begin_run()
        display_settings.begin_run(max_chars, is_verified)
        if signatures:
            tools.define_for_run(runner.variables, signatures)
        self._open_files.begin_run(after_failure)
        checker = None if contracts is None else partial(check_script, contracts, channel.checked)
        if tape is not None:
            saving.report_unsaved(channel, runner, code)
            if tape and paths.has_mounts():
                self._report_readers(code)
            replay.begin(tape, channel, code)
        result = runner.run(code, inputs.value, checker, limit)
        replay.end()
        self._folder.failed = isinstance(result, tuple)
        if not self._folder.failed:
            self._stray_files.report(code)
        self._folder.note_mount()
        self._open_files.end_run()
        tools.end_run(runner.variables)
        if isinstance(result, tuple):
            channel.fail(result)
        else:
            channel.succeed(result)

    def _report_readers(self, code: str) -> None:
        # The run itself reports whatever is wrong with the script, and gives any warning.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            script, python = scripts.prepare(code, 0)
            # They differ if the script has a notebook's magics, which may run programs.
            if python == code and readers.are_all_watched(script, self._runner.variables):
                self._channel.tape_covers_files()
