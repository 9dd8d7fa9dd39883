"""`sandcell review` with several proposals."""

import json
import os
import pty
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

import sandcell

TOOLS = """
import sys

def pay(order: str, cents: int):
    if order == "exits":
        sys.exit(3)
    if order == "raises":
        raise ValueError("the bank said no")
    with open(__file__ + ".log", "a") as log:
        print(order, file=log)
"""


@pytest.fixture
def staged(any_pool, tmp_path):
    (tools := tmp_path / "tools.py").write_text(TOOLS)
    (log := tmp_path / "tools.py.log").touch()
    store = sandcell.Store(tmp_path / "runs.db")
    policy = sandcell.Policy(rules={"pay": sandcell.Rule("stage", max={"cents": 5000})})
    with (
        sandcell.Pool(isolation=any_pool.isolation, store=store) as pool,
        pool.session(tools=[runpy.run_path(str(tools))["pay"]], policy=policy) as session,
    ):
        run = session.run("for it in ['a', 'raises', 'exits', 'b']: pay(it, 4500)")
        session.run("pay('other', 1)")
    command = [sys.executable, "-m", "sandcell", "review", "--store", store._path, "--tools", tools]

    def review(*words):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run([*command, *words], timeout=120, **options)

    return SimpleNamespace(
        run=run.id,
        ids=[it.id for it in run.proposals],
        command=command,
        review=review,
        paid=lambda: log.read_text().split(),
        statuses=lambda: [it.status for it in store.proposals()],
    )


def test_a_run_is_listed_and_approved_and_no_failure_stops_the_rest(staged):
    listed = staged.review("--run", staged.run[:8]).stdout.splitlines()
    assert listed[0].split() == ["ID", "TOOL", "STATUS", "order", "cents"]
    assert listed[5:] == ["", "4 proposals to pay: cents 18,000 in all"]

    done = staged.review("approve", "--run", staged.run)
    assert done.returncode == 1 and "cents 18,000 in all" in done.stderr
    assert [it.split()[0] for it in done.stdout.splitlines()] == staged.ids
    assert "failed: ValueError: the bank said no" in done.stdout
    assert staged.statuses() == ["applied", "failed", "unknown", "applied", "pending"]
    assert "has no proposal that waits" in staged.review("approve", "--run", staged.run).stderr
    assert staged.paid() == ["a", "b"]

    settled = staged.review("resolve", staged.ids[2], "failed", "--reason", "not sent")
    assert (settled.returncode, settled.stdout) == (0, f"{staged.ids[2]} failed: not sent\n")


def test_several_ids_are_decided_once_each_or_not_at_all(staged):
    first, second, third, last = staged.ids
    for wrong in [(first, "nothing"), (), (first, "--run", staged.run)]:
        assert staged.review("approve", *wrong).returncode == 2
    assert set(staged.statuses()) == {"pending"}
    done = staged.review("approve", first, last, first[:8], "--json")
    assert (done.returncode, [it["id"] for it in json.loads(done.stdout)]) == (0, [first, last])
    assert staged.review("reject", second, third, "--reason", "no").returncode == 0
    assert staged.statuses() == ["applied", "rejected", "rejected", "applied", "pending"]
    assert staged.paid() == ["a", "b"]


@pytest.mark.parametrize(("answer", "paid"), [(b"\n", []), (b"y\n", ["a", "b"])])
def test_a_person_at_a_terminal_is_told_the_total_and_asked(staged, answer, paid):
    keyboard, terminal = pty.openpty()
    command = [*staged.command, "approve", staged.ids[0], staged.ids[3]]
    with subprocess.Popen(command, stdin=terminal, stderr=subprocess.PIPE) as process:
        said = b""
        while not said.endswith(b"[y/N] ") and (more := process.stderr.read1()):
            said += more
        os.write(keyboard, answer)
        process.communicate(timeout=120)
    os.close(keyboard), os.close(terminal)
    assert b"2 proposals to pay: cents 9,000 in all\nApprove them all?" in said
    assert staged.paid() == paid
