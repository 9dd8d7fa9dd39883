"""Deciding proposals in Chromium, one by one and together."""

import csv
import io
import random
import re
from decimal import Decimal

import docx
import pytest
from playwright.sync_api import expect

import sandcell
from sandcell.documents import Document

from .browsing import aside, button, watched_page
from .served import Served

pytestmark = pytest.mark.sqlite


def open_proposal(shop, page, id):
    page.goto(f"{shop.ui.address}#/review/{id}")
    expect(button(page, "Approve")).to_be_enabled()


@pytest.mark.parametrize(
    "typed", ["not a duplicate\n", "a \n\n", "bad data\n \n", "refund was sent\n\n", "r x\n "]
)
def test_nothing_typed_outside_the_reason_box_decides(shop, page, typed):
    id = aside(shop.stage, "typed")
    open_proposal(shop, page, id)
    posted = []
    page.on("request", lambda it: it.method == "POST" and posted.append(it.url))
    for key in typed:
        page.keyboard.type(key)
        if page.locator("dialog.confirm").count():
            expect(page.get_by_role("button", name="Yes,")).to_be_enabled()
    button(page, "Cancel").click()
    assert (posted, shop.status(id)) == ([], "pending")


def test_the_focused_button_asks_and_a_double_click_does_not_answer(shop, page):
    id = aside(shop.stage, "focused")
    open_proposal(shop, page, id)
    button(page, "Approve").press("Space")
    expect(button(page, "Yes, approve")).to_be_enabled()
    button(page, "Yes, approve").dispatch_event("click", {"detail": 2})
    button(page, "Cancel").click()
    button(page, "Approve").dispatch_event("click", {"detail": 2})
    page.get_by_label("Reason for rejecting").fill("no")
    button(page, "Reject").click()
    expect(page.get_by_text("Rejected. no")).to_be_visible()
    assert shop.refunds("focused") == 0


def test_approving_with_a_reason_typed_asks_and_keeps_the_text(shop, page):
    id = aside(shop.stage, "with reason")
    open_proposal(shop, page, id)
    page.get_by_label("Reason for rejecting").fill("paid in May")
    button(page, "Approve").click()
    expect(page.get_by_role("dialog")).to_contain_text("paid in May")
    button(page, "Cancel").click()
    expect(page.get_by_label("Reason for rejecting")).to_have_value("paid in May")
    assert shop.status(id) == "pending"
    button(page, "Approve").click()
    button(page, "Yes, approve").click()
    expect(page.get_by_text("Approved and applied.")).to_be_visible()
    expect(page.locator(".trail")).to_contain_text("paid in May")


def test_an_approval_behind_a_hanging_tool_is_shown_as_waiting(shop, page):
    first, second = (aside(shop.stage, it) for it in ("hangs on screen", "waits on screen"))
    open_proposal(shop, page, first)
    button(page, "Approve").click()
    expect(page.get_by_text("The tool is running.")).to_be_visible()
    page.get_by_role("link", name="Next proposal").click()
    expect(page.locator(".case")).to_contain_text(second)
    button(page, "Approve").click()
    expect(page.get_by_text("waiting its turn")).to_be_visible()
    expect(page.locator(".top")).to_contain_text("2 being applied")
    shop.release("hangs on screen")
    expect(page.get_by_text("Approved and applied.")).to_be_visible()


def test_after_the_tenth_comes_the_eleventh(shop, page):
    ids = [it.id for it in aside(shop.run, "for n in range(12): refund(f'n{n}', 1)").proposals]
    open_proposal(shop, page, ids[9])
    button(page, "Approve").click()
    expect(page.get_by_role("link", name="Next proposal")).to_have_attribute(
        "href", re.compile(ids[10])
    )
    open_proposal(shop, page, ids[4])
    page.get_by_label("Reason for rejecting").fill("no")
    button(page, "Reject").click()
    expect(page.get_by_text("Rejected. no")).to_be_visible()
    # The shop's queue may be longer than one page.
    while not page.locator(f".queue a[href$='{ids[5]}']").count():
        page.locator("aside .more").click()
    page.keyboard.press("j")
    expect(page.locator(".case")).to_contain_text(ids[5])


def test_an_unknown_outcome_is_settled(shop, page):
    id = aside(shop.stage, "exits")
    open_proposal(shop, page, id)
    button(page, "Approve").click()
    page.get_by_label("What you checked").fill("not on the statement")
    button(page, "It did not").click()
    button(page, "Yes, record it").click()
    expect(page.locator(".outcome")).to_contain_text("did not take effect: not on the statement")
    last = shop.store.audit()[-1]
    assert (last.proposal, last.by, last.action) == (id, "finance", "failed")


def test_a_changed_document_says_so_until_it_is_put_back(shop, page, tmp_path):
    made = docx.Document()
    made.add_paragraph("Pay in ten days.")
    made.save(path := tmp_path / "terms.docx")
    original, documents = path.read_bytes(), {"terms": Document(path)}
    (proposal,) = aside(shop.run, "terms.replace('ten', 'six')", documents=documents).proposals
    open_proposal(shop, page, proposal.id)
    path.write_bytes(original + b" ")
    expect(page.locator(".decision")).to_contain_text("has changed since the edits were staged")
    expect(button(page, "Approve")).to_be_disabled()
    assert shop.ui.post(f"approve/{proposal.id}").status == 409
    path.write_bytes(original)
    button(page, "Approve").click()
    expect(page.get_by_text("Approved and applied.")).to_be_visible()


def test_a_runs_proposals_are_sorted_summed_and_decided_together(shop, page):
    orders = [f"B-{n}" for n in range(23)]
    orders[5] = "raises"
    code = "for n, order in enumerate(orders): refund(order, 200 * n + 1)"
    run = aside(shop.run, code, inputs={"orders": orders})
    open_proposal(shop, page, run.proposals[0].id)
    page.get_by_role("link", name="See all 23").click()
    expect(page.locator("tfoot")).to_contain_text("50,623")
    for _ in range(2):
        page.get_by_role("button", name="cents").click()
    expect(page.locator("tbody .numeric").nth(1)).to_have_text("4201")

    page.get_by_label("Select all").check()
    boxes = page.locator("tbody input")
    boxes.nth(0).click()
    boxes.nth(2).click(modifiers=["Shift"])
    button(page, "Approve 20").click()
    expect(page.get_by_role("dialog")).to_contain_text("Approve 20 proposals?")
    expect(page.get_by_role("dialog")).to_contain_text("cents 38,020 in all")
    # Someone else is quicker with one of them.
    shop.store.reject(run.proposals[0].id, by="legal", reason="disputed")
    button(page, "Yes, approve 20").click()
    expect(page.get_by_role("status")).to_contain_text("Approved 19 proposals. 1 was already")
    expect(page.locator(".statuses button")).to_have_text(
        ["18 applied", "1 failed", "3 pending", "1 rejected"]
    )
    expect(page.locator("tr", has_text="raises")).to_contain_text("the bank said no")
    expect(page.locator("tr", has_text="raises")).to_contain_text("approved by finance")

    page.get_by_label("Select all").check()
    page.get_by_label("Reason for rejecting").fill("too large")
    button(page, "Reject 3").click()
    expect(page.get_by_role("dialog")).to_contain_text("cents 12,603 in all")
    button(page, "Yes, reject 3").click()
    expect(page.get_by_role("status")).to_contain_text("Rejected 3 proposals.")
    button(page, "1 failed").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    assert list(map(shop.refunds, orders)) == [0, 1, 1, 1, 1, 0, *[1] * 14, 0, 0, 0]
    decisions = [it for it in shop.store.audit() if it.run == run.id and it.by == "finance"]
    assert len({it.proposal for it in decisions}) == len(decisions) == 22


def test_selecting_all_counts_the_rows_that_are_not_drawn_and_no_later_ones(shop, page):
    def stage(task, count):
        with task.activate():
            return shop.run(f"for n in range({count}): refund('<b id=made>', 2)").proposals

    with sandcell.Task("Many", store=shop.store) as task:
        aside(stage, task, 450)
        page.goto(f"{shop.ui.address}#/review/task/{task.id}")
        page.get_by_label("Select all").check()
        (later,) = aside(stage, task, 1)
    expect(page.locator("tfoot")).to_contain_text("902Total of all 451")
    expect(page.locator("tbody tr")).to_have_count(200)
    expect(page.locator("#made")).to_have_count(0)
    page.get_by_label("Reason for rejecting").fill("a test")
    button(page, "Reject 450").click()
    button(page, "Yes, reject 450").click()
    expect(page.get_by_role("status")).to_contain_text("Rejected 450")
    assert [it.id for it in shop.store.proposals(task=task.id, status="pending")] == [later.id]


def test_a_phone_shows_the_amounts_of_a_table_without_scrolling_sideways(shop, page):
    policy = sandcell.Policy(
        rules={"refund": sandcell.Rule("stage", max={"cents": 10**8}, signed=True)}
    )
    run = aside(shop.run, "refund('A', 12345678); refund('B', -2345678)", policy=policy)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{shop.ui.address}#/review/run/{run.id}")
    expect(page.locator("tfoot")).to_contain_text("without signs")
    expect(page.locator("tbody .numeric").first).to_be_in_viewport(ratio=1)


def test_sums_are_exact(shop, page):
    rng = random.Random(7)
    lists = [
        [Decimal(rng.randrange(-(10**22), 10**22)).scaleb(-rng.randrange(5)) for _ in range(5)]
        for _ in range(300)
    ] + [[Decimal("0.1"), Decimal("0.2")], [Decimal("-0.05")]]
    page.goto(shop.ui.address)
    totals = page.evaluate(
        "async (lists) => lists.map((await import('./sums.js')).total)",
        [[f"{it:f}" for it in each] for each in lists],
    )
    for each, total in zip(lists, totals, strict=True):
        unsigned = f" ({sum(map(abs, each)):,f} without signs)" if min(each) < 0 else ""
        assert total == f"{sum(each):,f}{unsigned}"


@pytest.fixture
def own(any_pool, location):
    """A store of its own, with two transfers."""

    def transfer(memo: str, to: str, cents: int):
        raise OSError("=the line is down")

    store, policy = sandcell.Store(location), sandcell.Policy(rules={"*": "stage"})

    def stage():
        with (
            sandcell.Pool(isolation=any_pool.isolation, store=store) as pool,
            pool.session(tools=[transfer], policy=policy) as session,
        ):
            code = "for n in (4500, 45000): transfer('A long memo. ' * 2000, 'Smith Ltd' * 9, n)"
            return session.run(code).proposals

    with Served(store._path) as ui:
        yield store, ui, aside(stage)


def test_a_number_in_the_queue_is_never_cut(own, page):
    page.goto(f"{own[1].address}#/review")
    expect(page.locator(".gist")).to_have_text([re.compile("=4500$"), re.compile("=45000$")])
    is_whole = "it => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight"
    assert all(it.evaluate(is_whole) for it in page.locator(".gist").all())
    page.get_by_role("link", name="Review 2 together").click()
    page.get_by_label("Select all").check()
    # This page has no tools.
    expect(button(page, "Approve")).to_be_disabled()
    expect(page.locator("tbody tr").first).to_contain_text("Open it to see all")


def test_the_audit_says_what_was_decided_after_a_prune(own, browser):
    store, ui, (small, large) = own
    small.reject(by="ann", reason="@ask Bob")
    large.approve(by="bob")
    with watched_page(browser, timezone_id="Europe/Berlin") as page:
        page.goto(f"{ui.address}#/audit")
        expect(page.locator(".audit a")).to_have_count(5)
        assert store.prune(keep=0) == 1
        expect(page.locator(".audit a")).to_have_count(0)
        expect(page.locator("tbody tr").first).to_contain_text(
            re.compile(r"CES?Tfailed.*cents=45000OSError: =the line is down.*pruned")
        )
        page.get_by_label("Search the audit trail").fill("45000 BOB")
        expect(page.locator("tbody tr")).to_have_count(1)
        page.get_by_label("Search the audit trail").fill("ann")
        expect(page.locator("tbody")).to_contain_text("rejected")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export as CSV").click()
        (row,) = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert (row["by"], row["action"], row["reason"]) == ("ann", "rejected", "'@ask Bob")
    assert row["arguments"].endswith('"cents": 4500}') and row["time"].endswith("+00:00")
    assert ui.get("audit", q="nobody")["rows"] == []


def test_a_paused_scripts_question_is_answered_and_runs_only_when_it_is_resumed(shop, page):
    policy = sandcell.Policy(rules={"refund": "ask"})
    later = {"policy": policy, "conversation": "asks", "approver": lambda _: sandcell.LATER}
    paused = aside(shop.run, "refund('asked', 5)", **later)
    page.goto(f"{shop.ui.address}#/?outcome=paused")
    page.get_by_role("link", name="refund('asked', 5)").click()
    page.locator(f"#proposal-{paused.questions[0].id}").click()
    page.get_by_role("link", name="Review it").click()
    expect(page.locator(".decision")).to_contain_text("Its script is paused")
    button(page, "Approve").click()
    expect(page.locator(".decision")).to_contain_text("when the application resumes its script")
    expect(button(page, "Withdraw")).to_have_count(0)
    assert (shop.ui.get("pulse")["approved"], shop.refunds("asked")) == (0, 0)
    assert aside(shop.resume, policy=policy, conversation="asks").value["refunded"] == 5
    expect(page.get_by_text("Approved and applied.")).to_be_visible()
