"""What a model expects of a notebook: `display`, IPython's names, and readable tables and labels.

Libraries must not take a cell for a notebook, or they would send their output to a browser that is
not there. So the names by which they would tell appear only once a script mentions them.
"""

import builtins
import sys
from typing import Any

from .. import notices
from . import charts, displays, fonts, ipython, magic_helpers, magics, stand_ins, tables


def install() -> None:
    vars(builtins).update({magics.HELPERS: magic_helpers, "display": displays.display})
    # Those of `site` close stdin, which would outlast the run.
    vars(builtins).update(exit=_exit, quit=_exit)
    sys.breakpointhook = _breakpoint
    for module in (charts, fonts, ipython, tables):
        module.install()


def provide_names(source: str, variables: dict[str, Any]) -> None:
    if "IPython" in source:
        ipython.stand_in_if_missing()
    for name in stand_ins.MODULES:
        if name in source and stand_ins.is_missing(name):
            stand_ins.add_module(name, **stand_ins.MODULES[name])
    if "get_ipython" in source:
        variables.setdefault("get_ipython", ipython.get_ipython)
    if "ast_node_interactivity" in source:
        notices.tell("Only the last expression is the value here; pass the others to display().")
    if "__file__" in source and "__file__" not in variables and _uses_file(source):
        variables["__file__"] = f"{notices.work}/script.py"
        notices.tell(
            "The script is no file, so __file__ only points into the working folder. "
            "Write files for the user to out/."
        )


def _uses_file(source: str) -> bool:
    """Whether it is the script's own, and not a module's attribute or a text."""
    return any(not part.endswith((".", "'", '"')) for part in source.split("__file__")[:-1])


def _exit(code: Any = None) -> None:
    raise SystemExit(code)


def _breakpoint(*_: object, **__: object) -> None:
    notices.tell("There is no debugger here, so breakpoint() was skipped. Print what you need.")
