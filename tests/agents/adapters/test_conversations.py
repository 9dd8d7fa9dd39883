"""`conversation=` in every framework, each time by whole runs of its real agent."""

import asyncio
import gc

import pytest

import sandcell
from sandcell import Policy, Rule

from .drivers import (
    AGENTS,
    EVERY,
    FastMCP,
    LangChain,
    LangChainBlocking,
    OpenAIAgents,
    PydanticAI,
    Smolagents,
)
from .shop import refunding

every = pytest.mark.parametrize("driver", EVERY)
HAS_X = '"has", "x" in dir()'


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """Two pools that share a store."""
    path = tmp_path_factory.mktemp("conversations") / "store.db"
    with sandcell.Pool(store=path) as one, sandcell.Pool(store=path) as two:
        yield one, two


@pytest.fixture
def pool(workers):
    return workers[0]


@pytest.fixture
def name(request):
    return f"{request.node.originalname[:60]}-{id(request.node)}"


def stored(pool, name):
    return next((it for it in pool.store.conversations() if it.name == name), None)


def of_user(driver, user):
    """The function that finds a user in the framework's context, and how a run is given one."""
    if driver is PydanticAI:
        return (lambda ctx: ctx.deps), {"deps": user}
    if driver is Smolagents:
        return (lambda state: state["user"]), {"additional_args": {"user": user}}
    if driver is FastMCP:
        return (lambda context: context.request_context.meta["user"]), {"meta": {"user": user}}
    return (lambda context: context.context), {"context": user}


def with_own_id(driver, id):
    if driver is PydanticAI:
        return {"conversation_id": id}
    if driver is OpenAIAgents:
        from agents import RunConfig

        return {"run_config": RunConfig(group_id=id)}
    return {"config": {"configurable": {"thread_id": id}}}


@every
async def test_the_next_turn_has_the_variables_on_any_worker(driver, workers, name):
    one, two = (driver(pool, conversation=name) for pool in workers)
    await one.run("x = 40\ndef more(): return x + 1")
    assert not stored(workers[0], name).is_open
    await two.run("x += 1")
    assert "42" in (await one.run("more()")).texts[0]


@every
async def test_the_model_is_told_the_truth_about_variables_and_uploads(driver, pool, name):
    with pool.session(conversation=name) as session:
        session.add_file("q3.csv", b"region,revenue\nNorth,12\n")
    seen = await driver(pool, conversation=name).run('open("uploads/q3.csv").read()')
    assert "North,12" in seen.texts[0]
    assert "uploads/q3.csv" in seen.instructions and "revenue" in seen.instructions
    assert "from one turn to the next" in seen.instructions
    assert "until you" not in seen.instructions and "afresh" not in seen.instructions
    other = await driver(pool, conversation=f"{name}-other").run()
    assert other.tools == seen.tools and "q3.csv" not in other.instructions
    assert driver is Smolagents or "persist between calls" in seen.tools["run_code"]


@every
async def test_a_function_names_each_users_conversation(driver, pool, name):
    function, first = of_user(driver, f"{name}-1")
    agent = driver(pool, conversation=function)
    await agent.run("x = 1", **first)
    assert "False" in (await agent.run(HAS_X, **of_user(driver, f"{name}-2")[1])).texts[0]
    assert "True" in (await agent.run(HAS_X, **first)).texts[0]


@pytest.mark.parametrize("driver", AGENTS)
async def test_a_function_that_gives_no_name_fails_the_run(driver, pool):
    with pytest.raises(sandcell.UsageError, match="must return a name as text, not None"):
        await driver(pool, conversation=lambda _: None).run("1")


@every
@pytest.mark.parametrize("given", ["chat", lambda _: "chat"], ids=["name", "function"])
def test_a_pool_without_a_store_is_refused_at_once(driver, given, any_pool):
    with pytest.raises(sandcell.UsageError, match="conversation= needs a store"):
        driver(any_pool, conversation=given)


@pytest.mark.parametrize("given", ["", 7, b"chat"])
def test_what_is_no_name_is_refused_at_once(given, pool):
    with pytest.raises(sandcell.UsageError, match="conversation must be a name"):
        PydanticAI(pool, conversation=given)


@pytest.mark.parametrize("driver", AGENTS[:4])
async def test_true_takes_the_frameworks_own_id(driver, pool, name):
    agent = driver(pool, conversation=True)
    await agent.run("x = 1", **with_own_id(driver, name))
    assert stored(pool, name).runs == 1
    assert "False" in (await agent.run(HAS_X, **with_own_id(driver, f"{name}-2"))).texts[0]
    assert "True" in (await agent.run(HAS_X, **with_own_id(driver, name))).texts[0]


@pytest.mark.parametrize(
    ("driver", "advice"),
    [
        (OpenAIAgents, "give the runner a session="),
        (LangChain, "thread_id"),
        (LangChainBlocking, "thread_id"),
        (Smolagents, "smolagents has no id"),
    ],
)
async def test_true_says_how_to_give_an_id_where_there_is_none(driver, advice, pool):
    with pytest.raises(sandcell.UsageError, match=advice):
        await driver(pool, conversation=True).run("1")


@pytest.mark.parametrize("driver", AGENTS)
async def test_a_turn_that_fails_saves_its_work_and_holds_nothing(driver, pool, name):
    agent = driver(pool, conversation=name)
    with pytest.raises(Exception, match="the model is down"):
        await agent.run("x = 1", ConnectionError("the model is down"))
    assert not stored(pool, name).is_open
    assert "True" in (await agent.run(HAS_X)).texts[0]


@every
async def test_a_ceiling_holds_for_the_whole_conversation(driver, workers, name):
    refund, refunds = refunding()
    policy = Policy(rules={"refund": Rule("allow", max_calls=1)})
    for pool in workers:
        seen = await driver(pool, [refund], conversation=name, policy=policy).run(
            'await refund("A")'
        )
    assert refunds == [("A", 500)] and "PermissionError" in seen.texts[0]


@every
async def test_each_run_starts_from_a_snapshot(driver, any_pool):
    with any_pool.session() as session:
        session.add_file("q3.csv", b"region,revenue\nNorth,12\n")
        session.run("x = 41")
        agent = driver(any_pool, restore=session.snapshot())
    for _ in range(2):
        seen = await agent.run("x += 1; x")
        assert "42" in seen.texts[0] and "revenue" in seen.instructions


async def test_pydantic_ais_history_carries_the_id(pool):
    agent = PydanticAI(pool, conversation=True)
    first = await agent.run("x = 41", None, "x + 1")
    await agent.agent.run("Go on.", message_history=first.result.all_messages())
    assert "42" in first.texts[-1]


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_session_of_openai_agents_names_the_conversation(pool, name, streamed):
    from agents import Runner, SQLiteSession

    driver, session = OpenAIAgents(pool, conversation=True), SQLiteSession(name)
    prompt, seen = driver.converse(["x = 41", None, "x + 1"])
    for message in (prompt, "Go on."):
        if streamed:
            run = Runner.run_streamed(driver.agent, message, session=session)
            [_ async for _ in run.stream_events()]
        else:
            await Runner.run(driver.agent, message, session=session)
    session.close()
    assert "42" in seen.texts[-1] and stored(pool, name).runs == 2


async def test_agents_that_hand_off_to_each_other_share_the_conversation(pool, name):
    driver = OpenAIAgents(pool, conversation=name)
    other = driver.agent.clone(name="other", handoffs=[driver.agent])
    driver.agent.handoffs = [other]
    seen = await driver.run(
        "x = 40", ("transfer_to_other", {}), "x += 1", ("transfer_to_clerk", {}), "x + 1"
    )
    assert "42" in seen.texts[-1] and not stored(pool, name).is_open


async def test_only_asking_an_agent_for_its_prompt_opens_nothing(pool, name):
    from agents import RunContextWrapper

    agent, context = OpenAIAgents(pool, conversation=name).agent, RunContextWrapper(None)
    await agent.get_all_tools(context)
    assert "About run_code" in await agent.get_system_prompt(context)
    assert stored(pool, name) is None


async def test_an_agent_that_a_langchain_tool_calls_has_a_conversation_of_its_own(pool, name):
    junior = LangChain(pool, conversation=True)

    async def delegate() -> str:
        """Asks the junior."""
        return (await junior.run(HAS_X)).texts[0]

    senior = LangChain(pool, [delegate], conversation=True)
    seen = await senior.run("x = 1\nawait delegate()", **with_own_id(LangChain, name))
    assert "False" in seen.texts[0]


@pytest.fixture(params=["in memory", "over HTTP"])
async def server(request, pool):
    """What a client connects to, to reach FastMCP with `conversation=True`."""
    from fastmcp.utilities.tests import run_server_async

    server = FastMCP(pool, conversation=True).server
    if request.param == "in memory":
        yield server
    else:
        async with run_server_async(server) as url:
            yield url


async def test_an_mcp_session_names_the_conversation_and_its_calls_take_turns(server):
    import fastmcp

    async def run(client, code):
        return (await client.call_tool("run_code", {"code": code}, raise_on_error=False)).content

    async with (
        fastmcp.Client(server, mode="legacy") as one,
        fastmcp.Client(server, mode="legacy") as two,
        fastmcp.Client(server) as without_session,
    ):
        await run(one, "x = 0")
        await asyncio.gather(*(run(one, "x += 14") for _ in range(3)))
        assert "42" in (await run(one, "x"))[0].text
        assert "False" in (await run(two, HAS_X))[0].text
        assert "needs an MCP session" in (await run(without_session, "1"))[0].text


async def test_the_provider_of_fastmcp_keeps_a_conversation(pool, name):
    from sandcell.fastmcp import SandboxProvider

    provider = SandboxProvider(pool, conversation=name)
    await provider.run("x = await ask()", external_functions={"ask": lambda: 41})
    assert await provider.run("return x + 1") == 42


def smolagent(pool, scripts, **options):
    driver = Smolagents(pool, tool_style="blocking", **options)
    return driver.make(driver.converse(scripts)[1])


@pytest.mark.parametrize("first", ["[40, 41]", "(n for n in [40, 41])"])
def test_smolagents_keeps_variables_until_a_reset_with_no_store(any_pool, first):
    scripts = [f"x = {first}\nfinal_answer(1)", "y = max(x)\nfinal_answer(y)"]
    agent = smolagent(any_pool, [*scripts, "final_answer(y + 1)", "final_answer('y' in dir())"])
    assert [agent.run("Go.", reset=it) for it in (True, False, False, True)] == [1, 41, 42, False]


@pytest.mark.parametrize("first", ["[1]", "(n for n in [1])"])
@pytest.mark.parametrize("has_budget", [False, True])
def test_smolagents_starts_totals_again_unless_it_has_a_budget(any_pool, first, has_budget):
    refund, refunds = refunding()
    script = "try: refund('A')\nexcept PermissionError: pass\nfinal_answer(1)"
    driver = Smolagents(
        any_pool,
        [refund],
        tool_style="blocking",
        policy=Policy(rules={"refund": Rule("allow", max_calls=1)}),
        budget=sandcell.Budget() if has_budget else None,
    )
    agent = driver.make(driver.converse([f"x = {first}\n{script}", f"x\n{script}"])[1])
    assert [agent.run("Go.", reset=it) for it in (True, False)] == [1, 1]
    assert len(refunds) == (1 if has_budget else 2)


def test_smolagents_gets_back_the_share_of_a_proposal_rejected_between_its_runs(any_pool):
    results, script = [], "refund('A')\nfinal_answer(1)"
    driver = Smolagents(
        any_pool,
        [refunding()[0]],
        tool_style="blocking",
        policy=Policy(rules={"refund": Rule("stage", max_calls=1)}),
        budget=sandcell.Budget(),
        on_result=results.append,
    )
    agent = driver.make(driver.converse([script, script, "final_answer(2)"])[1])
    agent.run("Go.")
    results[0].proposals[0].reject(by="ada")
    assert agent.run("Go.", reset=False) == 1


def test_smolagents_takes_kept_variables_to_a_new_policy(any_pool, tmp_path):
    (tmp_path / "a.txt").write_text("secret")
    policies = {"staff": Policy(mounts={"data": tmp_path}), "guest": Policy()}
    scripts = [
        "import os\nx, lazy = 1, (n for n in [1])\nfinal_answer(os.path.exists('data/a.txt'))",
        "final_answer([x, os.path.exists('data/a.txt')])",
    ]
    agent = smolagent(any_pool, scripts, policy=lambda state: policies[state["role"]])
    assert agent.run("Go.", additional_args={"role": "staff"}) is True
    assert agent.run("Go.", additional_args={"role": "guest"}, reset=False) == [1, False]


@pytest.mark.parametrize("how", ["cleanup", "collected"])
def test_the_cell_that_smolagents_keeps_goes_with_its_agent(any_pool, how):
    agent = smolagent(any_pool, ["lazy = (n for n in [1])\nfinal_answer(1)"])
    agent.run("Go.")
    code_tool, _ = agent._kept._open
    assert code_tool.call("next(lazy)").value == 1
    if how == "cleanup":
        agent.cleanup()
    else:
        del agent
        gc.collect()
    with pytest.raises(sandcell.UsageError, match="closed"):
        code_tool.call("1")


def test_a_stream_of_smolagents_that_is_never_read_holds_nothing(pool, name):
    steps = smolagent(pool, [], conversation=name).run("Go.", stream=True)
    assert not any(it.is_open for it in pool.store.conversations() if it.name == name)
    steps.close()
