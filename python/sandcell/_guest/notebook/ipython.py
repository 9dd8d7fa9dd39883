"""Makes `IPython.display` and `get_ipython()` work in a script, with IPython installed or not."""

from __future__ import annotations

import sys
from typing import Any

from . import display_objects, displays, magics
from .adjusting import try_when_imported
from .stand_ins import add_module, is_missing

_FUNCTIONS: dict[str, Any] = {
    "display": displays.display,
    "update_display": displays.display,
    "publish_display_data": lambda data, *_, **__: displays.display(data, raw=True),
    # What has been printed cannot be taken back.
    "clear_output": lambda wait=False: None,
}


class Shell:
    """As much of IPython's shell as a notebook that was exported as a script calls."""

    def __init__(self) -> None:
        self.config: dict[str, Any] = {}

    @property
    def user_ns(self) -> dict[str, Any]:
        return vars(sys.modules["__main__"])

    def run_line_magic(self, magic_name: str, line: str = "") -> Any:
        return self.run_cell(f"%{magic_name} {line}")

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        return self.run_cell(f"%%{magic_name} {line}\n{cell}")

    def magic(self, line: str) -> Any:
        return self.run_cell(f"%{line.lstrip('%')}")

    def system(self, command: str) -> Any:
        return self.run_cell(f"!{command}")

    getoutput = system

    def run_cell(self, raw_cell: str) -> Any:
        python = magics.translate([f"{it}\n" for it in raw_cell.split("\n")], "<cell>") or raw_cell
        try:
            code = compile(python, "<cell>", "eval")
        except SyntaxError:
            code = None
        return eval(code or compile(python, "<cell>", "exec"), self.user_ns)


_shell = Shell()


def get_ipython() -> Shell | None:
    """The shell for a script, and None for a library, as outside a notebook."""
    return _shell if sys._getframe(1).f_globals.get("__name__") == "__main__" else None


def install() -> None:
    try_when_imported("IPython.core.display_functions", lambda it: vars(it).update(_FUNCTIONS))
    try_when_imported("IPython.core.getipython", lambda it: setattr(it, "get_ipython", get_ipython))
    try_when_imported("tqdm.notebook", _use_text_bars)


def _use_text_bars(module: Any) -> None:
    plain = sys.modules["tqdm.std"]
    module.tqdm = module.tqdm_notebook = plain.tqdm
    module.trange = module.tnrange = plain.trange


def stand_in_if_missing() -> None:
    if not is_missing("IPython"):
        return
    names = {name: getattr(display_objects, name) for name in display_objects.__all__} | _FUNCTIONS
    # matplotlib reads the version of any IPython that has been imported.
    add_module("IPython", get_ipython=get_ipython, version_info=(9, 0, 0), __version__="9.0.0")
    add_module("IPython.core")
    add_module("IPython.core.getipython", get_ipython=get_ipython)
    for name in ("display", "core.display", "core.display_functions"):
        add_module(f"IPython.{name}", **names)
