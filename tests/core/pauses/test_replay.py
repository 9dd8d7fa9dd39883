"""A replay may lose a run, but never repeats or changes an effect."""

import asyncio
import os
import random
import signal
import threading
from typing import Annotated

import pytest
from pydantic import AfterValidator

import sandcell
from sandcell import LATER, Rule
from tests.support.hosts import host
from tests.support.loopback import Handler, serving

pytestmark = pytest.mark.one_mode

# No tape has this.
UNREPEATABLE = "open('/dev/urandom', 'rb').read(8).hex()"


@pytest.mark.one_isolation
def test_clocks_and_random_numbers_in_arguments_are_as_they_were(shop):
    code = """
import datetime, os, random, time, uuid
why = [time.time(), datetime.datetime.now(), random.random(), uuid.uuid4(), os.urandom(4), [*names]]
look(why)
refund(1, why)
why
"""
    paused = shop.pause(code, earlier="names = {f'name{n}' for n in range(50)}; names.pop()")
    assert shop.resume().value == paused.questions[0].arguments["why"]


@pytest.mark.parametrize(
    "code, words",
    [
        (f"look({UNREPEATABLE}); refund(1)", "it called look with other arguments"),
        (f"look(1); refund(1, {UNREPEATABLE})", "it called refund with other arguments"),
        (
            "look(1); refund(int(open('scratch').read()))",
            "did not get to its call to refund.*FileNotFound",
        ),
        (
            ("import os\nif os.path.exists('scratch'): look(1)\nrefund(1)"),
            "its call to look again",
        ),
    ],
)
def test_a_script_that_diverges_runs_no_call(shop, code, words):
    paused = shop.pause(code, earlier="open('scratch', 'w').write('1')")
    before = [*shop.log]
    result = shop.resume()
    with pytest.raises(sandcell.RunError, match=f"diverged.*({words})"):
        raise result.error
    assert "1 call to look had already run" in result.text and shop.log == before
    assert shop.store.run(paused.id).verdict == "failed"
    assert [it.status for it in shop.store.proposals()] == ["stale"]


@pytest.mark.parametrize(
    "change, words",
    [
        ("file", "the file 'data/a' has changed"),
        ("removal", "the file 'data/a' is gone"),
        ("upload", "the file 'uploads/b' has changed"),
        ("tool", "the signature of the tool 'look' has changed"),
    ],
)
def test_a_changed_file_or_tool_fails_the_run(shop, tmp_path, change, words):
    (folder := tmp_path / "data").mkdir()
    (folder / "a").write_text("1")
    policy = {"mounts": {"data": folder}}
    with shop.open() as session:
        session.add_file("b", b"1")
    shop.pause("look(1); refund(1)", policy=policy)
    if change == "file":
        (folder / "a").write_text("2")
    elif change == "removal":
        (folder / "a").unlink()
    elif change == "upload":
        with shop.open() as session:
            session.add_file("b", b"2")
    else:
        shop.tools["look"] = lambda key, extra=0: None
    result = shop.resume(policy=policy)
    assert words in result.text and "1 call to look had already run" in result.text
    assert shop.log == [("look", 1)]


def test_a_thread_that_computes_for_long_is_no_divergence(shop):
    code = """
import hashlib
from concurrent.futures import ThreadPoolExecutor
def slow():
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2_000_000)
    return look(1)
with ThreadPoolExecutor() as threads:
    first, second = threads.submit(slow), threads.submit(lambda: (held(), refund(1)))
first.result(), second.result()[1]
"""
    looked = threading.Event()

    async def look(key: object) -> None:
        looked.set()

    async def held() -> None:
        await asyncio.to_thread(looked.wait, 30)

    shop.tools |= {"look": look, "held": held}
    shop.pause(code, tool_style="blocking")
    assert shop.resume(tool_style="blocking").value == (None, "paid 1")


def test_a_file_that_is_new_or_only_touched_does_no_harm(shop, tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a").write_text("1")
    shop.pause("refund(int(open('data/a').read()))", policy={"mounts": {"data": folder}})
    (folder / "a").write_text("1")
    (folder / "new").write_text("2")
    assert shop.resume(policy={"mounts": {"data": folder}}).value == "paid 1"


def test_an_approval_covers_only_the_arguments_that_were_shown(shop):
    rate = [1]

    def refund(cents: Annotated[int, AfterValidator(lambda it: it * rate[0])]) -> None:
        shop.log.append(cents)

    shop.tools["refund"] = refund
    shop.pause("refund(5)")
    rate[0] = 100
    shop.rules["refund"] = "allow"
    assert "no longer gives those that were approved" in shop.resume().text
    assert shop.log == []


@pytest.mark.parametrize(
    "rules, words",
    [
        ({"refund": "deny"}, "may not use that tool"),
        ({"refund": Rule("ask", max={"cents": 99})}, "PermissionError"),
        ({"note": Rule("stage", max_total={"amount": 4})}, "had staged no longer fits"),
        ({"note": "allow"}, "no longer staged"),
    ],
)
def test_the_rules_are_those_in_force_at_the_resume(shop, rules, words):
    shop.pause("note(5); refund(100)")
    shop.rules |= rules
    assert words in shop.resume().text
    assert shop.log == [] and "pending" not in [it.status for it in shop.store.proposals()]


def test_each_call_is_counted_once_however_often_it_is_replayed(shop):
    shop.rules = {
        "look": Rule("allow", max_calls=1),
        "note": Rule("stage", max_total={"amount": 5}),
        "refund": Rule("ask", max_total={"cents": 3}),
    }
    shop.pause("look(1); note(5); refund(1); refund(2)")
    shop.resume()
    assert shop.resume().error is None
    with shop.open(lambda _: True) as session:
        for code in ("look(1)", "note(1)", "refund(1)"):
            assert session.run(code, raise_on_error=False).calls[0].outcome == "refused"


def test_no_request_is_made_twice(shop):
    class Counter(Handler):
        def serve(self, _):
            self.server.seen.append(self.path)
            self.reply(b"%d" % len(self.server.seen))

    with serving(Counter) as server:
        policy = {"network": [server.host, f"POST {server.host}"]}
        code = f"""
first = await fetch("{server.url}/a", method="POST")
refund(1)
second = await fetch("{server.url}/b")
refund(2)
first.text, second.text
"""
        shop.pause(code, policy=policy)
        shop.resume(policy=policy)
        assert shop.resume(policy=policy).value == ("1", "2")
        assert server.seen == ["/a", "/b"]


STEPS = [
    "log.append(await slow({n}))",
    "for n in range({small}):\n    log.append(await slow(({n}, n, len(log))))",
    "log.append(await asyncio.gather(*(chain(({n}, n)) for n in range({small}))))",
    (
        "log.append(sorted([await it for it in asyncio.as_completed([chain(({n}, "
        "n)) for n in range(3)])]))"
    ),
    "try:\n    await slow('fail {n}')\nexcept ValueError as error:\n    log.append(str(error))",
    (
        "try:\n    log.append(await pay(({n}, len(log))))\n"
        "except PermissionError:\n    log.append('no')"
    ),
    "print('step', {n})",
]
PRELUDE = """
import asyncio
log = []
async def chain(key):
    try:
        return await pay(await slow(key))
    except PermissionError:
        return await slow(("refused", key))
"""


@pytest.mark.parametrize("seed", range(12))
def test_a_script_with_pauses_does_what_it_does_when_approved_at_once(shop, seed):
    chance, effects = random.Random(seed), []
    steps = chance.choices(STEPS, k=7)
    lines = [step.format(n=n, small=chance.randint(1, 4)) for n, step in enumerate(steps)]
    code = PRELUDE + "\n".join([*lines, STEPS[5].format(n=99), "log"])

    async def slow(key: object) -> str:
        effects.append(("slow", repr(key)))
        await asyncio.sleep(chance.random() * 0.01)
        if "fail" in repr(key):
            raise ValueError(key)
        return repr(key)

    async def pay(key: object) -> str:
        effects.append(("pay", repr(key)))
        return f"paid {key!r}"

    def answer(call):
        return random.Random(repr((seed, call.arguments))).random() < 0.7

    def summary(result):
        calls = sorted((it.tool, repr(it.arguments), it.outcome) for it in result.calls)
        return result.value, result.stdout, calls, sorted(effects)

    shop.tools, shop.rules = {"slow": slow, "pay": pay}, {"pay": "ask"}
    with shop.open(answer, conversation="at once") as session:
        expected = summary(session.run(code))
    effects.clear()

    def sometimes_later(call):
        return LATER if chance.random() < 0.8 or "99" in repr(call.arguments) else answer(call)

    printed = []
    run = {"on_output": lambda _, text: printed.append(text), "raise_on_error": False}
    with shop.open(sometimes_later) as session:
        result = session.run(code, **run)
    assert result.questions
    while result.questions:
        with shop.open(sometimes_later) as session:
            result = session.resume({it.id: answer(it) for it in session.questions}, **run)
    assert result.error is None
    assert summary(result) == expected and "".join(printed) == result.stdout


HOST = """
import signal, sqlite3, threading

def effect(name):
    with open(os.environ["EFFECTS"], "a") as file:
        print(name, file=file)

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
with pool.session(conversation=os.environ["NAME"], **options) as session:
    ready = threading.Event()
    writes = int(os.environ["WRITES"])
    threading.Thread(target=die_after_writes, args=(writes,), daemon=True).start()
    ready.wait()
    session.resume({it.id: True for it in session.questions}, by="finance", raise_on_error=False)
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
    for writes in range(1, 30):
        effects, name = tmp_path / f"effects{writes}", f"chat{writes}"
        paused = shop.pause(CRASHING, conversation=name)
        environment = {
            "STORE": shop.store._path,
            "EFFECTS": effects,
            "NAME": name,
            "WRITES": writes,
        }
        with host(HOST, isolation, **{key: str(it) for key, it in environment.items()}) as process:
            if process.stdout.read():
                break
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
    assert True in endings


@pytest.mark.parametrize("tool, status", [("refund", "unknown"), ("look", "applied")])
def test_a_call_that_was_under_way_at_a_crash_is_unknown(isolation, shop, tool, status):
    code = """
def die(name):
    if name == os.environ["TOOL"]:
        os.kill(os.getpid(), 9)

def refund(cents: int, why: object = None) -> str: die("refund")
def look(key: object) -> object: die("look")

pool, policy = sandcell.Pool(store=os.environ["STORE"]), sandcell.Policy(rules={"refund": "ask"})
session = pool.session(conversation="chat", tools=[refund, look], policy=policy)
session.resume({it.id: True for it in session.questions})
"""
    paused = shop.pause("refund(1); look(1)")
    with host(code, isolation, STORE=os.fspath(shop.store._path), TOOL=tool) as process:
        assert process.wait() == -signal.SIGKILL
    result = shop.resume(None)
    assert f"1 call to {tool} may have run" in result.text and shop.log == []
    assert shop.store.run(paused.id).calls[-1].outcome == "unknown"
    assert [it.status for it in shop.store.proposals()] == [status]
