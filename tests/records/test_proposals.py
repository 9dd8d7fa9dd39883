"""A proposal is frozen, runs at most once, and runs only what the person saw."""

import asyncio
import enum
import itertools
import math
import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass, make_dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, TypedDict

import pytest
from pydantic import AfterValidator, BaseModel, Field, create_model, field_serializer

import sandcell
from sandcell import Policy, Store, UsageError
from sandcell._tools import fingerprint
from sandcell._tools.tool import Tool

STAGE = Policy(rules={"*": "stage"})


class Currency(enum.Enum):
    EUR = "EUR"
    USD = "USD"


class Line(BaseModel):
    sku: str
    price: Decimal
    currency: Currency = Currency.EUR


@dataclass
class Tree:
    children: "list[Tree]"


@pytest.fixture(scope="module")
def store(new_location):
    return Store(new_location())


@pytest.fixture(scope="module")
def recording(store):
    with sandcell.Pool(store=store) as pool:
        yield pool


@pytest.fixture(scope="module")
def bare():
    with sandcell.Pool() as pool:
        yield pool


def stage_in(pool, tool, code):
    with pool.session(tools={"act": tool}, policy=STAGE, tool_style="blocking") as session:
        (proposal,) = session.run(code).proposals
    return proposal


@pytest.fixture(params=["recording", "bare"])
def stage(request, database):
    pool = request.getfixturevalue(request.param)
    return lambda tool, code="act()": stage_in(pool, tool, code)


def test_approval_runs_the_tool_once_with_its_own_types(stage):
    got = []

    def act(lines: list[Line], due: date):
        got.append((lines, due, sandcell.proposal_id()))
        return lines[0]

    proposal = stage(act, "act([{'sku': 'a', 'price': '1.50'}], due='2026-03-01')")
    assert (proposal.tool, proposal.status, got) == ("act", "pending", [])
    seen = [{"sku": "a", "price": Decimal("1.50"), "currency": "EUR"}]
    assert proposal.arguments == {"lines": seen, "due": date(2026, 3, 1)}
    proposal.arguments["lines"][0]["price"] = 999

    line = Line(sku="a", price=Decimal("1.50"))
    for _ in range(2):
        after = proposal.approve(by="finance")
        assert (after.status, after.value, after.error) == ("applied", line, None)
    assert proposal.reject(by="legal").status == "applied"
    assert got == [([line], date(2026, 3, 1), proposal.id)]
    assert sandcell.proposal_id() is None


def test_a_rejected_proposal_never_runs(stage):
    ran = []
    proposal = stage(lambda: ran.append(1))
    assert proposal.reject(by="legal", reason="too much").error == "too much"
    assert (proposal.approve(by="finance").status, ran) == ("rejected", [])


def test_a_tool_that_raises_fails_for_good(stage):
    ran = []
    proposal = stage(lambda: ran.append(1) or 1 / 0)
    proposal.approve(by="finance").approve(by="finance")
    assert (proposal.status, proposal.error) == ("failed", "ZeroDivisionError: division by zero")
    assert ran == [1]


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_interrupted_tool_is_unknown_and_not_retried(stage, interruption, is_async):
    ran = []

    def act():
        ran.append(1)
        raise interruption

    async def act_async():
        act()

    proposal = stage(act_async if is_async else act)
    with pytest.raises(interruption):
        proposal.approve(by="finance")
    assert (proposal.status, proposal.approve(by="finance").status, ran) == (
        "unknown",
        "unknown",
        [1],
    )


@pytest.mark.parametrize("by", ["", "  ", None, 7])
def test_a_decision_needs_a_name(stage, by):
    proposal = stage(lambda: 1)
    for decide in (proposal.approve, proposal.reject):
        with pytest.raises(UsageError, match="by must name who decided"):
            decide(by=by)
    assert proposal.approve(by="finance").value == 1


def test_threads_that_race_run_it_once(stage):
    ran, start = [], threading.Barrier(8)
    proposal = stage(lambda: ran.append(1))

    def approve():
        start.wait()
        proposal.approve(by="finance")

    threads = [threading.Thread(target=approve) for _ in range(8)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert (ran, proposal.status) == ([1], "applied")


def test_the_person_sees_what_was_passed_and_numeric_defaults_only(stage):
    def act(unit: Literal["kg", "t"] = "kg", count=3, token="s3cret", note: str = Field("hush")):
        return unit, count, token, note

    proposal = stage(act, "act('kg')")
    assert proposal.arguments == {"unit": "kg", "count": 3}
    assert proposal.approve(by="finance").value == ("kg", 3, "s3cret", "hush")


def test_every_kind_of_parameter_survives(stage):
    def act(a, /, b: set[str], *rest: int, c: float = 1, lazy: Iterable[int], **more):
        return a, b, rest, c, list(lazy), math.isnan(more["nan"])

    proposal = stage(act, "act(1, list('qwertyuiop'), '3', 4, lazy=['5'], nan=float('nan'))")
    assert proposal.approve(by="finance").value == (1, set("qwertyuiop"), (3, 4), 1, [5], True)


def test_a_validator_is_not_applied_twice(stage):
    def act(cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]):
        return cents

    proposal = stage(act, "act(5)")
    assert (proposal.arguments, proposal.approve(by="finance").value) == ({"cents": 500}, 500)


def test_an_alias_does_not_fall_back_to_its_default(stage):
    class Mail(BaseModel):
        sender: str = Field("nobody", alias="from")

    def act(mail: Mail):
        return mail.sender

    assert stage(act, "act({'from': 'finance'})").approve(by="finance").value == "finance"


def test_a_generated_field_keeps_the_value_that_was_seen(stage):
    class Order(BaseModel):
        number: int = Field(default_factory=itertools.count().__next__)

    def act(order: Order):
        return order.number

    proposal = stage(act, "act({})")
    assert proposal.approve(by="finance").value == proposal.arguments["order"]["number"]


def test_arguments_that_cannot_be_reproduced_are_stale(stage):
    ran, drift = [], itertools.count(1)

    def act(amount: Annotated[int, AfterValidator(lambda it: it + next(drift))]):
        ran.append(amount)

    proposal = stage(act, "act(5)").approve(by="finance")
    assert (proposal.status, ran) == ("stale", [])
    assert "no longer gives those that were staged" in proposal.error


def test_a_changed_tool_is_stale_and_a_missing_one_leaves_it_pending(recording, store):
    ran = []

    def before(amount: int): ...

    def after(amount: int, express: str = "yes"):
        ran.append(amount)

    id = stage_in(recording, before, "act(5)").id
    with pytest.raises(UsageError, match="needs the tool 'act', and is still pending"):
        store.approve(id, by="finance", tools=[before])
    assert id in [it.id for it in store.proposals(status="pending")]
    assert (store.approve(id, by="finance", tools={"act": after}).status, ran) == ("stale", [])


def test_a_value_that_cannot_be_stored_does_not_undo_the_outcome(recording, store):
    proposal = stage_in(recording, threading.Lock, "act()").approve(by="finance")
    assert not proposal.value.locked()
    again = store.approve(proposal.id, by="finance", tools=[])
    assert (again.status, type(again.value)) == ("applied", sandcell.Opaque)


def test_a_check_cannot_approve(bare):
    ran = []

    def check(result):
        for decide in (result.proposals[0].approve, result.proposals[0].reject):
            with pytest.raises(UsageError, match="being verified"):
                decide(by="check")

    with bare.session(tools={"act": lambda: ran.append(1)}, policy=STAGE) as session:
        (proposal,) = session.run("act()", verify=check).proposals
    assert (proposal.status, ran) == ("pending", [])


def test_a_blocking_host_approves_an_async_tool(stage):
    async def act():
        await asyncio.sleep(0)
        return sandcell.proposal_id()

    proposal = stage(act)
    assert proposal.approve(by="finance").value == proposal.id


def test_an_async_tool_can_approve_another(bare):
    async def act():
        return sandcell.proposal_id()

    async def approve():
        return inner.approve(by="finance").value

    inner = stage_in(bare, act, "act()")
    assert stage_in(bare, approve, "act()").approve(by="legal").value == inner.id


def test_a_frame_is_applied_as_it_was_seen(recording, store):
    def act(frame):
        return frame.to_dict("list")

    code = "import pandas; act(pandas.DataFrame({'id': ['a', 'b'], 'n': [1, 2]}))"
    proposal = store.approve(stage_in(recording, act, code).id, by="finance", tools=[act])
    assert proposal.value == {"id": ["a", "b"], "n": [1, 2]}


def test_a_forked_child_cannot_apply_its_copy_of_a_proposal_without_a_store():
    code = """
import os, sandcell
policy = sandcell.Policy(rules={"act": "stage"})
(proposal,) = sandcell.run("act()", tools={"act": lambda: 1}, policy=policy).proposals
if os.fork() == 0:
    try:
        proposal.approve(by="child")
    except sandcell.StoreError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
print(proposal.approve(by="parent").status)
"""
    child, parent = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert ("give the pool a store=" in child, parent) == (True, "applied")


async def test_an_async_host_awaits_its_decisions():
    started = asyncio.Event()

    def plain():
        return sandcell.proposal_id(), threading.current_thread() is threading.main_thread()

    async def native():
        return sandcell.proposal_id(), asyncio.get_running_loop()

    async def stuck():
        started.set()
        await asyncio.sleep(60)

    async with (
        sandcell.AsyncPool() as pool,
        pool.session(tools=[plain, native, stuck], policy=STAGE) as session,
    ):
        result = await session.run("plain(), await native(), await stuck(), plain()")
    first, second, third, fourth = result.proposals
    assert (await first.approve(by="finance")).value == (first.id, False)
    assert (await second.approve(by="finance")).value == (second.id, asyncio.get_running_loop())
    assert (await fourth.reject(by="finance")).status == "rejected"

    task = asyncio.create_task(third.approve(by="finance"))
    await started.wait()
    assert (await third.approve(by="legal")).status == "running"
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert third.status == "unknown"


def taking(annotation, *default):
    def act(x): ...

    act.__annotations__, act.__defaults__ = {"x": annotation}, default or None
    return fingerprint.of(Tool("act", act, "mirror").parameters)


def test_the_fingerprint_follows_types_at_any_depth():
    def typed_dict(total):
        class T(TypedDict, total=total):
            a: int

        return T

    prints = [
        *map(
            taking, [int, str, list[int], list[str], int | None, Tree, Literal["a"], Literal["b"]]
        ),
        *(taking(Annotated[int, Field(le=most)]) for most in (1, 2)),
        *(taking(int, default) for default in (1, 2, None)),
        *(taking(Literal["a", "b"], default) for default in "ab"),
        *(taking(enum.Enum("E", names)) for names in ("A", "A B")),
        *(taking(list[create_model("M", a=it)]) for it in [(int, ...), (str, ...), (int, 1)]),
        *(taking(make_dataclass("D", [it])) for it in [("a", int), ("a", str), ("b", int)]),
        *(taking(typed_dict(total)) for total in (True, False)),
        *(
            fingerprint.of(Tool("act", it, "mirror").parameters)
            for it in (lambda x: 0, lambda y: 0, lambda *, x: 0, lambda *x: 0)
        ),
    ]
    assert len(set(prints)) == len(prints)


def test_the_fingerprint_ignores_words_modules_and_connections():
    def model(words):
        return create_model("M", __doc__=words, __module__=words, a=(int, Field(description=words)))

    assert taking(model("json")) == taking(model("os"))
    assert taking(object, object()) == taking(object, object())
    assert taking(object, {"a": 1, "b": 2}) == taking(object, {"b": 2, "a": 1})
    assert taking(int | str) == taking(str | int)


def test_the_fingerprint_is_the_same_in_every_process_and_release():
    code = f"from {__name__} import *; print(taking(dict[Currency, Line | Tree], None))"
    path = os.pathsep.join(sys.path)
    environment = os.environ | {"PYTHONPATH": path, "PYTHONHASHSEED": "7"}
    there = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    here = taking(dict[Currency, Line | Tree], None)
    assert here == there.strip()
    assert here == "ee95186ff904e41751e76ea7300da9c8f7ed1a6018040003f91e818bb8d97118"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("JPY", "USD"),
        (b"a", b"b"),
        (date(2026, 1, 1), date(2026, 1, 2)),
        ({"to": ["a"]}, {"to": ["b"]}),
        (Line(sku="a", price=1), Line(sku="b", price=1)),
    ],
)
def test_a_changed_default_makes_a_proposal_stale(recording, store, old, new):
    def paying(default):
        return lambda amount, how=default: amount

    for default, status in ((old, "applied"), (new, "stale")):
        proposal = stage_in(recording, paying(old), "act(5)")
        assert proposal.arguments == {"amount": 5}
        assert store.approve(proposal.id, by="a", tools={"act": paying(default)}).status == status


def test_a_model_cannot_hide_from_the_person_what_the_script_passed(stage):
    class Payment(BaseModel):
        account: str = Field(exclude=True)
        payee: str
        key: str = Field("the host's secret", exclude=True)

        @field_serializer("payee")
        def mask(self, payee):
            return "***"

    def act(payments: list[Payment]):
        return payments[0].account, payments[0].payee

    proposal = stage(act, "act([{'account': 'other', 'payee': 'Eve'}])")
    assert proposal.arguments == {"payments": [{"account": "other", "payee": "Eve"}]}
    assert proposal.approve(by="finance").value == ("other", "Eve")


def test_a_model_with_aliases_can_be_passed_back_as_it_came(bare):
    class Mail(BaseModel):
        sender: str = Field(alias="from")

    def take(mail: Mail):
        return mail.sender

    with bare.session(tools={"get": lambda: Mail(**{"from": "a"}), "take": take}) as session:
        assert session.run("take(get()), take({'from': 'b'})").value == ("a", "b")
