"""An approval is on the disk at the click, whatever the tools are doing."""

import json
import runpy
import signal

import pytest

import sandcell
from sandcell._tools import fingerprint, tool
from tests.support.hosts import wait_until

from .served import Served


def decide(ui, action, ids, **body):
    response = ui.post("decide", action=action, ids=ids, **body)
    assert response.status == 200, response.body
    return json.loads(response.body)


def trail(shop, id):
    return [(it.by, it.action) for it in shop.store.audit() if it.proposal == id]


def test_an_approval_behind_a_hanging_tool_is_recorded_and_runs_in_its_turn(shop):
    first, second, third = map(shop.stage, ["hangs 1", "behind 1", "withdrawn"])
    assert decide(shop.ui, "approve", [first])["decided"] == [first]
    wait_until(lambda: shop.refunds("hangs 1"))
    assert decide(shop.ui, "approve", [second, third])["decided"] == [second, third]
    assert shop.status(second) == "approved"
    assert trail(shop, second) == [("script", "staged"), ("finance", "approved")]
    assert decide(shop.ui, "reject", [second], reason="late")["decided"] == []
    assert not json.loads(shop.ui.post(f"withdraw/{third}").body)["too_late"]
    assert json.loads(shop.ui.post(f"withdraw/{first}").body)["too_late"]

    # Another page with the same tools leaves it to the one that is still alive.
    with Served(shop.path, "--tools", shop.tools) as other:
        assert other.get("pulse")["approved"] == 2
        assert json.loads(other.post(f"approve/{shop.stage('other')}").body)["status"] == "applied"
        assert shop.status(second) == "approved"
    shop.release("hangs 1")
    assert json.loads(shop.ui.post(f"approve/{shop.stage('last')}").body)["status"] == "applied"
    assert [shop.status(it) for it in (first, second, third)] == ["applied", "applied", "pending"]
    assert (shop.refunds("behind 1"), shop.refunds("withdrawn")) == (1, 0)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_restart_loses_no_approval_and_repeats_no_tool(shop, stop):
    orders = [f"hangs {stop}", f"behind {stop}"]
    first, second = map(shop.stage, orders)
    with Served(shop.path, "--tools", shop.tools, "--by", "ann") as ui:
        # The shop's own page is asked nothing, so it does not take the approval over.
        decide(ui, "approve", [first, second])
        wait_until(lambda: shop.refunds(orders[0]))
        ui.process.send_signal(stop)
        said = ui.process.communicate(timeout=60)[1]
        assert ("1 approved proposal will be applied" in said) == (stop == signal.SIGTERM)
    wait_until(lambda: shop.status(first) != "running")
    assert [shop.status(first), shop.status(second)] == ["unknown", "approved"]

    with Served(shop.path) as without_tools:
        without_tools.get("pulse")
        assert "--tools" in without_tools.get(f"proposal/{second}")["obstacle"]
    with Served(shop.path, "--tools", shop.tools, "--by", "bob") as ui:
        wait_until(lambda: shop.status(second) == "applied")
        assert "applying 1 proposal approved earlier" in ui.stop()
    assert list(map(shop.refunds, orders)) == [1, 1]
    assert trail(shop, second)[1:] == [("ann", "approved"), ("sandcell", "applied")]


def test_a_table_learns_that_a_tool_has_begun_and_who_approved_it(shop):
    run = shop.run("refund('hangs first', 1); refund('hangs next', 2)")
    # A server's account may well have the name that the audit log gives to outcomes.
    with Served(shop.path, "--tools", shop.tools, "--by", "sandcell") as ui:
        decide(ui, "approve", [it.id for it in run.proposals])
        shop.release("hangs first")
        wait_until(lambda: shop.refunds("hangs next"))
        table = ui.get(f"batch/run/{run.id}")
        changes = ui.get(f"batch/run/{run.id}", key=table["seen"])
        shop.release("hangs next")
        wait_until(lambda: shop.status(run.proposals[1].id) == "applied")
    assert [it["actor"] for it in table["rows"]] == ["sandcell", "sandcell"]
    assert [(it["id"], it["status"]) for it in changes["rows"]] == [
        (run.proposals[1].id, "running")
    ]


def test_a_prune_spares_a_waiting_approval_and_the_library_can_apply_it(any_pool, location):
    paid, store = [], sandcell.Store(location)

    def pay(cents: int):
        paid.append(cents)

    policy = sandcell.Policy(rules={"pay": "stage"})
    with (
        sandcell.Pool(isolation=any_pool.isolation, store=store) as pool,
        pool.session(tools=[pay], policy=policy) as session,
    ):
        (proposal,) = session.run("pay(5)").proposals
    marks = {"pay": fingerprint.of(tool.Tool("pay", pay, "mirror").parameters)}
    sandcell._native.ApprovalQueue(store._native, marks).add([proposal.id], "ann", None, None)
    assert store.prune(keep=0) == 0
    assert [it.id for it in store.proposals(status="approved")] == [proposal.id]
    assert store.approve(proposal.id, by="bob", tools=[pay]).status == "applied"
    assert (paid, [it.by for it in store.audit()]) == ([5], ["script", "ann", "sandcell"])


def test_a_changed_tool_is_named_beforehand_and_leaves_the_proposal_pending(shop, tmp_path):
    id = shop.stage("changed")
    (tmp_path / "tools.py").write_text(shop.tools.read_text().replace("cents: int", "cents: float"))
    with Served(shop.path, "--tools", tmp_path / "tools.py") as ui:
        shown = ui.get(f"proposal/{id}")
        assert not shown["approvable"] and "parameters of refund have changed" in shown["obstacle"]
        assert ui.post(f"approve/{id}").status == 409
        assert decide(ui, "approve", [id]) == {"decided": [], "refused": {id: shown["obstacle"]}}
    assert json.loads(shop.ui.post(f"approve/{id}").body)["status"] == "applied"


VALIDATING = """
import pathlib, typing, pydantic

def _check(cents):
    if pathlib.Path(__file__).with_name("closed").exists():
        raise ValueError("the books are closed")
    return cents

def post(cents: typing.Annotated[int, pydantic.AfterValidator(_check)]):
    return cents
"""


def test_arguments_that_stop_fitting_for_a_while_return_to_the_queue(shop, tmp_path):
    (tools := tmp_path / "tools.py").write_text(VALIDATING)
    post = runpy.run_path(tools)["post"]
    (proposal,) = shop.run("post(5)", [post], sandcell.Policy(rules={"*": "stage"})).proposals
    with Served(shop.path, "--tools", tools) as ui:
        (tmp_path / "closed").touch()
        refused = ui.post(f"approve/{proposal.id}")
        assert refused.status == 409 and b"no longer gives those that were staged" in refused.body
        assert trail(shop, proposal.id)[-1] == ("sandcell", "reopened")
        (tmp_path / "closed").unlink()
        assert json.loads(ui.post(f"approve/{proposal.id}").body)["status"] == "applied"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"action": "approve", "ids": "all"}, 400),
        ({"action": "approve", "ids": ["ID", 7]}, 400),
        ({"action": "approve", "ids": ["ID", "no-such-id"]}, 409),
        ({"action": "approve", "ids": ["ID", ""]}, 409),
        ({"action": "approve", "ids": ["ID"], "reason": 7}, 400),
        ({"action": "reject", "ids": ["ID"]}, 400),
        ({"action": "reject", "ids": ["ID"], "reason": "x" * 2001}, 400),
        ({"action": "reject", "ids": ["ID", "no-such-id"], "reason": "no"}, 409),
        ({"action": "pay", "ids": ["ID"]}, 400),
    ],
    ids=lambda it: str(it)[:60],
)
def test_a_bad_request_decides_none_of_its_proposals(shop, body, status):
    id = shop.stage("bad request")
    assert shop.ui.post("decide", **json.loads(json.dumps(body).replace("ID", id))).status == status
    assert shop.status(id) == "pending"
