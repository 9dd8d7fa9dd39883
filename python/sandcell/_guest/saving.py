"""Serves the host's orders to save the variables or to load them, which come between runs."""

from __future__ import annotations

import warnings
from contextlib import suppress
from pickle import PickleBuffer
from typing import Any

from . import _native, scripts, snapshot, streams
from .exceptions import Interrupted
from .files.working_folder import WorkingFolder
from .replay import needs
from .runner import Runner

_Order = _native.SaveOrder | _native.LoadOrder

# What the last save left out: each variable's name, the reason and its line.
_unsaved: dict[str, tuple[str, str, str]] = {}


class Writer:
    """Cuts the parts of a snapshot into chunks, and sends each as soon as it is full."""

    def __init__(self, channel: _native.Channel, order: _native.SaveOrder) -> None:
        self._channel, self._order = channel, order
        self._pending, self._parts = bytearray(), 0

    def write(self, data: Any) -> int:
        whole = rest = PickleBuffer(data).raw()
        while len(rest) >= (room := _native.CHUNK_SIZE - len(self._pending)):
            self._send(b"".join((self._pending, rest[:room])))
            rest = rest[room:]
        self._pending += rest
        return len(whole)

    def end_part(self) -> int:
        if self._pending:
            self._send(bytes(self._pending))
        self._channel.end_part()
        self._parts += 1
        return self._parts - 1

    def working_on(self, name: str) -> None:
        self._stop_if_asked()
        self._channel.working_on(_sendable(name))

    def _send(self, chunk: bytes) -> None:
        self._stop_if_asked()
        self._channel.send_chunk(self._order, chunk)
        self._pending.clear()

    def _stop_if_asked(self) -> None:
        if self._channel.must_stop_saving():
            raise Interrupted


def serve(channel: _native.Channel, runner: Runner, folder: WorkingFolder, order: _Order) -> None:
    kept, error = runner.attempt(_save_or_load, channel, runner, folder, order)
    # Objects may print as they are saved, which must not show in the next run's output.
    runner.attempt(streams.flush)
    if error is None:
        channel.end_snapshot(kept)
    else:
        channel.fail(runner.fault(error))


def _save_or_load(
    channel: _native.Channel, runner: Runner, folder: WorkingFolder, order: _Order
) -> list[int]:
    kept: list[int] = []
    if isinstance(order, _native.SaveOrder):
        if order.recall:
            runner.recall()
        if order.after_failure:
            folder.go_back()
        kept, skipped = snapshot.save(runner, Writer(channel, order), order.skip, order.limit)
        _unsaved.clear()
        _unsaved.update((fields[0], fields) for fields in skipped)
    else:
        skipped = snapshot.load(
            runner, order.take_parts(), order.skip, lambda name: channel.working_on(_sendable(name))
        )
        folder.note_mount()
    for fields in skipped:
        channel.skipped(*map(_sendable, fields))
    return kept


def report_unsaved(channel: _native.Channel, runner: Runner, source: str) -> None:
    """Tell the host if a script that may pause needs a variable that its replay would lack."""
    # The run itself reports whatever is wrong with the script, and gives any warning.
    with suppress(Exception):
        why = "its cache has the results of a tool"
        lacking = {it: (it, why, "") for it in needs.caches_of_calls(runner.variables)} | _unsaved
        if lacking:
            with warnings.catch_warnings(action="ignore"):
                script, _ = scripts.prepare(source, 0)
            if name := needs.first_read(script, lacking, runner.variables):
                channel.skipped(*map(_sendable, lacking[name]))


def _sendable(text: str) -> str:
    return text[:1000].encode(errors="replace").decode()
