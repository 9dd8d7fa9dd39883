"""A host that dies while it pauses or resumes repeats no call, and loses no answer."""

import os
import signal

import pytest

import sandcell
from tests.support.hosts import host
from tests.support.loopback import Handler, serving

pytestmark = pytest.mark.one_mode

HOST = """
import signal, sqlite3, threading

def effect(name):
    with open(os.environ["EFFECTS"], "a") as file:
        print(name, file=file)
    if name == os.environ["LAST_EFFECT"]:
        os.kill(os.getpid(), signal.SIGKILL)

def look(n: int): effect(f"look{n}")
def refund(n: int): effect(f"refund{n}")

def die_after_writes(count):
    watcher = sqlite3.connect(os.environ["STORE"])
    version = lambda: watcher.execute("PRAGMA data_version").fetchone()
    seen = version()
    ready.set()
    while count:
        if (now := version()) != seen:
            seen, count = now, count - 1
    os.kill(os.getpid(), signal.SIGKILL)

pool = sandcell.Pool(store=os.environ["STORE"])
options = {"tools": [look, refund], "policy": sandcell.Policy(rules={"refund": "ask"})}
script = os.environ.get("SCRIPT")
approver = (lambda _: sandcell.LATER) if script else None
with pool.session(conversation=os.environ["NAME"], approver=approver, **options) as session:
    ready = threading.Event()
    writes = int(os.environ["WRITES"])
    threading.Thread(target=die_after_writes, args=(writes,), daemon=True).start()
    ready.wait()
    if script:
        session.run("n = 1")
        session.run(script, raise_on_error=False)
    else:
        answers = {it.id: True for it in session.questions}
        session.resume(answers, by="finance", raise_on_error=False)
    # A write is seen some time after it is made.
    time.sleep(0.05)
print("ended")
"""
# The sleeps let the watcher see each write by itself.
CRASHING = """
import time
for call, n in [(look, 1), (refund, 1), (look, 2), (look, 3), (refund, 2), (look, 4)]:
    call(n)
    time.sleep(0.02)
"""


@pytest.mark.slow
@pytest.mark.sqlite
def test_a_host_killed_at_every_write_repeats_no_call_and_loses_no_answer(
    isolation, shop, tmp_path
):
    def effect(name):
        with open(effects, "a") as file:
            print(name, file=file)

    def look(n: int):
        effect(f"look{n}")

    def refund(n: int):
        effect(f"refund{n}")

    shop.tools, shop.rules = [look, refund], {"refund": "ask"}
    whole, endings = ["look1", "refund1", "look2", "look3", "refund2", "look4"], set()
    effects = None

    def crash(name, writes=-1, last_effect=""):
        """Returns whether the host died, and then checks that the run goes on as it should."""
        nonlocal effects
        effects = tmp_path / name
        paused = shop.pause(CRASHING, conversation=name)
        environment = {"STORE": shop.store._path, "EFFECTS": effects, "NAME": name}
        environment |= {"WRITES": writes, "LAST_EFFECT": last_effect}
        with host(HOST, isolation, **{key: str(it) for key, it in environment.items()}) as process:
            if process.stdout.read():
                return False
            assert process.wait() == -signal.SIGKILL
        # The first write is the answer's, and nobody gives that answer again.
        assert shop.store.proposals(run=paused.id)[0].status != "pending"
        result = shop.resume(None, conversation=name)
        if result.questions:
            assert result.questions[0].arguments == {"n": 2}
            result = shop.resume(conversation=name)
        done = effects.read_text().split()
        if result.error is None:
            assert done == whole
        else:
            assert "is not tried again" in result.text and "may have run" in result.text
            assert done == whole[: len(done)]
            assert "unknown" in [it.outcome for it in shop.store.run(paused.id).calls]
        endings.add(result.error is None)
        return True

    assert any(not crash(f"write{count}", writes=count) for count in range(1, 40))
    # A death just after a write never falls between an effect and the record of its end.
    assert all(crash(f"after-{it}", last_effect=it) for it in whole[1:4])
    assert endings == {True, False}


@pytest.mark.slow
@pytest.mark.sqlite
def test_a_host_killed_at_every_write_of_the_first_pause_leaves_all_of_it_or_none(
    isolation, shop, tmp_path
):
    def look(n: int):
        shop.log.append(f"look{n}")

    def refund(n: int):
        shop.log.append(f"refund{n}")

    shop.tools, shop.rules, endings = [look, refund], {"refund": "ask"}, set()

    def crash(name, writes=-1, last_effect=""):
        (effects := tmp_path / name).touch()
        environment = {"STORE": shop.store._path, "EFFECTS": effects, "NAME": name}
        environment |= {"WRITES": writes, "LAST_EFFECT": last_effect}
        environment["SCRIPT"] = "import time; look(n); time.sleep(0.15); refund(n)"
        with host(HOST, isolation, **{key: str(it) for key, it in environment.items()}) as process:
            has_died = not process.stdout.read()
        shop.log = effects.read_text().split()
        with shop.open(conversation=name) as session:
            waiting = shop.store.proposals(status="pending")
            assert [it.id for it in waiting] == [it.id for it in session.questions]
            if waiting:
                session.resume({waiting[0].id: True})
                assert shop.log == ["look1", "refund1"]
            else:
                with pytest.raises(sandcell.UsageError, match="no paused run"):
                    session.resume()
                assert shop.log in ([], ["look1"]) and has_died
        assert not {"paused", "running"} & {it.verdict for it in shop.store.runs()}
        endings.add((has_died, bool(waiting)))
        return has_died

    assert crash("in-a-call", last_effect="look1")
    # A watcher that is late takes several writes for one, and so may pass over an ending.
    every_ending = {(True, False), (True, True), (False, True)}
    for sweep in range(5):
        assert any(not crash(f"write{sweep}-{count}", writes=count) for count in range(1, 20))
        if endings == every_ending:
            break
    assert endings == every_ending


RESUMER = """
def die(name):
    if name == os.environ["TOOL"]:
        os.kill(os.getpid(), 9)

def refund(cents: int, why: object = None) -> str: die("refund")
def look(key: object) -> object: die("look")
def large(): return bytes(8 << 20)
def file(content: bytes): pass

network = os.environ.get("NETWORK", "").split()
policy = sandcell.Policy(rules={"refund": "ask", "file": "stage"}, network=network)
pool = sandcell.Pool(store=os.environ["STORE"])
session = pool.session(conversation="chat", tools=[refund, look, large, file], policy=policy)
session.resume({it.id: True for it in session.questions}, verify=lambda _: die("verify"))
"""


def resumer(isolation, shop, **environment):
    return host(RESUMER, isolation, STORE=os.fspath(shop.store._path), **environment)


@pytest.mark.parametrize("tool, status", [("refund", "unknown"), ("look", "applied")])
def test_a_call_that_was_under_way_at_a_crash_is_unknown(isolation, shop, tool, status):
    paused = shop.pause("refund(1); look(1)")
    with resumer(isolation, shop, TOOL=tool) as process:
        assert process.wait() == -signal.SIGKILL
    result = shop.resume(None)
    assert f"1 call to {tool} may have run" in result.text and shop.log == []
    assert shop.store.run(paused.id).calls[-1].outcome == "unknown"
    assert [it.status for it in shop.store.proposals()] == [status]


def test_so_is_a_request(isolation, shop):
    class Killer(Handler):
        def serve(self, _):
            self.server.seen.append(self.path)
            process.kill()
            process.wait()

    with serving(Killer) as server:
        policy = {"network": [server.host]}
        shop.pause(f"refund(1); await fetch('{server.url}/a')", policy=policy)
        with resumer(isolation, shop, TOOL="", NETWORK=server.host) as process:
            assert process.wait() == -signal.SIGKILL
        assert "1 call to fetch may have run" in shop.resume(None, policy=policy).text
        assert server.seen == ["/a"]


@pytest.mark.parametrize("answer", [None, False])
def test_a_run_whose_calls_had_all_ended_goes_on_and_a_no_is_too_late(isolation, shop, answer):
    shop.pause("refund(1); look(1); 'end'")
    with resumer(isolation, shop, TOOL="verify") as process:
        assert process.wait() == -signal.SIGKILL
    assert shop.resume(answer).value == "end" and shop.log == []
    assert [it.status for it in shop.store.proposals()] == ["applied"]


def test_a_call_that_was_staged_at_the_journals_limit_is_staged_once(isolation, shop):
    def large():
        return bytes(8 << 20)

    def file(content: bytes):
        pass

    shop.tools |= {"large": large, "file": file}
    shop.rules["file"] = "stage"
    # The journal takes the staged call, and is then too full for the record of its end.
    shop.pause("for _ in range(7): large()\nrefund(1); file(bytes(5 << 20))")
    with resumer(isolation, shop, TOOL="verify") as process:
        assert process.wait() == -signal.SIGKILL
    result = shop.resume(None)
    assert (result.error, [it.tool for it in result.proposals]) == (None, ["file"])
