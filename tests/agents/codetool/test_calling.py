"""A model's call through the code tool: results, checks, approvals, staging and replies."""

import pytest

import sandcell
from sandcell import AsyncCodeTool, CodeTool, Policy, Rule

pytestmark = pytest.mark.one_isolation

STAGED = Policy(rules={"refund": Rule("stage", max={"cents": 500})})


def refund(cents: int) -> str:
    return f"refunded {cents}"


def test_variables_persist_and_a_failure_is_returned(pool):
    with CodeTool(pool, tools=[refund]) as tool:
        assert tool.call("said = await refund(1)").error is None
        assert isinstance(tool.call("kept = 1; 1/0").error, sandcell.ScriptError)
        assert isinstance(tool.call("import os; os._exit(1)").error, sandcell.CellLost)
        assert tool.call("said, kept").value == ("refunded 1", 1)


def test_a_mistake_is_refused_before_any_tool_runs(pool):
    ran = []
    with CodeTool(pool, tools={"ping": lambda: ran.append(1), "refund": refund}) as tool:
        result = tool.call("await ping()\nawait refund(cents='seven')")
    assert isinstance(result.error, sandcell.TypeCheckError)
    assert (ran, result.calls, result.state) == ([], [], "kept")
    assert result.text.endswith("Fix this and send the whole script again.")


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("```python\nx = 2\nx + 1\n```", 3),
        ("\n```\n'```'\n```\n", "```"),
        ("```Python\n1 + 1```", 2),
        ("\n  x = 1\n  x + 1", 2),
        ("len('''\n \n''')", 3),
        ("len('\ud83d')", 1),
    ],
)
def test_a_script_is_taken_as_models_send_it(any_pool, code, value):
    with CodeTool(any_pool) as tool:
        assert tool.call(code).value == value


def test_verify_is_asked_only_when_something_would_be_released(any_pool):
    seen = []

    def verify(result):
        seen.append((list(result.files), len(result.proposals), result.reply))

    with CodeTool(any_pool, tools=[refund], policy=STAGED, verify=verify, on_result=repr) as tool:
        tool.call("1")
        tool.call("1", reply=" ")
        tool.call("open('out/a', 'w').close()")
        tool.call("await refund(1)")
        assert tool.call("1", reply="Done.").reply == "Done."
    assert seen == [(["a"], 0, None), ([], 1, None), ([], 0, "Done.")]


def test_a_rejected_run_releases_nothing_and_tells_the_model_why(any_pool):
    def verify(result):
        assert result.proposals[0].arguments["cents"] < 100, "refund less than 100"

    results = []
    options = {"policy": STAGED, "verify": verify, "on_result": results.append}
    with CodeTool(any_pool, tools=[refund], **options) as tool:
        rejected = tool.call("await refund(200)", reply="Refunded.")
        accepted = tool.call("(await refund(50))['status']", reply="Refunded.")
    assert results == [rejected, accepted]
    assert (rejected.reply, rejected.proposals) == (None, [])
    assert rejected.text.startswith("The result was rejected: refund less than 100")
    assert (accepted.reply, accepted.value) == ("Refunded.", "staged")
    assert accepted.proposals[0].approve(by="finance").value == "refunded 50"


@pytest.mark.parametrize("kind", [CodeTool, AsyncCodeTool])
def test_stage_rules_need_somewhere_for_proposals_to_go(any_pool, kind):
    with pytest.raises(sandcell.UsageError, match="give the pool a store=, or pass on_result="):
        kind(any_pool, tools=[refund], policy=STAGED)


def test_a_store_receives_the_proposals_and_none_of_our_own_scripts(tmp_path):
    store = sandcell.Store(tmp_path / "runs.db")
    with sandcell.Pool(store=store) as pool, CodeTool(pool, tools=[refund], policy=STAGED) as tool:
        assert "refund" in tool.description
        tool.call("await refund(5)")
    assert [it.arguments for it in store.proposals(status="pending")] == [{"cents": 5}]
    assert [run.code for run in store.runs()] == ["await refund(5)"]


async def test_the_async_tool_awaits_its_approver_its_check_and_its_receiver(async_pool):
    events = []

    async def approver(call):
        events.append("asked")
        return call.arguments["cents"] < 10

    async def verify(result):
        events.append(result.reply)

    async def on_result(result):
        events.append(result.error is None)

    options = {"approver": approver, "verify": verify, "on_result": on_result}
    policy = Policy(rules={"refund": "ask"})
    async with AsyncCodeTool(async_pool, tools=[refund], policy=policy, **options) as tool:
        assert (await tool.call("await refund(5)", reply="Done.")).reply == "Done."
        assert (await tool.call("await refund(50)", reply="Done.")).reply is None
    assert events == ["asked", "Done.", True, "asked", False]


def test_a_closed_tool_says_so(any_pool):
    tool = CodeTool(any_pool)
    tool.close()
    with pytest.raises(sandcell.UsageError, match="the code tool is closed"):
        tool.call("1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_chars": 5}, "max_chars must be 200 or more"),
        ({"max_chars": -(10**30)}, "max_chars must be 200 or more"),
        ({"max_chars": 500.0}, "max_chars must be a whole number"),
        ({"on_result": []}, "on_result must be a function"),
        ({"type_check": "yes"}, "type_check must be True or False"),
    ],
)
def test_a_wrong_option_is_named(any_pool, options, message):
    with pytest.raises(sandcell.UsageError, match=message):
        CodeTool(any_pool, **options)


def test_max_chars_may_be_larger_than_any_text(any_pool):
    with CodeTool(any_pool, max_chars=10**30) as tool:
        assert "no network" in tool.context
        text = tool.call("print('a' * 9000); list(range(3000))").text
    assert "a" * 9000 in text and str(list(range(3000))) in text


def test_a_receiver_that_is_an_empty_collection_gets_the_result(any_pool):
    class Results(list):
        __call__ = list.append

    with CodeTool(any_pool, on_result=(results := Results())) as tool:
        assert [tool.call("1")] == results


def test_a_verification_is_recorded_only_if_it_ran(tmp_path):
    with (
        sandcell.Pool(store=tmp_path / "runs.db") as pool,
        CodeTool(pool, verify=lambda _: True) as tool,
    ):
        plain, writing = tool.call("1"), tool.call("open('out/a', 'w').write('x')")
    assert pool.store.run(plain.id).verification is None
    assert pool.store.run(writing.id).verification is not None
