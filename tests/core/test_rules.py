"""Ceilings, `ask` and `stage`, as a script meets them."""

import asyncio
import contextvars
import threading
import time
from decimal import Decimal

import numpy as np
import pytest

import sandcell
from sandcell import Budget, Limits, Policy, Rule

pytestmark = pytest.mark.one_isolation

CEILINGS = {"max": {"cents": 15_000}, "max_total": {"cents": 50_000}}
LOOP = """
done = 0
for n in range({}):
    try:
        refund(n, 10_000)
        done += 1
    except PermissionError:
        pass
done
"""


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(order: int, cents: float = 20_000) -> str:
        paid.append((order, cents))
        return "refunded"

    return refund


def policy(mode, seconds=60, **ceilings):
    return Policy(rules={"refund": Rule(mode, **ceilings)}, limits=Limits(seconds=seconds))


def test_a_loop_of_refunds_stops_at_the_total(pool, refund, paid):
    with pool.session(tools=[refund], policy=policy("allow", **CEILINGS)) as session:
        result = session.run(LOOP.format(8))
    assert result.value == len(paid) == 5
    assert [call.outcome for call in result.calls] == ["ok"] * 5 + ["refused"] * 3


@pytest.mark.parametrize(
    "arguments",
    [
        "15_001",
        "cents=15_001",
        "'15001'",
        "-1",
        "float('nan')",
        "'nan'",
        "float('inf')",
        "10**30",
        "",
    ],
)
@pytest.mark.one_mode
def test_a_ceiling_holds_however_the_amount_is_written(pool, refund, paid, arguments):
    with pool.session(tools=[refund], policy=policy("allow", **CEILINGS)) as session:
        error = session.run(f"refund(1, {arguments})", raise_on_error=False).error
        assert (error.type_name, paid) == ("PermissionError", [])
        assert session.run("refund(1, '15000')").value == "refunded"


@pytest.mark.parametrize("amount", ["'99999'", "[5]", "None", "True", "Decimal('NaN')"])
@pytest.mark.one_mode
def test_an_unannotated_amount_must_be_a_number(pool, paid, amount):
    tools = {"refund": lambda cents: paid.append(cents)}
    with pool.session(tools=tools, policy=policy("allow", **CEILINGS)) as session:
        session.run("from decimal import Decimal; refund(Decimal('1.5'))")
        error = session.run(f"refund({amount})", raise_on_error=False).error
    assert (error.type_name, paid) == ("PermissionError", [Decimal("1.5")])


def test_totals_hold_under_gather_in_the_order_of_the_calls(pool, refund, paid):
    calls = "(refund(n, 10_000) for n in range(200))"
    script = f"import asyncio; await asyncio.gather(*{calls}, return_exceptions=True)"
    with pool.session(tools=[refund], policy=policy("allow", **CEILINGS), tool_style="async") as it:
        it.run(script)
    assert sorted(order for order, _ in paid) == [0, 1, 2, 3, 4]


def test_totals_hold_across_runs_cells_and_sessions(pool, refund, paid):
    options = {"tools": [refund], "policy": policy("allow", **CEILINGS), "budget": Budget()}
    with pool.session(**options, rollback="error") as first, pool.session(**options) as second:
        first.run(LOOP.format(1))
        first.run(LOOP.format(1) + "1 / 0", raise_on_error=False)
        second.run(LOOP.format(1) + "import os; os._exit(1)", raise_on_error=False)
        assert (second.run(LOOP.format(9)).value, first.run(LOOP.format(9)).value) == (2, 0)
    assert len(paid) == 5


def test_max_calls(pool, refund):
    with pool.session(tools=[refund], policy=policy("allow", max_calls=2)) as session:
        assert session.run(LOOP.format(5)).value == 2


@pytest.mark.one_mode
def test_rules_that_cannot_work_are_found_when_the_session_opens(pool, refund):
    with pytest.raises(sandcell.PolicyError, match='bounds "cent"'):
        pool.session(tools=[refund], policy=policy("allow", max={"cent": 1}))
    with pytest.raises(sandcell.PolicyError, match='did you mean "refund"'):
        pool.session(tools=[refund], policy=Policy(rules={"refnud": "deny"}))
    with pool.session(tools=[refund], policy=Policy(rules={"send_email": "deny"})) as session:
        assert session.run("refund(1)").value == "refunded"


def test_no_approver_means_no(pool, refund, paid):
    with pool.session(tools=[refund], policy=policy("ask")) as session:
        error = session.run("refund(1)", raise_on_error=False).error
    assert (error.type_name, paid) == ("PermissionError", [])
    assert "without approver=" in str(error)


def test_the_approver_sees_what_will_run_and_cannot_change_it(pool, refund, paid):
    seen = []

    def approver(call):
        seen.append((call.tool, dict(call.arguments)))
        call.arguments["cents"] = 1
        return np.True_

    with pool.session(tools=[refund], policy=policy("ask"), approver=approver) as session:
        assert session.run("refund('7')").value == "refunded"
    assert (seen, paid) == ([("refund", {"order": 7, "cents": 20_000})], [(7, 20_000)])


@pytest.mark.parametrize(
    "approver", [lambda _: False, lambda _: None, lambda _: "no", lambda _: 1 / 0]
)
@pytest.mark.one_mode
def test_anything_but_yes_is_no(pool, refund, paid, approver):
    with pool.session(tools=[refund], policy=policy("ask"), approver=approver) as session:
        result = session.run("refund(1)", raise_on_error=False)
    assert (result.error.type_name, result.calls[0].outcome, paid) == (
        "PermissionError",
        "refused",
        [],
    )


def test_a_refusal_costs_no_budget_and_a_passed_ceiling_asks_nobody(pool, refund):
    asked = []

    async def approver(call):
        asked.append(call.arguments["order"])
        return call.arguments["order"] >= 3

    with pool.session(tools=[refund], policy=policy("ask", **CEILINGS), approver=approver) as it:
        assert it.run(LOOP.format(12)).value == 5
    assert asked == list(range(8))


@pytest.mark.every_mode
def test_the_clock_stands_still_for_a_person_and_then_goes_on(pool, refund):
    def approver(_):
        time.sleep(2.5)
        return True

    with pool.session(tools=[refund], policy=policy("ask", seconds=2), approver=approver) as it:
        result = it.run("import time; print(refund(1)); time.sleep(30)", raise_on_error=False)
    assert (result.stdout, result.error.limit) == ("refunded\n", "seconds")
    assert result.duration >= 4.5


@pytest.mark.parametrize("blocking", [True, False])
async def test_ask_pauses_only_its_own_call(async_pool, refund, blocking):
    other_ran = threading.Event()

    async def other():
        other_ran.set()

    async def awaiting(_):
        return await asyncio.to_thread(other_ran.wait, 20)

    approver = (lambda _: other_ran.wait(20)) if blocking else awaiting
    options = {"policy": policy("ask"), "approver": approver, "tool_style": "async"}
    async with async_pool.session(tools=[refund, other], **options) as session:
        result = await session.run("import asyncio; await asyncio.gather(refund(1), other())")
    assert result.value == ["refunded", None]


@pytest.mark.parametrize("leave", ["task.cancel(); await asyncio.sleep(0.05)", "pass"])
def test_a_yes_that_nobody_waits_for_runs_nothing(pool, refund, paid, leave):
    asking, may_answer, answered = threading.Event(), threading.Event(), threading.Event()

    def approver(_):
        asking.set()
        may_answer.wait(20)
        answered.set()
        return True

    tools = {"refund": refund, "asked": lambda: asking.wait(20)}
    options = {"policy": policy("ask", max_calls=1), "approver": approver, "tool_style": "async"}
    with pool.session(tools=tools, **options) as session:
        script = f"import asyncio\ntask = asyncio.create_task(refund(1))\nawait asked()\n{leave}"
        outcomes = {call.tool: call.outcome for call in session.run(script).calls}
        may_answer.set()
        assert answered.wait(20)
        assert session.run("await asyncio.sleep(0.1); await refund(2)").value == "refunded"
    assert (outcomes["refund"], paid) == ("skipped", [(2, 20_000)])


def test_a_staged_call_gets_a_receipt_and_runs_only_on_approval(pool, refund, paid):
    with pool.session(tools=[refund], policy=policy("stage")) as session:
        result = session.run("refund('7', 100)")
    (proposal,) = result.proposals
    assert (result.value["status"], result.value["proposal"]) == ("staged", proposal.id)
    assert result.text.endswith(
        "Staged for a person to approve, and not applied: 1 call to refund."
    )
    assert (result.calls[0].outcome, proposal.status, paid) == ("staged", "pending", [])
    assert proposal.approve(by="finance").value == "refunded"
    assert paid == [(7, 100)]


def test_a_check_sees_proposals_but_cannot_approve_them(pool, refund, paid):
    def check(result):
        assert result.proposals[0].arguments == {"order": 1, "cents": 100}
        with pytest.raises(sandcell.UsageError):
            result.proposals[0].approve(by="the check")
        return False

    with pool.session(tools=[refund], policy=policy("stage")) as session:
        result = session.run("refund(1, 100)", verify=check, raise_on_error=False)
    assert str(result.error).endswith("the check returned False.")
    assert (result.proposals, paid) == ([], [])
    assert "Staged and now discarded: 1 call to refund." in result.text


def test_a_staged_call_counts_until_it_is_discarded_or_rejected(pool, refund):
    with pool.session(tools=[refund], policy=policy("stage", **CEILINGS)) as session:
        assert session.run(LOOP.format(9) + "1 / 0", raise_on_error=False).proposals == []
        proposals = session.run(LOOP.format(9)).proposals
        assert (len(proposals), session.run(LOOP.format(9)).value) == (5, 0)
        proposals[0].approve(by="finance")
        proposals[1].reject(by="finance", reason="a duplicate")
        assert session.run(LOOP.format(9)).value == 1


@pytest.mark.parametrize("style", ["blocking", "async"])
def test_a_tool_sees_the_context_that_its_approver_set(pool, style):
    approved_by = contextvars.ContextVar("approved_by")

    def approver(call):
        approved_by.set("finance")
        return True

    tools = {"refund": lambda: approved_by.get()}
    with pool.session(tools=tools, policy=policy("ask"), approver=approver, tool_style=style) as it:
        assert it.run("await " * (style == "async") + "refund()").value == "finance"


def test_an_approver_that_exits_on_a_worker_lets_nothing_run(pool, refund, paid):
    def approver(call):
        raise SystemExit

    options = {"policy": policy("ask"), "approver": approver, "tool_style": "async"}
    with pool.session(tools=[refund], **options) as session:
        result = session.run("await refund(1, 1)", raise_on_error=False)
    assert (result.calls[0].outcome, paid) == ("refused", [])


@pytest.mark.parametrize("rule", [Rule("ask"), Rule("allow", max_calls=1)], ids=["ask", "ceiling"])
def test_a_call_under_a_rule_goes_on_while_a_blocking_tool_holds_the_caller(tmp_path, rule):
    launched = threading.Event()

    async def launch():
        launched.set()

    script = (
        "import asyncio\ntask = asyncio.ensure_future(launch())\nawait asyncio.sleep(0)\nwait()"
    )
    tools = {"launch": launch, "wait": lambda: launched.wait(30)}
    options = {"policy": Policy(rules={"launch": rule}), "approver": lambda call: True}
    with (
        sandcell.Pool(store=tmp_path / "runs.db") as pool,
        pool.session(tools=tools, **options) as it,
    ):
        assert it.run(script).value is True
