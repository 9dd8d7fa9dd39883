"""Each framework's flow of approvals, as its own manual shows it, with its state in a folder.

`refund` always needs approval, and `credit` only above 100 cents. A flow is made afresh for each
step, so all that it knows of the last is what the framework has stored. Run as a program, this
approves what waits in a folder.
"""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path
from unittest import mock

import sandcell

from . import drivers


class Flow:
    """`start` and `answer` return the calls that then wait, each as its name and its arguments.

    `answer` takes a function of those two, which gives `True`, or the reason for a no.
    """

    def __init__(self, pool, folder, **options):
        self.pool, self.folder = pool, folder
        self.options = {"conversation": True, **options}
        self.id, self.saved = folder.name, folder / "state"

    def note(self, *effect):
        with (self.folder / "effects").open("a") as file:
            print(*effect, file=file)

    @property
    def effects(self):
        path = self.folder / "effects"
        return path.read_text().splitlines() if path.exists() else []

    def functions(self):
        def look(order: str) -> int:
            """What an order cost."""
            self.note("look", order)
            return 100 * len(self.effects)

        def refund(order: str, cents: int = 500) -> str:
            """Pays an order back."""
            self.note("refund", order, cents)
            return "refunded"

        def credit(cents: int) -> str:
            """Gives credit."""
            self.note("credit", cents)
            return "credited"

        return look, refund, credit

    def prompt(self, driver, turns):
        prompt, self.seen = driver.converse(turns, "Refund it.")
        self.seen.requests, self.seen.turns = self.offset(), [None] * self.offset() + list(turns)
        return prompt

    def offset(self):
        """The model's calls need ids that its earlier ones did not have."""
        return 10 * self.saved.exists()


class PydanticAI(Flow):
    def agent(self, turns, capabilities=()):
        from pydantic_ai import ApprovalRequired, DeferredToolRequests, RunContext, Tool

        look, refund, give = self.functions()

        def credit(ctx: RunContext, cents: int) -> str:
            """Gives credit."""
            if cents > 100 and not ctx.tool_call_approved:
                raise ApprovalRequired(metadata={"reason": "large"})
            return give(cents)

        agent = {"output_type": [str, DeferredToolRequests], "capabilities": capabilities}
        tools = [look, Tool(refund, requires_approval=True), credit]
        driver = drivers.PydanticAI(self.pool, tools, agent, **self.options)
        return driver.agent, self.prompt(driver, turns)

    async def start(self, *turns, capabilities=()):
        agent, prompt = self.agent(turns, capabilities)
        return self.keep(await agent.run(prompt, conversation_id=self.id))

    def keep(self, result):
        from pydantic import TypeAdapter
        from pydantic_ai import DeferredToolRequests

        self.output = result.output
        if not isinstance(result.output, DeferredToolRequests):
            return []
        self.saved.write_bytes(result.all_messages_json())
        requests = TypeAdapter(DeferredToolRequests).dump_json(result.output)
        (self.folder / "requests").write_bytes(requests)
        return [(it.tool_name, it.args_as_dict()) for it in result.output.approvals]

    def stored(self):
        from pydantic import TypeAdapter
        from pydantic_ai import DeferredToolRequests, ModelMessagesTypeAdapter

        requests = (self.folder / "requests").read_bytes()
        messages = ModelMessagesTypeAdapter.validate_json(self.saved.read_bytes())
        return messages, TypeAdapter(DeferredToolRequests).validate_json(requests)

    async def answer(self, decide, *turns):
        from pydantic_ai import DeferredToolResults, ToolDenied

        (messages, requests), results = self.stored(), DeferredToolResults()
        for call in requests.approvals:
            answer = decide(call.tool_name, call.args_as_dict())
            results.approvals[call.tool_call_id] = answer is True or ToolDenied(answer)
            results.answered_by[call.tool_call_id] = "finance"
        agent, _ = self.agent(turns)
        return self.keep(await agent.run(message_history=messages, deferred_tool_results=results))


class OpenAIAgents(Flow):
    def agent(self, turns):
        from agents import function_tool

        async def is_large(context, arguments, call_id):
            return arguments["cents"] > 100

        look, refund, credit = self.functions()
        # With a plugin of Pydantic's installed, such as Logfire's, the SDK asks about every call.
        with mock.patch.dict(os.environ, PYDANTIC_DISABLE_PLUGINS="1"):
            credit = function_tool(credit, needs_approval=is_large)
        tools = [look, function_tool(refund, needs_approval=True), credit]
        driver = drivers.OpenAIAgents(self.pool, tools, **self.options)
        return driver.agent, self.prompt(driver, turns)

    async def run(self, agent, given):
        from agents import RunConfig, Runner

        return await Runner.run(agent, given, run_config=RunConfig(group_id=self.id))

    async def start(self, *turns):
        return self.keep(await self.run(*self.agent(turns)))

    def keep(self, result):
        self.result, self.output = result, result.final_output
        if result.interruptions:
            self.saved.write_text(result.to_state().to_string())
        return [(it.name, json.loads(it.arguments)) for it in result.interruptions]

    async def answer(self, decide, *turns):
        from agents import RunState

        agent, _ = self.agent(turns)
        state = await RunState.from_string(agent, self.saved.read_text())
        for it in state.get_interruptions():
            if (answer := decide(it.name, json.loads(it.arguments))) is True:
                state.approve(it)
            elif answer:
                state.reject(it, rejection_message=answer)
        return self.keep(await self.run(agent, state))


class OpenAIAgentsStreamed(OpenAIAgents):
    async def run(self, agent, given):
        from agents import RunConfig, Runner

        result = Runner.run_streamed(agent, given, run_config=RunConfig(group_id=self.id))
        [_ async for _ in result.stream_events()]
        return result


class LangGraph(Flow):
    driver, mode, is_subgraph = drivers.LangChain, "batched", False

    async def invoke(self, given, turns):
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        from langgraph.graph import START, MessagesState, StateGraph

        large = {
            "allowed_decisions": ["approve", "reject"],
            "when": lambda request: request.tool_call["args"]["cents"] > 100,
        }
        review = HumanInTheLoopMiddleware(
            {"refund": True, "credit": large}, interrupt_mode=self.mode
        )
        async with self.checkpointer() as checkpointer:
            arguments = (
                self.functions(),
                [review],
                {"checkpointer": None if self.is_subgraph else checkpointer},
            )
            driver = self.driver(self.pool, *arguments, **self.options)
            prompt, config = self.prompt(driver, turns), {"configurable": {"thread_id": self.id}}
            given = {"messages": prompt} if given is ... else given
            if self.is_subgraph:
                graph = StateGraph(MessagesState).add_node("agent", driver.agent)
                driver.agent = graph.add_edge(START, "agent").compile(checkpointer)
            result = await driver.invoke(given, config=config)
        self.output = result["messages"][-1].text
        if not (interrupts := result.get("__interrupt__")):
            return []
        [interrupt] = interrupts
        self.saved.write_text(json.dumps([interrupt.id, interrupt.value]))
        return self.calls(interrupt.value)

    def checkpointer(self):
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        return AsyncSqliteSaver.from_conn_string(str(self.folder / "graph.db"))

    def calls(self, value):
        return [(it["name"], it["args"]) for it in value.get("action_requests", [value])]

    async def start(self, *turns):
        return await self.invoke(..., turns)

    async def answer(self, decide, *turns):
        from langgraph.types import Command

        id, value = json.loads(self.saved.read_text())
        answers = [decide(*it) for it in self.calls(value)]
        decisions = [
            {"type": "approve"} if it is True else {"type": "reject", "message": it}
            for it in answers
        ]
        resume = {"decisions": decisions} if self.mode == "batched" else {id: decisions[0]}
        return await self.invoke(Command(resume=resume), turns)


class LangGraphBlocking(LangGraph):
    driver = drivers.LangChainBlocking

    @contextlib.asynccontextmanager
    async def checkpointer(self):
        from langgraph.checkpoint.sqlite import SqliteSaver

        with SqliteSaver.from_conn_string(str(self.folder / "graph.db")) as saver:
            yield saver


class LangGraphPerCall(LangGraph):
    mode = "per_call"


def yes(name, arguments):
    return True


if __name__ == "__main__":
    with sandcell.Pool(store=sys.argv[2]) as pool:
        flow = globals()[sys.argv[1]](pool, Path(sys.argv[3]))
        waiting = asyncio.run(flow.answer(yes, *sys.argv[4:]))
    print(json.dumps([waiting, flow.seen.texts, flow.output]))
