"""Adjusts the standard library: a built-in function, or a module once it is first imported."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_Wrapper = Callable[[Any], AbstractContextManager[None]]

_waiting: dict[str, list[_Wrapper]] = {}


class BuiltinWrapper:
    """Wraps a built-in function. Unlike a `def`, it is not bound when it is a class's attribute."""

    __name__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def set_method(kind: type, name: str, function: object) -> None:
    """Like `setattr`, but also for a class of Cython's, which refuses that."""
    try:
        setattr(kind, name, function)
    except TypeError:
        import ctypes
        import gc

        # `vars` gives a read-only view, whose one referent is the class's real dict.
        gc.get_referents(vars(kind))[0][name] = function
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def replace_function(owner: Any, name: str, function: Any) -> None:
    """Put `function` in place of the one that a module or a class has by that name."""
    if isinstance(owner, ModuleType):
        # pickle finds a function by these, when it is a worker's job.
        function.__module__, function.__qualname__ = owner.__name__, name
    set_method(owner, name, function)


def around_import(name: str, wrapper: _Wrapper) -> None:
    """Run the module's own code within `wrapper(module)`."""
    _waiting.setdefault(name, []).append(wrapper)


def when_imported(name: str, adjust: Callable[[Any], None]) -> None:
    @contextmanager
    def afterwards(module: object) -> Iterator[None]:
        yield
        adjust(module)

    if name in sys.modules:
        adjust(sys.modules[name])
    else:
        around_import(name, afterwards)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in _waiting:
            for finder in sys.meta_path:
                if finder is not self and (spec := finder.find_spec(name, path, target)):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        with ExitStack() as stack:
            # The last to enter is the first to leave, so adjustments are made in the order given.
            for wrapper in reversed(_waiting[module.__spec__.name]):
                stack.enter_context(wrapper(module))
            self._loader.exec_module(module)


sys.meta_path.insert(0, _Finder())
