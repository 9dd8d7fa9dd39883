"""`sandcell.ui.app` inside an application, behind its login."""

import httpx
import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

import sandcell
import sandcell.ui

from . import mounted
from .browsing import aside, button, watched_page

ANN = {"Cookie": "name=ann"}


@pytest.fixture(scope="module")
def company(any_pool, tmp_path_factory):
    with mounted.company(any_pool, tmp_path_factory.mktemp("company") / "runs.db") as it:
        yield it


def approve(company, id, headers):
    return httpx.post(f"{company.address}api/approve/{id}", json={"by": "eve"}, headers=headers)


def test_two_reviewers_each_decide_under_their_own_name(company, browser):
    run = aside(company.stage, "A", "B", "C")
    with watched_page(browser) as ann, watched_page(browser) as bob:
        for name, page in [("ann", ann), ("bob", bob)]:
            page.goto(f"{company.origin}/sign-in/{name}")
            page.get_by_role("link", name="Review", exact=False).first.click()
            page.goto(f"{company.address}#/review/run/{run.id}")
            expect(page.locator(".top")).to_contain_text(name)
        bob.get_by_label("Select all").check()
        button(bob, "Approve 3").click()

        ann.locator("tbody input").first.check()
        ann.get_by_label("Reason for rejecting").fill("paid already")
        button(ann, "Reject 1").click()
        button(ann, "Yes, reject 1").click()
        expect(bob.locator("tbody tr").first).to_contain_text("by ann: paid already")
        button(bob, "Yes, approve 3").click()
        expect(ann.locator(".statuses button")).to_have_text(["2 applied", "1 rejected"])

        ann.context.clear_cookies()
        expect(ann.get_by_role("alert")).to_contain_text("not signed in")
    decided = [(it.by, it.action) for it in company.store.audit() if it.by in ("ann", "bob")]
    assert decided == [("ann", "rejected"), ("bob", "approved"), ("bob", "approved")]
    assert company.paid == ["B", "C"]
    # An `async` tool ran on the loop that serves the application.
    assert httpx.get(company.origin).text == "home" and len(company.loops) == 1


@pytest.mark.parametrize("path", ["", "main.js", "api/history", "download/audit"])
def test_the_mounted_page_refuses_whoever_user_does_not_name(company, path):
    served = httpx.get(company.address + path, headers=ANN)
    assert served.status_code == 200 and "default-src 'none'" in served.headers.get(
        "Content-Security-Policy"
    )
    assert httpx.get(company.address + path).status_code == 403


def test_a_decision_needs_a_name_and_takes_none_from_the_request(company):
    id = aside(company.stage, "named").proposals[0].id
    assert approve(company, id, {}).status_code == 403 and "named" not in company.paid
    assert approve(company, id, ANN).json()["audit"][1]["actor"] == "ann"


async def named(_):
    return "ann"


def broken(_):
    raise KeyError("session")


@pytest.mark.parametrize(
    ("user", "status"),
    [
        (named, 200),
        (lambda _: "ann", 200),
        (None, 403),
        (lambda _: " ", 403),
        (lambda _: True, 403),
        (lambda _: object(), 403),
        (broken, 500),
    ],
)
def test_only_a_name_from_user_admits(tmp_path, user, status):
    with mounted.listening(sandcell.ui.app(tmp_path / "runs.db", user=user)) as origin:
        assert httpx.get(f"{origin}/api/history").status_code == status


def test_wrong_arguments_are_named(tmp_path):
    with pytest.raises(sandcell.UsageError, match="user must be a function"):
        sandcell.ui.app(tmp_path / "runs.db", user="ann")
    with pytest.raises(sandcell.UsageError, match="tools must be a list"):
        sandcell.ui.app(tmp_path / "runs.db", tools=print)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://shop.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://shop.invalid", "Forwarded": "host=shop.invalid"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Origin": "https://shop.invalid", "Host": "shop.invalid"}, 200),
        ({"Origin": "https://shop.invalid", "X-Forwarded-Host": "shop.invalid"}, 403),
        ({"Origin": "https://shop.invalid", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
    ids=str,
)
def test_the_mounted_page_refuses_other_sites_but_not_its_own_proxy(company, headers, status):
    id = aside(company.stage, str(headers)).proposals[0].id
    assert approve(company, id, ANN | headers).status_code == status
    assert (str(headers) in company.paid) == (status == 200)


def test_another_site_cannot_use_a_reviewers_login_and_its_link_needs_a_click(company, page):
    id = aside(company.stage, "lured").proposals[0].id
    target = f"{company.address}api/approve/{id}"
    markup = f"""<a href="{company.address}#/review/{id}">look</a>
        <iframe src="{company.address}"></iframe>"""
    page.goto(f"{company.origin}/sign-in/ann")

    async def other_site(scope, receive, send):
        if scope["type"] == "http":
            await HTMLResponse(markup)(scope, receive, send)

    with mounted.listening(other_site) as origin:
        page.goto(origin)
        page.evaluate(
            """async (target) => {
              const options = { method: "POST", body: "{}", credentials: "include" };
              await fetch(target, { ...options, mode: "no-cors" }).catch(() => {});
              const headers = { "Content-Type": "application/json" };
              await fetch(target, { ...options, headers }).catch(() => {});
            }""",
            target,
        )
        assert page.frames[1].locator(".top").count() == 0
        page.get_by_role("link", name="look").click()
        expect(page.get_by_text("Another site led you here")).to_be_visible()
    page.wait_for_load_state()
    page.get_by_role("link", name="Open sandcell").click()
    expect(page.locator(".case")).to_contain_text(id)
    assert "lured" not in company.paid
