"""Corrects what the API reference would get wrong by only reading the source."""

import inspect
import pkgutil

import griffe

# It is functools.cached_property without the lock.
griffe.stdlib_decorators["sandcell._base.caching.cached_property"] = {"property"}


class SessionOptions(griffe.Extension):
    """Spells out a function's `**options` with their defaults, as `help` does."""

    def on_function(self, *, func: griffe.Function, **_) -> None:
        if not any("takes_session_options" in str(it.value) for it in func.decorators):
            return
        written = func.parameters
        func.parameters = griffe.Parameters()
        for name, real in inspect.signature(pkgutil.resolve_name(func.path)).parameters.items():
            kind = griffe.ParameterKind.keyword_only
            added = griffe.Parameter(name, kind=kind, default=repr(real.default))
            func.parameters.add(written[name] if name in written else added)  # noqa: SIM401
