"""Goes through the variables, and writes each that can be kept."""

from __future__ import annotations

import gc
import io
import pickle
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any, Protocol

from .._native import shared_in_plain_data
from ..exceptions import Interrupted
from ..files import paths, working_folder
from ..runner import Runner
from . import figures, layout, memory, provided, reasons, settings
from .arrays import Buffer, Scattered, address_of, size_of
from .conditions import undisturbed
from .history import history
from .layout import LARGE, LAST_VALUE, PROTOCOL, Record, Skipped
from .pickler import Shared, VariablePickler

# The host allows 100,000, and the bundles need some.
_MAX_PARTS = 90_000
# A variable that reaches this many objects counts as large.
_MANY = 256
# Plain data with at most this many objects and characters is saved in a few microseconds.
_SMALL = 2048
# The host hears of at least one in this many variables, and can then ask the save to stop.
_MOST_UNANNOUNCED = 256
# The memory that it takes to send a chunk, and to note an object that other variables may borrow.
_FOR_SENDING, _FOR_LENDING = 2 << 20, 250
_NOT_SAVED = {"__builtins__", "__file__", "__warningregistry__", "__annotations__", "__annotate__"}
_NOT_SAVED |= {"__conditional_annotations__", *vars(ModuleType("__main__"))}


class Writer(Protocol):
    def write(self, buffer: Any, /) -> object: ...
    def end_part(self) -> int: ...
    def working_on(self, name: str, /) -> None: ...


def save(
    runner: Runner, writer: Writer, skip: list[str], limit: int
) -> tuple[list[int], list[Skipped]]:
    """Write the variables. Return the parts to keep, in order, and the variables left out.

    Those in `skip` are not touched. The parts to keep have at most `limit` bytes.
    """
    variables = {
        name: value
        for name, value in [*runner.variables.items()]
        if type(name) is str and name not in _NOT_SAVED and provided.name_of(value) != name
    }
    with undisturbed():
        history.catch_up(runner._count, runner.variables)
        imports = _submodules(variables), settings.added_paths()
        folders = paths.folders_so_far(), working_folder.portable_name()
        index = layout.Index(0, [], runner._count, *imports, *folders)
        saver = _Saver(writer, limit - len(layout.write_index(index)))
        why = dict.fromkeys(skip, reasons.CRASHED_SAVE)
        for name in sorted(variables, key=lambda it: _rank(variables[it])):
            if name not in why and (reason := saver.add(name, variables[name])):
                why[name] = reason
        unnamed = runner._context.run(settings.read, history.settings)
        unnamed |= figures.read(saver.shared.stored)
        if runner._last_value is not None:
            unnamed[LAST_VALUE] = runner._last_value
        for name, value in unnamed.items():
            if name not in why:
                saver.add(name, value)
        parts = saver.finish(index._replace(names=[it for it in variables if it not in why]))
    return parts, [(it, why[it], history.lines.get(it, "")) for it in variables if it in why]


def _rank(value: object) -> int:
    """The order of saving and loading. A shared object is stored with the first that reaches it.

    Loading an instance may run code that uses modules, constants and definitions. A large variable
    goes before the small ones that point into it, so that it does not change when they do.
    """
    cls = type(value)
    if cls is ModuleType or cls is int or cls is float or cls is str or cls is bytes:
        return 0
    if cls is FunctionType or issubclass(cls, type):
        return 1
    reached = [value]
    for thing in reached:
        cls = type(thing)
        if (cls is list or cls is dict or cls is tuple) and len(thing) > _MANY:  # type: ignore[arg-type]
            return 2
        if not issubclass(cls, type | ModuleType | FunctionType):
            reached += gc.get_referents(thing)
            if len(reached) > _MANY:
                return 2
    return 3


def _submodules(variables: dict[str, Any]) -> list[str]:
    """Those that scripts have imported, and can reach through a variable that holds a package."""
    held = {vars(it).get("__name__") for it in variables.values() if type(it) is ModuleType}
    return sorted(
        name
        for name in history.submodules
        if name in sys.modules and any(name[:n] in held for n, it in enumerate(name) if it == ".")
    )


class _DoesNotFit(Exception):
    pass


class _Stream:
    """Takes a variable's pickles. The first goes to the writer as soon as it proves to be large."""

    def __init__(self, writer: Writer | None, room: int) -> None:
        self.size = 0
        self.is_large = False
        self.pickled, self.lent = bytearray(), bytearray()
        self._writer, self._room, self._is_lending = writer, room, False

    def write(self, data: Any) -> None:
        if self._is_lending:
            self.lent += data
            return
        data = data.raw() if isinstance(data, pickle.PickleBuffer) else data
        if self.size + len(data) > self._room:
            raise _DoesNotFit
        self.size += len(data)
        if self.size < LARGE:
            self.pickled += data
            return
        self.is_large = True
        if self._writer is not None:
            # The channel is native code, which would end the cell if an allocation failed.
            memory.require(_FOR_SENDING)
            if self.pickled:
                self._writer.write(self.pickled)
            self._writer.write(data)
        self.pickled = bytearray()

    def begin_lending(self) -> None:
        self._is_lending = True


class _Saver:
    def __init__(self, writer: Writer, room: int) -> None:
        self._writer, self._limit, self._room = writer, room, room
        self.shared = Shared()
        self._ceiling = memory.take_ceiling()
        # Where the saved buffers lie, and the bytes of those that lie where an earlier one does.
        self._addresses: set[int] = set()
        self._bytes_copied = 0
        self._records: list[Record] = []
        self._parts: list[int] = []
        self._names: dict[int, str] = {}
        self._failures: dict[int, str] = {}
        self._parts_written = self._bytes_abandoned = self._unannounced = 0

    def add(self, name: str, value: object) -> str | None:
        """Write one variable, or say why it cannot be."""
        if self._add_if_small(name, value):
            return None
        self._writer.working_on(name)
        self._unannounced = 0
        if id(value) not in self._failures:
            try:
                if self._bytes_abandoned > self._limit:
                    # The host also bounds what is abandoned, so from now on try each one first.
                    self._write(name, value, None)
                self._write(name, value, self._writer)
            except Interrupted:
                raise
            except _DoesNotFit:
                self._failures[id(value)] = reasons.TOO_LARGE
            except BaseException as error:
                self._failures[id(value)] = reasons.not_saved(error, value)
        return self._failures.get(id(value))

    def _add_if_small(self, name: str, value: object) -> bool:
        """Most variables are a little plain data, which can neither fail nor hold up the save."""
        offered = shared_in_plain_data(value, self.shared.stored, _SMALL)
        if offered is None or self._unannounced == _MOST_UNANNOUNCED:
            return False
        pickler = pickle.Pickler(file := io.BytesIO(), PROTOCOL)
        pickler.dump(value)
        middle = file.tell()
        if offered:
            pickler.dump(offered)
        both, same_as = file.getvalue(), self._names.get(id(value))
        line = history.lines.get(name, "")
        record = Record(name, line, both[:middle], 0, same_as, [], [], both[middle:])
        if middle >= LARGE or (size := record.size()) > self._room:
            return False
        self._unannounced += 1
        self._keep(record, size, value, offered)
        return True

    def _write(self, name: str, value: object, writer: Writer | None) -> None:
        stream = _Stream(writer if self._parts_written < _MAX_PARTS else None, self._room)
        pickler, parts = VariablePickler(self.shared, stream), []
        try:
            with memory.below(self._ceiling):
                offered = pickler.dump(value, stream.begin_lending)
                memory.require(_FOR_LENDING * len(offered))
                copied = self._require_memory_to_load(stream.size, pickler.buffers)
        finally:
            if stream.is_large and writer is not None and self._parts_written < _MAX_PARTS:
                self._bytes_abandoned += stream.size
                if not isinstance(sys.exception(), Interrupted):
                    parts.append(self._end_part())
        record = Record(
            name,
            history.lines.get(name, ""),
            None if stream.is_large else bytes(stream.pickled),
            len(pickler.buffers),
            self._names.get(id(value)),
            pickler.lenders,
            pickler.numbers,
            bytes(stream.lent),
        )
        streamed = stream.size if stream.is_large else 0
        size = record.size() + streamed + sum(map(size_of, pickler.buffers))
        needs_parts = stream.is_large or record.buffers
        if size > self._room or (
            needs_parts and self._parts_written + record.buffers >= _MAX_PARTS
        ):
            raise _DoesNotFit
        if writer is None:
            return
        for buffer in pickler.buffers:
            parts.append(self._part(buffer.pieces() if isinstance(buffer, Scattered) else [buffer]))
        self._bytes_copied += copied
        self._addresses.update(map(address_of, pickler.buffers))
        self._bytes_abandoned -= streamed
        self._parts += parts
        self._keep(record, size, value, offered)

    def _keep(self, record: Record, size: int, value: object, offered: dict[int, object]) -> None:
        self._room -= size
        self._records.append(record)
        if not (value is None or type(value) is bool or (type(value) is int and -5 <= value < 257)):
            self._names.setdefault(id(value), record.name)
        for number, thing in offered.items():
            self.shared.stored[id(thing)] = record.name, number, thing

    def _require_memory_to_load(self, pickled: int, buffers: list[Buffer]) -> int:
        """Refuse a variable that no cell with these limits could load, since the whole save would
        then be refused. Return the bytes that it shares now, and will have its own copy of."""
        if self._ceiling is None:
            return 0
        seen, copied = set(), 0
        for buffer in buffers:
            if (address := address_of(buffer)) in seen or address in self._addresses:
                copied += size_of(buffer)
            seen.add(address)
        # A pickle is in memory while its objects are made.
        memory.require(pickled + self._bytes_copied + copied)
        return copied

    def _part(self, pieces: Iterable[Any]) -> int:
        try:
            for piece in pieces:
                self._writer.write(piece)
        except MemoryError:
            self._end_part()
            raise
        return self._end_part()

    def _end_part(self) -> int:
        self._parts_written += 1
        return self._writer.end_part()

    def finish(self, index: layout.Index) -> list[int]:
        lenders = {name for record in self._records for name in record.lenders}
        records = (
            it._replace(lent=b"") if it.lent and it.name not in lenders else it
            for it in self._records
        )
        bundles = [self._part([it]) for it in layout.bundle(records)]
        last = self._part([layout.write_index(index._replace(bundles=len(bundles)))])
        return [*self._parts, *bundles, last]
