"""One agent of each framework behind one interface, with its framework's scripted model.

The model writes the scripts that a run is given, one a turn, and then answers "done". A turn may
also be `(tool, arguments)`, or an exception for the model to raise.
"""

import asyncio
import json
from dataclasses import dataclass, field

TOKENS = (11, 7)


@dataclass
class Seen:
    """What the model was sent in one run."""

    turns: list
    texts: list = field(default_factory=list)
    images: list = field(default_factory=list)
    tools: dict = field(default_factory=dict)
    instructions: str = ""
    requests: int = 0
    answer: object = None

    def next(self):
        self.requests += 1
        turn = self.turns[self.requests - 1] if self.requests <= len(self.turns) else None
        if isinstance(turn, Exception):
            raise turn
        return ("run_code", {"code": turn}) if isinstance(turn, str) else turn


class Driver:
    """Conversations are told apart by their prompt, so that one agent serves several at once."""

    def __init__(self):
        self.conversations = {}

    def converse(self, turns, prompt=None):
        prompt = prompt or f"conversation {len(self.conversations)}"
        seen = self.conversations[prompt] = Seen(list(turns))
        return prompt, seen


class PydanticAI(Driver):
    def __init__(self, pool, functions=(), agent=None, **options):
        from pydantic_ai import Agent
        from pydantic_ai.models.function import FunctionModel

        from sandcell.pydantic_ai import CodeMode

        super().__init__()
        agent = dict(agent or {})
        capabilities = [*agent.pop("capabilities", ()), CodeMode(pool, **options)]
        self.model = model = FunctionModel(
            self.respond, stream_function=self.stream, model_name="scripted"
        )
        self.agent = Agent(
            model, tools=functions, instructions="Be brief.", capabilities=capabilities, **agent
        )

    async def respond(self, messages, info):
        from pydantic_ai import ModelResponse, RequestUsage, TextPart, ToolCallPart

        seen = self.conversations[messages[0].parts[0].content]
        seen.tools = {it.name: it.description for it in info.function_tools}
        seen.instructions = info.instructions
        for part in messages[-1].parts:
            if part.part_kind == "tool-return":
                seen.texts.append(part.model_response_str())
                seen.images += [it.data for it in part.files if getattr(it, "is_image", False)]
        turn = seen.next()
        calls = [] if turn is None else turn if isinstance(turn, list) else [turn]
        parts = [ToolCallPart(*it) for it in calls] or [TextPart("done")]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=11, output_tokens=7))

    async def stream(self, messages, info):
        from pydantic_ai.models.function import DeltaToolCall

        (part,) = (await self.respond(messages, info)).parts
        if part.part_kind == "text":
            yield part.content
        else:
            yield {0: DeltaToolCall(part.tool_name, part.args_as_json_str())}

    async def run(self, *turns, **arguments):
        prompt, seen = self.converse(turns)
        seen.result = await self.agent.run(prompt, **arguments)
        seen.answer = seen.result.output
        return seen


class OpenAIAgents(Driver):
    def __init__(self, pool, functions=(), **options):
        from agents import FunctionTool, function_tool
        from agents.testing import ModelStep, ScriptedModel

        from sandcell.openai_agents import CodeAgent

        super().__init__()
        tools = [it if isinstance(it, FunctionTool) else function_tool(it) for it in functions]
        self.model = model = ScriptedModel([ModelStep.respond(self.respond) for _ in range(30)])
        self.agent = CodeAgent(
            "clerk", instructions="Be brief.", model=model, tools=tools, pool=pool, **options
        )

    def respond(self, call):
        import base64

        from agents import Usage
        from agents.testing import ModelStep, assistant_message, function_call

        seen = self.conversations[call.input[0]["content"]]
        seen.tools = {it.name: it.description for it in call.tools}
        seen.instructions = call.system_instructions
        if isinstance(output := call.input[-1].get("output"), str):
            seen.texts.append(output)
        elif output:
            seen.texts.append(output[0]["text"])
            urls = [it["image_url"] for it in output if "data:" in it.get("image_url", "")]
            seen.images += [base64.b64decode(it.split(",")[1]) for it in urls]
        turn = seen.next()
        item = function_call(*turn, call_id=f"c{seen.requests}") if turn else None
        usage = Usage(requests=1, input_tokens=11, output_tokens=7)
        return ModelStep([item or assistant_message("done")], usage)

    async def run(self, *turns, **arguments):
        from agents import Runner

        prompt, seen = self.converse(turns)
        seen.result = await Runner.run(self.agent, prompt, **arguments)
        seen.answer = seen.result.final_output
        return seen


class LangChain(Driver):
    def __init__(self, pool, functions=(), before=(), agent=None, **options):
        from langchain.agents import create_agent
        from langchain_core.language_models import GenericFakeChatModel
        from langchain_core.outputs import ChatGeneration, ChatResult

        from sandcell.langchain import CodeModeMiddleware

        super().__init__()
        respond = self.respond

        class Scripted(GenericFakeChatModel):
            def bind_tools(self, tools, **_):
                return self.bind(tools=tools)

            def _generate(self, messages, stop=None, run_manager=None, tools=(), **_):
                return ChatResult(generations=[ChatGeneration(message=respond(messages, tools))])

        self.model = Scripted(messages=iter(()))
        self.agent = create_agent(
            self.model,
            functions,
            system_prompt="Be brief.",
            middleware=[*before, CodeModeMiddleware(pool, **options)],
            **agent or {},
        )

    def respond(self, messages, tools):
        import base64

        from langchain_core.messages import AIMessage

        seen = self.conversations[messages[1].text]
        seen.tools, seen.instructions = {it.name: it.description for it in tools}, messages[0].text
        if (last := messages[-1]).type == "tool":
            seen.texts.append(last.text)
            blocks = [it for it in last.content_blocks if it["type"] == "image" and "base64" in it]
            seen.images += [base64.b64decode(it["base64"]) for it in blocks]
        turn = seen.next()
        calls = [{"name": turn[0], "args": turn[1], "id": f"c{seen.requests}"}] if turn else []
        usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
        return AIMessage("" if turn else "done", tool_calls=calls, usage_metadata=usage)

    async def invoke(self, given, **arguments):
        return await self.agent.ainvoke(given, **arguments)

    async def run(self, *turns, **arguments):
        prompt, seen = self.converse(turns)
        seen.result = await self.invoke({"messages": prompt}, **arguments)
        seen.answer = seen.result["messages"][-1].text
        return seen


class LangChainBlocking(LangChain):
    async def invoke(self, given, **arguments):
        return await asyncio.to_thread(self.agent.invoke, given, **arguments)


class Smolagents(Driver):
    """Its agents hold one conversation, so each run has its own."""

    def __init__(self, pool, functions=(), **options):
        from smolagents import Tool, tool

        super().__init__()
        tools = [it if isinstance(it, Tool) else tool(it) for it in functions]
        self.arguments = {"tools": tools, "pool": pool, "tool_style": "async", **options}
        self.make(None)

    def make(self, seen):
        import io

        from smolagents import ChatMessage, Model, TokenUsage

        from sandcell.smolagents import CodeAgent

        class Scripted(Model):
            def generate(self, messages, **_):
                seen.instructions = messages[0].content[0]["text"]
                stubs = seen.instructions.partition("only have access to these tools")[2]
                seen.tools = {"run_code": stubs.partition("About the sandbox")[0]}
                if seen.requests:
                    seen.texts.append(messages[-1].content[0]["text"])
                for block in messages[-2].content:
                    if block["type"] == "image":
                        block["image"].save(png := io.BytesIO(), "PNG")
                        seen.images.append(png.getvalue())
                turn = seen.next()
                code = turn[1]["code"] if turn else 'final_answer("done")'
                return ChatMessage(
                    "assistant", f"<code>{code}</code>", None, None, TokenUsage(11, 7)
                )

        self.model = model = Scripted(model_id="scripted")
        return CodeAgent(
            model=model, instructions="Be brief.", verbosity_level=-1, **self.arguments
        )

    async def run(self, *turns, **arguments):
        prompt, seen = self.converse(turns)
        seen.answer = await asyncio.to_thread(self.make(seen).run, prompt, **arguments)
        return seen


class FastMCP(Driver):
    """The client stands for the model."""

    def __init__(self, pool, functions=(), **options):
        import fastmcp

        from sandcell.fastmcp import CodeMode

        super().__init__()
        self.server = fastmcp.FastMCP(
            "shop", tools=functions, transforms=[CodeMode(pool, **options)]
        )

    async def run(self, *turns, meta=None):
        import base64

        import fastmcp
        import mcp

        _, seen = self.converse(turns)
        async with fastmcp.Client(self.server) as client:
            params = mcp.types.PaginatedRequestParams(_meta=meta)
            tools = (await client.session.list_tools(params=params)).tools
            seen.tools = {it.name: it.description for it in tools}
            seen.instructions = json.dumps(tools[0].input_schema)
            while turn := seen.next():
                seen.result = await client.call_tool(*turn, meta=meta, raise_on_error=False)
                text, *parts = seen.result.content
                seen.texts.append(text.text)
                seen.images += [base64.b64decode(it.data) for it in parts if it.type == "image"]
        seen.answer = "done"
        return seen


AGENTS = [PydanticAI, OpenAIAgents, LangChain, LangChainBlocking, Smolagents]
EVERY = [*AGENTS, FastMCP]
