"""`final_answer`, and what else is particular to smolagents."""

from datetime import date

import PIL.Image
import pytest
from smolagents import Tool

import sandcell

from .drivers import Smolagents
from .shop import list_orders, refunding


def smolagents(pool, functions=(), **options):
    return Smolagents(pool, functions, tool_style="blocking", **options)


@pytest.mark.parametrize(
    "clause", ["except Exception: 1 / 0", 'except: final_answer("wrong")', "except: try_refund()"]
)
async def test_final_answer_ends_the_script_whatever_surrounds_it(any_pool, clause):
    refund, refunds = refunding()
    script = (
        'def try_refund():\n    try: refund("A")\n    except RuntimeError: pass\n'
        f'try: final_answer({{"n": 1}})\n{clause}\nelse: 1 / 0'
    )
    seen = await smolagents(any_pool, [refund]).run(script)
    assert (seen.answer, seen.requests, refunds) == ({"n": 1}, 1, [])


async def test_a_final_answer_is_released_only_if_its_run_is_accepted(any_pool):
    results = []
    agent = smolagents(any_pool, verify=lambda it: it.reply != "41", on_result=results.append)
    seen = await agent.run(
        "try: final_answer(40)\nfinally: 1 / 0", "final_answer(41)", "final_answer(answer=42)"
    )
    assert (seen.answer, [it.reply for it in results]) == (42, [None, None, "42"])


async def test_an_allow_list_leaves_final_answer_alone(any_pool):
    seen = await smolagents(any_pool, policy=sandcell.Policy(rules={"*": "deny"})).run()
    assert seen.answer == "done"


async def test_tools_are_plain_calls_and_the_prompt_lists_each_once(any_pool):
    seen = await smolagents(any_pool, [list_orders]).run('final_answer(len(list_orders("A")))')
    assert seen.answer == 2 and seen.instructions.count("def list_orders") == 1


async def test_the_prompt_does_not_name_a_tool_that_the_model_lacks(any_pool):
    seen = await smolagents(any_pool, [list_orders]).run("final_answer(1)")
    assert "About the sandbox:" in seen.instructions and "run_code" not in seen.instructions


async def test_a_plain_function_can_be_among_the_tools(any_pool):
    driver = smolagents(any_pool)
    driver.arguments["tools"] = [list_orders]
    assert (await driver.run('final_answer(len(list_orders("A")))')).answer == 2


async def test_an_annotated_tool_gets_a_date_and_any_other_gets_json_or_a_picture(any_pool):
    def weekday(day: date) -> str:
        """The day's name.

        Args:
            day: The day.
        """
        return day.strftime("%A")

    class Mirror(Tool):
        name, description, output_type = "mirror", "Turns a picture.", "image"
        inputs = {"picture": {"type": "image", "description": "Any."}}  # noqa: RUF012

        def forward(self, picture):
            return picture.rotate(90, expand=True)

    script = (
        "import datetime, io, PIL.Image\n"
        "size = PIL.Image.open(io.BytesIO(mirror(photo))).size\n"
        "final_answer([weekday(datetime.date(2026, 8, 10)), size])"
    )
    photo = PIL.Image.new("RGB", (4, 2))
    seen = await smolagents(any_pool, [weekday, Mirror()]).run(
        script, additional_args={"photo": photo}
    )
    assert seen.answer == ["Monday", (2, 4)]


def test_additional_arguments_are_variables_of_their_own_conversation(any_pool):
    driver = smolagents(any_pool)
    _, seen = driver.converse(["week += 1", "final_answer(week)", 'final_answer("week" in dir())'])
    agent = driver.make(seen)
    assert agent.run("first", additional_args={"week": 32}) == 33
    assert agent.run("second") is False


async def test_a_managed_agent_is_a_function(any_pool):
    junior = smolagents(any_pool, name="junior", description="Adds.")
    member = junior.make(junior.converse(["final_answer(20 + 22)"])[1])
    seen = await smolagents(any_pool, managed_agents=[member]).run('final_answer(junior("Add."))')
    assert "42" in seen.answer


async def test_the_hosts_own_mistake_ends_the_run(any_pool):
    with pytest.raises(sandcell.UsageError, match="verify returned a str"):
        await smolagents(any_pool, verify=lambda result: "yes").run()


def test_another_executor_is_refused(any_pool):
    with pytest.raises(sandcell.UsageError, match="runs in a cell"):
        smolagents(any_pool, executor_type="docker")
