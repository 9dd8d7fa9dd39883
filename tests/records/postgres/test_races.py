"""Replicas that race while some of them are killed, and the server crashes under them all."""

import contextlib
import signal
import subprocess
import sys
from collections import Counter

import pytest

from tests.records.store import budget_host, store_host
from tests.records.store.killed_workers import check_record
from tests.support.hosts import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def start(url):
    with contextlib.ExitStack() as stack:

        def start(module, *arguments):
            # On a busy machine, a recovery may take longer than a replica waits by default.
            command = [sys.executable, module.__file__, "work", f"{url}&connect_timeout=120"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            child = stack.enter_context(
                subprocess.Popen([*command, *arguments], text=True, **pipes)
            )
            stack.callback(child.kill)
            return child

        yield start


def crash(cluster):
    cluster.stop("immediate")
    cluster.start()


def test_no_ceiling_is_passed_and_no_call_is_repeated(cluster, store, start):
    victim, *survivors = workers = [start(budget_host, str(seed)) for seed in range(3)]
    assert [it.stdout.readline() for it in workers] == ["ready\n"] * 3
    for worker in workers:
        worker.stdin.close()
    said = []
    for mishap in (lambda: crash(cluster), victim.kill, lambda: crash(cluster)):
        said += [survivors[0].stdout.readline() for _ in range(5)]
        mishap()
    said += [line for it in workers for line in it.stdout]
    assert [it.wait() for it in workers] == [-signal.SIGKILL, 0, 0]

    paid = [tuple(map(int, line.split()[1:])) for line in said if line]
    assert max(Counter(invoice for invoice, _ in paid).values()) == 1
    spent = store.budget("pay").spent("pay", "cents")
    assert budget_host.TOTAL * 0.8 < sum(cents for _, cents in paid) <= spent <= budget_host.TOTAL


def test_every_call_that_ran_and_all_that_was_acknowledged_is_recorded(cluster, store, start):
    workers, said = [start(store_host) for _ in range(2)], []
    for _ in range(2):
        said += [it.stdout.readline() for it in workers for _ in range(10)]
        crash(cluster)
    crashed = len(store.runs(limit=None))
    assert eventually(lambda: len(store.runs(limit=None)) > crashed + 4)
    for worker in workers:
        assert worker.poll() is None
        worker.kill()
        said += worker.stdout.readlines()

    check_record(store, said)
