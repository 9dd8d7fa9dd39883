"""An agent whose function tools are behind one `FunctionTool`."""

import sys
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from agents import Agent, AgentHooks, FunctionTool, ModelResponse, RunContextWrapper, Tool

from sandcell._agents.adapters.config import AdapterConfig, AnyPool, take_options
from sandcell._agents.adapters.openai_agents import approvals, history, internals
from sandcell._agents.adapters.openai_agents.calls import (
    OpenAIAgentsRun,
    end_with_reply,
    original_of,
)
from sandcell._base.errors import UsageError


@dataclass(init=False)
class CodeAgent(Agent[Any]):
    """An `Agent` whose function tools are functions that its scripts call.

    It takes `Agent`'s arguments, `CodeTool`'s, `inputs` and `on_output`. `policy`, `inputs` and
    `conversation` may be functions of the `RunContextWrapper`. `conversation=True` takes the run's
    `conversation_id`, or else its session's id or its `group_id`. `direct` names the tools that
    stay ordinary ones. Each run has its own session.
    """

    # `clone` copies only dataclass fields.
    _config: AdapterConfig = field(kw_only=True, repr=False, compare=False)

    def __init__(
        self,
        name: str,
        *,
        pool: AnyPool | None = None,
        direct: Iterable[str] | None = None,
        **arguments: Any,
    ) -> None:
        options, cloned = take_options(arguments, FunctionTool), arguments.pop("_config", None)
        if cloned is not None:
            options, pool = cloned.given | options, pool or cloned.given_pool
            direct = cloned.direct if direct is None else direct
        self._config = AdapterConfig(pool, options, () if direct is None else direct)
        self._runs: dict[int, OpenAIAgentsRun] = {}
        if options.get("replies"):
            behavior = arguments.get("tool_use_behavior", "run_llm_again")
            if behavior not in ("run_llm_again", end_with_reply):
                raise UsageError("replies=True ends the turn itself; leave out tool_use_behavior")
            arguments["tool_use_behavior"] = end_with_reply
        super().__init__(name, **arguments)

    def clone(self, **arguments: Any) -> Agent[Any]:
        if "tools" in arguments:
            # New tools replace the plain functions too.
            options = {**self._config.given, "tools": None}
            pool, direct = self._config.given_pool, self._config.direct
            arguments["_config"] = AdapterConfig(pool, options, direct)
        return super().clone(**arguments)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "hooks" and not isinstance(value, _Hooks):
            value = _Hooks(value)
        if name == "tools" and isinstance(value, list) and self._config.given.get("conversation"):
            value = approvals.with_asker(value)
        super().__setattr__(name, value)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        every, run = await super().get_all_tools(run_context), await self._run(run_context)
        run.settings, run.group = internals.settings_of_run(), internals.group_of_run()
        behavior = self.tool_use_behavior
        ending = behavior["stop_at_tool_names"] if isinstance(behavior, dict) else []
        direct, inner = {*self._config.direct, *ending}, {}
        for tool in (it for it in every if isinstance(it, FunctionTool)):
            restricted = tool.allowed_callers is not None and "direct" not in tool.allowed_callers
            if direct & {tool.name, tool.qualified_name} or tool.defer_loading or restricted:
                run.config.check_unrestricted(tool.qualified_name)
            else:
                inner[tool.qualified_name] = tool
        await run.set_tools_async([run.describe(it) for it in inner.values()])
        run.tools = inner
        own = FunctionTool(self._config.name, run.description, self._config.schema, run.run_script)
        if run.can_pause:
            internals.set_nested_agent(own, approvals.ASKER)
        names = (getattr(it, "qualified_name", "") for it in every)
        return [own, *(it for it, name in zip(every, names, strict=True) if run.is_ordinary(name))]

    async def get_system_prompt(self, run_context: RunContextWrapper[Any]) -> str | None:
        run = await self._run(run_context)
        if run.settings.config is not None:
            # Only a run that is under way has an end, at which the conversation is closed.
            await run.open_async()
        parts = await super().get_system_prompt(run_context), run.context
        return "\n\n".join(filter(None, parts))

    async def _run(self, context: RunContextWrapper[Any]) -> OpenAIAgentsRun:
        key = internals.run_key(context)
        if key not in self._runs:
            config = await self._config.for_run_async(context)
            run = self._runs[key] = OpenAIAgentsRun(config, self)
            # Nothing ends the run if an application only asks for the agent's tools. A later
            # context may then get the same key, and must not get this one's policy.
            forget = weakref.finalize(context, self._runs.pop, key, None)
            run.begin(self.name)
            # An exception that the caller is already handling is not a failure of this run.
            handled = sys.exception()

            async def end() -> None:
                forget()
                error = sys.exception()
                await run.end_async(None if run.finished or error is handled else error)

            await internals.at_end_of_run(context, end)
        return self._runs[key]


def _run_of(context: RunContextWrapper[Any], agent: Agent[Any]) -> OpenAIAgentsRun | None:
    return agent._runs.get(internals.run_key(context)) if isinstance(agent, CodeAgent) else None


class _Hooks(AgentHooks[Any]):
    """Records the model's calls, and hands everything on to the user's own hooks."""

    def __init__(self, own: AgentHooks[Any] | None) -> None:
        if not isinstance(own := own or AgentHooks(), AgentHooks.__origin__):  # type: ignore[attr-defined]
            raise TypeError(f"Agent hooks must be an AgentHooks instance, got {type(own).__name__}")
        self._own = own
        self.on_start = own.on_start  # type: ignore[method-assign]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own, name)

    async def on_handoff(self, context: Any, agent: Agent[Any], source: Agent[Any]) -> None:
        if run := _run_of(context, source):
            # The next agent may go on with the same conversation.
            await run.release()
        await self._own.on_handoff(context, agent=agent, source=source)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Tool) -> None:
        await self._own.on_tool_start(context, agent, original_of(tool))

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Tool, result: Any) -> None:
        await self._own.on_tool_end(context, agent, original_of(tool), result)

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[Any],
    ) -> None:
        if run := _run_of(context, agent):
            # The SDK sends this very list, and an agent has no other way to change a request.
            await history.complete(input_items, agent, run.config, run.settings)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)
        if run:
            model = getattr(agent.model, "model", agent.model)
            run.take_reply()
            run.recorder.begin_model_call(
                model if isinstance(model, str | None) else type(model).__name__
            )

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        if run := _run_of(context, agent):
            run.recorder.end_model_call(response.usage.input_tokens, response.usage.output_tokens)
            run.response_id = response.response_id
            history.remember(response.response_id, [])
            run.one_call = sum(it.type.endswith("call") for it in response.output) == 1
        await self._own.on_llm_end(context, agent, response)

    async def on_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        if run := _run_of(context, agent):
            run.finished = True
            if run.take_reply() is None:
                run.recorder.answered()
        await self._own.on_end(context, agent, output)
