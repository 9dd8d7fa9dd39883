"""A replay may lose a run, but never repeats or changes an effect."""

import asyncio
import random
import threading
import uuid
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

import sandcell
from sandcell import LATER, Rule
from tests.support.loopback import Handler, serving

pytestmark = [pytest.mark.one_mode, pytest.mark.sqlite]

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
        ("look(is_late()); refund(1)", "it called look with other arguments"),
        ("look(1); refund(1, is_late())", "it called refund with other arguments"),
        ("look(1); refund(1 // (not is_late()))", "did not get to its call to refund.*ZeroDiv"),
        ("if not is_late(): look(1)\nrefund(1)", "its call to look again"),
    ],
)
def test_a_script_that_diverges_runs_no_call(shop, switch, code, words):
    paused = shop.pause(code, earlier=switch.script, policy=switch.policy)
    before = [*shop.log]
    switch.flip()
    result = shop.resume(policy=switch.policy)
    with pytest.raises(sandcell.RunError, match=f"diverged.*({words})"):
        raise result.error
    assert "1 call to look had already run" in result.text and shop.log == before
    record = shop.store.run(paused.id)
    assert (record.verdict, record.calls[-1].outcome) == ("failed", "skipped")
    assert [it.status for it in shop.store.proposals()] == ["stale"]


@pytest.mark.parametrize(
    "argument",
    [
        pytest.param(UNREPEATABLE, marks=pytest.mark.every_mode),
        "id(object())",
        "id([])",
        "repr(lambda: 0)",
        "sqlite3.connect(':memory:').execute('SELECT random()').fetchone()",
        "getattr(sqlite3, 'added', None)",
    ],
)
def test_an_argument_that_cannot_repeat_is_found_at_the_pause(shop, argument):
    result = shop.pause(
        f"look(1); refund(1, {argument})", earlier="import sqlite3; sqlite3.added = 1"
    )
    assert type(result.error) is sandcell.RunError
    assert "cannot wait for it: the script diverged" in result.text
    assert "refund with other arguments" in result.text and "look had already run" in result.text
    assert (result.questions, shop.store.proposals(), shop.log) == ([], [], [("look", 1)])
    assert [it.outcome for it in shop.store.run(result.id).calls] == ["ok", "skipped"]


def test_and_so_is_one_before_a_second_pause(shop):
    shop.pause(f"refund(1); refund(2, {UNREPEATABLE})")
    assert "cannot wait for it: the script diverged" in shop.resume().text
    with shop.open() as session:
        assert (session.questions, shop.log) == ([], [("refund", 1)])


@pytest.mark.parametrize(
    "wait, seconds, words",
    [
        ("await asyncio.Event().wait()", 30, "did not get to its call"),
        ("[0 for _ in range(10**10) if False]", 1, "does not keep within Limits.seconds"),
    ],
)
def test_and_so_is_a_replay_that_would_not_get_there(shop, wait, seconds, words):
    code = f"await look(1)\nif not hasattr(asyncio, 'added'): {wait}\nawait refund(1)"
    options = {"tool_style": "async", "policy": {"limits": sandcell.Limits(seconds=seconds)}}
    text = shop.pause(code, earlier="import asyncio; asyncio.added = 1", **options).text
    assert "cannot wait for it" in text and words in text


@pytest.mark.every_mode
@pytest.mark.parametrize("folder", ["out", "data", "made/here"])
def test_a_replay_has_the_process_as_earlier_scripts_left_it(shop, switch, folder):
    earlier = f"""
import locale, os, sys, time
os.environ.update(TO="acme", TZ="XXX-5", LOG=os.path.abspath("out/log"))
del os.environ["MPLBACKEND"]
time.tzset()
sys.setrecursionlimit(1234)
locale.setlocale(locale.LC_ALL, "C")
os.makedirs({folder!r}, exist_ok=True)
os.chdir({folder!r})
"""
    code = """
state = [os.getenv("TO"), os.getenv("MPLBACKEND"), time.localtime(0).tm_hour]
state += sys.getrecursionlimit(), locale.setlocale(locale.LC_ALL), os.path.basename(os.getcwd())
open(os.environ["LOG"], "w").close()
refund(1)
look(state)
"""
    shop.pause(code, earlier=earlier, policy=switch.policy)
    assert list(shop.resume(policy=switch.policy).files) == ["log"]
    assert shop.log[-1] == ("look", ["acme", None, 5, 1234, "C", folder.split("/")[-1]])


def test_a_changed_signature_fails_the_run(shop):
    shop.pause("look(1); refund(1)")
    shop.tools["look"] = lambda key, extra=0: None
    text = shop.resume().text
    assert "the signature of the tool 'look' has changed" in text
    assert "1 call to look had already run" in text and shop.log == [("look", 1)]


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


def test_a_tool_gets_the_fresh_values_that_the_person_saw(shop):
    class Order(BaseModel):
        cents: int
        key: uuid.UUID = Field(default_factory=uuid.uuid4)

    def refund(order: Order, /, *tags: str) -> object:
        return order.key, tags

    shop.tools["refund"] = refund
    (question,) = shop.pause("refund({'cents': 1}, 'late')").questions
    assert shop.resume().value == (question.arguments["order"]["key"], ("late",))


def test_a_question_that_the_replay_gives_up_does_not_spoil_the_next_pause(shop, switch):
    code = """
import asyncio
task = asyncio.ensure_future(refund(1))
await asyncio.sleep(0)
if is_late():
    task.cancel()
    await asyncio.sleep(0)
await look(1)
await asyncio.wait([task])
await refund(2)
"""
    options = {"tool_style": "async", "policy": switch.policy}
    shop.pause(code, earlier=switch.script, **options)
    switch.flip()
    assert [it.arguments for it in shop.resume(**options).questions] == [{"cents": 2}]
    assert shop.resume(**options).value == "paid 2"
    assert shop.log == [("look", 1), ("refund", 2)]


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
