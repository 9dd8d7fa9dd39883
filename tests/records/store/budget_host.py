"""A worker for the tests to race and kill: `budget_host.py ROLE STORE [SEED SECONDS]`."""

import os
import random
import signal
import sys
import threading

import sandcell
from sandcell import Policy, Rule

TOTAL, INVOICES = 3_000, 400
SCRIPT = """
import asyncio
await asyncio.gather(*(pay(it, 10 + it % 7) for it in invoices), return_exceptions=True)
"""


def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\n")


def pay(invoice: int, cents: int):
    say("paid", invoice, cents)


def policy(mode):
    return Policy(rules={"pay": Rule(mode, max_total={"cents": TOTAL}, unique=["invoice"])})


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def work(pool, budget, seed, seconds=None):
    """Tries every invoice, under each mode in turn, and decides whatever is staged. With
    `seconds`, it is killed after that long, wherever it has got to."""
    rng, store = random.Random(seed), pool.store
    invoices = rng.sample(range(INVOICES), INVOICES)
    options = {"tools": [pay], "budget": budget, "tool_style": "async"}
    sessions = [
        pool.session(policy=policy(it), approver=lambda _: rng.random() < 0.8, **options)
        for it in ("allow", "ask", "stage")
    ]
    say("ready")
    sys.stdin.readline()
    if seconds is not None:
        threading.Timer(float(seconds), die).start()
    for start in range(0, INVOICES, 5):
        rng.choice(sessions).run(SCRIPT, inputs={"invoices": invoices[start : start + 5]})
        for proposal in store.proposals(status="pending"):
            if rng.random() < 0.8:
                store.approve(proposal.id, by="finance", tools=[pay])
            else:
                store.reject(proposal.id, by="finance")


def die_while_asking(pool, budget):
    pool.session(tools=[pay], policy=policy("ask"), budget=budget, approver=die).run("pay(1, 70)")


def die_while_verifying(pool, budget):
    pool.session(tools=[pay], policy=policy("stage"), budget=budget).run("pay(1, 70)", verify=die)


def die_once_staged(pool, budget):
    pool.session(tools=[pay], policy=policy("stage"), budget=budget).run("pay(1, 70)")
    die()


def die_while_paying(pool, budget):
    tools = {"pay": lambda invoice, cents: die()}
    pool.session(tools=tools, policy=policy("allow"), budget=budget).run("pay(1, 70)")


if __name__ == "__main__":
    store = sandcell.Store(sys.argv[2])
    with sandcell.Pool(store=store) as pool:
        globals()[sys.argv[1]](pool, store.budget("pay"), *sys.argv[3:])
