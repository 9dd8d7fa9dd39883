"""A run that pauses, and what the caller, the reviewer and the record see of it."""

import asyncio
import subprocess
import sys
import threading

import pytest

import sandcell
from sandcell import LATER, Limits, Paused
from sandcell.documents import Document
from tests.core.conversations.support import query
from tests.records.documents.building import docx, item
from tests.support.hosts import eventually, is_living, naming
from tests.support.servers import serving

pytestmark = pytest.mark.one_mode

GATHER = (
    "import asyncio\nawait asyncio.gather(*(refund(n) for n in range({})), return_exceptions=True)"
)
READER = """
import functools
rows = (n for n in [1])
class Reader:
    first = staticmethod(lambda: next(rows))
    next = property(lambda self: next(rows))
reader = Reader()
@functools.cache
def cached(): return next(rows)
"""


@pytest.mark.every_mode
def test_a_script_goes_on_elsewhere_as_if_it_had_not_paused(shop):
    code = """
print("before")
seen.append(look(1))
try:
    look("missing")
except KeyError as error:
    seen.append(repr(error))
open("out/a", "a").write("x")
note(5)
try:
    seen.append(refund(amount))
finally:
    look("finally")
print("after")
seen
"""
    printed = []
    output = {"on_output": lambda _, text: printed.append(text)}
    run = {"inputs": {"amount": 900}, "reply": "Done.", **output}
    paused = shop.pause(code, earlier="seen = [0]", run=run)
    assert isinstance(paused.error, Paused)
    assert [(it.tool, it.arguments) for it in paused.questions] == [("refund", {"cents": 900})]
    assert (paused.files, paused.proposals, paused.reply) == ({}, [], None)
    assert "paused until a person decides on 1 call to refund" in paused.text
    assert shop.log == [("look", 1), ("look", "missing")]
    assert shop.store.run(paused.id).verdict == "paused"

    result = shop.resume(run=output)
    assert result.value == [0, [1, 1], "KeyError('missing')", "paid 900"]
    assert shop.log[2:] == [("refund", 900), ("look", "finally")]
    assert "".join(printed) == result.stdout == "before\nafter\n"
    assert (result.id, result.reply, result.files["a"].read_text()) == (paused.id, "Done.", "x")
    assert [(it.tool, it.status) for it in result.proposals] == [("note", "pending")]

    record, _ = shop.store.runs()
    record = shop.store.run(record.id)
    outcomes = ["ok", "error", "staged", "ok", "ok"]
    assert [it.outcome for it in record.calls] == [it.outcome for it in result.calls] == outcomes
    assert (record.verdict, record.calls[0].result) == ("accepted", [1, 1])
    assert record.duration > record.calls[3].approval.duration > 0
    with shop.open() as session:
        assert (session.questions, session.run("len(seen)").value) == ([], 4)


@pytest.mark.local
def test_a_paused_run_has_no_cell_and_can_be_resumed_in_its_own_session(shop):
    name, give_name = naming()
    with shop.open(lambda _: LATER, rollback="crash") as session:
        with pytest.raises(Paused) as paused:
            session.run(f"{give_name}; refund(1)")
        assert eventually(lambda: not is_living(name))
        assert session.resume({paused.value.result.questions[0].id: True}).value == "paid 1"


def test_a_no_raises_at_the_call_and_the_script_may_pause_again(shop):
    shop.pause("try:\n    refund(1)\nexcept PermissionError:\n    paid = refund(2)\npaid")
    again = shop.resume(False)
    assert [it.arguments for it in again.questions] == [{"cents": 2}]
    assert shop.resume().value == "paid 2"
    assert shop.log == [("refund", 2)]
    decisions = [(it.by, it.action) for it in shop.store.audit() if it.by != "script"]
    assert decisions == [("finance", "rejected"), ("finance", "approved"), ("sandcell", "applied")]


@pytest.mark.one_isolation
def test_gathered_calls_are_asked_together_once_the_others_have_settled(shop):
    async def slow() -> int:
        await asyncio.sleep(0.2)
        return 100

    shop.tools["slow"] = slow
    code = """
import asyncio
async def later(): return await refund(await slow())
await asyncio.gather(later(), *(refund(n) for n in range(20)))
"""
    options = {"tool_style": "async", "policy": {"limits": Limits(concurrency=4)}}
    paused = shop.pause(code, **options)
    assert sorted(it.arguments["cents"] for it in paused.questions) == [*range(20), 100]
    assert shop.resume(**options).value == [f"paid {n}" for n in (100, *range(20))]


def test_a_script_that_goes_on_computing_does_not_hold_up_its_pause(shop):
    code = """
import asyncio, time
task = asyncio.ensure_future(refund(1))
await asyncio.sleep(0)
time.sleep(30)
"""
    assert shop.pause(code, tool_style="async").questions


def test_nor_does_one_that_polls_while_it_waits(shop):
    code = """
import asyncio
task = asyncio.ensure_future(refund(1))
while not task.done():
    await look(1)
    await asyncio.sleep(0.2)
task.result()
"""
    options = {"tool_style": "async", "policy": {"limits": Limits(seconds=5)}}
    assert shop.pause(code, **options).questions
    assert shop.resume(**options).value == "paid 1"


def test_a_call_that_the_script_gives_up_is_no_question(shop):
    code = """
import asyncio
try:
    await asyncio.wait_for(refund(1), 0.1)
except TimeoutError:
    await refund(2)
"""
    assert [it.arguments for it in shop.pause(code, tool_style="async").questions] == [{"cents": 2}]
    assert shop.resume(tool_style="async").error is None
    assert shop.log == [("refund", 2)]


def test_answers_come_from_the_review_queue_and_the_run_waits_for_all(shop):
    options = {"tool_style": "async"}
    first, second, third = shop.pause(GATHER.format(3), **options).questions
    assert [it.id for it in shop.store.proposals(status="pending")] == [
        first.id,
        second.id,
        third.id,
    ]
    assert shop.store.approve(first.id, by="first reviewer").status == "approved"
    waiting = shop.resume(None, **options)
    assert [it.id for it in waiting.questions] == [second.id, third.id] and shop.log == []

    review = [sys.executable, "-m", "sandcell", "review", f"--store={shop.store._path}"]
    assert third.id[:8] in subprocess.run(review, capture_output=True, text=True).stdout
    subprocess.run([*review, "approve", third.id, "--by=second reviewer"], check=True)
    shop.store.reject(second.id, by="third reviewer")
    # A yes cannot undo that no.
    assert shop.resume(True, **options).error is None
    assert sorted(shop.log) == [("refund", 0), ("refund", 2)]
    assert [it.status for it in shop.store.proposals()] == ["applied", "rejected", "applied"]
    names = [it.by for it in shop.store.audit() if it.action in ("approved", "rejected")]
    assert names == ["first reviewer", "second reviewer", "third reviewer"]


def test_a_later_no_takes_the_place_of_a_yes_that_has_not_run(shop):
    shop.store.approve(shop.pause("refund(1)").questions[0].id, by="hasty")
    assert shop.resume(False).error.type_name == "PermissionError"


def test_so_does_a_no_in_the_review_queue(shop):
    options = {"tool_style": "async"}
    ids = [it.id for it in shop.pause(GATHER.format(3), **options).questions]
    for id in ids:
        shop.store.approve(id, by="hasty")
    assert shop.store.reject(ids[0], by="legal", reason="fraud").error == "fraud"
    review = [sys.executable, "-m", "sandcell", "review", f"--store={shop.store._path}"]
    done = subprocess.run([*review, "reject", ids[1]], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == (f"{ids[1]} rejected\n", "")
    shop.resume(None, **options)
    assert shop.log == [("refund", 2)]
    assert [it.status for it in shop.store.proposals()] == ["rejected", "rejected", "applied"]


def test_a_no_is_too_late_once_the_run_has_read_the_yes(shop):
    def refund(cents: int) -> None:
        shop.log.append(shop.store.reject(ids[1], by="legal").status)

    shop.tools["refund"] = refund
    options = {"tool_style": "async", "policy": {"limits": Limits(concurrency=1)}}
    ids = [it.id for it in shop.pause(GATHER.format(2), **options).questions]
    shop.resume(**options)
    assert shop.log == ["approved", "approved"]


def test_a_document_is_read_once_in_the_record_however_often_it_is_replayed(shop):
    options = {"documents": {"doc": Document(docx(item("Pay")), name="terms.docx")}}
    paused = shop.pause("text = doc.text; refund(1); refund(2); text", **options)
    (first, _) = shop.store.run(paused.id).calls
    shop.resume(**options)
    assert "Pay" in shop.resume(**options).value
    calls = shop.store.run(paused.id).calls
    assert [it.tool for it in calls] == ["documents.read", "refund", "refund"]
    assert (calls[0].outcome, calls[0].duration) == ("ok", first.duration)


def test_a_server_with_room_for_one_cell_finds_out_at_the_pause_too(shop):
    with (
        serving("--max-sessions=1") as server,
        sandcell.Pool(url=server.url, store=shop.store) as pool,
    ):
        shop.pools = [pool]
        assert "diverged" in shop.pause("refund(1, open('/dev/urandom', 'rb').read(8))").text


def test_a_new_script_cancels_the_pause_and_the_model_is_told(shop):
    paused = shop.pause("x = 2; look(1); note(1); refund(1)", earlier="x = 1")
    with shop.open() as session:
        result = session.run("x")
        assert result.value == 1
        assert (
            "This script cancels it" in result.text
            and "1 call to look had already run" in result.text
        )
        assert "the calls that waited or were staged will not run" in result.text
        with pytest.raises(sandcell.UsageError, match="no paused run"):
            session.resume({paused.questions[0].id: True})
    record = shop.store.run(paused.id)
    outcomes = [it.outcome for it in record.calls]
    assert (record.verdict, outcomes) == ("cancelled", ["ok", "staged", "skipped"])
    assert [it.tool for it in shop.store.proposals()] == ["refund"]
    assert shop.store.approve(paused.questions[0].id, by="too late").status == "stale"


@pytest.mark.parametrize("then", ["resume", "run"])
def test_a_pause_expires(shop, then):
    paused = shop.pause("look(1); refund(1)")
    assert shop.store.prune(keep=0) == 0
    query(shop.store, "UPDATE pauses SET expires = 1")
    assert [it.status for it in shop.store.proposals()] == ["stale"]
    assert shop.store.run(paused.id).verdict == "cancelled"
    with shop.open() as session:
        assert session.questions == []
        result = session.resume(raise_on_error=False) if then == "resume" else session.run("1")
    assert "has expired" in result.text and "1 call to look had already run" in result.text
    assert shop.log == [("look", 1)]


def test_forgetting_a_paused_conversation_removes_its_journal_and_its_questions(shop):
    shop.pause("refund(1)")
    shop.store.forget("chat")
    assert (shop.store.runs(), shop.store.proposals()) == ([], [])
    assert query(shop.store, "SELECT * FROM journals") == []


def test_of_two_resumes_at_once_one_runs(shop):
    answers, outcomes = {shop.pause("refund(1)").questions[0].id: True}, []

    def resume(pool):
        policy = sandcell.Policy(rules=shop.rules)
        with pool.session(conversation="chat", tools=shop.tools, policy=policy) as session:
            try:
                outcomes.append(session.resume(answers).value)
            except sandcell.UsageError as error:
                outcomes.append(str(error)[:34])

    threads = [threading.Thread(target=resume, args=(pool,)) for pool in shop.pools]
    for method in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            method(thread)
    assert sorted(outcomes) == ["paid 1", "the conversation has no paused run"]
    assert shop.log == [("refund", 1)]


@pytest.mark.parametrize(
    "earlier, code, options, words",
    [
        (None, "refund(1)", {"conversation": None}, "only in a conversation"),
        (None, "for _ in range(9): large()\nrefund(1)", {}, "are past 64 MiB"),
        ("rows = (n for n in [1])", "refund(next(rows))", {}, "it uses `rows`"),
        ("rows = (n for n in [1])\ndef one(): return next(rows)", "refund(one())", {}, "`rows`"),
        (READER, "refund(Reader.first())", {}, "`rows`"),
        (READER, "refund(reader.next)", {}, "`rows`"),
        (READER, "refund(cached())", {}, "`rows`"),
        ("open('n', 'w').write('1')", "refund(int(open('n').read()))", {}, "`n`, which cannot"),
        ("open('n', 'w').close()", "refund(1); open('n').read()", {}, "`n`, which cannot"),
        ("open('n', 'w').close()", "import glob; glob.glob('*'); refund(1)", {}, "'n' is gone"),
        ("open('/tmp/n', 'w').close()", "open('/tmp/n', 'a').close(); refund(1)", {}, "`n`"),
        (
            "import os; os.mkdir('a'); open('a/n', 'w')",
            "os.path.exists('a/n'); refund(1)",
            {},
            "`n`",
        ),
    ],
)
def test_a_run_that_could_not_be_resumed_says_so_at_the_pause(shop, earlier, code, options, words):
    shop.tools["large"] = lambda: bytes(8 << 20)
    result = shop.pause(code, earlier=earlier, **options)
    assert type(result.error) is sandcell.RunError and words in str(result.error)
    assert (result.questions, shop.store.proposals(), shop.log) == ([], [], [])


@pytest.mark.parametrize(
    "cached", ["cache(lambda key: look(key))", "lru_cache(look)", "cache(ask)"]
)
def test_a_replay_does_not_repeat_a_call_that_an_earlier_script_had_cached(shop, cached):
    earlier = f"from functools import *\ndef ask(key): look(key)\nonce = {cached}\nonce(1)"
    result = shop.pause("refund(1); once(1)", earlier=earlier)
    assert "it uses `once`" in result.text and "the results of a tool" in result.text
    assert (result.questions, shop.log) == ([], [("look", 1)])


def test_but_a_cache_of_computing_is_filled_again(shop):
    earlier = "import functools\ndouble = functools.cache(lambda n: 2 * n)\ndouble(1)"
    shop.pause("refund(double(1))", earlier=earlier)
    assert shop.resume().value == "paid 2"


def test_a_variable_that_is_not_saved_does_no_harm_if_the_script_makes_its_own(shop):
    shop.pause("rows = (n for n in [2])\nrefund(next(rows))", earlier="rows = (n for n in [1])")
    assert shop.resume().value == "paid 2"


def test_so_does_a_scratch_file(shop):
    earlier = "open('n', 'w').write('1'); open('unused', 'w').close()"
    shop.pause(
        "with open('n', 'w') as f: f.write('2')\nrefund(int(open('n').read()))", earlier=earlier
    )
    assert shop.resume().value == "paid 2"


def test_a_scratch_file_that_is_missed_only_after_the_pause_stops_the_script(shop):
    code = "refund(1); look(os.path.exists(name))"
    shop.pause(code, earlier="import os; open(name := 'n', 'w').close()")
    assert "'n' is gone" in shop.resume().text and shop.log == [("refund", 1)]


def test_a_callers_mistake_leaves_the_run_paused(shop, session):
    shop.pause("look(1); refund(1)", run={"verify": lambda _: True})
    check = {"verify": lambda result: result.value != "paid 1"}
    with pytest.raises(sandcell.UsageError, match="needs the tool 'look'"):
        shop.resume(tools={"refund": shop.refund}, run=check)
    with pytest.raises(sandcell.UsageError, match="pass verify= again"):
        shop.resume()
    with shop.open() as paused:
        for answers, words in [
            ({"abc": True}, 'no question "abc"'),
            ({"abc": "no"}, "a dict such as"),
        ]:
            with pytest.raises(sandcell.UsageError, match=words):
                paused.resume(answers, **check)
    with pytest.raises(sandcell.UsageError, match="only a conversation"):
        session.resume()
    assert isinstance(shop.resume(run=check).error, sandcell.Rejected)


@pytest.mark.one_isolation
async def test_an_async_resume_that_is_cancelled_before_any_call_stays_paused(
    isolation, shop, switch
):
    async def later(_):
        return LATER

    policy = sandcell.Policy(rules=shop.rules, **switch.policy)
    options = {"conversation": "chat", "tools": shop.tools, "policy": policy}
    code = """
import time
n += 1
if is_late():
    print(end="held up", flush=True)
    time.sleep(30)
refund(n)
"""
    async with sandcell.AsyncPool(isolation=isolation, store=shop.store) as pool:
        async with pool.session(approver=later, **options) as session:
            await session.run(f"n = 0; {switch.script}")
            await session.run(code, raise_on_error=False)
        switch.flip()
        async with pool.session(**options) as session:
            answers = {session.questions[0].id: True}
            task = asyncio.create_task(session.resume(answers, on_output=lambda *_: task.cancel()))
            with pytest.raises(asyncio.CancelledError):
                await task
        assert (shop.store.runs()[0].verdict, shop.log) == ("paused", [])
        switch.flip()
        async with pool.session(**options) as session:
            assert (await session.resume()).value == "paid 1"
