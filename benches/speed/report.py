"""Formats the figures, and puts them in the performance page, its chart and the README."""

import re
from pathlib import Path

import chart

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/reference/performance.md"
README = ROOT / "README.md"
# The README's words before each of its times, and how that time's row begins.
HEADLINES = {"tool call takes": "20 lines", "pandas takes": "a new conversation's first pandas"}
HEADINGS = {"namespaces": "## With namespaces", "landlock": "## With Landlock"}
GROWTH = "## Ten times the work"
# The heading and the name of each row that this run has measured.
written = set()


def show(amount, unit):
    if amount is None:
        return ""
    if unit == "B":
        return f"{amount / 2**20:,.2f} MiB"
    return f"{amount * 1e6:.1f} µs" if abs(amount) < 1e-3 else f"{amount * 1e3:,.2f} ms"


def with_p99(figures, unit):
    median, p99 = (show(amount, unit) for amount in figures)
    return f"{median} ({p99.removesuffix(median[-3:])})" if p99 else median


def record_row(isolation, row):
    ratio = f"{row.ratio:.3f}" if row.ratio < 0.1 else f"{row.ratio:.2f}"
    cells = [row.peer, with_p99(row.ours, row.unit), with_p99(row.theirs, row.unit), ratio]
    replace_cells(HEADINGS[isolation], row.name, 1, cells)


def record_growth(isolation, name, usual, growth):
    column = 1 + 2 * list(HEADINGS).index(isolation)
    replace_cells(GROWTH, name, column, [usual, f"{growth:.1f} \N{MULTIPLICATION SIGN}"])


def redraw():
    """From the page, so that the chart also has the rows that this run left out."""
    lines = PAGE.read_text().split("\n")
    ratios = {
        isolation: [(it[0], it[1], float(it[4])) for it in table(lines, heading).values()]
        for isolation, heading in HEADINGS.items()
    }
    chart.draw(ratios, PAGE.with_suffix(".svg"))


def record_machine(machine):
    """Rewrites the page's first sentence, and returns the rows left from an earlier run."""
    lines = PAGE.read_text().split("\n")
    headings = [*HEADINGS.values(), GROWTH]
    earlier = {(it, row[0]) for it in headings for row in table(lines, it).values()} - written
    runs = "several runs of `make bench`, the last" if earlier else "one run of `make bench`,"
    sentence = f"These figures are from {runs} with {machine}."
    replace_once(PAGE, r"These figures are from .*", sentence)
    return sorted(earlier)


def record_headlines():
    rows = table(PAGE.read_text().split("\n"), HEADINGS["namespaces"]).values()
    for words, start in HEADLINES.items():
        (cell,) = (it[2] for it in rows if it[0].startswith(start))
        replace_once(README, rf"(?<={words} )[\d.,]+ [mµ]s", cell.partition(" (")[0])


def replace_once(page, pattern, new):
    text, count = re.subn(pattern, lambda _: new, page.read_text())
    if count != 1:
        raise SystemExit(f"{page} must have one match of {pattern!r}, but has {count}")
    page.write_text(text)


def replace_cells(heading, name, column, new):
    """Adds the row at the end of its table if it is new."""
    lines = PAGE.read_text().split("\n")
    rows = table(lines, heading)
    number = next((number for number, cells in rows.items() if cells[0] == name), None)
    if number is None:
        number = max(rows) + 1
        rows[number] = [name, "-", "-", "-", "-"]
        lines.insert(number, "")
    rows[number][column : column + len(new)] = new
    lines[number] = f"| {' | '.join(rows[number])} |"
    PAGE.write_text("\n".join(lines))
    written.add((heading, name))


def table(lines, heading):
    """The cells of each row of the first table under `heading`, by the number of its line."""
    rule = next(n for n in range(lines.index(heading), len(lines)) if lines[n].startswith("|-"))
    numbers = range(rule + 1, lines.index("", rule))
    return {number: lines[number].strip("| ").split(" | ") for number in numbers}
