"""Reading, ticking and downloading a proposal's edits in Chromium."""

import pytest
from playwright.sync_api import expect

from sandcell import UsageError
from sandcell.documents import Document
from tests.records.documents import building as b
from tests.records.documents.reading import marked, texts

from .browsing import aside, button

pytestmark = pytest.mark.sqlite

LONG = "The Supplier shall keep proper records of all that it does. " * 6
DRAFT = b.docx(
    b.item(f"{LONG}Pay in ten days. {LONG}"),
    b.paragraph("Cap ", b.deleted("100"), b.inserted("10"), " a claim", properties=b.numbered()),
    b.paragraph("We ", b.inserted("never "), "pay", properties=b.numbered()),
    b.table(["Item", "Fee"], ["Setup", "500"]),
    "End",
)
ROUND = """
doc.replace("ten", "<b>six</b>")
doc.replace("claim", "year")
doc.reject(doc.revisions[2])
doc.replace("500", "600")
"""


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "msa.docx").write_bytes(DRAFT)
    return path


def stage(shop, source, *scripts):
    documents = {"doc": Document(source, name="msa.docx" if source is DRAFT else None)}
    return [aside(shop.run, it, documents=documents).proposals[0].id for it in scripts]


def show(shop, page, id):
    page.goto(f"{shop.ui.address}#/review/{id}")
    expect(button(page, "Reject")).to_be_enabled()


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def test_each_edit_has_its_whole_clause_and_theirs_look_unlike_ours(shop, page, path):
    show(shop, page, *stage(shop, path, ROUND))
    rows = page.locator(".redline > div")
    expect(rows.nth(0).locator(".passage")).to_have_text(f"{LONG}Pay in ten<b>six</b> days. {LONG}")
    expect(rows.nth(0).locator(".place")).to_have_text("clause 1")
    expect(rows.nth(1).locator(".theirs")).to_have_text(["100", "10"])
    expect(rows.nth(1).locator("del, ins")).to_have_text(["claim", "year"])
    expect(rows.nth(2).locator(".dropped")).to_have_text("never ")
    expect(rows.nth(2)).to_contain_text("Reject Counsel's insertion")
    expect(rows.nth(2)).to_contain_text("Word keeps no trace")
    expect(rows.nth(3)).to_contain_text("table 1, row 2, column 2")
    looks = page.locator(".legend > *").evaluate_all(
        "all => all.map(getComputedStyle).map(it => it.textDecorationLine + it.textDecorationStyle)"
    )
    assert len(set(looks)) == len(looks) == 5


def test_the_ticked_edits_are_downloaded_confirmed_and_made(shop, page, path):
    (id,) = stage(shop, path, ROUND)
    show(shop, page, id)
    page.get_by_label("All 4 edits ticked").uncheck()
    expect(button(page, "Approve 0 of 4")).to_be_disabled()
    for index in (1, 3):
        page.get_by_label(f"Edit {index}").check()
    name, content = download(page, "Download it as it would be")
    assert (name, path.read_bytes()) == (f"msa-{id[:8]}.docx", DRAFT)

    page.keyboard.press("a")
    expect(page.get_by_role("dialog").locator("dt")).to_have_text(["Edit 1", "Edit 3"])
    button(page, "Yes, approve").click()
    expect(page.locator(".outcome")).to_contain_text("applied. The approval is of only edits 1, 3")
    expect(page.locator(".trail")).to_contain_text("only edits 1, 3 of 4")
    expect(page.locator(".left-out label")).to_have_text(["Edit 0", "Edit 2"])
    assert marked(content) == marked(path.read_bytes()) == ["-claim", "+year", "-500", "+600"]
    assert "We never pay" in texts(content)


def test_unticking_an_edit_that_clashes_lets_the_rest_be_approved(shop, page, path):
    first, id = stage(shop, path, "doc.replace('500', '550')", ROUND)
    shop.store.approve(first, by="legal")
    show(shop, page, id)
    expect(page.locator(".decision")).to_contain_text('has touched "500"')
    expect(button(page, "Approve")).to_be_disabled()
    page.get_by_label("Edit 3").uncheck()
    button(page, "Approve 3 of 4").click()
    expect(page.locator(".outcome")).to_contain_text("Approved and applied.")
    assert {"We pay", "550"} < set(texts(path.read_bytes()))


def test_the_result_of_bytes_is_downloaded(shop, page):
    (id,) = stage(shop, DRAFT, "doc.replace('500', '550')")
    show(shop, page, id)
    expect(page.locator(".redline input")).to_have_count(0)
    button(page, "Approve").click()
    assert download(page, "Download the result")[1] == shop.store._proposal(id).value["doc"]


def test_a_choice_waits_in_the_store_and_goes_with_its_withdrawal(shop, path):
    hanging, (id,) = shop.stage("hangs before edits"), stage(shop, path, ROUND)
    try:
        shop.ui.post("decide", action="approve", ids=[hanging])
        assert shop.ui.post("decide", action="approve", ids=[id], only=["0"]).status == 400
        assert shop.ui.post("decide", action="approve", ids=[id], only=[4]).status == 409
        assert shop.ui.post("decide", action="approve", ids=[id, hanging], only=[0]).status == 409
        shop.ui.post("decide", action="approve", ids=[id], only=[1])
        shop.ui.post(f"withdraw/{id}")
        shop.ui.post("decide", action="approve", ids=[id], only=[3], reason="fee only")
        with pytest.raises(UsageError, match="has been approved with other edits"):
            shop.store.approve(id, by="legal", only=[0])
        assert shop.store.approve(id, by="legal").status == "applied"
    finally:
        shop.release("hangs before edits")
    assert marked(path.read_bytes()) == ["-500", "+600"]
    reasons = [it.reason for it in shop.store.audit() if it.proposal == id]
    assert "only edit 3 of 4; fee only" in reasons
