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
    replace_cells(
        "## Ten times the work", name, column, [usual, f"{growth:.1f} \N{MULTIPLICATION SIGN}"]
    )


def redraw():
    """From the page, so that the chart also has the rows that this run left out."""
    lines = PAGE.read_text().split("\n")
    ratios = {
        isolation: [(it[0], it[1], float(it[4])) for it in table(lines, heading).values()]
        for isolation, heading in HEADINGS.items()
    }
    chart.draw(ratios, PAGE.with_suffix(".svg"))


def record_machine(machine, is_whole):
    """Rewrites the page's first sentence. Only a whole run leaves no figure of an earlier one."""
    runs = "one run of `make bench`," if is_whole else "several runs of `make bench`, the last"
    sentence = f"These figures are from {runs} with {machine}."
    replace_once(PAGE, r"These figures are from .*", sentence)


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
    lines = PAGE.read_text().split("\n")
    for number, cells in table(lines, heading).items():
        if cells[0] == name:
            cells[column : column + len(new)] = new
            lines[number] = f"| {' | '.join(cells)} |"
            PAGE.write_text("\n".join(lines))
            return
    raise SystemExit(f"{PAGE} has no row {name!r} under {heading!r}; add one")


def table(lines, heading):
    """The cells of each row of the first table under `heading`, by the number of its line."""
    rule = next(n for n in range(lines.index(heading), len(lines)) if lines[n].startswith("|-"))
    numbers = range(rule + 1, lines.index("", rule))
    return {number: lines[number].strip("| ").split(" | ") for number in numbers}
