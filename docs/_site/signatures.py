"""Corrects what the API reference would get wrong by only reading the source."""

import inspect
import pkgutil

import griffe

# It is functools.cached_property without the lock.
griffe.stdlib_decorators["sandcell._base.caching.cached_property"] = {"property"}

# sandcell makes the instances of these, so their constructors are not public.
MADE_BY_SANDCELL = {
    *("Session", "AsyncSession", "MontySession", "AsyncMontySession"),
    *("Result", "Call", "File", "Image", "PendingCall", "Proposal", "Secret"),
}


class Signatures(griffe.Extension):
    """Shows each function's parameters as a caller would want them."""

    def on_function(self, *, func: griffe.Function, **_) -> None:
        if any("takes_session_options" in str(it.value) for it in func.decorators):
            _spell_out_options(func)
        elif func.name == "__init__" and func.parent.name in MADE_BY_SANDCELL:
            func.parameters = griffe.Parameters()
        for parameter in func.parameters:
            _show_value_of_constant(parameter, func)


def _spell_out_options(func: griffe.Function) -> None:
    """Replaces `**options` with the session's options and their defaults, as `help` does."""
    written = func.parameters
    func.parameters = griffe.Parameters()
    for name, real in inspect.signature(pkgutil.resolve_name(func.path)).parameters.items():
        kind = griffe.ParameterKind.keyword_only
        added = griffe.Parameter(name, kind=kind, default=repr(real.default))
        func.parameters.add(written[name] if name in written else added)  # noqa: SIM401


def _show_value_of_constant(parameter: griffe.Parameter, func: griffe.Function) -> None:
    """A reader cannot look up a default such as `MAX_CHARS`."""
    default = parameter.default
    is_public = func.name == "__init__" or not func.name.startswith("_")
    if is_public and isinstance(default, griffe.ExprName) and default.name.isupper():
        value = pkgutil.resolve_name(f"{func.module.path}:{default.name}")
        if isinstance(value, int | float | str):
            parameter.default = repr(value)
