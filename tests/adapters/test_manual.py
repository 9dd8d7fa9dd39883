"""The programs of docs/frameworks.md run, the plain loops with the providers' real clients."""

import asyncio
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import sandcell

from . import drivers
from .provider import provider

PAGE = (Path(__file__).parents[2] / "docs" / "frameworks.md").read_text()
SCRIPT = 'sum(order["cents"] for order in await list_orders("C07"))'
QUESTION = "How much has customer C07 spent?"


def program(heading, folder, prelude=""):
    block = r".*?```python\n(.*?)```"
    common, own = (re.search(it + block, PAGE, re.DOTALL)[1] for it in ("", f"# {heading}\n"))
    (path := folder / "page.py").write_text(prelude + common + own)
    return str(path)


@pytest.mark.parametrize(
    ("heading", "kind"),
    [
        ("Pydantic AI", drivers.PydanticAI),
        ("OpenAI Agents", drivers.OpenAIAgents),
        ("LangChain", drivers.LangChain),
        ("smolagents", drivers.Smolagents),
    ],
)
async def test_a_frameworks_example_runs(heading, kind, any_pool, tmp_path, capsys):
    driver, blocking = kind(any_pool), kind is drivers.Smolagents
    _, seen = driver.converse([SCRIPT.replace("await ", "") if blocking else SCRIPT], QUESTION)
    if blocking:
        driver.make(seen)
    await asyncio.to_thread(runpy.run_path, program(heading, tmp_path), {"model": driver.model})
    assert "2050" in seen.texts[0]
    assert capsys.readouterr().out.endswith("done\n")


async def test_the_servers_example_runs(any_pool, tmp_path):
    driver = drivers.FastMCP(any_pool)
    driver.server = runpy.run_path(program("FastMCP", tmp_path))["server"]
    assert "2050" in (await driver.run(SCRIPT)).texts[0]


@pytest.mark.parametrize("heading", ["OpenAI", "Anthropic"])
def test_a_plain_loop_ends_with_the_first_accepted_reply(heading, tmp_path):
    turns = [
        ("run_code", {"code": SCRIPT, "reply": None}),
        ("run_code", {"code": "1 / 0", "reply": "Too soon."}),
        ("run_code", {"code": 'open("out/total.txt", "w").write("2050")', "reply": "Saved."}),
    ]
    command = [sys.executable, program(heading, tmp_path, 'model = "scripted"\n')]
    with provider(turns) as (environment, requests):
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr, len(requests)) == ("Saved.\n", "", 3)
    assert "2050" in str(requests[1]["messages"][-1])
    assert "ZeroDivisionError" in str(requests[2]["messages"][-1])
    assert requests[0]["tools"] == requests[2]["tools"] and "list_orders" in str(
        requests[0]["tools"]
    )


@pytest.mark.parametrize("replies", [False, True])
def test_the_tool_meets_the_rules_of_both_apis_in_strict_mode(any_pool, replies):
    from anthropic import transform_schema
    from openai.lib._pydantic import _ensure_strict_json_schema

    code = sandcell.CodeTool(any_pool, replies=replies)
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", code.name)
    assert code.description.encode().strip()
    jsonschema.Draft202012Validator.check_schema(schema := code.schema)
    assert (schema["type"], schema["additionalProperties"]) == ("object", False)
    assert schema["required"] == list(schema["properties"])
    assert all(it.keys() == {"type", "description"} for it in schema["properties"].values())
    # Each SDK's own rewriting of a schema for strict mode finds nothing to add or to drop.
    assert _ensure_strict_json_schema(copy := code.schema, path=(), root=copy) == schema
    assert transform_schema(code.schema) == schema
