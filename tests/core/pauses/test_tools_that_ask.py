"""A tool that finds out only when called that it needs approval, and the code tool's pauses."""

import pytest

import sandcell
from sandcell import LATER, Rule

pytestmark = pytest.mark.one_mode


def crediting(log, asks_again=False):
    def invoke(arguments):
        return LATER if arguments["cents"] > 100 else log.append(arguments["cents"])

    def pay(arguments):
        log.append(("approved", arguments["cents"]))

    schema = {"properties": {"cents": {"type": "integer"}}}
    return sandcell.schema_tool(
        "credit", invoke, input_schema=schema, approved=invoke if asks_again else pay
    )


@pytest.mark.parametrize("style", ["blocking", "async"])
def test_the_approver_is_asked_and_a_refused_call_spends_nothing(pool, style):
    log, asked = [], []

    def approve(call):
        asked.append(call.arguments["cents"])
        return call.arguments["cents"] == 200

    policy = sandcell.Policy(rules={"credit": Rule("allow", max_total={"cents": 300})})
    options = {"tools": [crediting(log)], "policy": policy, "tool_style": style}
    with pool.session(approver=approve, **options) as session:
        for cents in (250, 200, 100, 1):
            session.run(f"{'await ' * (style == 'async')}credit({cents})", raise_on_error=False)
    assert (asked, log) == ([250, 200], [("approved", 200), 100])


def test_without_an_approver_the_call_is_refused(pool):
    with pool.session(tools=[crediting(log := [])]) as session:
        result = session.run("credit(200)", raise_on_error=False)
    assert (result.error.type_name, result.calls[0].outcome, log) == (
        "PermissionError",
        "refused",
        [],
    )
    assert "without approver=" in result.text


def test_a_tool_cannot_ask_twice_about_one_call(pool):
    asked = []
    options = {
        "tools": [crediting([], asks_again=True)],
        "approver": lambda call: not asked.append(call),
    }
    with pool.session(**options) as session:
        result = session.run("credit(200)", raise_on_error=False)
    assert (result.error.type_name, len(asked)) == ("RuntimeError", 1)


def test_a_resumed_run_pauses_again_for_such_a_call(shop):
    shop.tools["credit"] = crediting(shop.log)
    shop.pause("credit(200); credit(50); credit(300); 'end'")
    assert [it.arguments for it in shop.resume().questions] == [{"cents": 300}]
    assert shop.resume().value == "end"
    assert shop.log == [("approved", 200), 50, ("approved", 300)]


def code_tool(kind, shop, results):
    shop.pools.reverse()
    tool = kind(
        shop.pools[0],
        conversation="chat",
        policy=sandcell.Policy(rules={"refund": "ask"}),
        approver=lambda _: LATER,
        verify=lambda result: result.reply == "Paid.",
        on_result=results.append,
        replies=True,
    )
    tool.set_extra_tools([shop.refund])
    return tool


def test_a_code_tool_resumes_with_its_extra_tools_its_check_and_the_reply(shop):
    results = []
    with code_tool(sandcell.CodeTool, shop, results) as tool:
        assert tool.questions == []
        assert isinstance(tool.call("await refund(5)", reply="Paid.").error, sandcell.Paused)
    with code_tool(sandcell.CodeTool, shop, results) as tool:
        assert "paid 5" in tool.resume({it.id: True for it in tool.questions}, by="finance").text
    assert ([it.reply for it in results], shop.log) == ([None, "Paid."], [("refund", 5)])


async def test_an_async_code_tool_resumes(shop):
    async with code_tool(sandcell.AsyncCodeTool, shop, []) as tool:
        await tool.call("await refund(5)")
    async with code_tool(sandcell.AsyncCodeTool, shop, []) as tool:
        result = await tool.resume({it.id: False for it in tool.questions})
        assert "PermissionError" in result.text and tool.questions == []
