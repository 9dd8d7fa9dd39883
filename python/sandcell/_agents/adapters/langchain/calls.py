"""Takes a script's call through all that a model's call would meet: every other middleware's
`after_model` and `wrap_tool_call`, and then the graph's own tool node."""

import asyncio
import hashlib
import typing
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolCall, ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import get_runtime
from langgraph.types import Command

from sandcell._agents.adapters.approvals import arguments_of
from sandcell._agents.adapters.config import AdapterConfig
from sandcell._agents.adapters.framework_tool import FrameworkTool, return_type
from sandcell._agents.adapters.langchain import internals, results
from sandcell._agents.adapters.langchain.approvals import Interrupts
from sandcell._agents.adapters.media import with_media
from sandcell._agents.adapters.outcome import ScriptOutcome
from sandcell._agents.adapters.run import AgentRun
from sandcell._agents.adapters.threads import in_thread
from sandcell._agents.adapters.values import as_base64, from_text
from sandcell._agents.codetool import CodeTool
from sandcell._base.errors import UsageError
from sandcell._core.files import Image
from sandcell._core.questions import PendingCall


def overrides(middleware: object, hook: str) -> bool:
    """Whether the middleware has the blocking or the async form of a hook."""
    return any(_has(middleware, it) for it in (hook, f"a{hook}"))


def _has(middleware: object, hook: str) -> bool:
    return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)


class LangChainRun(AgentRun):
    may_reply = False
    has_approvals = True
    wrapper: str
    """The name of the hook that wraps tool calls."""

    def __init__(self, config: AdapterConfig, others: list[Any]) -> None:
        super().__init__(config)
        self.tools: dict[str, BaseTool] = {}
        self._others = others
        self._reviewers = [it for it in others if isinstance(it, HumanInTheLoopMiddleware)]
        self._described: dict[str, FrameworkTool] = {}
        # The other middleware's updates of the state, such as counts of calls. The lock makes
        # concurrent calls take turns, so that none goes uncounted.
        self._state_updates: dict[str, Any] = {}
        self._review_lock = asyncio.Lock()
        # Copies of the state's channels that the present script's tools have updated.
        self._updated: dict[str, Any] = {}

    def own_conversation(self) -> str:
        settings = get_config()["configurable"]
        if (thread := settings.get("thread_id")) in (None, ""):
            raise UsageError(
                "conversation=True needs a thread; invoke the agent with "
                "config={'configurable': {'thread_id': ...}}"
            )
        *callers, _ = settings.get("checkpoint_ns", "").split("|")
        if not any(it.startswith("tools:") for it in callers):
            return str(thread)
        # An agent that a tool calls inherits the thread's id, but not its messages. It gets a
        # conversation for that call, since its caller holds the thread's.
        return f"{thread}/{hashlib.sha256('|'.join(callers).encode()).hexdigest()[:16]}"

    def select_tools(self, every: Iterable[BaseTool | dict[str, Any]]) -> list[FrameworkTool]:
        """Choose and describe those of the agent's tools that scripts get."""
        before, self.tools = self.tools, {}
        for tool in every:
            if not isinstance(tool, BaseTool) or (name := tool.name) == self.config.name:
                continue
            if before.get(name) is not tool:
                reviews = [
                    it.interrupt_on[name] for it in self._reviewers if name in it.interrupt_on
                ]
                self._described[name] = _describe(tool, any(not it.get("when") for it in reviews))
            steers = tool.return_direct or _is_command(self._described[name].returns)
            if steers or name in self.config.direct:
                self.config.check_unrestricted(name)
            else:
                self.tools[name] = tool
        return [self._described[name] for name in self.tools]

    def prepare_script(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> tuple[str, str | None, bool]:
        """Keep the request for the script's own calls, and return the arguments of `call`."""
        self._outer, self._execute, self._runtime = request, handler, get_runtime()
        self._channels, self._updated = internals.channels(), {}
        arguments = request.tool_call["args"]
        return arguments["code"], arguments.get("reply"), self.may_reply

    def answer(
        self, request: ToolCallRequest, outcome: ScriptOutcome, interrupts: Interrupts
    ) -> ToolMessage | Command[Any]:
        """The script's result. If it has paused, this interrupts the graph instead."""
        if questions := self.questions_of(outcome):
            one_by_one = any(it.interrupt_mode == "per_call" for it in self._reviewers)
            interrupts.ask([(it, self._description(it)) for it in questions], one_by_one)
        return results.answer(request.tool_call, outcome, self._channels)

    def _description(self, question: PendingCall) -> str:
        """As the reviewing middleware would word it."""
        name, arguments = question.tool, arguments_of(question)
        reviewer = next((it for it in self._reviewers if name in it.interrupt_on), None)
        own = reviewer.interrupt_on[name].get("description") if reviewer else None
        if callable(own):
            call = ToolCall(name=name, args=arguments, id=question.id, type="tool_call")
            return own(call, self._outer.state, self._runtime)
        prefix = reviewer.description_prefix if reviewer else "Tool execution requires approval"
        return own or f"{prefix}\n\nTool: {name}\nArgs: {arguments}"

    def _reviews_of(self, call: ToolCall) -> list[Any]:
        """The settings under which the reviewing middleware would interrupt for this call."""
        name, state = call["name"], self._outer.state
        runtime = replace(self._outer.runtime, tool_call_id=call["id"])
        request = ToolCallRequest(call, self.tools[name], state, runtime)
        reviews = (it.interrupt_on[name] for it in self._reviewers if name in it.interrupt_on)
        return [it for it in reviews if (when := it.get("when")) is None or when(request)]

    def picture(self, image: Image) -> dict[str, str]:
        return {"type": "image", "base64": as_base64(image), "mime_type": image.media_type}

    def attachment(self, plain: dict[str, Any]) -> dict[str, Any] | None:
        return results.content_block(plain["data"], plain["mimeType"])

    async def invoke_approved(self, name: str, arguments: dict[str, Any]) -> object:
        return await self.invoke(name, arguments, approved=True)

    async def invoke(self, name: str, arguments: dict[str, Any], approved: bool = False) -> object:
        call = ToolCall(name=name, args=arguments, id=f"call_{uuid.uuid4().hex}", type="tool_call")
        guards = self._others
        if approved or self.is_approved_by_rule(name):
            guards = [it for it in guards if not isinstance(it, HumanInTheLoopMiddleware)]
        elif self.can_pause and self._reviewers:
            reviews = await in_thread(self._reviews_of, call)
            # A script's call can only run as it is, which the reviewer must be allowed to say.
            if not all("approve" in it["allowed_decisions"] for it in reviews):
                raise self.cannot_pause(name)
            if reviews:
                return self.put_to_person(name)
        try:
            state = await self._review(call, guards)
            catcher = _ResultCatcher()
            tool = internals.copy_noting_results(self.tools[name], catcher.returned)
            runtime = replace(self._outer.runtime, state=state, tool_call_id=call["id"])
            handler = catcher.watching(self._execute)
            for it in reversed(guards):
                if overrides(it, "wrap_tool_call"):
                    handler = _wrapped(getattr(it, self.wrapper), handler)
            answer = await self.call_hook(handler, ToolCallRequest(call, tool, state, runtime))
        except GraphBubbleUp:
            raise self.cannot_pause(name) from None
        message, commands = results.split_answer(answer, call)
        for command in commands:
            self._apply(name, command)
        if message is None:
            return None
        self.extras.tell_application(name, message.artifact)
        content = [] if isinstance(message.content, str) else message.content
        if message.status == "error":
            for block in filter(results.plain_media, content):
                self.extras.tell_model(name, block)
            raise RuntimeError(message.text)
        return self._with_media(name, content, catcher.value(message))

    def _with_media(self, name: str, blocks: list[Any], value: object) -> object:
        """The script's value for a result with these content blocks. `value` is the one that it
        gets if they are all text."""
        if all(isinstance(it, str) or _is_text(it) for it in blocks):
            return value
        parts = self.with_plain_media(name, blocks, results.plain_media, 1)
        if isinstance(value, list | tuple) and list(value) == blocks:
            # The tool's own function returned this list, as its annotation may promise.
            return parts
        parts = [from_text(it["text"]) if _is_text(it) else it for it in parts]
        return parts if len(parts) > 1 else parts[0]

    def _apply(self, name: str, command: Command[Any]) -> None:
        """Keep a tool's command for the end of the script. Its later calls see the new state."""
        if not self.in_script:
            raise RuntimeError(f"{name} ran, but it is too late for its update of the agent")
        self.extras.for_framework.append(command)
        for key, value in internals.updates_of(command) if command.graph is None else ():
            if key != "messages" and key in self._channels:
                if key not in self._updated:
                    self._updated[key] = self._channels[key].copy()
                self._updated[key].update([value])

    async def _review(self, call: ToolCall, guards: list[Any]) -> dict[str, Any]:
        """Show the call to each `after_model` in the graph's order, and return the new state."""
        async with self._review_lock:
            updated = {key: channel.get() for key, channel in self._updated.items()}
            state = {**self._outer.state, **self._state_updates, **updated}
            message = AIMessage("", tool_calls=[call])
            state["messages"] = [*state["messages"][:-1], message]
            for guard in (it for it in reversed(guards) if overrides(it, "after_model")):
                try:
                    update = dict(await self.after_model(guard, state) or {})
                except GraphBubbleUp:
                    raise
                except Exception as error:
                    raise await self.abort(error) from None
                said, jumps = update.pop("messages", []), update.pop("jump_to", None)
                state |= update
                self._state_updates |= update
                said = convert_to_messages(said if isinstance(said, list) else [said])
                objections = [it.text for it in said if not isinstance(it, AIMessage)]
                revised = [message, *(it for it in said if isinstance(it, AIMessage))][-1]
                if objections or jumps or call not in revised.tool_calls:
                    why = objections[0] if objections else "it was not let through as it is"
                    raise PermissionError(f"{guard.name} refused {call['name']}: {why}")
            return state

    async def after_model(self, guard: Any, state: dict[str, Any]) -> Any:
        return await in_thread(guard.after_model, state, self._runtime)

    async def call_hook(self, function: Callable[..., Any], *args: object) -> Any:
        return await in_thread(function, *args)

    def leave(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.end(_failure(error))

    async def leave_async(
        self, _kind: object, error: BaseException | None, _traceback: object
    ) -> None:
        await self.end_async(_failure(error))


class BlockingRun(LangChainRun):
    """For `invoke` and `stream`."""

    code_tool_class = CodeTool
    wrapper = "wrap_tool_call"


class AsyncRun(LangChainRun):
    """For `ainvoke` and `astream`."""

    wrapper = "awrap_tool_call"

    async def after_model(self, guard: Any, state: dict[str, Any]) -> Any:
        if _has(guard, "aafter_model"):
            return await guard.aafter_model(state, self._runtime)
        return await super().after_model(guard, state)

    async def call_hook(self, function: Callable[..., Any], *args: object) -> Any:
        return await function(*args)


def _failure(error: BaseException | None) -> BaseException | None:
    return None if isinstance(error, GraphBubbleUp) else error


def _wrapped(wrapper: Callable[..., Any], inner: Callable[..., Any]) -> Callable[..., Any]:
    return lambda request: wrapper(request, inner)


def _is_text(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and "text" in block


def _is_command(annotation: Any) -> bool:
    if (typing.get_origin(annotation) or annotation) in (Command, ToolMessage):
        return True
    return any(_is_command(it) for it in typing.get_args(annotation) if callable(it))


def _describe(tool: BaseTool, needs_approval: bool) -> FrameworkTool:
    function = internals.function_of(tool)
    schema: Any = tool.tool_call_schema
    if not isinstance(schema, dict):
        schema = getattr(schema, "model_json_schema", None) or schema.schema
        schema = schema()
    returns = return_type(function) if tool.response_format == "content" else Any
    returns = with_media(returns, results.MEDIA_CLASSES)
    return FrameworkTool(
        tool.name, tool.description, schema, None, function, returns, needs_approval
    )


def _is_answer(value: object) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, ToolMessage | Command)


class _ResultCatcher:
    """LangChain turns a tool's result into text. A script gets the value that it was made from,
    unless a middleware has changed the text."""

    def __init__(self) -> None:
        self.returned: list[object] = []
        self._content: object = None

    def watching(self, execute: Callable[[ToolCallRequest], Any]) -> Callable[..., Any]:
        def note(answer: Any) -> Any:
            self._content = getattr(answer, "content", None)
            return answer

        async def later(pending: Any) -> Any:
            return note(await pending)

        def watched(request: ToolCallRequest) -> Any:
            self.returned.clear()
            answer = execute(request)
            return later(answer) if asyncio.iscoroutine(answer) else note(answer)

        return watched

    def value(self, answer: ToolMessage) -> object:
        unchanged = self.returned and answer.content == self._content
        if unchanged and not _is_answer(self.returned[-1]):
            return self.returned[-1]
        return from_text(str(answer.text))
