"""Shows what a notebook would show of an object: as an image, as text, or as a file in out/."""

from __future__ import annotations

import io
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any

from ..._values import Label, image_label, image_type, replace_parts
from .. import notices
from . import attachments, bundles, charts, display_files, figures, images

_PLAIN = frozenset((type(None), bool, int, float, str, list, tuple, set))
# The text that these packages give for their objects says all that their HTML or LaTeX does.
_READABLE = {"duckdb", "geopandas", "numpy", "pandas", "pint", "polars", "pyarrow", "shapely"}
_READABLE |= {"sklearn", "statsmodels", "sympy", "xarray"}
_METHODS = {
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_svg_": "image/svg+xml",
    "_repr_markdown_": "text/markdown",
    "_repr_html_": "text/html",
    "_repr_latex_": "text/latex",
    "_repr_json_": "application/json",
    "_repr_pdf_": "application/pdf",
    "_repr_javascript_": "application/javascript",
}
# Of the parts of one value, no more than this many are shown as text or saved as files.
_MAX_DOCUMENTS = 20


class Handle:
    """In a notebook it replaces what was shown. Here each update is shown after the last."""

    def update(self, thing: object, **options: Any) -> None:
        display(thing, raw=options.get("raw", False))

    display = update


def display(*things: Any, raw: bool = False, **options: object) -> Handle | None:
    """Show each thing to the model, as a notebook would. With `raw`, each maps types to content."""
    for thing in things:
        if raw:
            bundles.show(thing, again=True)
        elif not Showing(again=True).show(thing) and not attachments.save_those_in(thing):
            print(thing if isinstance(thing, str) else _with_parts_shown(thing))
    return Handle() if options.get("display_id") else None


def _with_parts_shown(thing: object) -> str:
    showing = Showing(again=True)

    def replace(part: Any) -> object:
        if not showing.show(part):
            return part
        return Label(image_label(part) or f"<{type(part).__name__}>")

    try:
        return repr(replace_parts(thing, replace) if type(thing) in (dict, list, tuple) else thing)
    except RecursionError:
        return repr(thing)


def show_value(value: object, parts: list[object]) -> None:
    """Show a script's last value, or else the `parts` of it that the encoder could not describe."""
    if not parts and (type(value) in _PLAIN or (type(value) is dict and "mimeType" not in value)):
        return
    showing = Showing(again=False)
    # The script did not print this, so it stays out of the script's own output.
    with display_files.unasked(), redirect_stdout(io.StringIO()) as text:
        if not showing.show(value):
            for part in {id(it): it for it in parts if it is not value}.values():
                showing.show(part)
    if shown := text.getvalue().rstrip():
        notices.tell(f"The value is displayed as:\n{shown}")


class Showing:
    """Shows the parts of one value. Unless `again`, it leaves out images that the run has shown."""

    def __init__(self, again: bool) -> None:
        self._again, self._documents = again, 0
        self._figures: list[object] = []

    def show(self, thing: Any) -> bool:
        """Return whether it has been shown. If not, its `repr` is all that there is to see."""
        if type(thing) in _PLAIN:
            return False
        try:
            return self._show_image(thing) or self._show_document(thing)
        except Exception as error:
            why = f"{type(error).__name__}: {error}".strip().partition("\n")[0][:300]
            notices.tell(f"The {type(thing).__name__} could not be displayed. {why}")
            return False

    def _show_image(self, thing: Any) -> bool:
        if type(thing) is io.BytesIO and not thing.closed:
            thing = thing.getvalue()
        if image_type(thing):
            images.show_file(bytes(thing), self._again)
        elif type(thing) is dict:
            # This is how a tool returns a picture.
            kind, media_type = thing.get("type"), thing.get("mimeType")
            if not (type(kind) is str and kind == "image" and media_type and "data" in thing):
                return False
            bundles.show({media_type: thing["data"]}, self._again)
        elif isinstance(thing, getattr(sys.modules.get("PIL.Image"), "Image", ())):
            images.show_picture(thing, self._again)
        elif (figure := figures.figure_of(thing)) is not None:
            if figure not in self._figures:
                self._figures.append(figure)
                figures.show(figure, self._again)
        else:
            return False
        return True

    def _show_document(self, thing: Any) -> bool:
        # Of the type, since a mock or a proxy would claim to have every method.
        kind = type(thing)
        methods = ("_ipython_display_", "_repr_mimebundle_", *_METHODS)
        if not any(hasattr(kind, it) for it in methods) or _reads_well(kind):
            return False
        self._documents += 1
        if self._documents > _MAX_DOCUMENTS:
            notices.tell(f"Only {_MAX_DOCUMENTS} parts of a value are displayed.")
            return False
        if charts.show(thing):
            return True
        if isinstance(thing, getattr(sys.modules.get("rich.table"), "Table", ())):
            # Its HTML is only this text, squeezed into a terminal's width.
            sys.modules["rich"].print(thing)
            return True
        if hasattr(kind, "_ipython_display_"):
            thing._ipython_display_()
            return True
        bundle = _bundle(thing)
        if bundle:
            bundles.show(bundle, self._again)
        return bool(bundle)


def _reads_well(kind: type) -> bool:
    """A Styler has no `repr` of its own, and a script's subclass may have a display of its own."""
    owners = [getattr(kind, it, None) for it in ("__repr__", "_repr_mimebundle_", *_METHODS)]
    packages = [str(getattr(it, "__module__", "")).partition(".")[0] for it in owners if it]
    is_library = kind.__module__.partition(".")[0] in _READABLE
    inherits = packages[0] in _READABLE and "__main__" not in packages
    return owners[0] is not object.__repr__ and (is_library or inherits)


def _bundle(thing: Any) -> dict[str, Any]:
    """The object's forms by media type. A method that has nothing to give returns None."""
    bundle: dict[str, Any] = {}
    if hasattr(type(thing), "_repr_mimebundle_"):
        given = _without_metadata(thing._repr_mimebundle_(include=None, exclude=None))
        bundle.update(given if isinstance(given, Mapping) else {})
    for method, media_type in _METHODS.items():
        if bundle.keys() & {"image/png", "image/jpeg"}:
            break
        if media_type not in bundle and callable(getattr(type(thing), method, None)):
            content = _without_metadata(getattr(thing, method)())
            bundle.update({} if content is None else {media_type: content})
    return bundle


def _without_metadata(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) and len(result) == 2 else result
