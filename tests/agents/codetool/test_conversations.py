"""Uploads, snapshots and conversations through the code tool, and what its model is told."""

import asyncio

import pytest

import sandcell

pytestmark = pytest.mark.one_isolation
SALES = b"region;revenue\nNorth;12\nSouth;30\n"


def test_the_context_tells_of_an_upload_as_of_a_mounted_file(pool, tmp_path):
    (tmp_path / "q3.csv").write_bytes(SALES)
    with sandcell.CodeTool(pool, policy=sandcell.Policy(mounts={"data": tmp_path})) as mounting:
        preview = mounting.context.partition("Previews")[2].replace("data/", "uploads/")
    with sandcell.CodeTool(pool) as tool:
        description, before = tool.description, tool.context
        tool.add_file("q3.csv", SALES)
        assert "uploads" not in before and "revenue" in preview and preview in tool.context
        assert tool.description == description
        assert tool.call("open('uploads/q3.csv', 'rb').read()").value == SALES
        tool.add_file("q3.csv", SALES.replace(b"revenue", b"margins"))
        assert "margins" in tool.context and "revenue" not in tool.context


def test_without_previews_the_context_only_names_an_upload_and_in_quotes(pool):
    with sandcell.CodeTool(pool, previews=False) as tool:
        tool.add_file('say "yes".csv', SALES)
        assert r'"uploads/say \"yes\".csv"' in tool.context and "revenue" not in tool.context


def test_a_snapshot_gives_two_code_tools_their_own_copies(pool):
    with sandcell.CodeTool(pool) as tool:
        tool.add_file("q3.csv", SALES)
        tool.call("rows = [1]")
        snapshot = tool.snapshot()
    for _ in range(2):
        with sandcell.CodeTool(pool, restore=snapshot) as branch:
            assert "revenue" in branch.context
            assert branch.call("rows.append(2); rows").value == [1, 2]


def test_the_context_opens_the_conversation_to_tell_of_its_uploads(isolation, tmp_path):
    with sandcell.Pool(isolation=isolation, store=tmp_path / "runs.db") as pool:
        with sandcell.CodeTool(pool, conversation="q3") as tool, sandcell.CodeTool(pool) as plain:
            tool.add_file("q3.csv", SALES)
            assert tool.description == plain.description
            assert "next" not in plain.context
        tool = sandcell.CodeTool(pool, conversation="q3")
        assert "revenue" in tool.context and "from one turn to the next" in tool.context
        tool.close()
        assert "Scripts have no network" in tool.context


async def test_an_async_code_tool_has_its_previews_without_holding_up_the_loop(async_pool):
    async with sandcell.AsyncCodeTool(async_pool) as tool:
        await tool.add_file("q3.csv", SALES.replace(b"North", b"East"))
        assert "East" in tool.context
        await tool.call("x = 41")
        snapshot = await tool.snapshot()
    async with sandcell.AsyncCodeTool(async_pool, restore=snapshot) as branch:
        assert "East" in branch.context == await asyncio.to_thread(lambda: branch.context)
        assert (await branch.call("x + 1")).value == 42


async def test_totals_start_again_on_request_unless_the_budget_is_the_callers(async_pool):
    policy = sandcell.Policy(rules={"pay": sandcell.Rule("allow", max_calls=1)})
    options = {"tools": {"pay": lambda: 1}, "policy": policy}
    for budget, may_pay_again in [(None, True), (sandcell.Budget(), False)]:
        async with sandcell.AsyncCodeTool(async_pool, budget=budget, **options) as tool:
            await tool.call("paid = await pay()")
            assert "PermissionError" in (await tool.call("await pay()")).text
            await tool.reset_totals()
            assert ((await tool.call("paid + await pay()")).value == 2) == may_pay_again
