"""What a store keeps of a run for its timeline and its review."""

import hashlib
import time

import pytest

import sandcell
from sandcell import Policy, Rule, Store, StoreError

PLOT = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"


def send(cents: int):
    return cents


def slowly_agree(_):
    time.sleep(0.02)
    return True


@pytest.fixture(scope="module")
def store(new_location):
    return Store(new_location())


@pytest.fixture(scope="module")
def recording(store):
    with sandcell.Pool(store=store) as pool:
        yield pool


def test_the_check_the_wait_and_the_verification_are_timed_in_order(store, recording):
    options = {"policy": Policy(rules={"send": "ask"}), "approver": slowly_agree}
    with recording.session(tools=[send], type_check=True, **options) as session:
        run = store.run(session.run("send(5)", verify=slowly_agree).id)
    (call,) = run.calls
    assert run.check.start == 0 < run.check.duration <= call.start <= call.approval.start
    assert 0.02 <= call.approval.duration <= call.duration
    assert run.verification.start >= call.start + call.duration
    assert run.verification.duration >= 0.02


def test_a_plain_run_has_none_of_them(store, recording):
    with recording.session(tools=[send]) as session:
        run = store.run(session.run("send(5)").id)
    assert (run.check, run.verification, run.calls[0].approval) == (None, None, None)
    assert (run.task, run.images, run.milestones) == (None, (), ())


def test_a_proposal_keeps_the_rule_that_staged_it(store, recording):
    policy = Policy(rules={"se*": Rule("stage", max={"cents": 100})})
    with recording.session(tools=[send], policy=policy) as session:
        result = session.run("send(5)")
    rule = store._native.proposal(result.proposals[0].id).record()["rule"]
    assert rule.startswith("stage") and "cents" in rule and rule in store.run(result.id).policy
    assert [it.name for it in store.run(result.id).milestones] == ["staged"]


@pytest.mark.parametrize("payloads", [True, False])
def test_figures_are_kept_as_payloads(location, payloads):
    store = Store(location, payloads=payloads)
    with sandcell.Pool(store=store) as pool, pool.session() as session:
        result = session.run(PLOT)
    (image,), png = store.run(result.id).images, result.images[0].data
    assert (image.size, image.sha256) == (len(png), hashlib.sha256(png).hexdigest())
    if payloads:
        assert image.read_bytes() == png
    else:
        with pytest.raises(StoreError, match="only the size and hash"):
            image.read_bytes()
    assert store.prune(keep=0) == 1
