"""A conversation from one turn to the next."""

import asyncio
import gc
import os
import threading
from pathlib import Path

import pytest

import sandcell
from sandcell import Limits, Policy, Rule
from tests.support.hosts import eventually, is_living, naming
from tests.support.servers import serving

from .support import IS_SAME_CELL, MARK_CELL, query, saved_runs, stored_bytes, turn

NOISE = "import random; noise = random.Random(1).randbytes(3_000_000)"


def test_turns_go_on_from_each_other_whichever_worker_takes_them(worker, store):
    first, second = worker(), worker()
    with first.session(conversation="chat") as session:
        session.add_file("a.txt", b"upload")
        session.run("seen = []; open('out/log', 'w').close()")
    step = (
        "seen.append(len(seen)); open('out/log', 'a').write('x'); "
        "seen, open('out/log').read(), open('uploads/a.txt').read()"
    )
    for count, pool in enumerate([second, first, first, second, first], 1):
        assert turn(pool, step).value == ([*range(count)], "x" * count, "upload")
    assert turn(first, "'seen' in globals()", name="Chat").value is False
    # In PostgreSQL, a lock may be released in the background.
    assert eventually(lambda: not any(it.is_open for it in store.conversations()))
    other, chat = store.conversations()
    assert (chat.name, chat.runs, other.name) == ("chat", 6, "Chat")
    assert len(store.runs(session=chat.session)) == 6


def test_the_next_turn_finds_its_cell_warm_unless_its_terms_have_changed(worker, tmp_path):
    pool = worker()
    (tmp_path / "secret").write_text("secret")
    policy = Policy(mounts={"secret": tmp_path / "secret"})
    turn(pool, f"x = 1; {MARK_CELL}", policy=policy)
    assert turn(pool, IS_SAME_CELL, policy=policy).text == "Value:\nTrue"
    result = turn(pool, f"import os; x, {IS_SAME_CELL}, os.path.exists('secret')")
    assert result.value == (1, False, False) and "`mark`" in result.text


async def test_async_turns_find_their_cell_warm_and_never_share_it(isolation, store):
    async def take(pool, code):
        async with pool.session(conversation="chat", rollback="crash") as session:
            return (await session.run(code)).value

    async with sandcell.AsyncPool(isolation=isolation, store=store) as pool:
        await take(pool, f"import asyncio; n = 0; {MARK_CELL}")
        step = f"old = n; await asyncio.sleep(0.01); n = old + 1; n, {IS_SAME_CELL}"
        values = await asyncio.gather(*(take(pool, step) for _ in range(5)))
    assert sorted(values) == [(n, True) for n in range(1, 6)]


def test_a_run_is_saved_while_the_session_stays_open(worker, store):
    with worker().session(conversation="chat") as session:
        for count in (1, 2):
            session.run(f"x = {count}")
            assert eventually(lambda count=count: saved_runs(store) == count)
        assert store.conversations()[0].is_open
        assert session.run("x").value == 2


@pytest.mark.one_isolation
def test_a_save_gives_way_to_the_next_run(worker, store):
    # Saving these takes ten seconds, unless the script has set `hurry`.
    slow = """
import time
hurry = False
class Slow:
    def __reduce__(self):
        saving.append(1)
        time.sleep(0 if hurry else 0.02)
        return int, ()
saving = []
globals().update({f'slow{n}': Slow() for n in range(500)})
"""
    with worker().session(conversation="chat") as session:
        session.run(slow)

        def a_save_had_begun():
            threading.Event().wait(0.2)
            return session.run("hurry = bool(saving); len(saving)").value

        assert 0 < eventually(a_save_had_begun) < 500
    assert turn(worker(), "slow499").value == 0


@pytest.mark.one_mode
@pytest.mark.slow
@pytest.mark.sqlite
def test_a_second_opener_waits_and_is_then_told_who_has_it(worker):
    first, second = worker(), worker()
    with first.session(conversation="chat") as session:
        session.run("x = 1")
        with pytest.raises(sandcell.ConversationBusy, match='"chat" is open in another session'):
            second.session(conversation="chat")
        results = []
        waiting = threading.Thread(target=lambda: results.append(turn(second, "x").value))
        waiting.start()
        session.run("x = 2")
    waiting.join()
    assert results == [2]


@pytest.mark.one_mode
@pytest.mark.parametrize("ending", ["pool", "collected"])
def test_a_session_that_is_never_closed_is_saved_all_the_same(worker, ending):
    pool = worker()
    session = pool.session(conversation="chat")
    session.run("x = 1")
    if ending == "pool":
        pool.close()
    else:
        del session
        gc.collect()
    assert turn(worker(), "x").value == 1


@pytest.mark.one_isolation
def test_unchanged_data_is_not_stored_twice(worker, store):
    turn(worker(), f"{NOISE}; open('out/a', 'wb').write(noise[::-1])")
    first = stored_bytes(store)
    assert first > 6_000_000
    other = worker()
    turn(other, "earlier = {'a': [1, 2]}")
    turn(other, "earlier['b'] = 3")
    store.branch("chat", "branch")
    turn(other, "len(noise)", name="branch")
    assert stored_bytes(store) - first < first / 100


@pytest.mark.one_mode
def test_only_the_last_fifty_saves_are_kept(worker, store):
    pool = worker()
    oldest = turn(pool, NOISE)
    kept = turn(pool, "del noise; n = 0")
    for _ in range(49):
        turn(pool, "n += 1")
    assert query(store, "SELECT count(*) FROM saves") == [(50,)]
    assert stored_bytes(store) < 1_000_000
    store.branch("chat", "kept", run=kept.id)
    assert turn(pool, "n", name="kept").value == 0
    with pytest.raises(sandcell.UsageError, match="only its last 50 saves are kept"):
        store.branch("chat", "gone", run=oldest.id)


@pytest.mark.one_mode
def test_a_branch_goes_its_own_way_from_any_turn(worker, store):
    pool = worker()
    first = turn(pool, "x = [1]; open('out/a', 'w').write('1')")
    with pool.session(conversation="chat") as session:
        second = session.run("x.append(2); open('out/a', 'w').write('2')")
        store.branch("chat", "while open", run=second.id[:8])
    store.branch("chat", "early", run=first.id)
    store.branch("chat", "late")
    store.forget("chat")
    look = "x.append(0); x, open('out/a').read()"
    assert turn(pool, look, name="early").value == ([1, 0], "1")
    assert turn(pool, look, name="late").value == ([1, 2, 0], "2")
    assert turn(pool, look, name="while open").value == ([1, 2, 0], "2")
    for arguments, run, words in [
        (("chat", "new"), None, 'has no conversation "chat"'),
        (("early", "late"), None, 'there is a conversation "late" already'),
        (("early", "new"), turn(pool, "1", name="late").id, "is not one of the conversation"),
    ]:
        with pytest.raises(sandcell.UsageError, match=words):
            store.branch(*arguments, run=run)


@pytest.mark.local
@pytest.mark.sqlite
def test_forgetting_leaves_none_of_the_data(worker, store):
    pool, (name, give_name) = worker(), naming()
    turn(pool, "kept = 'another conversation'", name="other")
    with pool.session(conversation="chat") as session:
        session.add_file("a", b"SECRET upload")
        session.run(f"{give_name}; x = 'SECRET variable'; open('out/a', 'w').write(x); print(x); x")
    store.forget("chat")
    files = [it for it in Path(store._path).parent.glob("runs.db*") if it.is_file()]
    assert not any(b"SECRET" in read_apart(it) for it in files)
    assert eventually(lambda: not is_living(name))
    assert [it.name for it in store.conversations()] == ["other"]
    assert turn(pool, "'x' in globals()").value is False
    assert turn(worker(), "kept", name="other").value == "another conversation"


def read_apart(path):
    """Closing a store's file here would drop this process's locks on it."""
    with os.popen(f"cat '{path}'") as pipe:
        return pipe.buffer.read()


@pytest.mark.one_mode
@pytest.mark.parametrize("given", [lambda: None, sandcell.Budget])
def test_what_was_spent_stays_spent_in_later_turns_and_in_branches(worker, store, given):
    def refund(amount, name="chat"):
        policy = Policy(rules={"refund": Rule("allow", max_total={"amount": 100})})
        options = {"tools": {"refund": lambda amount: None}, "policy": policy, "budget": given()}
        return turn(worker(), f"refund({amount})", name, **options).calls[0].outcome

    assert [refund(70), refund(31)] == ["ok", "refused"]
    store.branch("chat", "branch")
    assert [refund(31, "branch"), refund(30, "branch"), refund(30)] == ["refused", "ok", "ok"]
    store.forget("chat")
    assert refund(100) == "ok"


@pytest.mark.one_mode
def test_a_budget_in_memory_still_bounds_the_conversations_that_share_it(worker):
    pool, policy = worker(), Policy(rules={"refund": Rule("allow", max_total={"amount": 100})})
    options = {"tools": {"refund": lambda amount: None}, "policy": policy}
    shared = {**options, "budget": sandcell.Budget()}
    assert turn(pool, "refund(70)", "a", **shared).calls[0].outcome == "ok"
    assert turn(pool, "refund(70)", "b", **shared).calls[0].outcome == "refused"
    assert turn(pool, "refund(100)", "b", **options).calls[0].outcome == "ok"


@pytest.mark.local
def test_idle_conversations_give_way_when_the_pool_is_near_its_bound(worker, store):
    pool, fill = worker(memory="200 MiB"), "data = bytearray(b'x') * (45 << 20)"
    with pool.session(conversation="open") as session:
        session.run(f"{fill}; {MARK_CELL}")
        assert eventually(lambda: saved_runs(store, "open"))
        for number in range(5):
            assert turn(pool, f"{fill}; {MARK_CELL}", name=f"{number}").error is None
        assert session.run(f"len(data) >> 20, {IS_SAME_CELL}").value == (45, False)
    assert turn(pool, f"len(data) >> 20, {IS_SAME_CELL}", name="0").value == (45, False)


def test_warm_cells_give_way_on_a_server_that_is_full(store):
    with serving("--max-sessions=2") as server, server.pool(store=store) as pool:
        for number in range(4):
            turn(pool, f"x = {number}; {MARK_CELL}", name=f"{number}")
        assert turn(pool, f"x, {IS_SAME_CELL}", name="3").value == (3, True)
        assert turn(pool, f"x, {IS_SAME_CELL}", name="0").value == (0, False)


@pytest.mark.one_mode
def test_mistakes_name_their_cause(pool, worker, session, tmp_path):
    private = sandcell.Store(tmp_path / "private.db", payloads=False)
    with sandcell.Pool(store=private) as without_payloads:
        for opener, options, words in [
            (pool, {}, 'the conversation "chat" needs a store'),
            (without_payloads, {}, 'the conversation "chat" would .* payloads=False'),
            (stored := worker(), {"restore": session.snapshot()}, "leave out restore= or"),
            (stored, {"conversation": ""}, "1 to 500 bytes"),
            (stored, {"conversation": "a\nb"}, "on one line"),
            (stored, {"conversation": 42}, "conversation must be a name, not 42"),
        ]:
            with pytest.raises(sandcell.UsageError, match=words):
                opener.session(**{"conversation": "chat"} | options)
    with pytest.raises(sandcell.UsageError, match="cannot share a conversation"):
        stored.map("1", [{}], conversation="chat")


@pytest.mark.one_mode
def test_a_save_that_cannot_be_restored_is_left_as_it_is(worker, store):
    early = turn(worker(), "x = 1")
    turn(worker(), "data = bytes(70 << 20)")
    pool, small = worker(), Policy(limits=Limits(memory="64 MiB"))
    with pytest.raises(sandcell.StoreError, match=r"too large for Limits.memory.*left as it is"):
        pool.session(conversation="chat", policy=small)
    assert turn(pool, "len(data) >> 20").value == 70

    query(store, "UPDATE chunks SET content = hash WHERE length(content) = 256 * 1024")
    saves = query(store, "SELECT * FROM saves")
    with pytest.raises(sandcell.StoreError, match=r'"chat" cannot be restored: .* damaged'):
        worker().session(conversation="chat")
    assert query(store, "SELECT * FROM saves") == saves
    store.branch("chat", "rescued", run=early.id)
    assert turn(pool, "x", name="rescued").value == 1
