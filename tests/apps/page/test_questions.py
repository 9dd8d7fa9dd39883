"""A paused run's questions, and the run itself, in Chromium."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace
from uuid import uuid4

import pytest
from playwright.sync_api import expect

import sandcell

from .browsing import aside, button
from .served import Served

THREE_DAYS = 3 * 24 * 3600 * 10**6


@pytest.fixture(scope="module")
def desk(new_location, any_pool):
    """Its page has no tools."""
    path, paid = new_location(), []
    store = sandcell.Store(path)

    def pay(cents: int):
        paid.append(cents)

    def session(name):
        policy = sandcell.Policy(rules={"pay": "ask", "price": "allow"})
        tools = {"pay": pay, "price": lambda: 900}
        options = {"tools": tools, "policy": policy, "tool_style": "async"}
        return pool.session(conversation=name, approver=lambda _: sandcell.LATER, **options)

    def pause(code):
        with session(name := uuid4().hex) as it:
            return name, it.run(code, raise_on_error=False)

    def resume(name):
        with session(name) as it:
            return it.resume()

    with sandcell.Pool(isolation=any_pool.isolation, store=store) as pool, Served(path) as ui:
        yield SimpleNamespace(ui=ui, path=path, paid=paid, pause=pause, resume=resume, store=store)


def test_approving_a_question_needs_no_tools_and_runs_nothing_until_the_resume(desk, page):
    name, result = aside(desk.pause, "await pay(1)")
    (question,) = result.questions
    page.goto(f"{desk.ui.address}#/review/{question.id}")
    expect(page.locator(".queue [aria-current]")).to_contain_text("Asked by a script that paused")
    expect(page.locator(".decision")).to_contain_text(
        "Approving runs nothing until the application resumes the script, and cannot be withdrawn."
    )
    button(page, "Approve").click()
    expect(page.locator(".outcome")).to_contain_text("when the application resumes its script")
    expect(button(page, "Withdraw")).to_have_count(0)
    assert page.request.get(f"{desk.ui.address}api/pulse").json()["approved"] == 0
    assert 1 not in desk.paid
    aside(desk.resume, name)
    expect(page.locator(".outcome")).to_contain_text("Approved and applied.")
    assert desk.paid.count(1) == 1


def test_the_table_and_its_confirmation_say_what_approving_questions_does(desk, page):
    _, result = aside(desk.pause, "import asyncio\nawait asyncio.gather(pay(2), pay(3))")
    page.goto(f"{desk.ui.address}#/review/run/{result.id}")
    expect(page.get_by_text("Asked by a script that paused")).to_have_count(2)
    page.get_by_label("Select all pending calls to pay").check()
    button(page, "Approve 2").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("2 are questions. Approving one runs nothing until")
    expect(dialog).not_to_contain_text("runs once")
    button(page, "Yes, approve 2").click()
    expect(page.get_by_text("it runs when its script is resumed")).to_have_count(2)
    assert not {2, 3} & set(desk.paid)


def test_a_paused_run_is_found_by_its_verdict_and_shows_the_call_that_waits(desk, page):
    _, result = aside(desk.pause, "await pay(4)")
    page.goto(f"{desk.ui.address}#/")
    page.get_by_label("Outcome").select_option("paused")
    row = page.locator(f"a.row[href$='{result.id}']")
    expect(row.locator(".badge.wait").first).to_have_text("paused")
    row.click()
    expect(page.locator(".inspector")).to_contain_text("Paused")
    expect(page.locator(".inspector .failure")).to_have_count(0)
    page.locator(".bar.call").click()
    expect(page.locator(".inspector .badge.wait")).to_have_text("waiting")


@pytest.mark.sqlite
def test_the_days_that_a_resumed_run_waited_are_left_out_of_its_axis(desk, page):
    name, result = aside(desk.pause, "await pay(await price())\nawait price()")
    desk.store.approve(result.questions[0].id, by="finance")
    aside(desk.resume, name)
    # The record becomes that of a run which began three days earlier, and waited all that time.
    with closing(sqlite3.connect(desk.path)) as database, database:
        ours = "run = (SELECT seq FROM runs WHERE id = :id)"
        for change in (
            "runs SET started = started - :by, duration = duration + :by WHERE id = :id",
            "proposals SET staged = staged - :by WHERE run = :id",
            "calls SET duration = duration + :by, approval_duration = approval_duration + :by"
            f" WHERE position = 1 AND {ours}",
            f"calls SET start = start + :by WHERE position = 2 AND {ours}",
        ):
            database.execute(f"UPDATE {change}", {"id": result.id, "by": THREE_DAYS})

    page.goto(f"{desk.ui.address}#/run/{result.id}")
    expect(page.locator(".flag")).to_contain_text(["paused, not drawn · 3 days 0 h"])
    expect(page.locator(".subject .facts")).to_contain_text("Of that, paused3 days 0 h")
    assert all(
        it.endswith(("0", "s")) for it in page.locator(".ruler .tick").all_inner_texts() if it
    )
    page.locator(f"#call-{result.id}-2").click()
    expect(page.locator(".inspector")).to_contain_text("+3 days 0 h")
