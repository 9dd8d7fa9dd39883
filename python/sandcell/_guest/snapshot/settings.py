"""State that lives in libraries and not in variables, and that a notebook's user expects to last.

Each is kept only if a script has set it. So two branches do not draw the same random numbers, and a
session that sets none pays nothing. Each is stored as a variable that no script can name.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from .. import notices

_SEEDING = re.compile(r"([\w.]*)\b(?:seed|setstate|set_state)\(\s*(?!None\b)[^\s)]")
_PATH_IN_TEMPLATE = frozenset(sys.path)
# Stands for the working folder, which differs between cells. No path has it.
_WORK = "\0"


class Setting(NamedTuple):
    module: str
    # A script that has one of these words may have set it.
    words: tuple[str, ...]
    read: Callable[[Any], object]
    write: Callable[[Any, Any], object]


def _read_options(pandas: Any) -> object:
    defaults = pandas._config.config._registered_options.items()
    options = ((name, pandas.get_option(name), it.defval) for name, it in defaults)
    return {name: value for name, value, default in options if value != default}


def _write_options(pandas: Any, options: dict[str, object]) -> None:
    for name, value in options.items():
        # Another version may not have it.
        with suppress(KeyError, ValueError):
            pandas.set_option(name, value)


def _read_style(matplotlib: Any) -> object:
    original = dict(dict.items(matplotlib.rcParamsOrig))
    style = dict.items(matplotlib.rcParams)
    return {name: it for name, it in style if name != "backend" and it != original.get(name)}


def _write_style(matplotlib: Any, style: dict[str, object]) -> None:
    matplotlib.rcParams.update(
        {name: it for name, it in style.items() if name in matplotlib.rcParams}
    )


SETTINGS = {
    "<random>": Setting("random", (), lambda it: it.getstate(), lambda it, to: it.setstate(to)),
    "<numpy.random>": Setting(
        "numpy.random", (), lambda it: it.get_state(), lambda it, to: it.set_state(to)
    ),
    "<numpy>": Setting(
        "numpy",
        ("set_printoptions",),
        lambda it: it.get_printoptions(),
        lambda it, to: it.set_printoptions(**to),
    ),
    "<decimal>": Setting(
        "decimal",
        ("getcontext", "setcontext"),
        lambda it: it.getcontext().copy(),
        lambda it, to: it.setcontext(to),
    ),
    "<pandas>": Setting("pandas", ("set_option", ".options."), _read_options, _write_options),
    "<matplotlib>": Setting(
        "matplotlib",
        ("rcParams", ".rc(", "style.use", "set_theme", "set_style", "set_palette", "sns.set"),
        _read_style,
        _write_style,
    ),
}


def set_by(script: str, variables: dict[str, Any]) -> set[str]:
    """The names of the settings that a script may have changed."""
    names = {name for name, it in SETTINGS.items() if any(word in script for word in it.words)}
    if "seed(" in script or "state(" in script:
        names.update(_seeded_by(prefix, variables) for prefix in _SEEDING.findall(script))
    return names


def _seeded_by(prefix: str, variables: dict[str, Any]) -> str:
    """Whose generator a call of `seed` means. `prefix` stands before it, as in `np.random.`."""
    first = prefix.partition(".")[0]
    thing = variables.get(first or "seed")
    for module in ("numpy", "numpy.random", "random"):
        library = sys.modules.get(module)
        if thing is not None and (thing is library or thing is getattr(library, "seed", None)):
            first = module
    return {"random": "<random>"}.get(first, "<numpy.random>" * first.startswith(("np", "numpy")))


def read(names: set[str]) -> dict[str, object]:
    values = {}
    for name, setting in SETTINGS.items():
        if name in names and setting.module in sys.modules:
            # Libraries change, and a script may have changed them too.
            with suppress(Exception):
                values[name] = setting.read(sys.modules[setting.module])
    return values


def added_paths() -> list[str]:
    """What scripts have added to `sys.path`, for `add_paths` in another cell."""
    added = (it for it in sys.path if type(it) is str and it not in _PATH_IN_TEMPLATE)
    return [re.sub(f"^{re.escape(notices.work)}/", _WORK, it) for it in added if it != notices.work]


def add_paths(added: list[str]) -> None:
    here = (it.replace(_WORK, f"{notices.work}/") for it in added)
    sys.path += [it for it in here if it not in sys.path]
