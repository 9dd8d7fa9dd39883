"""With a conversation, each framework's own flow of approvals works from inside a script."""

import json
import subprocess
import sys

import pytest

import sandcell
from sandcell import Policy, Rule
from tests.support import ROOT

from . import drivers
from .flows import (
    LangGraph,
    LangGraphBlocking,
    LangGraphPerCall,
    OpenAIAgents,
    OpenAIAgentsStreamed,
    PydanticAI,
    yes,
)
from .shop import refunding

FRAMEWORKS = [PydanticAI, OpenAIAgents, LangGraph]
frameworks = pytest.mark.parametrize("kind", FRAMEWORKS)
flows = pytest.mark.parametrize("kind", [*FRAMEWORKS, OpenAIAgentsStreamed, LangGraphBlocking])
REFUND = 'cents = await look("A")\nprint("looked")\n(await refund("A", cents)).upper()'
WAITING = [("refund", {"order": "A", "cents": 100})]
BOTH = (
    "import asyncio\n"
    "done = await asyncio.gather(refund('A'), refund('B'), return_exceptions=True)\n"
    "[type(it).__name__ for it in done]"
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("approvals") / "store.db"


@pytest.fixture(scope="module")
def pool(path):
    with sandcell.Pool(store=path) as pool:
        yield pool


@frameworks
async def test_a_script_goes_on_in_a_new_process(kind, pool, path, tmp_path):
    flow = kind(pool, tmp_path)
    assert await flow.start("base = 7", REFUND) == WAITING
    assert flow.effects == ["look A"] and list(flow.seen.tools) == ["run_code"]
    assert "waits for a person's approval at each call of: `refund`." in flow.seen.instructions
    program = ["-m", "tests.agents.adapters.flows", kind.__name__, path, tmp_path, "base + cents"]
    printed = subprocess.check_output([sys.executable, *program], cwd=ROOT)
    waiting, (resumed, later), output = json.loads(printed)
    assert (waiting, output) == ([], "done")
    assert "looked" in resumed and "REFUNDED" in resumed and "107" in later
    assert flow.effects == ["look A", "refund A 100"]


@flows
async def test_gathered_calls_are_asked_together_and_a_no_reaches_the_script(kind, pool, tmp_path):
    flow = kind(pool, tmp_path)
    assert await flow.start(BOTH) == [("refund", {"order": it, "cents": 500}) for it in "AB"]
    assert await flow.answer(lambda _, it: it["order"] == "B" or "A was paid in cash.") == []
    assert "['PermissionError', 'str']" in flow.seen.texts[0]
    assert "who refused refund said: A was paid in cash." in flow.seen.texts[0]
    assert flow.effects == ["refund B 500"]


@pytest.mark.parametrize("kind", [*FRAMEWORKS, OpenAIAgentsStreamed, LangGraphPerCall])
async def test_a_script_pauses_again_and_only_for_calls_that_need_it(kind, pool, tmp_path):
    flow, printed = kind(pool, tmp_path), []
    flow.options["on_output"] = lambda _, text: printed.append(text)
    script = "for cents in (50, 200, 60, 300, 400):\n    print(cents, await credit(cents))"
    waiting = [await flow.start(script), *[await flow.answer(yes) for _ in range(3)]]
    assert waiting == [*([("credit", {"cents": it})] for it in (200, 300, 400)), []]
    assert flow.effects == [f"credit {it}" for it in (50, 200, 60, 300, 400)]
    assert "".join(printed).count("credited") == 5


@frameworks
async def test_an_ask_rule_pauses_and_a_ceiling_counts_an_approved_call_once(kind, pool, tmp_path):
    rules = {"look": "ask", "credit": Rule("allow", max_total={"cents": 300})}
    flow = kind(pool, tmp_path, policy=Policy(rules=rules))
    script = "await look('A')\nawait credit(250)\nawait credit(50)\nawait credit(1)"
    assert await flow.start(script) == [("look", {"order": "A"})]
    assert await flow.answer(yes) == [("credit", {"cents": 250})]
    assert await flow.answer(yes) == []
    assert flow.effects == ["look A", "credit 250", "credit 50"]
    assert "PermissionError" in flow.seen.texts[0]


@frameworks
async def test_the_callers_approver_is_asked_first_and_may_put_a_call_off(kind, pool, tmp_path):
    answers = {200: True, 300: False, 400: sandcell.LATER}
    flow = kind(pool, tmp_path, approver=lambda call: answers[call.arguments["cents"]])
    script = "await credit(200)\ntry: await credit(300)\nexcept PermissionError: await credit(400)"
    assert await flow.start(script) == [("credit", {"cents": 400})]
    await flow.answer(yes)
    assert flow.effects == ["credit 200", "credit 400"]


@frameworks
async def test_a_pause_that_was_cancelled_is_not_run_again(kind, pool, tmp_path):
    flow = kind(pool, tmp_path)
    await flow.start(REFUND)
    with pool.session(conversation=flow.id) as session:
        session.run("1")
    assert await flow.answer(yes) == []
    assert "It was not run again" in flow.seen.texts[0] and flow.effects == ["look A"]


@pytest.mark.parametrize("kind", [PydanticAI, OpenAIAgents])
async def test_an_answer_that_is_sent_twice_does_not_cover_the_next_question(kind, pool, tmp_path):
    flow = kind(pool, tmp_path)
    await flow.start("await refund('A')\nawait refund('B')")
    first = {it: it.read_bytes() for it in tmp_path.iterdir()}
    assert await flow.answer(yes) == [("refund", {"order": "B", "cents": 500})]
    for file, data in first.items():
        file.write_bytes(data)
    await flow.answer(yes)
    assert flow.effects == ["refund A 500"]


@frameworks
async def test_a_no_in_the_review_queue_is_final(kind, pool, tmp_path):
    flow = kind(pool, tmp_path)
    await flow.start(REFUND)
    pool.store.reject(pool.store.proposals(status="pending")[-1].id, by="legal")
    await flow.answer(yes)
    assert "PermissionError" in flow.seen.texts[0] and flow.effects == ["look A"]


@pytest.mark.parametrize("driver", [drivers.Smolagents, drivers.FastMCP])
async def test_a_framework_with_no_flow_of_approvals_refuses_the_call(driver, pool, tmp_path):
    (refund, refunds), policy = refunding(), Policy(rules={"refund": "ask"})
    agent = driver(pool, [refund], conversation=tmp_path.name, policy=policy)
    assert "PermissionError" in (await agent.run("await refund('A')")).texts[0] and refunds == []


async def test_a_second_script_of_the_turn_does_not_cancel_the_pause(pool, tmp_path):
    flow = PydanticAI(pool, tmp_path)
    calls = [("run_code", {"code": it}) for it in (REFUND, "await look('B')")]
    assert await flow.start(calls) == WAITING
    await flow.answer(yes)
    assert flow.effects == ["look A", "refund A 100"]
    assert "Nothing ran, since another script" in flow.saved.read_text()


async def test_pydantic_ai_passes_on_a_tools_metadata_and_who_answered(pool, tmp_path):
    flow = PydanticAI(pool, tmp_path)
    await flow.start("await credit(200)")
    assert list(flow.output.metadata.values()) == [{"reason": "large"}]
    await flow.answer(yes)
    entries = [(it.tool, it.action, it.by) for it in pool.store.audit()]
    assert ("credit", "approved", "finance") in entries[-2:]


async def test_pydantic_ai_asks_again_unless_the_scripts_own_calls_are_answered(pool, tmp_path):
    from pydantic_ai import DeferredToolResults, ToolApproved

    flow = PydanticAI(pool, tmp_path)
    await flow.start(REFUND)
    (messages, requests), (agent, _) = flow.stored(), flow.agent([])
    whole_script = DeferredToolResults(approvals={messages[1].tool_calls[0].tool_call_id: True})
    for results in (None, whole_script):
        result = await agent.run(message_history=messages, deferred_tool_results=results)
        assert result.output.approvals == requests.approvals
    edited = {requests.approvals[0].tool_call_id: ToolApproved(override_args={"order": "Z"})}
    with pytest.raises(sandcell.UsageError, match="cannot be given other arguments"):
        await agent.run(
            message_history=messages, deferred_tool_results=DeferredToolResults(approvals=edited)
        )
    assert flow.effects == ["look A"]


async def test_pydantic_ais_handler_answers_for_an_ask_rule_too(pool, tmp_path):
    from pydantic_ai.capabilities import HandleDeferredToolCalls

    asked = []

    def handle(ctx, requests):
        asked.extend(it.tool_name for it in requests.approvals)
        return requests.build_results(approve_all=True)

    flow = PydanticAI(pool, tmp_path, policy=Policy(rules={"look": "ask"}))
    assert await flow.start(REFUND, capabilities=[HandleDeferredToolCalls(handle)]) == []
    assert (asked, flow.effects) == (["look", "refund"], ["look A", "refund A 100"])


async def test_pydantic_ai_pauses_and_resumes_a_stream_of_events(pool, tmp_path):
    flow = PydanticAI(pool, tmp_path)
    agent, prompt = flow.agent([REFUND])
    async with agent.run_stream_events(prompt, conversation_id=flow.id) as events:
        result = [it async for it in events][-1].result
    assert flow.keep(result) == WAITING
    results = result.output.build_results(approve_all=True)
    arguments = {"message_history": result.all_messages(), "deferred_tool_results": results}
    async with agent.run_stream(**arguments) as stream:
        assert await stream.get_output() == "done"
    assert flow.effects == ["look A", "refund A 100"]


async def test_pydantic_ai_pauses_a_streamed_run(pool, tmp_path):
    flow = PydanticAI(pool, tmp_path)
    agent, prompt = flow.agent([REFUND])
    async with agent.run_stream(prompt, conversation_id=flow.id) as stream:
        requests = await stream.get_output()
    assert [(it.tool_name, it.args) for it in requests.approvals] == WAITING


async def test_openai_agents_takes_some_answers_now_and_the_rest_later(pool, tmp_path):
    flow = OpenAIAgents(pool, tmp_path)
    await flow.start(BOTH)
    waiting = await flow.answer(lambda _, it: it["order"] == "A" and "No.")
    assert (waiting, flow.effects) == ([("refund", {"order": "B", "cents": 500})], [])
    assert (await flow.answer(yes), flow.effects) == ([], ["refund B 500"])


async def test_openai_agents_resumes_a_state_that_was_never_stored(pool, tmp_path):
    flow = OpenAIAgents(pool, tmp_path)
    agent, prompt = flow.agent([REFUND])
    result = await flow.run(agent, prompt)
    state = result.to_state()
    state.approve(result.interruptions[0])
    result = await flow.run(agent, state)
    calls = [it.get("name") or it["type"] for it in result.to_input_list() if "call_id" in it]
    assert calls == ["run_code", "function_call_output"]
    assert flow.effects == ["look A", "refund A 100"]


async def test_langgraph_asks_one_by_one_and_runs_nothing_until_all_are_answered(pool, tmp_path):
    flow = LangGraphPerCall(pool, tmp_path)
    assert await flow.start(BOTH) == [("refund", {"order": "A", "cents": 500})]
    assert (await flow.answer(yes), flow.effects) == (
        [("refund", {"order": "B", "cents": 500})],
        [],
    )
    await flow.answer(yes)
    assert sorted(flow.effects) == ["refund A 500", "refund B 500"]


async def test_langgraph_keeps_the_question_open_without_an_answer_that_fits(pool, tmp_path):
    from langgraph.types import Command
    from pydantic import ValidationError

    flow = LangGraph(pool, tmp_path)
    await flow.start(f"await refund('Z')\n{REFUND}")
    waiting = await flow.answer(yes)
    assert await flow.invoke(None, []) == waiting
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": "Y"}}}
    for decisions in ([], [edit]):
        with pytest.raises(ValidationError):
            await flow.invoke(Command(resume={"decisions": decisions}), [])
    assert flow.effects == ["refund Z 500", "look A"]
    await flow.answer(yes)
    assert flow.effects[2:] == ["refund A 200"]


async def test_a_subgraph_takes_no_old_answer_for_a_new_question(pool, tmp_path):
    from langgraph.types import Command

    flow = LangGraph(pool, tmp_path)
    flow.is_subgraph = True
    await flow.start("await refund('A')\nawait refund('B')")
    assert await flow.answer(yes) == [("refund", {"order": "B", "cents": 500})]
    with pytest.raises(sandcell.UsageError, match="resume by the interrupt's id"):
        await flow.invoke(None, [])
    assert flow.effects == ["refund A 500"]
    id, _ = json.loads(flow.saved.read_text())
    await flow.invoke(Command(resume={id: {"decisions": [{"type": "approve"}]}}), [])
    assert flow.effects == ["refund A 500", "refund B 500"]
