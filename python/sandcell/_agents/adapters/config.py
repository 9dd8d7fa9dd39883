"""An adapter's arguments, checked once. Each run of an agent makes its own code tool from them."""

import asyncio
import inspect
import keyword
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any, Literal, TypeAlias, TypeVar

from sandcell._agents.adapters.threads import in_thread, start_thread
from sandcell._agents.codetool import CodeTool, CodeToolOptions
from sandcell._base.errors import PolicyError, UsageError
from sandcell._base.policy import Policy, Rule
from sandcell._core.async_pool import AsyncPool
from sandcell._core.pool import Pool

_T = TypeVar("_T")
AnyPool: TypeAlias = Pool | AsyncPool
PerRun: TypeAlias = _T | Callable[[Any], _T | Awaitable[_T]]
"""A value, or a function that makes one for each run from the framework's context."""

_ALLOW = Rule("allow")
_PER_RUN = ("policy", "inputs", "conversation")


class AdapterOptions(CodeToolOptions, total=False):
    """The keyword arguments that every adapter takes."""

    policy: PerRun[Policy] | None  # type: ignore[misc]
    conversation: PerRun[str] | bool | None  # type: ignore[misc]
    inputs: PerRun[Mapping[str, object]] | None
    on_output: Callable[[Literal["stdout", "stderr"], str], object] | None


# An `AsyncPool` starts only when it is first used, and a blocking code tool takes one too.
_default_pool = cache(partial(AsyncPool, preload="auto"))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_default_pool.cache_clear)


class AdapterConfig:
    def __init__(
        self, pool: AnyPool | None, given: Mapping[str, Any], direct: Iterable[str] = ()
    ) -> None:
        listed = isinstance(direct, Iterable) and not isinstance(direct, str)
        names = list(direct) if listed else []
        if not listed or not all(isinstance(it, str) for it in names):
            raise UsageError(f"direct must be a list of tools' names, not {direct!r}")
        self.given_pool, self.given, self.direct = pool, dict(given), frozenset(names)
        # Every run reads the tools again, and an iterator would serve only the first.
        if isinstance(tools := given.get("tools"), Mapping):
            self.given["tools"] = dict(tools)
        elif isinstance(tools, Iterable) and not (isinstance(tools, str) or callable(tools)):
            self.given["tools"] = list(tools)
        self._per_run = {it: given[it] for it in _PER_RUN if callable(given.get(it))}
        options = {key: it for key, it in self.given.items() if key not in self._per_run}
        self.inputs = _checked_inputs(options.pop("inputs", None))
        self.on_output = options.pop("on_output", None)
        if not (self.on_output is None or callable(self.on_output)):
            raise UsageError(
                f"on_output must be a function of (stream, text), not {self.on_output!r}"
            )
        self.conversation = _checked_conversation(options.pop("conversation", None))
        """A name, `True` for the framework's own id, or `None`."""
        if (self.conversation or "conversation" in self._per_run) and self.pool.store is None:
            raise UsageError(
                "conversation= needs a store to keep conversations in; pass a pool that has one, "
                "such as sandcell.AsyncPool(store='runs.db')"
            )
        if self.conversation and self.given.get("restore") is not None:
            raise UsageError("a conversation goes on from its own last save; leave out restore=")
        if "policy" in self._per_run:
            # Nothing is allowed until `for_run` has asked the function, and checks `direct`.
            options["policy"], names = Policy(rules={"*": "deny"}), []
        self.options = options
        """The code tool's arguments, but for `conversation` and `restore`."""
        # A code tool checks its options at once, and opens no session until it is used.
        sample = CodeTool(self.pool, **self.options)
        self.name, self.schema = sample.name, sample.schema
        self.restore = options.pop("restore", None)
        # They are read once, so that no run holds up its event loop for them.
        self.given["skills"] = options["skills"] = sample.skills
        self.policy: Policy = options.get("policy") or Policy()
        if (
            options.get("documents")
            and self.pool.store is None
            and options.get("on_result") is None
        ):
            raise UsageError(
                "scripts can propose edits to the documents, but nobody would receive the "
                "proposals; give the pool a store=, or pass on_result="
            )
        for name in names:
            self.check_unrestricted(name)

    @property
    def pool(self) -> AnyPool:
        return _default_pool() if self.given_pool is None else self.given_pool

    def for_run(self, context: object) -> "AdapterConfig":
        """The arguments of one run: the functions among them are asked about its `context`."""
        if not self._per_run:
            return self
        answers = {name: function(context) for name, function in self._per_run.items()}
        if any(map(inspect.isawaitable, answers.values())):
            # This thread may be running a loop already.
            answers = start_thread(asyncio.run, _awaited(answers)).result()
        return self._with(answers)

    async def for_run_async(self, context: object) -> "AdapterConfig":
        if not self._per_run:
            return self
        answers = {name: await in_thread(it, context) for name, it in self._per_run.items()}
        return await in_thread(self._with, await _awaited(answers))

    def _with(self, answers: dict[str, Any]) -> "AdapterConfig":
        # `None` would mean the default policy, which allows every tool.
        if "policy" in answers and not isinstance(policy := answers["policy"], Policy):
            raise PolicyError(f"the function given as policy must return a Policy, not {policy!r}")
        _checked_inputs(answers.get("inputs"))
        # `None` would mean no conversation, and the variables would be lost without a word.
        if not isinstance(name := answers.get("conversation", ""), str):
            raise UsageError(
                f"the function given as conversation must return a name as text, not {name!r}"
            )
        return AdapterConfig(self.given_pool, self.given | answers, self.direct)

    def restricts(self, name: str) -> bool:
        """Whether the policy restricts the tool, so that a call from outside a script evades it."""
        return self.policy.rule_for(name) != _ALLOW

    def check_unrestricted(self, name: str) -> None:
        if self.restricts(name):
            raise UsageError(
                f"the policy restricts {name!r}, but that stays an ordinary tool, and rules bind "
                f"only scripts; take it out of direct=, or give it the rule 'allow'"
            )


async def _awaited(answers: dict[str, Any]) -> dict[str, Any]:
    return {name: await it if inspect.isawaitable(it) else it for name, it in answers.items()}


def _checked_conversation(given: object) -> str | Literal[True] | None:
    if given is None or given is False:
        return None
    if given is True or (isinstance(given, str) and given):
        return given
    raise UsageError(
        "conversation must be a name, a function that returns one, or True for the framework's "
        f"own id, not {given!r}"
    )


def _checked_inputs(inputs: object) -> dict[str, object]:
    if inputs is None:
        return {}
    if not isinstance(inputs, Mapping):
        raise UsageError(
            "inputs must be a dict of values by variable name, or a function that returns one, "
            f"not a {type(inputs).__name__}"
        )
    for name in inputs:
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
            raise UsageError(f"the input {name!r} needs a name that a variable can have")
    return dict(inputs)


def take_options(arguments: dict[str, Any], tool_class: type) -> Any:
    """Remove the adapter's options from an agent's arguments, and return them. Both take `tools`:
    the agent keeps those of its framework's `tool_class`, and the code tool gets the functions."""
    names = arguments.keys() & AdapterOptions.__annotations__.keys() - {"tools"}
    options, tools = {name: arguments.pop(name) for name in names}, arguments.get("tools")
    if isinstance(tools, list):
        plain = [it for it in tools if callable(it) and not isinstance(it, tool_class)]
        if plain:
            options["tools"], taken = plain, set(map(id, plain))
            arguments["tools"] = [it for it in tools if id(it) not in taken]
    return options
