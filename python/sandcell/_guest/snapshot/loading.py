"""Goes through the saved variables, and brings back each that still can be."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from ..exceptions import Interrupted
from ..files import paths, working_folder
from ..runner import Runner
from . import classes, figures, layout, provided, reasons, salvage
from .conditions import files_protected, undisturbed
from .cycles import CycleUnpickler, has_misplaced_keys
from .history import history
from .layout import LAST_VALUE, Record, Skipped
from .recipes import BUILDERS, Lost, imported
from .settings import SETTINGS, add_paths


def load(
    runner: Runner, parts: list[bytearray], skip: list[str], working_on: Callable[[str], None]
) -> list[Skipped]:
    """Put the saved variables in a new session. Return those that could not come back.

    Those in `skip` are left out. The parts are used up: they are emptied, or become arrays' memory.
    """
    index, records = layout.read(parts)
    provided.note(runner.variables)
    runner._count = history.runs = index.runs
    history.lines.update({it.name: it.line for it in records})
    history.submodules.update(index.submodules)
    add_paths(index.paths)
    paths.inherit_folders(index.folders)
    remaining = iter(parts)
    variables = [
        _Variable(
            it,
            next(remaining) if it.pickled is None else it.pickled,
            list(islice(remaining, it.buffers)),
        )
        for it in records
    ]
    loader = _Loader(runner.variables, set(skip), working_on)
    with undisturbed(), files_protected():
        _import_submodules(index.submodules, set(skip), working_on)
        loader.load(variables)
        for name, setting in SETTINGS.items():
            if name in runner.variables:
                history.settings.add(name)
                with suppress(Exception):
                    value = runner.variables.pop(name)
                    runner._context.run(setting.write, imported(setting.module), value)
    working_folder.enter_portable(index.folder)
    figures.restore(runner.variables)
    runner._last_value = runner.variables.pop(LAST_VALUE, None)
    # The next save goes by this order, and so gives the same parts.
    for name in index.names:
        if name in runner.variables:
            runner.variables[name] = runner.variables.pop(name)
    return [(it, loader.why[it], history.lines[it]) for it in index.names if it in loader.why]


def _import_submodules(names: list[str], skip: set[str], working_on: Callable[[str], None]) -> None:
    for name in names:
        if name not in skip:
            working_on(name)
            with suppress(Exception):
                imported(name)


class _Variable:
    def __init__(
        self, record: Record, pickled: bytes | bytearray, buffers: list[bytearray]
    ) -> None:
        self.record, self.pickled, self.buffers = record, pickled, buffers
        self.lacked_attribute = False

    def open(self) -> io.BytesIO:
        """Both of its pickles. A large one is moved rather than copied, to spare memory."""
        if isinstance(part := self.pickled, bytearray):
            self.pickled = b"".join((part, self.record.lent))
            part.clear()
        elif self.record.pickled is not None:
            return io.BytesIO(part + self.record.lent)
        return io.BytesIO(self.pickled)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, buffers: Any, resolve: Callable[[Any], object]) -> None:
        self.persistent_load = resolve  # type: ignore[method-assign]
        super().__init__(file, buffers=buffers)

    def find_class(self, module: str, name: str) -> Any:
        return imported(module, name)

    def has_hashed_too_early(self) -> bool:
        return bool(classes.with_own_hash) and has_misplaced_keys(self.memo.copy().values())


class _Loader:
    def __init__(
        self, scope: dict[str, Any], skip: set[str], working_on: Callable[[str], None]
    ) -> None:
        self.why: dict[str, str] = {}
        self._scope, self._skip, self._working_on = scope, skip, working_on
        self._values: dict[str, object] = {}
        self._lent: dict[str, dict[int, object]] = {}
        self._lacked_name = False

    def load(self, variables: list[_Variable]) -> None:
        failed = [it for it in variables if not self._attempt(it)]
        if self._lacked_name:
            # A script's `__setstate__` or `__hash__` may use a variable that came after it.
            failed = [it for it in failed if not self._attempt(it)]
        for variable in failed:
            # What it borrows may have been salvaged by now.
            if variable.record.lenders and self._attempt(variable):
                continue
            if variable.lacked_attribute and self._attempt(variable, CycleUnpickler):
                continue
            if variable.record.lent:
                self._salvage(variable)

    def _attempt(
        self, variable: _Variable, kind: type[_Unpickler | CycleUnpickler] = _Unpickler
    ) -> bool:
        record, name = variable.record, variable.record.name
        if name in self._skip:
            self.why[name] = reasons.CRASHED_LOAD
            return False
        self._working_on(name)
        try:
            for lender, number in zip(record.lenders, record.numbers, strict=True):
                if number not in self._lent.get(lender, ()):
                    raise Lost(f"it holds a part of {lender}, which could not be loaded")
            unpickler = kind(variable.open(), variable.buffers, self._resolver(record))
            value = unpickler.load()
            if isinstance(unpickler, _Unpickler) and unpickler.has_hashed_too_early():
                return self._attempt(variable, CycleUnpickler)
            if record.lent:
                self._lent[name] = unpickler.load()
        except Interrupted:
            raise
        except BaseException as error:
            self._lacked_name |= isinstance(error, NameError)
            variable.lacked_attribute = isinstance(error, AttributeError)
            self.why[name] = reasons.not_loaded(error)
            return False
        if record.same_as is not None:
            value = self._values.get(record.same_as, value)
        self._scope[name] = self._values[name] = value
        self.why.pop(name, None)
        variable.pickled = b""
        return True

    def _salvage(self, variable: _Variable) -> None:
        record = variable.record
        # What crashed the cell must not run again, but its plain data can still be read.
        may_call = record.name not in self._skip
        self._working_on(record.name)
        with suppress(Exception):
            self._lent[record.name] = salvage.intact_objects(
                variable.open(), variable.buffers, self._resolver(record), may_call
            )

    def _resolver(self, record: Record) -> Callable[[Any], object]:
        lent, lenders, numbers = self._lent, record.lenders, record.numbers

        def resolve(identifier: Any) -> object:
            if type(identifier) is int:
                return lent[lenders[identifier]][numbers[identifier]]
            return BUILDERS[identifier] if type(identifier) is str else identifier

        return resolve
