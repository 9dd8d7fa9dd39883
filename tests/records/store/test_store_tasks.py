"""Tasks, model calls and milestones, as a store records them."""

import asyncio
import contextvars
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import numpy as np
import pytest

import sandcell
from sandcell import Policy, Store, Task, UsageError
from tests.support.hosts import eventually
from tests.support.stores import from_a_later_release, is_file, locked, query

POLICY = Policy(rules={"refund": "stage"})


def refund(cents: int):
    return cents


@pytest.fixture
def store(location):
    return Store(location)


@pytest.fixture
def recording(store):
    with sandcell.Pool(store=store) as pool, pool.session(tools=[refund], policy=POLICY) as session:
        yield session


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def test_a_task_holds_its_runs_model_calls_and_milestones(store, recording):
    recording.run("0")
    with Task("refund A-1") as task:
        with task.model_call("large") as call:
            time.sleep(0.01)
            call.input_tokens, call.output_tokens = 1200.0, np.int64(80)
        result = recording.run("refund(5)", reply="Done.")
        assert Task.current() is task
        task.milestone("sent")
    assert Task.current() is None

    (record,) = store.tasks()
    assert record == store.task(task.id[:6])
    assert (record.id, record.name, record.status) == (task.id, "refund A-1", "finished")
    (call,) = record.model_calls
    assert (call.model, call.input_tokens, call.output_tokens) == ("large", 1200, 80)
    assert record.duration > call.duration >= 0.01
    marks = [(it.name, it.run) for it in record.milestones]
    assert marks == [("staged", result.id), ("answered", result.id), ("sent", None)]
    assert [run.task for run in store.runs()] == [task.id, None]
    (run,) = store.runs(task=task.id[:6])
    assert record.started <= call.started < run.started < record.milestones[0].time


def test_a_rejected_run_marks_nothing(store, recording):
    with Task("t") as task:
        recording.run("refund(5)", reply="Done.", verify=lambda _: False, raise_on_error=False)
    assert store.task(task.id).milestones == ()


def test_the_innermost_task_has_the_run(store, recording):
    with Task("outer") as outer:
        with Task("inner") as inner:
            recording.run("1")
        recording.run("2")
    assert [run.task for run in store.runs()] == [outer.id, inner.id]


def test_a_task_is_recorded_once_in_each_store(store, recording, location, tmp_path):
    other = Store(tmp_path / "other.db")
    with Task("t", store=location) as task, sandcell.Pool(store=other) as pool:
        with task.model_call("m"):
            recording.run("1")
        with pool.session() as session:
            session.run("2")
    assert [len(it.task(task.id).model_calls) for it in (store, other)] == [1, 1]


@pytest.mark.parametrize(("payloads", "error"), [(True, "KeyError: 'Ada'"), (False, "KeyError")])
def test_a_failure_is_recorded_and_raised(location, payloads, error):
    store = Store(location, payloads=payloads)
    with pytest.raises(KeyError), Task("t", store=store) as task, task.model_call("m"):
        raise KeyError("Ada")
    record = store.task(task.id)
    assert (record.status, record.error_class) == ("failed", "KeyError")
    assert record.model_calls[0].error == error


@pytest.mark.parametrize("tokens", [-1, 2**70, "12", 1.5, object()])
def test_a_count_of_tokens_that_makes_no_sense_is_left_out(store, tokens, caplog):
    with Task("\ud800" + "é" * 500, store=store) as task, task.model_call("m") as call:
        call.input_tokens, call.output_tokens = tokens, 3
    (call,) = store.task(task.id).model_calls
    assert (call.input_tokens, call.output_tokens) == (None, 3)
    assert "not a count of tokens" in caplog.text


def test_wrong_use_is_named():
    with pytest.raises(UsageError, match="a task needs a name"):
        Task(None)
    task = Task("t")
    with pytest.raises(UsageError, match="with Task"):
        task.milestone("early")
    with task, pytest.raises(UsageError, match="only once"), task:
        pass


def test_model_calls_from_many_threads_are_each_recorded_once(store):
    def work():
        for _ in range(50):
            with Task.current().model_call("m"):
                pass

    with Task("t", store=store) as task:
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(work,)) for _ in range(8)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(store.task(task.id).model_calls) == 400


async def test_concurrent_tasks_keep_their_runs_apart(store):
    async def agent(pool, name):
        async with Task(name) as task, pool.session() as session:
            async with task.model_call(name):
                await asyncio.sleep(0)
            await session.run(repr(name))

    async with sandcell.AsyncPool(store=store) as pool:
        await asyncio.gather(*(agent(pool, name) for name in "abc"))
    found = {it.name: (it.status, store.runs(task=it.id)[0].code) for it in store.tasks()}
    assert found == {name: ("finished", repr(name)) for name in "abc"}


async def test_a_locked_store_does_not_hold_up_the_event_loop(store):
    # A write that waited on the loop would give up before the lock was released.
    with locked(store._path), Task("t", store=store) as task, task.model_call("m"):
        task.milestone("m")
    async with Task("later", store=store):
        pass
    record = store.task(task.id)
    assert (record.status, len(record.model_calls), len(record.milestones)) == ("finished", 1, 1)


def test_a_store_that_cannot_be_written_does_not_fail_the_agent(store, location, caplog):
    with ExitStack() as unwritable:
        unwritable.enter_context(from_a_later_release(location))
        with Task("t", store=store) as task:
            with task.model_call("m"):
                pass
            assert eventually(lambda: "was not recorded" in caplog.text)
            unwritable.close()
    assert len(store.task(task.id).model_calls) == 1


def test_a_task_whose_host_died_is_unknown(store):
    code = """
import os, sys, time, sandcell
store = sandcell.Store(sys.argv[1])
with sandcell.Task("t", store=store):
    while not store.tasks():
        time.sleep(0.01)
    print(store.tasks()[0].status, flush=True)
    os.kill(os.getpid(), 9)
"""
    done = python(code, store._path)
    assert (done.stdout, done.returncode) == ("running\n", -signal.SIGKILL)
    # PostgreSQL takes a moment to see that a client has gone.
    assert eventually(lambda: store.tasks()[0].status != "running")
    assert [(it.status, it.duration) for it in store.tasks()] == [("unknown", None)]


def test_a_task_that_ends_on_a_loop_is_written_before_the_process_exits(store):
    code = """
import asyncio, sys, sandcell
async def main():
    with sandcell.Task("t", store=sys.argv[1]) as task:
        task.milestone("answered")
asyncio.run(main())
"""
    assert python(code, store._path).stderr == ""
    assert [(it.status, len(it.milestones)) for it in store.tasks()] == [("finished", 1)]


def test_a_forked_child_writes_its_own_tasks_and_not_its_parents(store):
    code = """
import asyncio, multiprocessing, sys, sandcell
async def child():
    sandcell.Task.current().milestone("not the child's to write")
    with sandcell.Task("child", store=sys.argv[1]) as task:
        task.milestone("answered")
with sandcell.Task("parent", store=sys.argv[1]) as task:
    task.milestone("forked")
    process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(child()))
    process.start()
    process.join()
sys.exit(process.exitcode)
"""
    assert python(code, store._path).returncode == 0
    found = {it.name: (it.status, [mark.name for mark in it.milestones]) for it in store.tasks()}
    assert found == {"parent": ("finished", ["forked"]), "child": ("finished", ["answered"])}


def test_a_task_is_pruned_with_its_last_run(store, recording):
    def finished(name, *scripts):
        with Task(name, store=store) as task, task.model_call("m"):
            task.milestone("began")
            for script in scripts:
                recording.run(script, reply="Done.")

    finished("no runs")
    finished("awaits a person", "refund(5)")
    finished("old", "1")
    finished("half", "2", "3")
    assert store.prune(keep=1) == 2
    assert [it.name for it in store.tasks()] == ["half", "awaits a person"]

    store.reject(store.proposals()[0].id, by="finance")
    with Task("running") as task:
        recording.run("4")
        assert store.prune(before=datetime.now(UTC)) == 3
    assert [it.id for it in store.tasks()] == [task.id]
    assert query(store._path, "SELECT 1 FROM model_calls UNION ALL SELECT 1 FROM milestones") == []
    if is_file(store._path):
        assert os.listdir(f"{store._path}-locks") == ["set-up"]
