"""Takes a script's call through the approvals, guardrails and hooks that a model's would meet."""

import json
import uuid
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    FunctionToolResult,
    RunContextWrapper,
    Tool,
    ToolApprovalItem,
    ToolOutputImage,
    ToolOutputText,
    ToolsToFinalOutputResult,
    ToolTimeoutError,
)
from agents.tool_context import ToolContext
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from sandcell._agents.adapters.approvals import NotRun
from sandcell._agents.adapters.config import AdapterConfig
from sandcell._agents.adapters.framework_tool import FrameworkTool
from sandcell._agents.adapters.openai_agents import approvals, history, internals
from sandcell._agents.adapters.openai_agents.results import file_content, plain_media
from sandcell._agents.adapters.openai_agents.schemas import defaults, describe_tool
from sandcell._agents.adapters.run import AgentRun
from sandcell._agents.adapters.values import Script, as_base64, from_text
from sandcell._base.errors import UsageError
from sandcell._core.files import Image

_SCRIPT = TypeAdapter(Script)


def end_with_reply(
    context: RunContextWrapper[Any], results: list[FunctionToolResult]
) -> ToolsToFinalOutputResult:
    run = getattr(results[0].tool.on_invoke_tool, "__self__", None)
    if isinstance(run, OpenAIAgentsRun) and run.reply is not None:
        internals.add_message_to_turn(run.agent, run.reply)
        output = results[0].run_item
        assert output is not None
        history.remember_reply(run.response_id, output.to_input_item(), run.reply)
        return ToolsToFinalOutputResult(True, run.reply)
    return ToolsToFinalOutputResult(False)


def original_of(tool: Tool) -> Tool:
    """The user's own tool, for their hooks. A script's call runs on a copy of it."""
    return getattr(tool, "sandcell_original", tool)


class OpenAIAgentsRun(AgentRun):
    # The SDK hides the reason for which it refuses arguments.
    validate = True
    has_approvals = True
    outer: ToolContext[Any]
    settings = internals.RunSettings()
    group: str | None = None
    """The SDK's id of the conversation."""
    response_id: str | None = None
    finished = one_call = False

    def __init__(self, config: AdapterConfig, agent: Agent[Any]) -> None:
        super().__init__(config)
        self.agent = agent
        self.tools: dict[str, FunctionTool] = {}
        self._described: dict[str, FrameworkTool] = {}

    def own_conversation(self) -> str:
        if self.group is None:
            raise UsageError(
                "conversation=True needs an id; give the runner a session=, a conversation_id= or "
                "a RunConfig(group_id=...)"
            )
        return self.group

    def describe(self, tool: FunctionTool) -> FrameworkTool:
        known = self.tools.get(name := tool.qualified_name)
        if known is not tool:
            self._described[name] = describe_tool(tool)
        if (callable(tool.needs_approval) and not self.can_pause) or internals.is_agent(tool):
            self.note_may_pause(name)
        return self._described[name]

    async def run_script(self, context: ToolContext[Any], arguments: str) -> Any:
        try:
            script = _SCRIPT.validate_json(arguments)
        except ValidationError as error:
            return f"Nothing ran, since the arguments are wrong: {error}"
        self.outer = context
        may_reply = self.one_call and self.agent.output_type in (None, str)
        may_reply &= self.agent.tool_use_behavior is end_with_reply
        # A provider that keeps the conversation must be sent the answer to each of its calls.
        may_reply &= not self.settings.provider_keeps_history
        try:
            if (review := approvals.review(context)) is None:
                outcome = await self.call_async(script["code"], script.get("reply"), may_reply)
            else:
                internals.set_nested_run(context, None)
                outcome = await self.resume_async(review)
        except NotRun as why:
            return str(why)
        if questions := self.questions_of(outcome):
            await approvals.ask(context, questions)
        _, text, media, extras = outcome
        internals.set_custom_data(context, extras.for_application)
        return [ToolOutputText(text=text), *media] if media else text

    def picture(self, image: Image) -> ToolOutputImage:
        return ToolOutputImage(image_url=f"data:{image.media_type};base64,{as_base64(image)}")

    def attachment(self, plain: dict[str, Any]) -> object:
        return file_content(plain["data"], plain["mimeType"])

    async def invoke_approved(self, name: str, arguments: dict[str, Any]) -> object:
        return await self.invoke(name, arguments, approved=True)

    async def invoke(self, name: str, arguments: dict[str, Any], approved: bool = False) -> object:
        tool = self.tools[name]
        # The SDK returns a failure or a timeout as text, which a script would take for a result.
        failures: list[str] = []
        copy = internals.copy_noting_failures(tool, failures)
        vars(copy).update(sandcell_original=tool, timeout_behavior="raise_exception")
        if approved or self.is_approved_by_rule(name):
            copy.needs_approval = False
        text = json.dumps(to_jsonable_python(defaults(tool) | arguments))
        try:
            result, guardrails = await internals.execute(
                self.agent, self.outer, copy, f"call_{uuid.uuid4().hex}", text
            )
        except Exception as error:
            if isinstance(error, ToolTimeoutError) and tool.timeout_behavior != "raise_exception":
                raise TimeoutError(str(error)) from None
            raise await self.abort(error) from None
        if any(it.output.behavior["type"] != "allow" for it in guardrails):
            raise PermissionError(result.output)
        if isinstance(result.run_item, ToolApprovalItem):
            return self.put_to_person(name)
        if result.interruptions:
            # An agent that is used as a tool has done some of its work, which cannot be replayed.
            raise self.cannot_pause(name)
        if failures:
            raise RuntimeError(failures[-1])
        self.extras.tell_application(name, getattr(result.run_item, "custom_data", None))
        value = result.output
        if tool.output_json_schema is None:
            # As in the SDK, what lies deeper than in a list is only data.
            depth = 1 if isinstance(value, list | tuple) else 0
            value = self.with_plain_media(name, value, plain_media, depth)
        if internals.is_mcp(tool):
            return _content(value)
        return _data(value, self.framework_tool(name))


def _data(value: object, described: FrameworkTool) -> object:
    if described.returns is not Any or described.output_schema is None:
        return value
    return from_text(value) if isinstance(value, str) else to_jsonable_python(value)


def _content(output: Any) -> object:
    """Convert an MCP server's result, which the SDK gives as text or as a list of parts."""
    if isinstance(output, list):
        return [_content(it) for it in output]
    if isinstance(output, str):
        return from_text(output)
    return from_text(output["text"]) if output.get("type") == "text" else output
