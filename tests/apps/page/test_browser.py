"""The page in Chromium, as a person uses it."""

import asyncio
import re
import shlex
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

import sandcell
from tests.records.telemetry.hosts import listening
from tests.support import ROOT

from .browsing import aside
from .served import Served


@pytest.fixture(scope="module")
def tour(tmp_path_factory, any_pool):
    folder = tmp_path_factory.mktemp("tour")
    command = [sys.executable, ROOT / "examples/tour/main.py", "--store", folder / "runs.db"]
    printed = subprocess.check_output([*command, "--out", folder], text=True)
    _, _, *arguments = shlex.split(printed.splitlines()[-1])
    with Served(folder / "runs.db", *arguments) as ui:
        yield ui, folder


def test_from_the_list_to_an_approval_that_runs_the_tool(shop, page):
    page.goto(shop.ui.address)
    page.get_by_label("Search").fill("kettle")
    expect(page.get_by_text("Nothing matches")).to_be_visible()

    def agent():
        with sandcell.Task("Refund the kettle") as task:
            with task.model_call("scripted") as call:
                call.input_tokens = 1234
            return shop.run("refund('K-1', 4200)\nrefund('K-2', 900)").proposals

    first, second = aside(agent)
    page.get_by_role("link", name="Refund the kettle").click()
    page.locator(".bar.model").click()
    expect(page.locator(".inspector")).to_contain_text("1,234")
    expect(page.locator(".flag")).to_contain_text("staged")
    page.locator(".bar.call").first.click()
    expect(page.locator(".inspector")).to_contain_text("refund('K-1', 4200)")
    page.locator(f"#proposal-{first.id}").click()
    page.get_by_role("link", name="Review it").click()

    expect(page.locator(".case dd .code")).to_have_text(["'K-1'", "4200"])
    expect(page.locator(".rule")).to_contain_text("cents at most 5000")
    expect(page.locator(".case .marked .string").first).to_have_text("'K-1'")
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    page.keyboard.press("a")
    expect(page.get_by_role("button", name="Yes, approve")).to_be_enabled()
    assert shop.refunds("K-1") == 0
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Approved and applied.")).to_be_visible()
    assert shop.refunds("K-1") == 1

    page.locator(f".queue a[href$='{second.id}']").click()
    expect(page.locator(".case")).to_contain_text(second.id)
    expect(page.get_by_role("button", name="Reject")).to_be_enabled()
    page.keyboard.press("r")
    page.keyboard.type("not returned")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Yes, reject").click()
    expect(page.get_by_text("Rejected. not returned")).to_be_visible()
    page.get_by_role("link", name="Audit").click()
    expect(page.locator(".audit tbody tr").first).to_contain_text(
        re.compile("finance.*not returned")
    )
    assert shop.refunds("K-2") == 0


def test_an_empty_store_says_what_to_do_and_then_shows_the_run(page, tmp_path):
    sandcell.Store(tmp_path / "it's new.db")
    with Served(tmp_path / "it's new.db") as ui:
        page.goto(ui.address)
        command, program = (page.locator(".empty pre").nth(n).inner_text() for n in (0, 1))
        subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)
        expect(page.locator(".history .row")).to_contain_text("6 * 7")
        subprocess.run([sys.executable, "-c", program], check=True)
        expect(page.locator(".history")).to_contain_text("My first task")
        page.get_by_label("Outcome").select_option("failed")
        page.reload()
        page.get_by_role("button", name="Clear the filters").click()
        expect(page.locator(".entry")).to_have_count(2)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_a_thousand_overlapping_calls_fit_the_screen_and_the_failure_is_found(shop, page):
    everyone = asyncio.Barrier(1000)

    async def probe(n: int):
        await everyone.wait()
        return 1 / (n - 617)

    code = "import asyncio\nawait asyncio.gather(*map(probe, range(1000)), return_exceptions=True)"
    policy = sandcell.Policy(limits=sandcell.Limits(concurrency=1000))
    page.goto(f"{shop.ui.address}#/run/{aside(shop.run, code, [probe], policy).id}")
    expect(page.locator(".bar.call")).to_have_count(1000)
    expect(page.get_by_text("1,000 overlapping calls")).to_be_visible()
    assert page.locator(".chart").bounding_box()["height"] < 400

    page.get_by_role("button", name="1 failed").click()
    expect(page.locator(".inspector")).to_contain_text(re.compile(r"probe\(617\).*ZeroDivision"))
    page.get_by_role("button", name="Show each").click()
    page.keyboard.press("f")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("+")
    assert page.locator(".bar[aria-current]").bounding_box()["height"] >= 12
    ticks = page.locator(".ruler").inner_text()
    page.reload()
    expect(page.locator(".inspector")).to_contain_text("probe(618)")
    assert page.locator(".ruler").inner_text() == ticks


def test_calls_too_close_to_draw_can_be_reached_and_zoomed_in_on(shop, page):
    def echo(n):
        return n

    run = aside(shop.run, "for n in range(3000): echo(n)", [echo]).id
    page.goto(f"{shop.ui.address}#/run/{run}?bar=call-{run}-1500")
    expect(page.locator(".inspector")).to_contain_text("echo(1500)")
    assert page.locator(".bar.call").count() < 2500
    page.locator(".bar[aria-current]").press("ArrowRight")
    expect(page.locator(".inspector")).to_contain_text("echo(1501)")
    box = page.locator(".bar[aria-current]").bounding_box()
    page.mouse.move(box["x"], box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + 10, box["y"] + 5)
    page.mouse.up()
    expect(page).to_have_url(re.compile("zoom="))
    page.goto(f"{shop.ui.address}#/run/../about")
    expect(page.get_by_text("names no view")).to_be_visible()


def test_a_request_reads_as_http_and_overlapping_model_calls_count_once(shop, page):
    def agent(address):
        code = f"await fetch('http://{address}/missing', method='POST', data='é')"
        with sandcell.Task("Look it up") as task, task.model_call("outer"), task.model_call("in"):
            shop.run(code, policy=sandcell.Policy(network=[f"POST {address}"]))
        return task

    with listening() as (address, _):
        task = aside(agent, address)
    page.goto(f"{shop.ui.address}#/task/{task.id}")
    page.locator(".bar.call").click()
    expect(page.locator(".inspector")).to_contain_text(f"POST http://{address}/missing")
    expect(page.locator(".inspector")).to_contain_text(re.compile(r"\né.*404 Not Found", re.S))
    outer = page.locator(".bar.model[title^=outer]").get_attribute("title").rpartition(", ")[2]
    expect(page.locator(".subject")).to_contain_text(f"Waiting for the model{outer}")


def test_two_tasks_are_compared_on_one_axis_by_keyboard(tour, page):
    page.goto(f"{tour[0].address}#/?q=who+missed")
    expect(page.locator(".entry")).to_have_count(2)
    for key in "jjjxkkxc":
        page.keyboard.press(key)
    three, one = page.locator(".timeline").nth(0), page.locator(".timeline").nth(1)
    expect(three.locator(".bar.model")).to_have_count(3)
    expect(one.locator(".bar.model")).to_have_count(1)
    expect(one.get_by_text("40 overlapping calls")).to_be_visible()

    def pixels_a_millisecond(timeline):
        bar = timeline.locator(".bar.model").first
        number, unit = bar.get_attribute("title").split()[-2:]
        return bar.bounding_box()["width"] / float(number) / {"ms": 1, "s": 1000}[unit]

    assert pixels_a_millisecond(one) == pytest.approx(pixels_a_millisecond(three), rel=0.02)


def test_a_table_is_previewed_a_chart_shown_and_a_file_downloaded(tour, page):
    page.goto(f"{tour[0].address}#/?q=to_csv")
    page.locator(".runs .row").click()
    expect(page.locator(".file .header > *")).to_have_text(
        ["1", "customer", "requests", "failed", "availability"]
    )
    expect(page.locator(".preview .note")).to_have_text("10 of 41 rows, 4 columns.")
    expect(page.locator(".file img")).not_to_have_js_property("naturalWidth", 0)
    page.get_by_role("link", name="availability.csv").click()
    expect(page.locator(".whole tbody tr")).to_have_count(41)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "availability.csv"
    assert len(download.value.path().read_text().splitlines()) == 41


def test_a_redline_is_read_and_approved_with_no_tools(tour, page):
    def tracked():
        return b"<w:ins " in zipfile.ZipFile(tour[1] / "agreement.docx").read("word/document.xml")

    with Served(tour[1] / "runs.db") as ui:
        page.goto(f"{ui.address}#/review")
        expect(page.locator(".decision")).to_contain_text("--tools")
        expect(page.get_by_role("button", name="Approve")).to_be_disabled()
        page.keyboard.press("j")
        expect(page.locator(".redline del").first).to_contain_text("thirty")
        expect(page.locator(".redline ins").first).to_contain_text("forty-five")
        expect(page.locator(".redline")).to_contain_text("Finance asked for a cap.")
        assert not tracked()
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("Approved and applied.")).to_be_visible()
    assert tracked()

    # The command that the tour printed has the refund's tool.
    page.goto(f"{tour[0].address}#/review")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".decision")).to_contain_text("'cents': 12900")


def test_the_theme_follows_the_system_until_it_is_switched(shop, page):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    page.goto(shop.ui.address)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.keyboard.press("t")
    page.reload()
    assert not is_dark()


@pytest.fixture
def witness():
    """The address of a server of the test's own, and the paths that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_markup_from_a_model_stays_text(shop, page, witness):
    address, asked = witness
    markup = f'<img id="made" src="{address}/img" onerror="alert(1)"><script>alert(2)</script>'
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(3)">'
        f'<image href="{address}/svg"/><script>fetch("{address}/script")</script></svg>'
    )
    files = {"<b id=made>.html": markup, "a.csv": f"a,b\n{markup},1", "b.svg": svg}
    code = f"""# {markup}
for name, text in files.items(): open("out/" + name, "w").write(text)
print(markup); refund(markup, 1); markup"""

    def agent():
        with sandcell.Task(markup) as task, task.model_call(markup):
            task.milestone(markup)
            return task, shop.run(code, inputs={"files": files, "markup": markup})

    task, result = aside(agent)
    proposal = result.proposals[0].id
    shop.store.reject(proposal, by=markup, reason=markup)
    views = ["", f"file/{result.id}/0", f"file/{result.id}/1", f"review/{proposal}", "audit"]
    for view in [*views, f"task/{task.id}"]:
        page.goto(f"{shop.ui.address}#/{view}")
        page.reload()
        expect(page.locator("main")).to_contain_text(markup)
        expect(page.locator("#made")).to_have_count(0)
    expect(page.locator(".file img")).to_have_js_property("naturalWidth", 9)
    with page.expect_download():
        page.evaluate("location.href = document.querySelector('.file img').src")
    assert asked == []


def test_a_reviewer_sees_invisible_characters_and_is_told_of_what_is_cut(shop, page):
    id = aside(shop.stage, "A\u3164-1", "pay \u202e001\u202c\n\U000e0041to\u200b " + "x" * 500_000)
    page.goto(f"{shop.ui.address}#/review/{id}")
    marks = ["U+3164", "U+202E", "U+202C", "U+E0041", "U+200B"]
    expect(page.locator(".proposed .unseen")).to_have_text(marks)
    assert "\u202e" not in page.locator("main").text_content()
    expect(page.locator(".proposed")).to_contain_text(re.compile(r"\d+ more characters not shown"))


def test_highlighting_never_changes_the_text(shop, page):
    page.goto(shop.ui.address)
    changed = page.evaluate(
        r"""async () => {
          const { tokens } = await import("./highlight.js");
          const parts = [...`"'\\\n#f(é😀 `, '"'.repeat(3), "if", "1."];
          let seed = 7;
          const pick = () => parts[(seed = (seed * 48271) % 2147483647) % parts.length];
          const source = () => Array.from({ length: 20 }, pick).join("");
          const sources = Array.from({ length: 2000 }, source);
          sources.push('"'.repeat(3) + "x".repeat(200000), "'\\".repeat(100000));
          return sources.filter((it) => [...tokens(it)].map(([text]) => text).join("") !== it);
        }"""
    )
    assert changed == []


def test_a_run_names_the_tool_style_that_running_it_again_needs(shop, page):
    awaited = aside(shop.run, "await refund('S-1', 1)", tool_style="async").id
    page.goto(f"{shop.ui.address}#/run/{awaited}")
    page.locator(".bar.run").click()
    expect(page.locator(".inspector")).to_contain_text("To run it again, pass --tool-style async.")
    assert shop.ui.get(f"run/{aside(shop.run, '1').id}")["tool_style"] is None
