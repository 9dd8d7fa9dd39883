"""Shows the figures of matplotlib that a script shows, leaves open, or changes in a later run."""

from __future__ import annotations

import functools
import io
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..hooks import when_imported
from . import images

_SCREENS = ("gtk", "ipympl", "macosx", "nbagg", "notebook", "qt", "tk", "webagg", "widget", "wx")
# The functions of pyplot that touch up a figure, and never begin one.
_TOUCH_UPS = {"colorbar", "draw", "grid", "legend", "subplots_adjust", "suptitle", "tight_layout"}
_TOUCH_UPS |= {"tick_params", "title", "xlabel", "xlim", "xticks", "ylabel", "ylim", "yticks"}

_run = 0
# For each figure that has been shown, the run that last did so. Showing it clears its `stale` flag,
# which matplotlib sets again at any change.
_shown: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_last_shown: Any = None


def install() -> None:
    os.environ["MPLBACKEND"] = "agg"
    images.install()
    when_imported("matplotlib.figure", _adjust_figure)
    when_imported("matplotlib.pyplot", _adjust_pyplot)
    when_imported("matplotlib.backends.backend_agg", lambda it: setattr(it, "show", _show_all))


def _adjust_figure(module: Any) -> None:
    original = module.Figure.savefig

    @functools.wraps(original)
    def savefig(figure: Any, *args: Any, **kwargs: Any) -> Any:
        with _unchanged(figure):
            return original(figure, *args, **kwargs)

    module.Figure.savefig, module.Figure.show = savefig, _show_and_close


def _adjust_pyplot(pyplot: Any) -> None:
    original_savefig, original_switch = pyplot.savefig, pyplot.switch_backend
    original_gcf, original_new = pyplot.gcf, pyplot.new_figure_manager

    @functools.wraps(original_savefig)
    def savefig(*args: Any, **kwargs: Any) -> Any:
        """Showing closes a figure, so `plt.show(); plt.savefig(...)` would save a blank one."""
        shown = _last_shown is not None and not pyplot.get_fignums()
        return (_last_shown.savefig if shown else original_savefig)(*args, **kwargs)

    @functools.wraps(original_switch)
    def switch_backend(newbackend: Any) -> Any:
        """There is no screen and no notebook, and showing works all the same."""
        needs_screen = str(newbackend).lower().startswith(_SCREENS) or "inline" in str(newbackend)
        return original_switch("agg" if needs_screen else newbackend)

    @functools.wraps(original_gcf)
    def gcf() -> Any:
        """After `ax.set_title(...)` on a shown figure, `plt.tight_layout()` means that figure."""
        is_changed = _last_shown is not None and _last_shown.stale and not pyplot.get_fignums()
        if is_changed and _is_touching_up(pyplot):
            return pyplot.figure(_last_shown)
        return original_gcf()

    @functools.wraps(original_new)
    def new_figure_manager(*args: Any, **kwargs: Any) -> Any:
        """Once there is a newer figure, no call means the one that was shown."""
        global _last_shown
        _last_shown = None
        return original_new(*args, **kwargs)

    pyplot.savefig, pyplot.switch_backend = savefig, switch_backend
    pyplot.gcf, pyplot.new_figure_manager = gcf, new_figure_manager


def _is_touching_up(pyplot: Any) -> bool:
    """Whether `gcf` was called by the script itself, or on behalf of one of `_TOUCH_UPS`."""
    name, frame = "", sys._getframe(2)
    while frame.f_globals is vars(pyplot) and frame.f_back:
        name, frame = frame.f_code.co_name, frame.f_back
    return name in _TOUCH_UPS if name else frame.f_globals.get("__name__") == "__main__"


def begin_run() -> None:
    global _run
    _run += 1


def end_run() -> None:
    if "matplotlib.figure" in sys.modules:
        try:
            _show_new()
        except Exception as error:
            error.add_note("This came from drawing a figure, after the script's last line.")
            raise


def discard() -> None:
    if (pyplot := sys.modules.get("matplotlib.pyplot")) and pyplot.get_fignums():
        with _unchanged(*_shown):
            pyplot.close("all")


@contextmanager
def _unchanged(*figures: Any) -> Iterator[None]:
    """Saving and closing move a figure's flag, though they change nothing that was shown."""
    flags = [(it, it.stale) for it in figures if it in _shown]
    try:
        yield
    finally:
        for figure, stale in flags:
            figure.stale = stale


def figure_of(thing: Any) -> Any:
    """The figure that `thing` stands for, if it is a figure, its axes or a grid of seaborn's."""
    if (module := sys.modules.get("matplotlib.figure")) is None:
        return None
    grid = getattr(sys.modules.get("seaborn.axisgrid"), "_BaseGrid", ())
    if not isinstance(thing, (module.FigureBase, module.Axes, grid)):
        return None
    # That of axes may be a part of a figure. A whole figure is its own.
    return thing.figure.figure


def show(figure: Any, again: bool = True) -> None:
    """Unless `again`, a figure that this run has shown as it is now is left out."""
    global _last_shown
    if not again and _shown.get(figure) == _run and not figure.stale:
        return
    _last_shown, _shown[figure] = figure, _run
    try:
        if images.has_room():
            dpi = min(figure.dpi, images.MAX_SIDE / max(figure.get_size_inches()))
            figure.savefig(png := io.BytesIO(), format="png", dpi=dpi, bbox_inches="tight")
            images.show_file(png.getvalue())
    finally:
        # One that cannot be drawn must not fail every later run too.
        figure.stale = False


def shown() -> tuple[list[Any], Any]:
    """The figures that have been shown, and the one that a call such as `plt.savefig` means."""
    return [*_shown], _last_shown


def note_shown(figures: list[Any], last: Any) -> None:
    """Take over what `shown` gave in the cell whose variables have been loaded."""
    global _last_shown
    _last_shown = last
    for figure in filter(None, [*figures, last]):
        # matplotlib does not pickle the callbacks by which a figure learns that it has changed.
        for artist in figure.findobj(include_self=False):
            artist.stale_callback = artist.stale_callback or _mark_changed
        _shown[figure], figure.stale = _run, False


def _mark_changed(artist: Any, _: bool) -> None:
    if artist.figure is not None:
        artist.figure.figure.stale = True


def _show_all(*_: object, **__: object) -> None:
    """`pyplot.show`. A script that has no new figure means one that an earlier run made."""
    _show_new()
    if _last_shown is not None and _shown[_last_shown] != _run:
        show(_last_shown)


def _show_new() -> None:
    """Show the figures that have changed since they were shown, and those that are open."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    opened = [pyplot.figure(number) for number in pyplot.get_fignums()] if pyplot else []
    try:
        for figure in [*(it for it in [*_shown] if it.stale), *opened]:
            # A blank figure, such as `plt.clf()` leaves, has only its background.
            if len(figure.get_children()) > 1:
                show(figure, again=False)
    finally:
        discard()


def _show_and_close(figure: Any, *_: object, **__: object) -> None:
    show(figure)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        with _unchanged(figure):
            pyplot.close(figure)
