"""The public names are a promise, so a change to them has to be made here too."""

import inspect
import pkgutil
import subprocess
import sys

import pytest

import sandcell
from sandcell import (
    documents,
    fastmcp,
    langchain,
    mcp,
    monty,
    openai_agents,
    openapi,
    pydantic_ai,
    ray,
    smolagents,
    ui,
)

EXPORTS = {
    sandcell: """
        LATER AsyncCodeTool AsyncPool AsyncSession Budget Call CellLost CodeTool ConversationBusy
        Error File Image IsolationError LimitExceeded Limits Opaque Paused PendingCall Policy
        PolicyError Pool Proposal Rejected Result Rule RunError ScriptError Secret ServerError
        Session Snapshot Store StoreError Task TemplateError TypeCheckError UsageError proposal_id
        run schema_tool
    """,
    documents: "Document Edit",
    fastmcp: "CodeMode SandboxProvider",
    langchain: "CodeModeMiddleware",
    mcp: "MCPTools",
    openai_agents: "CodeAgent",
    openapi: "OpenAPITools",
    pydantic_ai: "CodeMode",
    ray: "AsyncRayPool RayPool",
    smolagents: "CodeAgent",
    ui: "app",
    monty: """
        AsyncMonty AsyncMontySession CollectStreams CollectString Frame Monty
        MontyConfigurationError MontyConversionError MontyCrashedError MontyError MontyRuntimeError
        MontySession MontySyntaxError MontyTypingError PrintCallback ResourceLimits
    """,
}
TWINS = [
    (getattr(module, name.removeprefix("Async")), getattr(module, name))
    for module in EXPORTS
    for name in module.__all__
    if name.startswith("Async")
]


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return {it.name: (it.kind, it.default) for it in parameters if it.name != "self"}


def members(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


@pytest.mark.parametrize("module", EXPORTS, ids=lambda module: module.__name__)
def test_the_exports_are_these(module):
    assert module.__all__ == EXPORTS[module].split()
    assert all(getattr(module, name).__doc__ for name in set(module.__all__) - {"PrintCallback"})


@pytest.mark.parametrize("module", list(EXPORTS)[1:], ids=lambda module: module.__name__)
def test_a_module_shows_nothing_but_its_exports(module):
    assert members(module) == module.__all__


def test_the_package_lists_its_exports_and_owns_them():
    assert set(sandcell.__all__) <= set(dir(sandcell)) and "TYPE_CHECKING" not in dir(sandcell)
    script = "import sandcell; print(type(sandcell.run('1')))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"<class 'sandcell.Result'>\n"


def test_the_public_modules_are_these():
    names = [it.name for it in pkgutil.iter_modules(sandcell.__path__)]
    public = {f"sandcell.{name}" for name in names if not name.startswith("_")}
    assert public == {module.__name__ for module in EXPORTS} - {"sandcell"}


def test_every_exception_derives_from_error():
    exports = [getattr(module, name) for module in EXPORTS for name in module.__all__]
    errors = [it for it in exports if inspect.isclass(it) and issubclass(it, BaseException)]
    assert sandcell.RunError in errors
    assert [it for it in errors if not issubclass(it, sandcell.Error)] == []


@pytest.mark.parametrize(("blocking", "twin"), TWINS, ids=lambda kind: kind.__name__)
def test_twins_have_the_same_methods_and_arguments(blocking, twin):
    assert members(blocking) == members(twin)
    assert arguments(blocking) == arguments(twin)
    for name in members(blocking):
        if callable(method := getattr(blocking, name)):
            assert arguments(method) == arguments(getattr(twin, name)), name


def test_run_takes_the_arguments_of_a_session_and_of_its_run():
    both = arguments(sandcell.Pool.session) | arguments(sandcell.Session.run)
    assert arguments(sandcell.run) == both


def test_the_code_tool_and_map_take_every_argument_of_a_session():
    session = arguments(sandcell.Pool.session).keys()
    assert session <= arguments(sandcell.CodeTool).keys() & arguments(sandcell.Pool.map).keys()
