"""Replicas that are cut off, commits whose replies are lost, and a server that restarts."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

import sandcell
from sandcell import Policy, Rule, Store, StoreError
from tests.support.hosts import eventually, host
from tests.support.stores import locked, query

from .network import Network

MISHAPS = ["lose the request", "lose the reply"]


class Bank:
    """A tool that notes its calls, under a ceiling of 100 cents."""

    def __init__(self):
        self.paid, self.meanwhile = [], lambda: None

    def pay(self, cents: int):
        self.paid.append(cents)
        self.meanwhile()
        return cents

    def session(self, pool, mode, **options):
        policy = Policy(rules={"pay": Rule(mode, max_total={"cents": 100})})
        return pool.session(
            tools=[self.pay], policy=policy, budget=pool.store.budget("pay"), **options
        )


@pytest.fixture
def bank():
    return Bank()


def at_commit(network, number, mishap, stays_down=False):
    """Has `mishap` befall the commit with that number. Returns an event that is set when it has."""
    count, happened = itertools.count(), threading.Event()

    def decide():
        if next(count) == number:
            network.state = "down" if stays_down else "up"
            happened.set()
            return mishap

    network.at_commit = decide
    return happened


@pytest.mark.parametrize("mishap", MISHAPS)
def test_whichever_commit_is_broken_off_everything_is_done_once(network, replica, store, mishap):
    pool, paid = replica(network.url), []

    def pay(cents: int):
        paid.append(cents)

    def send(cents: int):
        paid.append(cents)

    rules = {"pay": Rule("stage", max_calls=99), "send": Rule("ask", max_calls=99)}
    for number in range(40):
        happened, name, paid[:] = at_commit(network, number, mishap), f"chat-{number}", []
        options = {"tools": [pay, send], "policy": Policy(rules=rules), "approver": lambda _: True}
        with pool.session(conversation=name, budget=pool.store.budget(name), **options) as session:
            result = session.run("x = 7; send(1); pay(2)")
        assert result.proposals[0].approve(by="finance").status == "applied"
        assert paid == [1, 2]
        assert [store.budget(name).spent(it) for it in ("pay", "send")] == [1, 1]
        actions = [it.action for it in store.audit() if it.run == result.id]
        assert actions == ["approved", "staged", "approved", "applied"]
        assert store.run(result.id).verdict == "accepted"
        assert [it.runs for it in store.conversations() if it.name == name] == [1]
        if not happened.is_set():
            break
    assert 8 < number < 39


@pytest.mark.parametrize(
    ("mishap", "status"), list(zip(MISHAPS, ["pending", "unknown"], strict=True))
)
def test_a_claim_whose_outcome_is_never_learned_runs_nothing(
    network, replica, store, bank, mishap, status
):
    with bank.session(replica(network.url), "stage") as session:
        (proposal,) = session.run("pay(70)").proposals
        store.run(proposal.run)
        at_commit(network, 0, mishap, stays_down=True)
        with pytest.raises(StoreError, match="may have been recorded all the same"):
            proposal.approve(by="finance")
    assert bank.paid == [] and [it.status for it in store.proposals()] == [status]


def test_a_proposal_that_was_added_unbeknown_to_its_host_stays_counted(
    network, replica, store, bank
):
    with bank.session(replica(network.url), "stage") as session:
        # The first commit after the check ties the share, and the second adds the proposal.
        with pytest.raises(StoreError, match="could not be recorded"):
            session.run(
                "pay(70)", verify=lambda _: at_commit(network, 1, MISHAPS[1], True) and None
            )
        network.mend()
        assert [it.status for it in store.proposals()] == ["pending"]
        assert "refused" in session.run("pay(70)", raise_on_error=False).text
    assert store.budget("pay").spent("pay", "cents") == 70


def test_a_proposal_whose_share_lapsed_just_before_it_is_not_added(
    network, url, replica, store, bank
):
    count = itertools.count()

    def take_the_share(other):
        if next(count) == 1:
            network.go_down()
            assert eventually(lambda: store.budget("pay").spent("pay") == 0)
            other.run("pay(60)")
            network.mend()
            return MISHAPS[0]

    with (
        bank.session(replica(network.url), "stage") as session,
        bank.session(replica(url), "allow") as other,
    ):
        other.run("1")
        arm = lambda _: setattr(network, "at_commit", lambda: take_the_share(other))  # noqa: E731
        with pytest.raises(StoreError, match="stopped counting a staged call"):
            session.run("pay(70)", verify=arm)
    assert store.proposals() == [] and store.budget("pay").spent("pay", "cents") == 60


def test_a_call_whose_share_lapsed_while_it_waited_does_not_run(network, url, replica, store, bank):
    def approver(_):
        network.state = "silent"
        assert eventually(lambda: store.budget("pay").spent("pay") == 0)
        with bank.session(replica(url), "allow") as other:
            other.run("pay(60)")
        network.mend()
        return True

    with bank.session(replica(network.url), "ask", approver=approver) as session:
        assert "could not count it" in session.run("pay(70)", raise_on_error=False).text
    assert bank.paid == [60]


def test_no_call_runs_while_it_cannot_be_recorded_and_nothing_hangs(network, replica, store, bank):
    def approver(_):
        network.state = "silent"
        return True

    pool, policy = replica(network.url), Policy(rules={"pay": "ask"})
    with pool.session(tools=[bank.pay], policy=policy, approver=approver) as session:
        with pytest.raises(StoreError, match=r"could not be recorded.*can be reached"):
            session.run("pay(1)")
        network.mend()
        assert store.run(session.run("2").id).verdict == "accepted"
    assert bank.paid == []


def test_an_approval_that_is_cut_off_is_unknown_until_it_can_say(network, replica, store, bank):
    def cut():
        network.state = "silent"
        assert eventually(lambda: store.proposals(status="unknown"))
        assert store.approve(proposal.id, by="legal", tools=[bank.pay]).status == "unknown"
        network.mend()

    with bank.session(replica(network.url), "stage") as session:
        (proposal,), bank.meanwhile = session.run("pay(70)").proposals, cut
        assert proposal.approve(by="finance").status == "applied"
    assert bank.paid == [70]
    assert [it.action for it in store.audit()] == ["staged", "approved", "unknown", "applied"]


@pytest.mark.parametrize(
    ("raises", "actions"),
    [(False, ["unknown", "failed", "applied"]), (True, ["unknown", "applied"])],
)
def test_only_a_late_success_overrules_what_a_person_has_settled(
    network, replica, store, bank, raises, actions
):
    def cut():
        network.go_down()
        assert eventually(lambda: store.proposals(status="unknown"))
        store.resolve(proposal.id, by="legal", applied=raises)
        network.mend()
        if raises:
            raise TimeoutError

    with bank.session(replica(network.url), "stage") as session:
        (proposal,), bank.meanwhile = session.run("pay(70)").proposals, cut
        assert proposal.approve(by="finance").status == "applied"
    assert [(it.status, it.error) for it in store.proposals()] == [("applied", None)]
    assert [it.action for it in store.audit()][2:] == actions


def test_a_replica_that_is_back_before_it_is_marked_is_not_taken_for_dead(
    cluster, network, url, replica, store, bank
):
    def is_open():
        return store.conversations()[0].is_open

    def come_back():
        other.at_commit = lambda: None
        network.mend()
        came_back.append(eventually(is_open))
        return MISHAPS[0]

    def cut():
        reader = Store(other.url)
        network.go_down()
        assert eventually(lambda: not is_open())
        other.at_commit = come_back
        statuses.extend(it.status for it in reader.proposals())

    with (
        contextlib.closing(Network(url, cluster.port)) as other,
        bank.session(replica(network.url), "stage", conversation="chat") as session,
    ):
        came_back, statuses = [], []
        (proposal,), bank.meanwhile = session.run("pay(70)").proposals, cut
        proposal.approve(by="finance")
    assert (came_back, statuses) == ([True], ["running"])


def test_the_wait_for_several_silent_hosts_has_an_end(network):
    place = urlsplit(network.url).netloc.rpartition("@")[2]
    store = Store(network.url.replace(place, f"{place},{place}"))
    network.state = "silent"
    with ThreadPoolExecutor(1) as thread:
        try:
            error = thread.submit(store.runs).exception(40)
        finally:
            network.mend()
    assert isinstance(error, StoreError) and "can be reached" in str(error)


def test_a_replica_that_falls_silent_in_its_turn_to_write_loses_that_turn(network, store):
    cut_off = Store(network.url)
    stuck, freed = threading.Event(), threading.Event()
    network.at_commit = lambda: stuck.set() or (freed.wait(60) and None)
    with ThreadPoolExecutor(1) as thread:
        pruning = thread.submit(cut_off.prune, keep=0)
        assert stuck.wait(60)
        try:
            assert store.prune(keep=0) == 0
        finally:
            freed.set()
        assert pruning.result() == 0


def test_a_long_wait_for_the_turn_to_write_is_not_taken_for_a_break(network, url):
    patient = Store(network.url)
    with ThreadPoolExecutor(1) as thread:
        with locked(url):
            pruning = thread.submit(patient.prune, keep=0)
            assert eventually(lambda: network.sent.count(b"pg_blocking_pids") >= 2)
        assert pruning.result() == 0
    assert network.sent.count(b"idle_session_timeout =") == 1


def test_a_worker_that_has_lost_its_conversation_changes_nothing(
    network, url, replica, store, bank
):
    options = {"conversation": "chat", "tools": [bank.pay], "approver": lambda _: True}
    options["policy"] = Policy(rules={"pay": "ask"})
    stale = replica(network.url).session(**options)
    stale.run("x = 'first'")
    assert eventually(lambda: store.conversations()[0].runs == 1)
    network.state = "silent"
    with replica(url).session(**options) as session:
        assert session.run("y = x; x = 'second'; y").value == "first"
    network.mend()
    with pytest.raises(StoreError, match="has taken the conversation over"):
        stale.run("x = 'stale'; pay(1)")
    with contextlib.suppress(StoreError):
        stale.close()
    with replica(url).session(**options) as session:
        assert session.run("x").value == "second"
    assert bank.paid == [] and len(store.runs()) == 3


def test_a_resume_that_was_cut_off_cannot_go_on_beside_its_successor(
    network, url, replica, store, bank
):
    options = {"conversation": "chat", "tools": [bank.pay], "policy": Policy(rules={"pay": "ask"})}
    with replica(url).session(approver=lambda _: sandcell.LATER, **options) as session:
        paused = session.run("pay(1); pay(2)", raise_on_error=False)

    def take_over():
        bank.meanwhile, network.state = lambda: None, "silent"
        with replica(url).session(**options) as session:
            assert "may have run" in session.resume(raise_on_error=False).text
        ending.append(store.run(paused.id))
        network.mend()

    bank.meanwhile, ending = take_over, []
    stale = replica(network.url).session(approver=lambda _: True, **options)
    with pytest.raises(StoreError):
        stale.resume({it.id: True for it in stale.questions}, by="finance")
    with contextlib.suppress(StoreError):
        stale.close()
    assert bank.paid == [1] and [store.run(paused.id)] == ending


def test_an_approval_that_is_taken_back_while_its_resume_is_cut_off_is_not_acted_on(
    network, url, replica, store, bank
):
    policy = Policy(rules={"pay": "ask"}, limits=sandcell.Limits(concurrency=1))
    options = {"conversation": "chat", "tools": [bank.pay], "policy": policy, "tool_style": "async"}
    with replica(url).session(approver=lambda _: sandcell.LATER, **options) as session:
        code = "import asyncio; await asyncio.gather(pay(1), pay(2))"
        first, second = session.run(code, raise_on_error=False).questions

    def take_back():
        bank.meanwhile, network.state = lambda: None, "silent"
        assert eventually(lambda: store.runs(verdict="paused"))
        statuses.append(store.reject(second.id, by="legal").status)
        network.mend()

    bank.meanwhile, statuses = take_back, []
    with replica(network.url).session(**options) as session:
        result = session.resume({first.id: True, second.id: True}, by="ann", raise_on_error=False)
    assert (statuses, bank.paid) == (["rejected"], [1]) and "journal" in result.text


def test_the_first_to_come_back_after_a_restart_does_not_take_the_rest_for_dead(
    cluster, network, replica, store, bank
):
    def restart():
        network.go_down()
        cluster.stop()
        with ThreadPoolExecutor(1) as thread:
            reading = thread.submit(store.proposals)
            cluster.start()
            statuses.extend(it.status for it in reading.result())
        network.mend()

    with bank.session(replica(network.url), "stage") as session:
        (proposal,), bank.meanwhile, statuses = session.run("pay(70)").proposals, restart, []
        assert proposal.approve(by="finance").status == "applied"
    assert statuses == ["running"]
    assert [it.action for it in store.audit()] == ["staged", "approved", "applied"]


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_session_goes_on_through_a_restart(cluster, url, replica, store, bank, mode):
    starting = threading.Thread(target=cluster.start)

    def restart():
        bank.meanwhile = lambda: None
        cluster.stop(mode)
        starting.start()

    with bank.session(replica(url), "allow", conversation="chat") as session:
        session.run("x = pay(10)")
        bank.meanwhile = restart
        try:
            session.run("x += pay(20) + pay(30)")
        finally:
            starting.join()
        assert "refused" in session.run("pay(41)", raise_on_error=False).text
        assert store.conversations()[0].is_open
    assert bank.paid == [10, 20, 30] and store.budget("pay").spent("pay", "cents") == 60
    assert [it.verdict for it in store.runs()] == ["failed", "accepted", "accepted"]
    with replica(url).session(conversation="chat") as session:
        assert session.run("x").value == 60


@pytest.mark.parametrize(
    ("code", "mode", "options"),
    [
        ("pay(1)", "allow", {}),
        ("pay(1)", "stage", {}),
        ("open('out/a', 'w').close()", "allow", {}),
        ("1", "allow", {"conversation": "chat"}),
    ],
)
def test_a_run_with_any_consequence_waits_for_the_servers_disk(
    url, replica, store, bank, code, mode, options
):
    query(
        url,
        "CREATE TABLE waits (setting TEXT); CREATE FUNCTION note() RETURNS trigger AS $$ BEGIN "
        "INSERT INTO waits VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$ "
        "LANGUAGE plpgsql; CREATE CONSTRAINT TRIGGER note AFTER UPDATE OF verdict ON runs "
        "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()",
    )
    with bank.session(replica(url), mode, **options) as session:
        session.run(code)
    assert query(url, "SELECT setting FROM waits") == [("on",)]


def test_an_idle_worker_takes_its_locks_again_by_itself(network, replica, store):
    with replica(network.url).session(conversation="chat"):
        network.go_down()
        assert eventually(lambda: not store.conversations()[0].is_open)
        network.mend()
        assert eventually(lambda: store.conversations()[0].is_open)


def test_a_child_of_a_fork_does_not_keep_its_dead_parents_conversation(url, store, any_pool):
    code = """
        pool = sandcell.Pool(store=os.environ["STORE"])
        session = pool.session(conversation="chat")
        if os.fork() == 0:
            print(pool.store.conversations()[0].is_open)
            sys.stdin.read()
            os._exit(0)
        time.sleep(100)
    """
    # With this timeout, only the closing of the connection can free the conversation in time.
    with host(code, any_pool.isolation, STORE=f"{url}&connect_timeout=600") as parent:
        assert parent.stdout.readline() == "True\n"
        parent.kill()
        assert eventually(lambda: not store.conversations()[0].is_open)


def shift_clock(url, days):
    """Gives the schema its own `clock_timestamp`, to stand in for a server whose clock differs."""
    query(
        url,
        "CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql "
        f"AS $$ SELECT pg_catalog.clock_timestamp() + interval '{days} days' $$",
    )


def test_periods_and_times_go_by_the_servers_clock(url, store, bank):
    shift_clock(url, days=40)
    policy = Policy(rules={"pay": Rule("allow", max_calls=1, per="day")})
    for location in (url, f"{url},pg_catalog"):
        with sandcell.Pool(store=location) as pool:
            budget = pool.store.budget("daily")
            with pool.session(tools=[bank.pay], policy=policy, budget=budget) as session:
                session.run("pay(1)")
            assert budget.spent("pay") == 1
    later, earlier = store.runs()
    assert (later.started - earlier.started).days == 40


def test_a_model_is_told_what_is_left_by_the_servers_clock(url, store, bank):
    shift_clock(url, days=-40)
    policy = Policy(rules={"pay": Rule("allow", max_calls=3, per="month")})
    with sandcell.Pool(store=f"{url},pg_catalog") as pool:
        budget = pool.store.budget("monthly")
        with sandcell.CodeTool(pool, tools=[bank.pay], policy=policy, budget=budget) as tool:
            tool.call("await pay(1)")
            assert "Left of the totals: pay (2 calls this month)." in tool.context
