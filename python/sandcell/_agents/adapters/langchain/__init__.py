"""A middleware that carries the code tool, and hides the agent's own tools behind it."""

import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, ExitStack
from typing import Annotated, Any, NotRequired, Unpack

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import get_runtime
from langgraph.types import Command

from sandcell._agents.adapters.approvals import NotRun
from sandcell._agents.adapters.config import AdapterConfig, AdapterOptions, AnyPool
from sandcell._agents.adapters.langchain import internals
from sandcell._agents.adapters.langchain.approvals import Interrupts
from sandcell._agents.adapters.langchain.calls import AsyncRun, BlockingRun, LangChainRun, overrides
from sandcell._agents.adapters.langchain.results import with_visible_media
from sandcell._base.errors import UsageError

_Answer = ToolMessage | Command[Any]
_NOT_LISTED = (
    "CodeModeMiddleware must itself be in the list of create_agent(middleware=[...]); "
    "if it is, this LangChain is too new for sandcell, so upgrade sandcell"
)


class _State(AgentState[Any]):
    # The tools that the other middleware let through. A script that runs after an interrupt comes
    # before any model call, and can learn them only here.
    sandcell_tools: NotRequired[Annotated[list[str], PrivateStateAttr]]


class CodeModeMiddleware(AgentMiddleware[_State, Any, Any]):
    """Turns the agent's tools into functions that its scripts call. Put it last in the list.

    It takes `CodeTool`'s arguments, `inputs` and `on_output`. `policy`, `inputs` and `conversation`
    may be functions of the `Runtime`. `conversation=True` takes the `thread_id`. `direct` names the
    tools that stay ordinary ones. Each invocation of the agent has its own session.
    """

    state_schema = _State

    def __init__(
        self,
        pool: AnyPool | None = None,
        *,
        direct: Iterable[str] = (),
        **options: Unpack[AdapterOptions],
    ) -> None:
        self._config = AdapterConfig(pool, options, direct)
        self._others: list[Any] | None = None
        self._runs: dict[object, LangChainRun] = {}
        self._lock = threading.Lock()

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        self._find_other_middleware()
        return [self._tool("Run a Python script.")]

    def _tool(self, description: str) -> BaseTool:
        name, schema = self._config.name, self._config.schema
        return StructuredTool(name=name, description=description, args_schema=schema)

    def _find_other_middleware(self) -> None:
        """Learn which middleware a script's calls must pass. `create_agent` reads `tools`, which
        is the only moment at which its list can be seen. Until then no script may run."""
        if (every := internals.middleware_being_assembled()) is None:
            return
        if self not in every:
            raise UsageError(_NOT_LISTED)
        for later in every[every.index(self) + 1 :]:
            if overrides(later, "wrap_model_call") or overrides(later, "wrap_tool_call"):
                raise UsageError(
                    f"put CodeModeMiddleware after {later.name}, which could not guard the tools "
                    "once they are hidden"
                )
        others = [it for it in every if it is not self]
        if self._others is not None and list(map(id, others)) != list(map(id, self._others)):
            raise UsageError("this CodeModeMiddleware serves another agent; make one for each")
        self._others = others

    def _run(self) -> LangChainRun:
        """The run of the present invocation, which ends when the invocation does."""
        if known := self._runs.get(self._exit_stack()):
            return known
        return self._begin(BlockingRun(self._config.for_run(get_runtime()), self._guards()))

    async def _run_async(self) -> LangChainRun:
        if known := self._runs.get(self._exit_stack()):
            return known
        config = await self._config.for_run_async(get_runtime())
        return self._begin(AsyncRun(config, self._guards()))

    def _guards(self) -> list[Any]:
        if self._others is None:
            raise UsageError(_NOT_LISTED)
        return self._others

    def _exit_stack(self) -> ExitStack | AsyncExitStack:
        if (stack := internals.invocation_exit_stack()) is None:
            raise UsageError("this LangGraph is too new for sandcell; upgrade sandcell")
        return stack

    def _begin(self, run: LangChainRun) -> LangChainRun:
        """Of the runs that a turn's tool calls make at the same time, the first is kept."""
        stack = self._exit_stack()
        with self._lock:
            if stack in self._runs:
                return self._runs[stack]
            self._runs[stack] = run
        run.begin(get_config().get("metadata", {}).get("lc_agent_name"))
        stack.callback(self._runs.pop, stack)
        if isinstance(stack, AsyncExitStack):
            stack.push_async_exit(run.leave_async)
        else:
            stack.push(run.leave)
        return run

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Any:
        run = self._run()
        if (reply := run.take_reply()) is not None and _follows_script(request):
            return AIMessage(reply)
        run.open()
        run.set_tools(run.select_tools(request.tools))
        with run.recorder.model_call(_model_name(request)):
            return _record_response(run, request, handler(self._with_code_tool(run, request)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Any:
        run = await self._run_async()
        if (reply := run.take_reply()) is not None and _follows_script(request):
            return AIMessage(reply)
        await run.open_async()
        await run.set_tools_async(run.select_tools(request.tools))
        with run.recorder.model_call(_model_name(request)):
            return _record_response(run, request, await handler(self._with_code_tool(run, request)))

    def _with_code_tool(self, run: LangChainRun, request: ModelRequest[Any]) -> ModelRequest[Any]:
        def stays(tool: BaseTool | dict[str, Any]) -> bool:
            if not isinstance(tool, BaseTool):
                return True
            return tool.name != self._config.name and run.is_ordinary(tool.name)

        # Other middleware may have withheld the code tool.
        if not any(getattr(it, "name", "") == self._config.name for it in request.tools):
            return request
        system = request.system_message or SystemMessage("")
        if isinstance(system.content, str):
            content: Any = "\n\n".join(filter(None, [system.content, run.context]))
        else:
            content = [*system.content, {"type": "text", "text": run.context}]
        return request.override(
            messages=with_visible_media(request.messages, request.model, self._config.name),
            tools=[self._tool(run.description), *filter(stays, request.tools)],
            system_message=system.model_copy(update={"content": content}),
        )

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Answer]
    ) -> _Answer:
        run = self._run()
        if request.tool_call["name"] != self._config.name:
            return self._refusal(run, request) or handler(request)
        if not run.description:
            run.set_tools(run.select_tools(_tools_before_interrupt(request)))
        if refusal := self._refusal(run, request):
            return refusal
        script, interrupts = (
            run.prepare_script(request, handler),
            Interrupts(request.tool_call["id"]),
        )
        try:
            review = interrupts.review()
            outcome = run.call(*script) if review is None else run.resume(review)
        except NotRun as why:
            return _error(request, str(why))
        return run.answer(request, outcome, interrupts)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Answer]]
    ) -> _Answer:
        run = await self._run_async()
        if request.tool_call["name"] != self._config.name:
            return self._refusal(run, request) or await handler(request)
        if not run.description:
            await run.set_tools_async(run.select_tools(_tools_before_interrupt(request)))
        if refusal := self._refusal(run, request):
            return refusal
        script, interrupts = (
            run.prepare_script(request, handler),
            Interrupts(request.tool_call["id"]),
        )
        try:
            review = interrupts.review()
            outcome = await (
                run.call_async(*script) if review is None else run.resume_async(review)
            )
        except NotRun as why:
            return _error(request, str(why))
        return run.answer(request, outcome, interrupts)

    def _refusal(self, run: LangChainRun, request: ToolCallRequest) -> ToolMessage | None:
        call, own = request.tool_call, self._config.name
        if call["name"] != own:
            # A model could call a hidden tool by name, since the graph still has it.
            if not run.config.restricts(call["name"]):
                return None
            why = f"{call['name']} can be called only from a script; use {own}."
        elif not isinstance(call["args"].get("code"), str):
            why = "Nothing ran: `code` must be the script, as text."
        elif not isinstance(call["args"].get("reply"), str | None):
            why = "Nothing ran: `reply` must be text or null."
        else:
            return None
        return _error(request, why)


def _error(request: ToolCallRequest, text: str) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


def _tools_before_interrupt(request: ToolCallRequest) -> list[BaseTool]:
    names = request.state.get("sandcell_tools", ())
    return [it for it in request.runtime.tools if it.name in names]


def _follows_script(request: ModelRequest[Any]) -> bool:
    return isinstance(request.messages[-1], ToolMessage)


def _model_name(request: ModelRequest[Any]) -> object:
    named = (getattr(request.model, it, None) for it in ("model_name", "model", "model_id"))
    return next((it for it in named if isinstance(it, str)), type(request.model).__name__)


def _record_response(
    run: LangChainRun, request: ModelRequest[Any], response: ModelResponse[Any]
) -> ExtendedModelResponse[Any]:
    message = response.result[0]
    usage = getattr(message, "usage_metadata", None) or {}
    run.recorder.end_model_call(usage.get("input_tokens"), usage.get("output_tokens"))
    calls = getattr(message, "tool_calls", [])
    run.may_reply = len(calls) == 1 and request.response_format is None
    if not calls or response.structured_response is not None:
        run.recorder.answered()
    return ExtendedModelResponse(response, Command(update={"sandcell_tools": list(run.tools)}))
