"""One store, pool, server and browser for the tests that need none of their own."""

import runpy
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

import sandcell
from tests.support.machine import unavailable

from .browsing import watched_page
from .served import Served

TOOLS = """
import pathlib, sys, threading, time

LEDGER = pathlib.Path(__file__).with_name("ledger.txt")

def refund(order: str, cents: int, note: str = ""):
    if order == "raises":
        raise ValueError("the bank said no")
    if order == "exits":
        sys.exit(3)
    with LEDGER.open("a") as ledger:
        print(order, file=ledger)
    if order == "slow":
        time.sleep(60)
    # It hangs until the test makes a file of its name.
    for _ in range(6000 * order.startswith("hangs")):
        if LEDGER.with_name(order).exists():
            break
        time.sleep(0.02)
    return {"refunded": cents, "thread": threading.current_thread().name}
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory, new_location, any_pool):
    folder = tmp_path_factory.mktemp("ui")
    tools, path, ledger = folder / "tools.py", new_location(), folder / "ledger.txt"
    tools.write_text(TOOLS)
    ledger.touch()
    refund, store = runpy.run_path(tools)["refund"], sandcell.Store(path)
    rules = {"refund": sandcell.Rule("stage", max={"cents": 5000})}

    def run(code, tools=(), policy=None, inputs=None, **options):
        policy = policy or sandcell.Policy(rules=rules)
        with pool.session(tools=[refund, *tools], policy=policy, **options) as session:
            return session.run(code, inputs=inputs, raise_on_error=False)

    def resume(**options):
        with pool.session(tools=[refund], **options) as session:
            return session.resume()

    def stage(order, note=""):
        return (
            run("refund(order, 100, note)", inputs={"order": order, "note": note}).proposals[0].id
        )

    def write(files):
        code = "for name, content in files.items(): open('out/' + name, 'wb').write(content)"
        return run(code, inputs={"files": files}).id

    with (
        sandcell.Pool(isolation=any_pool.isolation, store=store) as pool,
        Served(path, "--tools", tools, "--by", "finance") as ui,
    ):
        yield SimpleNamespace(
            ui=ui,
            path=path,
            tools=tools,
            store=store,
            run=run,
            resume=resume,
            stage=stage,
            write=write,
            release=lambda order: (folder / order).touch(),
            refunds=lambda order: ledger.read_text().splitlines().count(order),
            status=lambda id: store._proposal(id).status,
        )


# Playwright keeps an event loop running on this thread, so it must end before other tests start.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        unavailable("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page
