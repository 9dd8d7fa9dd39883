"""docs/api.md has every public name and member, with its real signature."""

import ast
import importlib
import inspect
import pkgutil
import re

import pytest

import sandcell

from .pages import read

SECTIONS = dict(
    re.findall(r"^## `(\S+)`\n(.*?)(?=^## |\Z)", read("docs/api.md"), re.MULTILINE | re.DOTALL)
)
# Users get these from sandcell, so how they are made is private.
GIVEN = "Call File Frame Image MontySession PendingCall Proposal Result Secret Session".split()  # noqa: SIM905
NOT_CALLED = [*GIVEN, "LATER", "PrintCallback", "ResourceLimits"]


def entries(section):
    """`{name: parameters}`, where a member is `Class.member`, and `None` is for no parentheses."""
    found, owners = {}, []
    for nested, heads in re.findall(r"^( *)- ((?:`[^`]+`(?:, )?)+): \S", section, re.MULTILINE):
        named = re.findall(r"`([\w.]+)(\(.*?\))?`", heads)
        if not nested:
            owners = [name for name, _ in named]
        for owner in owners if nested else [""]:
            found |= {owner + name: normal(it) if it else None for name, it in named}
    return found


def normal(parameters):
    return ast.unparse(ast.parse(f"def f{parameters}: ...").body[0].args)


def parameters(function):
    real = inspect.signature(function).parameters.values()
    bare = [it.replace(annotation=it.empty) for it in real if it.name != "self"]
    return normal(inspect.Signature(bare))


def members(kind):
    """Its own: not a framework's hooks, nor those of a public class that it extends."""
    ours = [it for it in kind.__mro__ if it.__module__.startswith("sandcell")]
    public = [it for it in ours[1:] if is_public(it)]
    others = [it for it in kind.__mro__ if it not in ours]
    names = {name for it in ours for name in declared(it)}
    names -= {name for it in public for name in declared(it)}
    return {it for it in names if it[0] != "_" and not any(it in declared(k) for k in others)}


def is_public(kind):
    return any(kind is getattr(importlib.import_module(it), kind.__name__, None) for it in SECTIONS)


def declared(kind):
    names = {*vars(kind), *inspect.get_annotations(kind)}
    initializer = vars(kind).get("__init__")
    if inspect.isfunction(initializer) and initializer.__code__.co_filename.endswith(".py"):
        source = inspect.getsource(initializer)
        names.update(re.findall(r"\bself\.(\w+)(?=[:,]| =)", source))
    return names


def real_entries(module):
    found = {}
    for name in module.__all__:
        thing = getattr(module, name)
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        # tests/project/test_public_api.py holds each twin to the blocking class.
        is_twin = name.startswith("Async")
        found[name] = None if is_error or is_twin or name in NOT_CALLED else parameters(thing)
        for member in members(thing) if inspect.isclass(thing) and not is_twin else ():
            value = getattr(thing, member, None)
            found[f"{name}.{member}"] = parameters(value) if callable(value) else None
    return found


def test_it_has_every_public_module():
    inner = [it.name for it in pkgutil.iter_modules(sandcell.__path__) if it.name[0] != "_"]
    assert set(SECTIONS) == {"sandcell", *(f"sandcell.{name}" for name in inner)}


@pytest.mark.parametrize("module", SECTIONS)
def test_a_modules_names_and_signatures_are_the_real_ones(module):
    assert entries(SECTIONS[module]) == real_entries(importlib.import_module(module))


def test_the_tables_explain_every_argument_of_running_a_script_and_no_other():
    rows = re.findall(r"^\| (`.*?`) \|", SECTIONS["sandcell"], re.MULTILINE)
    functions = sandcell.run, sandcell.Pool, sandcell.Pool.map, sandcell.CodeTool
    real = {name for it in functions for name in inspect.signature(it).parameters}
    assert set(re.findall(r"\w+", " ".join(rows))) == real - {"self", "code", "pool"}
