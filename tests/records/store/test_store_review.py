"""What a store gives to those who review: a run's proposals, the audit log, and settling."""

import random
import sys
from datetime import UTC, datetime

import pytest

import sandcell
from sandcell import Opaque, UsageError


def pay(cents: int, memo: object = None):
    if cents == 13:
        sys.exit()
    return 100 // cents


@pytest.fixture
def store(location):
    return sandcell.Store(location)


@pytest.fixture
def run(any_pool, store):
    policy = sandcell.Policy(rules={"pay": "stage", "asked": "ask"})
    options = {"tools": {"pay": pay, "asked": pay}, "policy": policy, "approver": lambda _: True}
    with (
        sandcell.Pool(isolation=any_pool.isolation, store=store) as pool,
        pool.session(**options) as session,
    ):
        yield session.run


def test_proposals_are_found_by_run_and_by_task(run, store):
    before, alone = datetime.now(UTC), run("pay(1)")
    with sandcell.Task("Both") as task:
        first, second = run("pay(2); pay(3)"), run("pay(4)")
    first.proposals[0].reject(by="ann")

    def cents(**filters):
        return [it.arguments["cents"] for it in store.proposals(**filters)]

    assert (cents(run=first.id), cents(run=alone.id[:8])) == ([2, 3], [1])
    assert (cents(task=task.id), cents(task=task.id, status="pending")) == ([2, 3, 4], [3, 4])
    assert cents(task=task.id, run=alone.id) == []
    (given,), (stored,) = second.proposals, store.proposals(run=second.id)
    assert (given.run, given.staged) == (stored.run, stored.staged)
    assert given.run == second.id and before <= given.staged <= datetime.now(UTC)
    for wrong, message in [("", "at least 4"), ("nothing", "has no run"), (first, "an id is text")]:
        with pytest.raises(UsageError, match=message):
            store.proposals(run=wrong)


def test_the_audit_log_is_followed_from_an_entry_or_its_id(run, store):
    (proposal,) = run("pay(0)").proposals
    (seen,) = store.audit()
    assert store.audit(after=seen) == []
    proposal.approve(by="ann")
    news = store.audit(after=seen)
    assert news == store.audit(after=seen.id) == store.audit(after=0)[1:]
    assert [it.action for it in news] == ["approved", "failed"]
    assert news[1].reason.startswith("ZeroDivisionError")
    for wrong in (-1, "1", True, seen.time):
        with pytest.raises(UsageError, match="after must be an audit entry or its id"):
            store.audit(after=wrong)


@pytest.mark.parametrize(("applied", "status"), [(True, "applied"), (False, "failed")])
def test_an_unknown_proposal_is_settled_once_and_can_then_be_pruned(run, store, applied, status):
    (proposal,) = run("pay(13)").proposals
    with pytest.raises(UsageError, match="is pending, and only one whose outcome is unknown"):
        store.resolve(proposal.id, by="ann", applied=applied)
    with pytest.raises(SystemExit):
        proposal.approve(by="ann")
    with pytest.raises(UsageError, match="applied must be True or False"):
        store.resolve(proposal.id, by="ann", applied="no")
    assert store.prune(keep=0) == 0
    assert store.resolve(proposal.id[:6], by="bob", applied=applied, note="seen").status == status
    with pytest.raises(UsageError, match=f"is {status}"):
        store.resolve(proposal.id, by="eve", applied=not applied)
    assert store.prune(keep=0) == 1
    last = store.audit()[-1]
    assert (last.by, last.action, last.reason) == ("bob", status, "seen")


def test_the_audit_log_has_the_arguments_after_a_prune(run, store):
    run("pay(45000, 'May'); asked(7, memo='now')").proposals[0].reject(by="ann")
    expected = [{0: 7, "memo": "now"}, *[{"cents": 45000, "memo": "May"}] * 2]
    assert [it.arguments for it in store.audit()] == expected
    assert store.prune(keep=0) == 1
    assert [it.arguments for it in store.audit()] == expected


def test_long_arguments_are_shortened_in_the_audit_log_and_the_amount_stays(run, store):
    rng = random.Random(7)

    def value(depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice(["é" * rng.randrange(3000), bytes(rng.randrange(3000)), 2**70, None])
        items = [value(depth - 1) for _ in range(rng.choice([1, 3, 7]))]
        return rng.choice([items, tuple(items), dict(enumerate(items))])

    memos = [*(value(3) for _ in range(30)), list(range(50_000)), "x" * 10**6]
    run("for memo in memos: pay(10**30, memo)", inputs={"memos": memos})
    entries = [it.arguments for it in store.audit()]
    assert all(it["cents"] == 10**30 for it in entries)
    assert max(len(sandcell._native.Store.encode(it)) for it in entries) < 24_000
    assert type(entries[-2]["memo"][-1]) is Opaque and "not recorded]" in entries[-1]["memo"]


@pytest.mark.parametrize("is_pruned", [False, True])
def test_forgetting_a_conversation_takes_its_arguments_from_the_log(any_pool, store, is_pruned):
    options = {"tools": [pay], "policy": sandcell.Policy(rules={"pay": "stage"})}
    with sandcell.Pool(isolation=any_pool.isolation, store=store) as pool:
        for name in ("gone", "kept"):
            with pool.session(conversation=name, **options) as session:
                session.run(f"pay(1, {name!r})").proposals[0].reject(by="ann")
    if is_pruned:
        store.prune(keep=0)
    store.forget("gone")
    assert [it.arguments for it in store.audit()][1:3] == [None, {"cents": 1, "memo": "kept"}]
