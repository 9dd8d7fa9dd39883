"""The page in Chromium while runs go on, and its counts when there are many."""

import asyncio
import hashlib
import os
import platform
import re
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect

import sandcell

from .browsing import aside, button
from .served import Served


@pytest.fixture
def fresh(any_pool, tmp_path):
    """A page over an empty store, and a function that runs scripts in one session of it."""
    store = sandcell.Store(tmp_path / "runs.db")

    def run(*scripts, **options):
        with (
            sandcell.Pool(isolation=any_pool.isolation, store=tmp_path / "runs.db") as pool,
            pool.session(**options) as session,
        ):
            return [session.run(it, raise_on_error=False) for it in scripts]

    with Served(store._path) as ui:
        yield ui, run


def test_a_running_script_shows_its_code_output_calls_and_clock(fresh, page):
    (ui, run), turns = fresh, threading.Semaphore(0)
    tools = {"look_up": lambda n: n, "hold": lambda: turns.acquire(timeout=100)}
    code = "# Slow work\nlook_up(1)\nprint('one', flush=True)\nhold()\nprint('two')\nhold()\n42"
    page.goto(ui.address)
    with ThreadPoolExecutor(1) as thread:
        policy = sandcell.Policy(limits=sandcell.Limits(seconds=200))
        thread.submit(run, code, tools=tools, policy=policy)
        try:
            row = page.get_by_role("link", name="Slow work")
            expect(row).to_contain_text(re.compile("running.*look_up"))
            expect(row.locator(".took")).not_to_have_text(row.locator(".took").inner_text())
            row.click()
            expect(page.locator(".inspector")).to_contain_text(re.compile("look_up.*outputone"))
            expect(page.locator(".bar.call[title^='look_up, ok']")).to_have_count(1)
            expect(page.locator(".bar.call[title^='hold, running']")).to_have_count(1)
            clock = page.locator(".subject .ticking")
            expect(clock).not_to_have_text(clock.inner_text())
            turns.release()
            expect(page.locator(".live-output")).to_contain_text("two")
            expect(page.locator(".bar.call[title^='hold, ok']")).to_have_count(1)
        finally:
            turns.release(2)
    expect(page.locator(".inspector")).to_contain_text("Value42")
    expect(page.locator(".ticking")).to_have_count(0)


def test_a_calls_wait_for_its_turn_is_apart_from_its_work(fresh, page):
    async def work(n):
        await asyncio.sleep(0.05)

    ui, run = fresh
    code = "import asyncio\nawait asyncio.gather(*map(work, range(8)))"
    policy = sandcell.Policy(limits=sandcell.Limits(concurrency=2))
    (result,) = aside(run, code, tools=[work], policy=policy)
    calls = ui.get(f"timeline/run/{result.id}")["calls"]
    turn = calls[-1]["started"] + calls[-1]["queue_duration"]
    assert sum(it["started"] + it["duration"] <= turn + 1 for it in calls) >= 6
    page.goto(f"{ui.address}#/run/{result.id}?bar=call-{result.id}-7")
    expect(page.locator(".inspector")).to_contain_text("Waited its turn")
    worked = calls[-1]["duration"] - calls[-1]["queue_duration"]
    took = page.evaluate("async (it) => (await import('./format.js')).duration(it)", worked)
    expect(page.locator(".inspector")).to_contain_text(f"Took{took}")


def test_a_long_task_is_counted_and_hides_no_failure_or_match(fresh, page):
    ui, run = fresh

    def agent():
        run(*(f"'loose {n}'" for n in range(100)))
        with sandcell.Task("Long"):
            run(*("1 / 0" if n in (3, 280) else f"'step {n}'" for n in range(300)))

    aside(agent)
    page.goto(ui.address)
    expect(page.locator(".task .runs .row")).to_have_count(7)
    expect(page.locator(".earlier")).to_have_text("293 other runs")
    button(page, "Show older").dblclick()
    expect(page.locator(".history")).to_contain_text("'loose 0'")
    expect(page.locator(".history .row")).to_have_count(108)
    page.get_by_label("Search").fill("step 2")
    expect(page.locator(".task .runs")).to_contain_text("'step 2'")


def test_a_row_below_the_first_page_is_kept_up_to_date(fresh, page, tmp_path):
    ui, run = fresh
    options = {"tools": {"pay": lambda: None}, "policy": sandcell.Policy(rules={"pay": "stage"})}
    oldest, *_ = aside(run, "pay()", *map(str, range(70)), **options)
    page.goto(ui.address)
    button(page, "Show older").click()
    expect(page.locator(".history")).to_contain_text("1 to review")
    oldest.proposals[0].reject(by="ann")
    expect(page.locator(".history")).not_to_contain_text("to review")
    sandcell.Store(tmp_path / "runs.db").prune(keep=65)
    expect(page.locator(".history .row")).to_have_count(65)


def test_a_comparison_says_what_was_not_recorded_and_keeps_its_numbers_in_sight(fresh, page):
    ui, run = fresh

    def task(name, tokens):
        with sandcell.Task(name) as it:
            with it.model_call("m") as call:
                call.input_tokens = tokens
            run("1")
        return it.id

    counted, uncounted = aside(task, "A long name " * 16, 1200), aside(task, "W" * 200, None)
    page.goto(f"{ui.address}#/compare/task/{counted}/task/{uncounted}")
    expect(page.locator(".comparison tbody tr").nth(1)).to_contain_text("not recorded")
    column = page.locator(".comparison th").all_inner_texts().index("Tokens in")
    cells = page.locator(f".comparison td:nth-child({column + 1})")
    expect(cells).to_have_text(["1,200", "not recorded", ""])
    assert page.locator(".comparison .scroll").evaluate("it => it.scrollWidth <= it.clientWidth")


def test_a_run_with_more_calls_than_are_drawn_has_its_true_count(fresh, page, tmp_path):
    ui, run = fresh
    (result,) = aside(run, "ping()", tools={"ping": lambda: None})
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db, db:
        db.executemany(
            "INSERT INTO calls (run, position, tool, start, duration, outcome, arguments_size,"
            " result_size) VALUES (1, ?, 'ping', ?, 5, ?, 0, 0)",
            ((n, 10 * n, "error" if n == 24_000 else "ok") for n in range(1, 25_000)),
        )
    page.goto(f"{ui.address}#/run/{result.id}")
    expect(page.locator(".subject")).to_contain_text("Tool calls25,000")
    expect(page.locator(".subject")).to_contain_text("20,001 of its 25,000 calls are drawn")
    expect(button(page, "1 failed")).to_be_visible()


def test_a_server_that_hangs_is_not_shown_as_live(fresh, page):
    ui, _ = fresh
    page.goto(ui.address)
    expect(page.locator(".live.found")).to_be_visible()
    ui.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator(".live.lost")).to_be_visible()
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
    finally:
        ui.process.send_signal(signal.SIGCONT)
    expect(page.locator(".live.found")).to_be_visible()


def test_a_store_that_is_deleted_or_replaced_is_noticed(fresh, page, tmp_path):
    ui, run = fresh
    aside(run, "'old'")
    page.goto(ui.address)
    expect(page.locator(".history")).to_contain_text("'old'")
    for file in tmp_path.glob("runs.db*"):
        file.is_dir() or file.unlink()
    expect(page.get_by_role("alert")).to_contain_text("has been deleted")
    aside(run, "'new'")
    expect(page.locator(".history .row")).to_have_text([re.compile("'new'")])
    expect(page.locator(".live.found")).to_be_visible()

    # With the old log still beside it, the new file is not opened.
    (tmp_path / "other.db").touch()
    os.replace(tmp_path / "other.db", tmp_path / "runs.db")
    expect(page.get_by_role("alert")).to_contain_text("has been replaced")
    assert ui.post("decide", action="approve", ids=[]).status == 503


def test_a_run_shows_the_files_that_it_could_read(fresh, page, tmp_path):
    ui, run = fresh
    (tmp_path / "data").mkdir()
    (tmp_path / "data/<b>ledger.csv").write_bytes(b"1,2")
    (result,) = aside(run, "1", policy=sandcell.Policy(mounts={"data": tmp_path / "data"}))
    assert sandcell.Store(tmp_path / "runs.db").run(result.id).sources
    page.goto(f"{ui.address}#/run/{result.id}")
    page.get_by_text("Sources").click()
    expect(page.locator(".sources td")).to_have_text(
        ["data/<b>ledger.csv", "3 bytes", hashlib.sha256(b"1,2").hexdigest()[:16]]
    )
    expect(page.locator(".sources")).to_contain_text(f"Python{platform.python_version()}")
