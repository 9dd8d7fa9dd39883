"""Totals that last: stored budgets, and the fields of a rule that go with them."""

import asyncio
import contextlib
import random
import signal
import subprocess
import sys
from collections import Counter
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest

import sandcell
from sandcell import Budget, CodeTool, Policy, PolicyError, Pool, Rule, Store, UsageError
from tests.support.hosts import eventually
from tests.support.stores import locked, query

from . import budget_host
from .budget_host import TOTAL

TRY = """
try:
    pay({})
    said = "ok"
except (PermissionError, OSError) as error:
    said = str(error).removeprefix("The policy refused this call to pay: ")
said
"""


@pytest.fixture
def path(location):
    return location


@pytest.fixture
def store(path):
    return Store(path)


@pytest.fixture
def recording(store):
    with Pool(store=store) as pool:
        yield pool


def pay(invoice: str, cents: Decimal, currency: str = "EUR", note: str = None):  # noqa: RUF013
    return invoice


def paying(pool, budget, mode="allow", approver=None, **ceilings):
    policy = Policy(rules={"pay": Rule(mode, **ceilings)})
    return pool.session(tools=[pay], policy=policy, budget=budget, approver=approver)


def attempt(session, arguments):
    return session.run(TRY.format(arguments)).value


@pytest.fixture
def host(path):
    with contextlib.ExitStack() as stack:

        def start(role, *arguments):
            command = [sys.executable, budget_host.__file__, role, path, *map(str, arguments)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            child = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(child.kill)
            return child

        yield start


def test_a_retried_job_repeats_no_call_and_passes_no_total(any_pool, path):
    def job():
        budget = Store(path).budget("weekly")
        with paying(any_pool, budget, max_total={"cents": 1}, unique=["invoice"]) as session:
            return [attempt(session, it) for it in ("'A', 0.3", "'B', '0.6'", "'C', 0.2")]

    too_much = "cents is 0.2, and 0.9 of the total of 1 is already used."
    repeated = "a call with the same invoice has already been made or staged."
    assert job() == ["ok", "ok", too_much]
    assert job() == [repeated, repeated, too_much]
    budget = Store(path).budget("weekly")
    assert (budget.spent("pay"), budget.spent("pay", "cents")) == (2, Decimal("0.9"))
    assert budget.spent("other") == Store(path).budget("other").spent("pay", "cents") == 0


@pytest.mark.slow
def test_workers_that_race_and_are_killed_pass_no_ceiling_and_repeat_no_call(host, store):
    rng = random.Random(1)
    victims = [host("work", seed, rng.uniform(0.02, 0.6)) for seed in range(6)]
    workers = [*victims, host("work", 6), host("work", 7)]
    for worker in workers:
        assert worker.stdout.readline() == "ready\n"
    for worker in workers:
        worker.stdin.close()
    paid = [tuple(map(int, line.split()[1:])) for it in workers for line in it.stdout]
    assert [it.wait() for it in workers] == [-signal.SIGKILL] * 6 + [0, 0]

    assert max(Counter(invoice for invoice, _ in paid).values()) == 1
    spent = store.budget("pay").spent("pay", "cents")
    assert sum(cents for _, cents in paid) <= spent <= TOTAL
    # A victim may leave counted the five calls that it was about to make, and no more.
    waiting = sum(it.arguments["cents"] for it in store.proposals(status="pending"))
    assert spent - waiting - sum(cents for _, cents in paid) <= len(victims) * 5 * 16
    assert spent > TOTAL * 0.8


@pytest.mark.parametrize(
    ("role", "counted"),
    [
        ("die_while_asking", 0),
        ("die_while_verifying", 0),
        ("die_once_staged", 70),
        ("die_while_paying", 70),
    ],
)
def test_a_dead_process_leaves_counted_only_what_may_take_effect(
    any_pool, host, store, role, counted
):
    assert host(role).wait() == -signal.SIGKILL
    budget = store.budget("pay")
    # PostgreSQL takes a moment to see that a client has gone.
    assert eventually(lambda: not store.runs(verdict="running"))
    assert eventually(lambda: budget.spent("pay", "cents") == counted)
    options = {"tools": {"pay": lambda invoice, cents: None}, "policy": budget_host.policy("allow")}
    with any_pool.session(budget=budget, **options) as session:
        assert (attempt(session, "1, 5") == "ok") == (counted == 0)


def test_a_call_that_waits_counts_for_others_until_it_is_refused(any_pool, store):
    other, seen = store.budget("pay"), []

    def refuse(call):
        seen.append(other.spent("pay", "cents"))
        return False

    with paying(any_pool, store.budget("pay"), "ask", refuse, max_total={"cents": 9}) as session:
        assert "did not get it" in attempt(session, "'A', 7")
        assert (seen, other.spent("pay", "cents"), other.spent("pay")) == ([7], 0, 0)


@pytest.mark.parametrize("ending", ["rejected", "stale"])
@pytest.mark.parametrize("where", ["memory", "the same store", "another store"])
def test_a_proposal_that_never_runs_gives_its_share_back(
    recording, path, new_location, where, ending
):
    budget = {
        "memory": Budget,
        "the same store": lambda: Store(path).budget("pay"),
        "another store": lambda: Store(new_location()).budget("pay"),
    }[where]()
    with paying(recording, budget, "stage", max_total={"cents": 9}, unique=["invoice"]) as session:
        (proposal,) = session.run("pay('A', 7)").proposals
        assert "same invoice" in attempt(session, "'A', 1")
        if ending == "rejected":
            decided = Store(path).reject(proposal.id, by="finance")
        else:
            decided = Store(path).approve(proposal.id, by="finance", tools={"pay": lambda x: x})
        assert decided.status == ending
        assert attempt(session, "'A', 8") == "ok"
        assert budget.spent("pay", "cents") == 8


def test_pruning_changes_no_total(recording, store):
    budget = store.budget("pay")
    with paying(recording, budget, "stage", max_total={"cents": 9}, unique=["invoice"]) as session:
        applied, rejected = session.run("pay('A', 2); pay('B', 3)").proposals
        applied.approve(by="finance"), rejected.reject(by="finance")
        assert store.prune(keep=0) == 1
        assert budget.spent("pay", "cents") == 2
        assert "same invoice" in attempt(session, "'A', 1") and attempt(session, "'B', 7") == "ok"


def test_a_discarded_run_gives_back_what_it_staged(recording, store):
    with paying(recording, store.budget("pay"), "stage", max_calls=1) as session:
        assert session.run("pay('A', 1); 1 / 0", raise_on_error=False).error
        assert session.run("pay('A', 1)", verify=lambda _: False, raise_on_error=False).error
        assert store.budget("pay").spent("pay") == 0


def test_proposals_without_a_store_stay_counted(any_pool, store):
    with paying(any_pool, store.budget("pay"), "stage", max_calls=2) as session:
        session.run("pay('A', 1)").proposals[0].approve(by="finance")
    del session
    assert store.budget("pay").spent("pay") == 1


def test_a_rejected_proposal_without_a_store_frees_its_share_for_everyone(any_pool, store, path):
    with paying(any_pool, store.budget("pay"), "stage", max_total={"cents": 9}) as session:
        rejected, _ = session.run("pay('A', 7); pay('B', 2)").proposals
    del session
    rejected.reject(by="finance")
    assert Store(path).budget("pay").spent("pay", "cents") == 2


def test_a_conversation_and_its_branch_each_go_on_from_what_was_spent(recording, store):
    policy = Policy(rules={"pay": Rule("stage", max_calls=2, unique=["invoice"])})

    def turn(conversation, invoice):
        with recording.session(conversation=conversation, tools=[pay], policy=policy) as session:
            return attempt(session, f"{invoice!r}, 1")

    assert turn("chat", "A") == "ok"
    store.branch("chat", "other")
    assert "same invoice" in turn("other", "A")
    assert (turn("other", "B"), turn("chat", "B")) == ("ok", "ok")
    assert "no calls are left" in turn("chat", "C")
    store.reject(store.proposals()[0].id, by="finance")
    assert (turn("other", "C"), turn("chat", "C")) == ("ok", "ok")
    assert "starts again" not in store.run(store.runs()[0].id).policy
    store.forget("chat")
    assert turn("chat", "B") == "ok"


def test_gathered_calls_spend_a_stored_budget_in_their_order(any_pool, store):
    policy = Policy(rules={"pay": Rule("stage", max_total={"cents": 30})})
    options = {"tools": [pay], "policy": policy, "tool_style": "async"}
    code = """import asyncio
await asyncio.gather(*(pay(str(n), 1) for n in range(60)), return_exceptions=True)"""
    with any_pool.session(budget=store.budget("pay"), **options) as session:
        assert [it.outcome for it in session.run(code).calls] == ["staged"] * 30 + ["refused"] * 30


def test_unique_sees_through_defaults_and_spellings(recording, store):
    unique = ["invoice", "cents", "currency", "note"]
    with paying(recording, store.budget("pay"), "stage", unique=unique) as session:
        (proposal,) = session.run("pay('A', 5)").proposals
        for same in ("'A', '5.00'", "cents=5.0, invoice='A'", "'A', 5, 'EUR'"):
            assert "the same invoice and cents and currency and note" in attempt(session, same)
        assert attempt(session, "'A', 5, 'USD'") == "ok"
    assert proposal.approve(by="finance").status == "applied"


def test_unique_knows_an_instant_in_any_zone(any_pool):
    def bill(until: datetime):
        pass

    code = """from datetime import datetime
from zoneinfo import ZoneInfo
for until in ["2026-01-01T10:00Z", "2026-01-01T11:00+01:00", "2026-01-01T10:00+01:00",
              datetime(2026, 1, 1, 19, tzinfo=ZoneInfo("Asia/Tokyo")), "2026-01-01T10:00"]:
    try:
        bill(until)
    except PermissionError:
        pass"""
    policy = Policy(rules={"bill": Rule("stage", unique=["until"])})
    with any_pool.session(tools=[bill], policy=policy) as session:
        outcomes = [it.outcome for it in session.run(code).calls]
    assert outcomes == ["staged", "refused", "staged", "refused", "staged"]


def test_a_signed_rule_bounds_the_size_of_amounts(any_pool):
    budget, ceilings = Budget(), {"max": {"cents": 6}, "max_total": {"cents": 10}}
    with paying(any_pool, budget, signed=True, **ceilings) as session:
        assert [attempt(session, f"'A', {it}") for it in (-7, -6, 5, 4)] == [
            "the size of cents is 7, and the most for one call is 6.",
            "ok",
            "the size of cents is 5, and 6 of the total of 10 is already used.",
            "ok",
        ]
    assert budget.spent("pay", "cents") == 10


def test_what_is_spent_covers_the_present_period(any_pool, store, path):
    budget = store.budget("pay")
    rule = {"max_calls": 1, "per": "month", "zone": "Asia/Tokyo", "unique": ["invoice"]}
    with paying(any_pool, budget, **rule) as session:
        session.run("pay('A', 1)")
        query(path, "UPDATE budget_totals SET slot = slot - 32 * 96 WHERE slot > 0")
        assert budget.spent("pay") == 0
        assert "same invoice" in attempt(session, "'A', 1") and attempt(session, "'B', 1") == "ok"


def test_a_store_that_cannot_count_stops_only_calls_with_totals(any_pool, store, path):
    budget = store.budget("pay")
    query(path, "ALTER TABLE budget_shares RENAME TO gone")
    with paying(any_pool, budget, max_calls=5) as session:
        result = session.run(TRY.format("'A', 1"))
        assert result.value == "The call did not run, because its budget could not count it."
        assert result.calls[0].outcome == "refused"
    with paying(any_pool, budget, max={"cents": 5}) as session:
        assert attempt(session, "'A', 1") == "ok"


async def test_the_loop_goes_on_while_another_process_holds_the_store(store, path):
    bound = asyncio.Event()

    async def pay(cents: int):
        return "paid"

    async def tell():
        bound.set()

    code = "import asyncio; (await asyncio.gather(pay(1), pay(2), tell()))[:2]"
    options = {"policy": Policy(rules={"pay": Rule("allow", max_calls=5)}), "tools": [pay, tell]}
    async with (
        sandcell.AsyncPool() as pool,
        sandcell.AsyncCodeTool(pool, budget=store.budget("pay"), **options) as tool,
    ):
        with locked(path):
            call = asyncio.ensure_future(tool.call(code))
            await bound.wait()
            assert "Ceilings" in tool.context and not call.done()
        assert (await call).value == ["paid", "paid"]
        assert "Left of the totals: pay (3 calls)." in tool.context


@pytest.mark.parametrize("is_stored", [True, False])
def test_the_context_says_what_is_left(any_pool, store, is_stored):
    rule = Rule("allow", max_total={"cents": 9.5}, max_calls=2, per="month", unique=["invoice"])
    options = {"tools": [pay], "policy": Policy(rules={"pay": rule})}
    options["budget"] = store.budget("pay") if is_stored else None
    left = "Left of the totals: pay (cents 2.5 this month, 1 call this month)."
    with CodeTool(any_pool, **options) as tool:
        assert "Left" not in tool.context
        assert (
            "Ceilings: pay (cents at most 9.5 per month (UTC), at most 2 calls per month (UTC), "
            "one call for each invoice)."
        ) in tool.context
        tool.call("await pay('A', 7)")
        assert left in tool.context
    assert (left in CodeTool(any_pool, **options).context) == is_stored


@pytest.mark.parametrize("is_stored", [True, False])
def test_the_record_says_whether_totals_last(recording, store, is_stored):
    budget = store.budget("pay") if is_stored else None
    with paying(recording, budget, "stage", max_calls=1) as session:
        result = session.run("pay('A', 1)")
    review, rule = store.run(result.id).policy, result.proposals[0]._record["rule"]
    assert ('kept in the stored budget "pay"' in review) == is_stored
    assert all(("starts again with the process" in it) != is_stored for it in (review, rule))
    assert "Totals" not in str(Policy(rules={"pay": Rule("stage", max={"cents": 1})}))


@pytest.mark.parametrize("name", ["", " pay", "a\nb", "x" * 201, "conversation:a", "\ud800", 5])
def test_a_bad_name_is_refused(store, name):
    with pytest.raises(UsageError, match=r"a budget's name .*such as 'refunds'"):
        store.budget(name)


def load(folder, rule):
    Path(folder, "policy.toml").write_text(f"[rules.pay]\nmode = 'stage'\n{rule}")
    return Policy.load(Path(folder, "policy.toml"))


def test_a_policy_file_has_the_same_fields(tmp_path):
    fields = {"per": "week", "zone": "Europe/Berlin", "unique": ["a", "b"]}
    lines = "".join(f"{name} = {value!r}\n" for name, value in fields.items())
    policy = load(tmp_path, f"{lines}signed = true\nmax_total = {{ cents = 9 }}")
    rule = policy.rules["pay"]
    assert rule == Rule("stage", max_total={"cents": 9}, signed=True, **fields)
    assert rule == eval(repr(rule)) != Rule("stage", max_total={"cents": 9}, **fields)
    assert (
        "stage; cents at most 9 per week (Europe/Berlin); negative amounts count by their size; "
        "unique by a and b\n"
    ) in str(policy)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"max_calls": 1, "per": "dya"}, 'use one of "day", "week", "month"'),
        ({"max_calls": 1, "per": "day", "zone": "Berlin"}, 'unknown time zone "Berlin"'),
        ({"max_calls": 1, "per": "day", "zone": "../../etc"}, "unknown time zone"),
        ({"max_calls": 1, "zone": "Europe/Berlin"}, "it needs a per"),
        ({"per": "day", "unique": ["a"]}, "per needs a max_total or a max_calls"),
        ({"unique": "invoice"}, "a list such as"),
        ({"signed": "yes"}, "(?i)true or false"),
    ],
)
def test_a_mistake_in_a_rule_is_named(tmp_path, fields, words):
    with pytest.raises(PolicyError, match=words):
        Rule("stage", **fields)
    with pytest.raises(PolicyError, match=rf"line \d: .*{words.removeprefix('(?i)')}"):
        load(tmp_path, "\n".join(f"{name} = {value!r}" for name, value in fields.items()))


def test_unique_must_name_arguments(any_pool):
    with pytest.raises(PolicyError, match=r'"invoce" in unique.*did you mean "invoice"'):
        paying(any_pool, None, unique=["invoce"])


def test_narrowing_keeps_every_period_and_refuses_what_is_wider(any_pool):
    week = {"max_total": {"cents": 10}, "per": "week"}
    parent = Policy(rules={"pay": Rule("allow", unique=["invoice"], **week)})
    for wider in (
        week | {"per": "day"},
        week | {"zone": "Asia/Tokyo"},
        {"unique": ["invoice", "cents"]},
        {"signed": True},
    ):
        with pytest.raises(PolicyError, match="narrow cannot widen"):
            parent.narrow(rules={"pay": Rule("allow", **wider)})
    child = parent.narrow(rules={"pay": Rule("allow", max_total={"cents": 99}, per="month")})
    assert "cents at most 99 per month (UTC); cents at most 10 per week (UTC)" in str(child)
    with any_pool.session(tools=[pay], policy=Policy(rules=child.rules)) as session:
        assert "total of 10 per week" in attempt(session, "'A', 11")


def test_the_command_shares_a_budget_between_runs(tmp_path, path):
    (tmp_path / "tools.py").write_text("def pay(cents: int): ...")
    (tmp_path / "p.toml").write_text("rules.pay = { mode = 'allow', max_calls = 1 }")

    def command(*words):
        command = [sys.executable, "-m", "sandcell", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    run = ["run", "-c", "pay(1)", "--tools=tools.py", "--policy=p.toml", "--budget=daily"]
    assert [command(*run, "--store", path)[0] for _ in range(2)] == [0, 1]
    assert Store(path).budget("daily").spent("pay") == 1
    assert "--budget needs a store" in command(*run, "--no-store")[1]
    shown = command("policy", "show", "p.toml", "--budget=daily", "--store", path)[1]
    assert 'kept in the stored budget "daily"' in shown
