"""A FastMCP server's own checks still apply to scripts, and its own code mode can run on cells."""

import fastmcp
import pytest
from fastmcp.exceptions import ToolError
from fastmcp.experimental.transforms import code_mode
from fastmcp.server.middleware import Middleware
from fastmcp.utilities.types import Image

import sandcell
from sandcell.fastmcp import CodeMode, SandboxProvider

from .drivers import FastMCP
from .shop import list_orders, refunding

REFUND = 'await refund("A-1")'


async def test_the_servers_middleware_sees_a_scripts_calls(any_pool):
    class Closed(Middleware):
        async def on_call_tool(self, context, call_next):
            if context.message.name == "refund":
                raise ToolError("Closed on Sundays.")
            return await call_next(context)

    refund, refunds = refunding()
    agent = FastMCP(any_pool, [refund])
    agent.server.add_middleware(Closed())
    seen = await agent.run(REFUND)
    assert "Closed on Sundays." in seen.texts[0] and seen.result.is_error and refunds == []


@pytest.mark.parametrize("why", ["disabled", "unauthorized"])
async def test_a_tool_that_the_caller_may_not_see_is_neither_described_nor_run(any_pool, why):
    refund, refunds = refunding()
    agent = FastMCP(any_pool, [list_orders])
    agent.server.tool(refund, auth=lambda context: why != "unauthorized")
    if why == "disabled":
        agent.server.disable(names={"refund"})
    seen = await agent.run(REFUND)
    assert "refund" not in str(seen.tools) and refunds == []


async def test_each_script_starts_afresh_and_the_model_is_told_so(any_pool):
    seen = await FastMCP(any_pool).run("x = 1", '"x" in dir()')
    assert "False" in seen.texts[1]
    assert "afresh" in seen.instructions and "persist" not in seen.tools["run_code"]
    with sandcell.CodeTool(any_pool) as usual:
        [dropped] = set(usual.description.splitlines()) - set(seen.tools["run_code"].splitlines())
    assert "variables" in dropped.lower()


async def test_results_without_a_schema_arrive_as_data_and_images_as_bytes(any_pool):
    def rows():
        return [{"n": 41}]

    def logo():
        return Image(data=b"PNG", format="png")

    script = '(await rows())[0]["n"] + 1, (await logo())["data"]'
    assert "(42, b'PNG')" in (await FastMCP(any_pool, [rows, logo]).run(script)).texts[0]


async def execute(provider, script):
    transform = code_mode.CodeMode(sandbox_provider=provider)
    async with fastmcp.Client(
        fastmcp.FastMCP(tools=[list_orders], transforms=[transform])
    ) as client:
        return await client.call_tool("execute", {"code": script})


async def test_the_provider_runs_the_scripts_of_fastmcps_own_code_mode(any_pool):
    provider = SandboxProvider(any_pool)
    script = 'orders = await call_tool("list_orders", {"customer": "A"})\n'
    assert (await execute(provider, script + 'return {"n": len(orders["result"])}')).data == {
        "n": 2
    }
    assert "hello" in (await execute(provider, 'print("hello")')).content[0].text
    with pytest.raises(ToolError, match="ZeroDivisionError"):
        await execute(provider, "return 1 / 0")
    assert await provider.run("return x + 1", inputs={"x": 1}) == 2


async def test_the_provider_refuses_a_rule_that_it_could_not_keep(any_pool):
    provider = SandboxProvider(any_pool, policy=sandcell.Policy(rules={"list_orders": "deny"}))
    with pytest.raises(ToolError, match="cannot be kept"):
        await execute(provider, "return 1")


async def test_an_old_client_is_sent_only_the_kinds_of_content_that_it_knows(any_pool, monkeypatch):
    monkeypatch.setattr("mcp.client.session.LATEST_HANDSHAKE_VERSION", "2024-11-05")
    server = fastmcp.FastMCP(transforms=[CodeMode(any_pool)])
    script = "open('out/a.json', 'w').write('[]')\n{'type': 'audio', 'data': b'RIFF'}"
    async with fastmcp.Client(server, mode="legacy") as client:
        content = (await client.call_tool("run_code", {"code": script})).content
        assert [it.type for it in content] == ["text", "resource", "text"]
        (file,) = await client.read_resource(content[-1].text.removeprefix("Resource: "))
    assert file.text == "[]"
