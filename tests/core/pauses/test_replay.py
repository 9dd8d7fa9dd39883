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

pytestmark = pytest.mark.one_mode

# No tape has this.
UNREPEATABLE = "open('/dev/urandom', 'rb').read(8).hex()"
# A save does not keep the environment, so only the first attempt has this.
MARK = "import os; os.environ['FIRST'] = '1'"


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
            "look(1); refund(int(os.environ['FIRST']))",
            "did not get to its call to refund.*KeyError",
        ),
        (
            "if 'FIRST' in os.environ: look(1)\nrefund(1)",
            "its call to look again",
        ),
    ],
)
def test_a_script_that_diverges_runs_no_call(shop, code, words):
    paused = shop.pause(code, earlier=MARK)
    before = [*shop.log]
    result = shop.resume()
    with pytest.raises(sandcell.RunError, match=f"diverged.*({words})"):
        raise result.error
    assert "1 call to look had already run" in result.text and shop.log == before
    record = shop.store.run(paused.id)
    assert (record.verdict, record.calls[-1].outcome) == ("failed", "skipped")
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


@pytest.mark.every_mode
def test_a_replay_does_not_find_the_files_that_are_new(shop, tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a").write_text("1")
    code = """
import glob, os, pathlib
def files():
    found = [os.listdir("data"), glob.glob("/data/*"), [*pathlib.Path("data").rglob("*")]]
    try:
        text = open("/data/new").read()
    except FileNotFoundError as error:
        text = error.filename
    return [*map(len, found), os.path.exists("data/new"), text]
before = files()
refund(1)
before, files()
"""
    shop.pause(code, policy={"mounts": {"data": folder}})
    (folder / "new").write_text("2")
    result = shop.resume(policy={"mounts": {"data": folder}})
    assert result.value == ([1, 1, 1, False, "/data/new"], [2, 2, 2, True, "2"])


@pytest.mark.local
@pytest.mark.parametrize("read", ["open('data/a').read()", "os.read(os.open('/data/a', 0), 1)"])
def test_a_file_that_a_tool_changed_after_it_was_read_fails_the_run(shop, tmp_path, read):
    (folder := tmp_path / "data").mkdir()
    (folder / "a").write_text("1")
    shop.tools["bump"] = lambda: (folder / "a").write_text("2")
    code = f"import os\nold = {read}\nbump(); refund(1); look(old)"
    shop.pause(code, policy={"mounts": {"data": folder}})
    assert "'data/a' has changed since" in shop.resume(policy={"mounts": {"data": folder}}).text
    assert shop.log == []

    # Nor can a script that catches everything go on.
    (folder / "a").write_text("1")
    code = f"import os\ntry: old = {read}\nexcept BaseException: old = 0\nbump(); refund(1)"
    shop.pause(code, policy={"mounts": {"data": folder}})
    assert "'data/a' has changed since" in shop.resume(policy={"mounts": {"data": folder}}).text
    assert shop.log == []


@pytest.mark.local
def test_a_script_may_read_a_file_that_a_tool_has_made_for_it(shop, tmp_path):
    (folder := tmp_path / "data").mkdir()
    shop.tools["export"] = lambda: (folder / "a").write_text("7")
    code = (
        "import os\nif not os.path.exists('data/a'): export()\nrefund(int(open('data/a').read()))"
    )
    shop.pause(code, policy={"mounts": {"data": folder}})
    assert shop.resume(policy={"mounts": {"data": folder}}).value == "paid 7"


def test_a_tool_gets_the_fresh_values_that_the_person_saw(shop):
    class Order(BaseModel):
        cents: int
        key: uuid.UUID = Field(default_factory=uuid.uuid4)

    def refund(order: Order, /, *tags: str) -> object:
        return order.key, tags

    shop.tools["refund"] = refund
    (question,) = shop.pause("refund({'cents': 1}, 'late')").questions
    assert shop.resume().value == (question.arguments["order"]["key"], ("late",))


def test_a_question_that_the_replay_gives_up_does_not_spoil_the_next_pause(shop):
    code = """
import asyncio
task = asyncio.ensure_future(refund(1))
await asyncio.sleep(0)
if "FIRST" not in os.environ:
    task.cancel()
    await asyncio.sleep(0)
await look(1)
await asyncio.wait([task])
await refund(2)
"""
    shop.pause(code, earlier=MARK, tool_style="async")
    assert [it.arguments for it in shop.resume(tool_style="async").questions] == [{"cents": 2}]
    assert shop.resume(tool_style="async").value == "paid 2"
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
