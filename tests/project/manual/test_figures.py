"""The benchmarks write their figures into the manual, and the README repeats them exactly."""

import re
import shutil
import subprocess
import sys

import pytest

from .pages import ROOT, read

PERFORMANCE = "docs/reference/performance.md"
MEASUREMENTS = "docs/reference/measurements.md"


def cells(page, start):
    """Those of the first row that starts so."""
    return re.search(rf"^\| {start}.*", page, re.MULTILINE)[0].strip("| ").split(" | ")


def test_the_readmes_figures_are_the_benchmarks():
    readme, performance = " ".join(read("README.md").split()), read(PERFORMANCE)
    times = [cells(performance, it)[2] for it in ("20 lines", "a new conversation's first pandas")]
    assert re.findall(r"[\d.,]+ [mµ]s\b", readme) == [it.partition(" (")[0] for it in times]
    tokens = cells(read(MEASUREMENTS), r"fan-out \| code \|")[4]
    assert re.findall(r"([\d.]+) times", readme) == [tokens.removesuffix("x")]
    assert re.search(r"(\d+)-core", readme)[1] == re.search(r"on (\d+) cores", performance)[1]


@pytest.fixture
def copy(tmp_path):
    for folder in ("benches", "docs/reference"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    return tmp_path


def test_the_speed_benchmark_writes_the_page_its_chart_and_the_readme(copy):
    name = cells(read(PERFORMANCE), "20 lines")[0]
    program = f"""
import types, report
row = dict(name={name!r}, peer="a peer", unit="s", ours=(0.123, 0.2), theirs=(1, 2), ratio=0.123)
report.record_row("namespaces", types.SimpleNamespace(**row))
report.record_row("landlock", types.SimpleNamespace(**row | dict(name="new work")))
report.record_growth("landlock", "1,680 rows", "456 ms", 10)
earlier = report.record_machine("a machine")
assert "from several runs" in report.PAGE.read_text()
for heading, name in earlier:
    report.replace_cells(heading, name, 1, [])
assert report.record_machine("a machine") == []
report.record_headlines()
report.redraw()
"""
    (chart := (copy / PERFORMANCE).with_suffix(".svg")).unlink()
    subprocess.run([sys.executable, "-c", program], cwd=copy / "benches/speed", check=True)
    page = (copy / PERFORMANCE).read_text()
    assert cells(page, "20 lines")[1:3] == ["a peer", "123.00 ms (200.00)"]
    assert cells(page, r"1,680 rows \|")[3] == "456 ms"
    assert "from one run of `make bench`, with a machine.\n" in page
    assert "tool call takes 123.00 ms," in (copy / "README.md").read_text()
    assert cells(page.partition("## With Landlock")[2], "new work")[4] == "0.12"
    assert "new work / a peer" in chart.read_text()


def test_the_token_benchmark_writes_its_table_and_the_readme(copy):
    row = "| fan-out | code | 1 | 2 | 3.4x | 5 | 6.7x |"
    program = f"import tokens; tokens.update_docs([{row!r}])"
    subprocess.run([sys.executable, "-c", program], cwd=copy / "benches", check=True)
    assert f"|---|\n{row}\n\n" in (copy / MEASUREMENTS).read_text()
    assert "takes 3.4 times fewer" in (copy / "README.md").read_text()
