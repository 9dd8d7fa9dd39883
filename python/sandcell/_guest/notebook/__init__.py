"""What a model expects of a notebook: `display`, IPython's names, and readable tables and labels.

Libraries must not take a cell for a notebook, or they would send their output to a browser that is
not there. So the names by which they would tell appear only once a script mentions them.

## Habits

- `%matplotlib`, `%config`, `%load_ext`, `%autoreload`, Markdown fences, `>>>` prompts: ignored;
  lines keep their numbers.
- `%time`, `%timeit`, `%%time`, `%%capture`, `%%writefile`, `%%html`, `%run`, `%cd`, `%pwd`, `%env`,
  `%who`, `%reset`, `name?`: they work. `%%timeit` runs once, and `%timeit` stops repeating after
  about 0.2 s.
- `!pip install`, `%pip`, `conda`, `apt`: nothing is installed. The model is told which packages are
  there, and the script goes on.
- Any other `!command` or magic: a `SyntaxError` that names the Python to use, before anything runs.
- `display`, `IPython.display`, `get_ipython()`, `tqdm.notebook`, `nest_asyncio`: they work, with
  IPython installed or not. Libraries still see no notebook.
- `input()` raises an `EOFError` with advice, and `breakpoint()` is skipped.
- A semicolon after the last expression: it is still the value.
- A new file in the working folder, or in `/tmp` or `~` if the script names those: the model is
  told, once, that only `out/` comes back.
- `/mnt/data/…`, a missing file, a write to a mount: the error names a file of that name, or `out/`
  and the mounts.
- A last expression inside `if`, `try`, `with` or `match`, such as `main()`: the value is `None`,
  and the model is told what the expression gave.
- `__file__`: a path in the working folder.

## Displays

An object is shown when a script passes it to `display`, or has it anywhere in its value.
`result.value` is the same either way.

- A figure of matplotlib or seaborn, also one left open, or changed in a later run: an image.
- An image of Pillow's; the bytes of a PNG, JPEG, GIF, WebP, TIFF or BMP; a tool's picture;
  `_repr_png_`, `_repr_jpeg_`: an image.
- HTML, Markdown, LaTeX or JSON, such as a pandas `Styler`: text. HTML with styles, scripts or
  drawings is also saved in `out/`.
- SVG, PDF, a chart of Plotly or Altair, a page opened with `webbrowser`: a file such as
  `out/display-1.html`, and a line that says that the model cannot see it. A chart's page loads its
  library from the web.
- A tool's sound or file; the bytes of a PDF or a sound: a file in `out/`, if it is passed to
  `display`. The adapters and `sandcell mcp` also give the model a tool's own.
- Frames, arrays and sympy's expressions: their own text.
- A widget, a damaged image, a method that fails: a line that says why not.

A value is saved as a file only if the run has no `verify` and wrote no file of its own, so that an
application gets the files that it expects. Otherwise the model is told to call `display`, which
always saves.

`_repr_mimebundle_` and `_ipython_display_` are honoured. `result.images` has at most 32 PNGs, each
scaled to 1,568 pixels and 1 MiB. Without Pillow, only a PNG of up to 1 MiB is shown, as it is, and
other images are saved in `out/`.

A label in Chinese, or any script that matplotlib's own font lacks, is drawn in a font from
`/usr/share/fonts` that has it. If none does, the model is told; on Debian, install
`fonts-noto-cjk`.

pandas, polars, pyarrow and numpy print all of a table's columns. Past seven eighths of `max_chars`,
which is 7,000 characters by default, a table loses the ends of long cells, then rows, and only then
columns. DuckDB and rich get a wider page. A script's own display options take precedence.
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
