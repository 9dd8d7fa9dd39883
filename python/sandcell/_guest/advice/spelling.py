"""Suggests the name that a script probably meant."""

import builtins
import sys
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from types import FunctionType
from typing import Any

_TOOLS = f"{__name__.rsplit('.', 2)[0]}.tools"
_MAX_CANDIDATES = 5_000
_MAX_LENGTH = 100
_MAX_TOOLS_LISTED = 12
_ALIASES = {"pd": "pandas", "np": "numpy", "plt": "matplotlib.pyplot"}
_ALIASES |= {"pl": "polars", "px": "plotly.express", "sns": "seaborn"}
_DISPLAYS = ("HTML", "Latex", "Markdown", "clear_output")
_FROM_JSON = {"true": "True", "false": "False", "null": "None"}
_FROM_SHELL = {"ls": "os.listdir()", "pwd": "os.getcwd()"}


def is_tool(thing: object) -> bool:
    return type(thing) is FunctionType and thing.__globals__.get("__name__") == _TOOLS


def nearest(word: object, candidates: Iterable[Any], cutoff: float = 0.6) -> str | None:
    if type(word) is not str or len(word) > _MAX_LENGTH:
        return None
    texts = (it for it in islice(candidates, _MAX_CANDIDATES) if type(it) is str)
    folded = {_fold(it): it for it in texts if it != word and len(it) <= _MAX_LENGTH}
    return next((folded[it] for it in get_close_matches(_fold(word), folded, 1, cutoff)), None)


def typo_of(word: object, candidates: Iterable[Any]) -> str | None:
    """The candidate that differs from `word` by one letter or one swap. Digits do not count."""
    if type(word) is str:
        for it in islice(candidates, _MAX_CANDIDATES):
            if type(it) is str and it != word and _is_typo(_fold(word), _fold(it)):
                return it
    return None


def _is_typo(one: str, other: str) -> bool:
    if one == other:
        return True
    if max(len(one), len(other)) < 4 or abs(len(one) - len(other)) > 1:
        return False
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    while one and other and one[-1] == other[-1]:
        one, other = one[:-1], other[:-1]
    swapped = len(one) == 2 and one == other[::-1]
    return (swapped or max(len(one), len(other)) == 1) and (one + other).isalpha()


def _fold(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")


def did_you_mean(word: object, candidates: Iterable[Any], form: str = "{!r}") -> str:
    """A sentence that suggests the nearest candidate, or an empty string."""
    meant = nearest(word, candidates)
    return f" Did you mean {form.format(meant)}?" if meant else ""


def quoted(names: Iterable[str]) -> str:
    """Lists names so that none can be read as a word of the sentence around them."""
    return ", ".join(f"`{name}`" for name in names)


def advise_on_name(
    name: str, variables: Mapping[str, Any], others: Iterable[str] = (), called: bool = False
) -> str:
    """What to do about a name that is not defined."""
    if name in _FROM_JSON:
        return f"Write `{_FROM_JSON[name]}`."
    if name in _FROM_SHELL and not called:
        return f"If it is the shell's command, write `{_FROM_SHELL[name]}`."
    if name in ("_", "Out") and not called:
        return "The values of earlier scripts are not kept; assign what you need to a variable."
    if name in _ALIASES:
        return f"Add `import {_ALIASES[name]} as {name}`."
    if name in _DISPLAYS:
        return f"Add `from IPython.display import {name}`."
    tools = [key for key, it in variables.items() if is_tool(it)]
    if name in sys.stdlib_module_names and not called:
        return f"Add `import {name}`."
    meant = nearest(name, [*tools, *others, *variables, *vars(builtins)], 0.75)
    if meant := meant or nearest(name, tools):
        return f"Did you mean {'the tool ' if meant in tools else ''}`{meant}`?"
    if called and "search_tools" in tools:
        return "Find the tool with `search_tools(query)`."
    if called and 0 < len(tools) <= _MAX_TOOLS_LISTED:
        return f"The tools are {quoted(sorted(tools))}."
    return ""
