"""What holds in every framework, each time by a whole run of its real agent."""

import asyncio
import inspect
import threading

import pytest

import sandcell
from sandcell import Policy, Rule
from sandcell._agents.codetool.base import BaseCodeTool, CodeToolOptions

from .drivers import AGENTS, EVERY, TOKENS, FastMCP, LangChain, OpenAIAgents, PydanticAI
from .shop import list_orders, refunding

every = pytest.mark.parametrize("driver", EVERY)
agents = pytest.mark.parametrize("driver", AGENTS)
replying = pytest.mark.parametrize("driver", AGENTS[:4])
REFUND = 'await refund("A-1")'


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    store = sandcell.Store(tmp_path_factory.mktemp("adapters") / "store.db")
    with sandcell.Pool(store=store) as pool:
        yield pool, store


@pytest.fixture
def sessions(monkeypatch):
    """Every session that a code tool opens, held so that only closing can end it."""
    opened, original = [], BaseCodeTool._open

    def note(self, kind):
        opened.append(session := original(self, kind))
        return session

    monkeypatch.setattr(BaseCodeTool, "_open", note)
    return opened


async def settled(value):
    return await value if inspect.isawaitable(value) else value


@every
async def test_a_script_calls_the_agents_tools_on_the_default_pool(driver):
    script = (
        "import asyncio\n"
        'a, b = await asyncio.gather(list_orders("A"), list_orders(customer="B", limit=3))\n'
        'sum(order["cents"] for order in a + b)'
    )
    seen = await driver(None, [list_orders]).run(script)
    assert "900" in seen.texts[0]
    assert (list(seen.tools), seen.answer) == (["run_code"], "done")


@agents
async def test_values_arrive_as_the_tool_returned_them(driver, any_pool):
    script = '(await list_orders("A"))[0]["placed"].strftime("%A")'
    seen = await driver(any_pool, [list_orders]).run(script)
    assert "Monday" in seen.texts[0]
    assert "placed: date" in seen.tools["run_code"].replace("datetime.", "")


@every
async def test_a_misspelt_result_key_is_refused_before_any_tool_runs(driver, any_pool):
    refund, refunds = refunding()
    script = f'{REFUND}\norders = await list_orders("A")\norders[0]["cent"]'
    seen = await driver(any_pool, [list_orders, refund]).run(script)
    assert "cents" in seen.texts[0]
    assert refunds == []


@every
async def test_a_tools_failure_and_a_wrong_argument_are_exceptions(driver, any_pool):
    def broken() -> str:
        """Fails."""
        raise ValueError("no stock")

    script = (
        'for call in (broken, lambda: list_orders("A", limit="many")):\n'
        "    try: await call()\n"
        '    except Exception as error: print("caught", "limit" in str(error))'
    )
    seen = await driver(any_pool, [broken, list_orders], type_check=False).run(script)
    assert "caught False\ncaught True" in seen.texts[0]


@every
async def test_the_description_is_the_same_whatever_the_order_and_the_rules(
    driver, any_pool, tmp_path
):
    refund, _ = refunding()
    (tmp_path / "sales.csv").touch()
    policy = Policy(mounts={"data": tmp_path}, rules={"refund": "deny"})
    first = await driver(any_pool, [list_orders, refund]).run()
    second = await driver(any_pool, [refund, list_orders], policy=policy).run("1")
    assert first.tools == second.tools
    assert "A customer's orders." in first.tools["run_code"]
    assert "sales.csv" in second.instructions
    assert "Be brief." in second.instructions or driver is FastMCP


@agents
async def test_variables_last_for_a_run_and_no_longer(driver, any_pool):
    agent = driver(any_pool)
    first, second = await agent.run("secret = 41", "secret + 1"), await agent.run("secret + 1")
    assert "42" in first.texts[1]
    assert "42" not in second.texts[0] and "secret" in second.texts[0]


@every
async def test_runs_at_the_same_time_have_their_own_variables(driver, any_pool):
    both = threading.Barrier(2, timeout=60)

    def meet() -> int:
        """Waits for the other run."""
        return both.wait()

    agent = driver(any_pool, [meet])
    scripts = [f"user = {name!r}\nawait meet()\nuser.upper()" for name in ("legal", "sales")]
    legal, sales = await asyncio.gather(*map(agent.run, scripts))
    assert "LEGAL" in legal.texts[0] and "SALES" in sales.texts[0]


@every
@pytest.mark.parametrize("fails", [False, True], ids=["ends", "fails"])
async def test_the_session_is_closed_with_the_run(driver, fails, any_pool, sessions):
    agent = driver(any_pool)
    if fails:
        with pytest.raises(Exception, match="the model is down"):
            await agent.run("x = 1", ConnectionError("the model is down"))
    else:
        await agent.run("x = 1")
    with pytest.raises(sandcell.UsageError, match="closed"):
        await settled(sessions[-1].run("x"))


@pytest.mark.parametrize("driver", [PydanticAI, OpenAIAgents, LangChain])
async def test_cancelling_a_run_stops_its_script_and_closes_its_session(driver, any_pool, sessions):
    started = asyncio.Event()

    async def begin() -> None:
        """Says that the script is running."""
        started.set()

    script = "import time\nawait begin()\ntime.sleep(50)"
    running = asyncio.create_task(driver(any_pool, [begin]).run(script))
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    with pytest.raises(sandcell.UsageError, match="closed"):
        await sessions[-1].run("1")


@every
async def test_a_figure_reaches_the_model(driver, any_pool):
    seen = await driver(any_pool).run("import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    assert [image[:4] for image in seen.images] == [b"\x89PNG"]


@every
async def test_a_rejected_run_releases_nothing_and_the_model_learns_why(driver, any_pool):
    def verify(result):
        assert "total.txt" not in result.files, "the total is wrong"

    results = []
    agent = driver(any_pool, verify=verify, on_result=results.append)
    seen = await agent.run('open("out/total.txt", "w").write("3")')
    assert "the total is wrong" in seen.texts[0]
    assert (type(results[0].error), results[0].files) == (sandcell.Rejected, {})


@every
async def test_an_ask_rule_waits_for_the_approver(driver, any_pool):
    refund, refunds = refunding()
    agent = driver(
        any_pool,
        [refund],
        policy=Policy(rules={"refund": "ask"}),
        approver=lambda call: call.arguments["cents"] < 100,
    )
    seen = await agent.run(REFUND, 'await refund("A-2", cents=50)')
    assert "PermissionError" in seen.texts[0]
    assert refunds == [("A-2", 50)]


@every
async def test_a_ceiling_counts_a_default_and_a_number_sent_as_text(driver, any_pool):
    refund, refunds = refunding()
    policy = Policy(rules={"refund": Rule("allow", max={"cents": 100})})
    agent = driver(any_pool, [refund], policy=policy, type_check=False)
    await agent.run(REFUND, 'await refund("A-2", "900")', 'await refund("A-3", 90)')
    assert refunds == [("A-3", 90)]


@every
async def test_a_staged_call_runs_when_it_is_approved_after_the_run(driver, any_pool):
    (refund, refunds), results = refunding(), []
    policy = Policy(rules={"refund": "stage"})
    await driver(any_pool, [refund], policy=policy, on_result=results.append).run(REFUND)
    (proposal,) = results[0].proposals
    assert (proposal.arguments, refunds) == ({"order": "A-1", "cents": 500}, [])
    await settled(await asyncio.to_thread(proposal.approve, by="finance"))
    assert (proposal.status, proposal.value, refunds) == ("applied", "refunded", [("A-1", 500)])


@every
async def test_a_reviewer_applies_a_stored_proposal_with_the_plain_function(driver, stored):
    (pool, store), (refund, refunds) = stored, refunding()
    await driver(pool, [refund], policy=Policy(rules={"refund": "stage"})).run(REFUND)
    (proposal,) = store.proposals(status="pending")
    assert store.approve(proposal.id, by="finance", tools=[refund]).status == "applied"
    assert refunds == [("A-1", 500)]


@pytest.mark.parametrize("driver", [PydanticAI, LangChain, FastMCP])
async def test_a_model_cannot_evade_a_rule_by_calling_the_hidden_tool(driver, any_pool):
    refund, refunds = refunding()
    agent = driver(any_pool, [refund], policy=Policy(rules={"refund": "deny"}))
    seen = await agent.run(("refund", {"order": "A-1"}))
    assert (refunds, seen.answer) == ([], "done")


@every
def test_proposals_need_a_receiver(driver, any_pool, tmp_path):
    import docx

    from sandcell.documents import Document

    with pytest.raises(sandcell.UsageError, match="nobody would receive"):
        driver(any_pool, policy=Policy(rules={"refund": "stage"}))
    docx.Document().save(tmp_path / "a.docx")
    with pytest.raises(sandcell.UsageError, match="nobody would receive"):
        driver(any_pool, documents={"contract": Document(tmp_path / "a.docx")})


@every
async def test_an_edit_of_a_document_reaches_the_host_as_a_proposal(driver, any_pool, tmp_path):
    import docx

    from sandcell.documents import Document

    (file := docx.Document()).add_paragraph("Pay in ten days.")
    file.save(tmp_path / "a.docx")
    results, documents = [], {"contract": Document(tmp_path / "a.docx")}
    agent = driver(any_pool, documents=documents, on_result=results.append)
    seen = await agent.run('contract.replace("ten", "six")')
    assert "contract" in seen.instructions and "six" in results[0].proposals[0].diff


def test_the_adapters_take_every_argument_of_the_code_tool():
    assert ["pool", *CodeToolOptions.__annotations__] == list(
        inspect.signature(BaseCodeTool).parameters
    )


@pytest.mark.parametrize("driver", [PydanticAI, OpenAIAgents, LangChain, FastMCP])
async def test_a_direct_tool_stays_an_ordinary_one_unless_a_rule_restricts_it(driver, any_pool):
    refund, refunds = refunding()
    agent = driver(any_pool, [list_orders, refund], direct=["refund"])
    seen = await agent.run(("refund", {"order": "A-1", "cents": 5}))
    assert (sorted(seen.tools), refunds) == (["refund", "run_code"], [("A-1", 5)])
    assert "refund" not in seen.tools["run_code"]
    with pytest.raises(sandcell.UsageError, match="rules bind only scripts"):
        await driver(
            any_pool, [refund], direct=["refund"], policy=Policy(rules={"*": "deny"})
        ).run()


@replying
async def test_an_accepted_reply_ends_the_turn_without_another_model_call(driver, any_pool):
    agent = driver(any_pool, replies=True, verify=lambda result: "wrong" not in result.reply)
    seen = await agent.run(
        ("run_code", {"code": "1 / 0", "reply": "It failed."}),
        ("run_code", {"code": "1", "reply": "It is wrong."}),
        ("run_code", {"code": "1", "reply": "It is done."}),
    )
    assert (seen.answer, seen.requests) == ("It is done.", 3)


@replying
async def test_a_reply_that_the_host_did_not_ask_for_ends_nothing(driver, any_pool):
    seen = await driver(any_pool).run(("run_code", {"code": "1", "reply": "Unasked."}))
    assert seen.answer == "done" and "was not sent" in seen.texts[0]


@replying
async def test_malformed_arguments_go_back_to_the_model(driver, any_pool):
    seen = await driver(any_pool).run(("run_code", {"script": "1"}), "40 + 2")
    assert "code" in seen.texts[0] and "42" in seen.texts[1]


@agents
async def test_a_run_is_recorded_as_a_task_with_its_model_calls_and_milestones(driver, stored):
    (pool, store), (refund, _) = stored, refunding()
    before = {task.id for task in store.tasks()}
    await driver(pool, [refund], policy=Policy(rules={"refund": "stage"})).run(REFUND)
    (task,) = (store.task(it.id) for it in store.tasks() if it.id not in before)
    for proposal in store.proposals(status="pending"):
        store.reject(proposal.id, by="finance")
    assert task.status == "finished"
    assert [(it.input_tokens, it.output_tokens) for it in task.model_calls] == [TOKENS] * 2
    assert [it.name for it in task.milestones] == ["staged", "answered"]
    assert REFUND in [run.code for run in store.runs(task=task.id)]


@agents
async def test_a_failed_run_is_a_failed_task(driver, stored):
    pool, store = stored
    before = {task.id for task in store.tasks()}
    with pytest.raises(Exception, match="down"):
        await driver(pool).run(ConnectionError("down"))
    (task,) = (store.task(it.id) for it in store.tasks() if it.id not in before)
    assert (task.status, list(task.milestones)) == ("failed", [])
    assert "down" in task.model_calls[0].error


@agents
async def test_the_hosts_own_task_gathers_its_runs(driver, stored):
    pool, store = stored
    agent, before = driver(pool), len(store.tasks())
    async with sandcell.Task("two questions") as task:
        await agent.run("1")
        await agent.run("2")
    assert len(store.tasks()) == before + 1
    assert len(store.task(task.id).model_calls) == 4
