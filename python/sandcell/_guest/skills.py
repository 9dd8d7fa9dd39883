"""Lets scripts import the modules of the session's skills, which lie in `skills/NAME`.

Each module has one full name, such as `skills.pdf_forms.scripts.fill`. Skills are written to be run
from their own folder, though, so they also say `import fill` or `from scripts import fill`, and two
of them may both have a `utils`. Such short names are turned into full ones here, which `sys.path`
could not do without giving one skill another's module.

This is a convenience. What a cell may open is the kernel's decision.
"""

from __future__ import annotations

import builtins
import importlib.util
import keyword
import os
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, NamespaceLoader
from types import ModuleType
from typing import Any

from .files import listings, paths
from .hooks import BuiltinWrapper

# The host names the mount of a skill in this way, and links to it from `skills/NAME`.
_MOUNT_PREFIX = "skill@"
_PACKAGE = "skills"

# The folder of each skill, by the name of its package.
_folders: dict[str, str] = {}
# For each short name, the file or folder of every module that has it, by the module's full name.
_modules: dict[str, dict[str, str]] = {}


def install(work: str, mounts: list[tuple[str, str]]) -> None:
    """Make the modules of those mounts that are skills importable."""
    names = [name for name, _ in mounts if name.startswith(_MOUNT_PREFIX)]
    skills = [name.removeprefix(_MOUNT_PREFIX) for name in names]
    if not skills:
        return
    home = f"{work}/{_PACKAGE}"
    for name in skills:
        _add(name, f"{home}/{name}")
    paths.add_mounts([(_PACKAGE, home)])
    listings.configure(home, skills)
    # It is made at once, so that no installed package of that name can take its place.
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(
        ModuleSpec(_PACKAGE, None, is_package=True)
    )
    sys.modules[_PACKAGE].__path__.append(home)
    sys.meta_path.append(_Finder())
    builtins.__import__ = _Import(builtins.__import__)


def has_module(name: str) -> bool:
    """Whether a skill has a module with this short name."""
    return name in _modules


def _add(name: str, folder: str) -> None:
    name = unicodedata.normalize("NFKC", name).replace("-", "_")
    name = f"{name}_" if keyword.iskeyword(name) else name if name.isidentifier() else f"_{name}"
    package = f"{_PACKAGE}.{name}"
    _folders[package] = folder
    found = {name: (package, folder)}
    # Where a name is in both places the later wins, as it does for a program in scripts/.
    for parent, path in ((package, folder), (f"{package}.scripts", f"{folder}/scripts")):
        with suppress(OSError):
            # Likewise a module wins over a folder, whose name sorts before it.
            for entry in sorted(os.listdir(path)):
                short = entry.removesuffix(".py")
                if short.isidentifier() and (short != entry or os.path.isdir(f"{path}/{entry}")):
                    found[short] = f"{parent}.{short}", f"{path}/{entry}"
    for short, (full, path) in found.items():
        if short != _PACKAGE and not short.startswith("__"):
            _modules.setdefault(short, {})[full] = path


class _Import(BuiltinWrapper):
    """The `import` statement. Unlike a finder, it knows whose code is asking."""

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        short, dot, rest = name.partition(".")
        if not level and short in _modules:
            full = _own(short, (globals or {}).get("__file__"))
            if full is None and not _is_elsewhere(short):
                full = _only(short, rest.partition(".")[0] or (fromlist or [""])[0])
            if full is not None:
                module = self.__wrapped__(f"{full}{dot}{rest}", globals, locals, fromlist)
                return module if fromlist else sys.modules[full]
        return self.__wrapped__(name, globals, locals, fromlist, level)


def _own(short: str, importer: object) -> str | None:
    """The full name of the module, if the file `importer` is in a skill that has one so named."""
    if not isinstance(importer, str) or short in sys.stdlib_module_names:
        return None
    importer = os.path.realpath(importer)
    for full, path in _modules[short].items():
        folder = os.path.realpath(_folders[".".join(full.split(".")[:2])])
        # A script named after the library that it uses means the library.
        if importer.startswith(f"{folder}/") and importer != os.path.realpath(path):
            is_code = path.endswith(".py") or os.path.exists(f"{path}/__init__.py")
            is_skill_itself = full in _folders
            return full if (is_code and not is_skill_itself) or not _is_elsewhere(short) else None
    return None


def _is_elsewhere(short: str) -> bool:
    """Whether Python finds a module of that name without us, such as an installed one."""
    if short in sys.modules:
        return getattr(sys.modules[short], "__name__", None) not in _modules[short]
    finders = (it for it in sys.meta_path if not isinstance(it, _Finder))
    spec = next(filter(None, (it.find_spec(short, None) for it in finders)), None)
    if spec is None or spec.origin is not None:
        return spec is not None
    # Any folder passes for a package, even a mount of data, and should not hide a real module.
    return not any(path.endswith(".py") for path in _modules[short].values())


def _only(short: str, member: str = "") -> str:
    """The full name of the one module that is meant. `member` is what is wanted from it."""
    modules = _modules[short]
    fitting = [
        full
        for full, path in modules.items()
        if member and any(os.path.exists(f"{path}/{member}{end}") for end in ("", ".py"))
    ]
    # A skill's own name counts only if no module has that name.
    names = fitting or [it for it in modules if it not in _folders] or [*modules]
    if len(names) > 1:
        choices = " or ".join(sorted(names)[:10])
        raise ImportError(f"several skills have a module {short!r}; import {choices}", name=short)
    return names[0]


class _Finder:
    """Finds what no other finder has: a skill whose folder's name is no identifier, and a short
    name that is asked for through `importlib`."""

    def find_spec(self, name: str, _path: object, _target: object = None) -> ModuleSpec | None:
        if name in _modules:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        if (folder := _folders.get(name)) is None:
            return None
        if os.path.isfile(initializer := f"{folder}/__init__.py"):
            return importlib.util.spec_from_file_location(name, initializer)
        # `importlib.resources` needs this loader to read a package's files.
        spec = ModuleSpec(name, NamespaceLoader(name, [folder], lambda *_: None))
        spec.submodule_search_locations = [folder]
        return spec

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_only(module.__name__))
