"""One run, from the host's order to the answer."""

from __future__ import annotations

from functools import partial

from .. import _native
from . import figures, strays, streams, tools
from .handles import Handles
from .place import Place
from .runner import Runner


class Orders:
    def __init__(self, channel: _native.Channel, runner: Runner, work: str, limit: int) -> None:
        self._channel, self._runner, self._limit = channel, runner, limit
        self._place, self._handles = Place(work), Handles(f"{work}/out")

    def take(self) -> None:
        channel, runner, place, handles = self._channel, self._runner, self._place, self._handles
        code, inputs, signatures, after_failure, contracts, recall = channel.next_run()
        runner.recall(recall)
        strays.begin_run(after_failure)
        tools.begin_run(runner.variables, signatures)
        figures.begin_run(channel)
        streams.begin_run()
        place.begin_run(after_failure)
        handles.begin_run(after_failure)
        checker = None
        if contracts is not None:
            from .check import judge

            checker = partial(judge, contracts, channel.checked)
        result = runner.run(code, inputs.value, checker, self._limit)
        place.end_run(failed=isinstance(result, tuple))
        handles.end_run()
        tools.end_run(runner.variables)
        if isinstance(result, tuple):
            channel.fail(result)
        else:
            channel.succeed(result)
