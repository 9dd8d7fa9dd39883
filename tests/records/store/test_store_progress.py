"""What the store has of a run that has not ended."""

import subprocess
import sys
import time

import pytest

import sandcell
from tests.support.hosts import eventually

PATIENT = sandcell.Limits(seconds=120)


def seen(store, is_ready):
    for _ in range(3000):
        runs = store.runs(verdict="running")
        if runs and is_ready(run := store.run(runs[0].id)):
            return run
        time.sleep(0.02)
    raise AssertionError("the store never had it")


@pytest.mark.parametrize("payloads", [True, False])
def test_a_long_run_is_recorded_as_it_goes(any_pool, location, payloads):
    store, found = sandcell.Store(location, payloads=payloads), []
    tools = {
        "look_up": lambda n: 1 // n,
        "hold": lambda: found.append(seen(store, lambda run: len(run.calls) == 3)),
    }
    code = """print('so far', 'x' * 200_000, 'the latest', flush=True)
look_up(1)
try: look_up(0)
except Exception: hold()"""
    with (
        sandcell.Pool(isolation=any_pool.isolation, store=store) as pool,
        pool.session(tools=tools, policy=sandcell.Policy(limits=PATIENT)) as session,
    ):
        results = [session.run(code), session.run(code)]
    for run, result in zip(found, results, strict=True):
        assert (run.id, run.code, run.duration) == (result.id, code, None)
        assert run.calls[2].outcome == "unknown"
        if payloads:
            assert run.stdout.startswith("so far") and len(run.stdout) <= 64 << 10
            assert run.calls[0].args == (1,)
        else:
            assert run.stdout is None and type(run.calls[0].args) is sandcell.Opaque
        ended = store.run(result.id)
        assert ended.verdict == "accepted"
        assert [it.outcome for it in ended.calls] == ["ok", "error", "ok"]


def test_a_call_that_waits_for_a_person_is_not_recorded_as_having_run(any_pool, location):
    store, outcomes = sandcell.Store(location), []

    def look(_=None):
        outcomes.append(seen(store, lambda run: run.calls).calls[0].outcome)
        return True

    policy = sandcell.Policy(rules={"pay": "ask"}, limits=PATIENT)
    with (
        sandcell.Pool(isolation=any_pool.isolation, store=store) as pool,
        pool.session(tools={"pay": lambda: look()}, policy=policy, approver=look) as session,
    ):
        session.run("pay()")
    assert outcomes == ["skipped", "unknown"]


def test_the_calls_that_had_ended_read_so_after_their_host_dies(any_pool, location):
    program = """
import os, sys, sandcell
def pay(n: int):
    return os._exit(0) if n == 3 else 10 // (n - 2)
policy = sandcell.Policy(rules={"pay": sandcell.Rule("allow", max_calls=9)})
pool = sandcell.Pool(isolation=sys.argv[2], store=sys.argv[1])
pool.session(tools=[pay], policy=policy).run("pay(1)\\ntry: pay(2)\\nexcept Exception: pay(3)")
"""
    command = [sys.executable, "-c", program, location, any_pool.isolation]
    subprocess.run(command, check=True, timeout=120)
    store = sandcell.Store(location)
    assert eventually(lambda: not store.runs(verdict="running"))
    run = store.run(store.runs()[0].id)
    assert run.verdict == "unknown"
    assert [it.outcome for it in run.calls] == ["ok", "error", "unknown"]
    assert run.calls[0].result == -10 and run.calls[0].duration > 0
