"""Given the arguments that a preview states, pandas must read the table that was saved."""

import ast
import csv
import io
import random
import re

import pandas
import pytest

from sandcell import CodeTool
from tests.agents.codetool.test_previews import previews_in, save, workbook

pytestmark = pytest.mark.filterwarnings("ignore::pandas.errors.ParserWarning")

QUOTED = r'"(?:[^"\\]|\\.)*"'
LONG = [[f"item {n}", n] for n in range(3_000)]


def lines_of(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def arguments_in(line):
    without_remarks = re.sub(rf' \((?:{QUOTED}|[^)"])*\)', "", line)
    found = re.findall(rf"(\w+)=({QUOTED}|\w+|{{.*?}})", without_remarks)
    return {name: ast.literal_eval(value.replace(":str", ":'str'")) for name, value in found}


@pytest.fixture
def read(any_pool, tmp_path):
    """The previews of a file, and each of its tables as pandas then reads it, header first."""

    def read(content, name="t.csv", others=0):
        files = {name: content} | {f"{n}.md": "x" for n in range(others)}
        lines = previews_in(CodeTool(any_pool, policy=save(tmp_path, files)).context)
        reader, tables = pandas.read_excel if name.endswith("xlsx") else pandas.read_csv, []
        for line in (it for it in lines if it.startswith(f'"data/{name}"')):
            frame = reader(tmp_path / name, **arguments_in(line))
            frame = frame.dropna(how="all") if "empty rows" in line else frame
            if count := re.search(r": (?:all )?([\d,]+) row", line):
                assert int(count[1].replace(",", "")) == len(frame), line
            tables.append([[*frame.columns], *frame.astype(object).values.tolist()])
        return "\n".join(lines), tables

    return read


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [
        *(("cp1252", [it]) for it in ["£3", "21 °C", "5 µg", "€5", "½ ¼ ± ©", "naïve", "José"]),
        ("cp1252", ["£3", "£4", "21 °C", "9 m²", "Café"]),
        ("cp1250", ["Łódź", "Kraków"]),
        ("cp1251", ["Москва"]),
        ("cp1253", ["Αθήνα"]),
        ("cp1254", ["İstanbul", "Şişli", "Muğla"]),
    ],
    ids=ascii,
)
def test_a_few_letters_or_signs_are_enough_for_a_guess(read, encoding, cells):
    rows = [["what", "n"], *([cell, 1] for cell in cells)]
    text, tables = read(lines_of(rows).encode(encoding))
    assert tables == [rows] and cells[0] in text and f'encoding="{encoding}" (guessed' in text


@pytest.mark.parametrize(
    ("encoding", "name", "doubt"),
    [
        ("mac_roman", "Köln", "(guessed"),
        ("mac_roman", "François", "(guessed, likely wrong)"),
        ("cp850", "Zürich", "(guessed"),
        ("cp1250", "Michał", '(guessed, or "cp1250")'),
    ],
)
def test_an_encoding_that_cannot_be_told_is_not_asserted(read, encoding, name, doubt):
    text, _ = read(f"name,n\n{name},1\n".encode(encoding))
    assert doubt in text and f'"{encoding}"' in text


@pytest.mark.parametrize("at", [4_321, 44_321, 60_000])
def test_one_late_letter_is_found(read, at):
    rows = [["name", "n"], *LONG * 20]
    rows[at] = ["René", 1]
    assert read(lines_of(rows).encode("cp1252"), others=19)[1] == [rows]


def test_a_file_that_is_too_long_to_check_says_so(read):
    advice = "If one fails as UTF-8"
    assert advice not in read("name,n\n" + lines_of(LONG) * 20, others=31)[0]
    assert advice in read("name,n\n" + lines_of(LONG) * 50, others=31)[0]


def test_a_stray_byte_does_not_spoil_a_long_file_in_utf_8(read):
    content = ("name,n\n" + "Zoë 李,1\n" * 30_000).encode() + b"Ren\xe9,2\n"
    (table,) = read(content, others=19)[1]
    assert (table[1], table[-1]) == (["Zoë 李", 1], ["Ren\ufffd", 2])


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        # Spaces.
        ("id name x\n1 Ann 2.5\n2 Bo 3.5", [["id", "name", "x"], [1, "Ann", 2.5], [2, "Bo", 3.5]]),
        ("  id    x\n   1  2.5\n  20 13.5\n", [["id", "x"], [1, 2.5], [20, 13.5]]),
        ('id name\n1 "Lee, Ann"\n2 "Bo, B"', [["id", "name"], [1, "Lee, Ann"], [2, "Bo, B"]]),
        ("t v\n1,5 2,5\n3,5 4,5", [["t", "v"], [1.5, 2.5], [3.5, 4.5]]),
        ("# t v\n1.0 2.0\n2.0 4.5", [[0, 1], [1, 2], [2, 4.5]]),
        ("A run in the lab\nt v\n1 3\n4 5\n7 2", [["t", "v"], [1, 3], [4, 5], [7, 2]]),
        ('"a" "b"\n"r" 5 "x y"\n"s" 6 "z"', [["a", "b"], [5, "x y"], [6, "z"]]),
        ("address\n12 Elm Way\n14 Oak Way", [["address"], ["12 Elm Way"], ["14 Oak Way"]]),
        ("made at\n2024-01-01 10:00", [["made at"], ["2024-01-01 10:00"]]),
        # Backslashes.
        ('id,t\n1,"say \\"hi\\", ok"\n2,"x"', [["id", "t"], [1, 'say "hi", ok'], [2, "x"]]),
        ("id,t\n1,a\\, b\n2,c\\\\d", [["id", "t"], [1, "a, b"], [2, "c\\d"]]),
        ('id,t\n1,"5\\""\n2,"7\\""', [["id", "t"], [1, '5"'], [2, '7"']]),
        ('p,n\n"C:\\a\\",2\nD:\\,3', [["p", "n"], ["C:\\a\\", 2], ["D:\\", 3]]),
        # Headers.
        ("People,k\nland,2020,2021\nNO,1,2", [["land", "2020", "2021"], ["NO", 1, 2]]),
        ("2022,2021\n5,3\n1,9", [["2022", "2021"], [5, 3], [1, 9]]),
        ("Ann,1990\nBo,1985", [[0, 1], ["Ann", 1990], ["Bo", 1985]]),
        ("1,2,3\n4,5,6", [[0, 1, 2], [1, 2, 3], [4, 5, 6]]),
        ("a@x.test,A\nb@x.test,B", [[0, 1], ["a@x.test", "A"], ["b@x.test", "B"]]),
        ("A-1,red\nA-2,blue", [[0, 1], ["A-1", "red"], ["A-2", "blue"]]),
        ("A,2019,2021\n\nB,2001,2005\nC,2002,2003", [[0, 1, 2], ["A", 2019, 2021], ["B", 2001, 2005], ["C", 2002, 2003]]),  # noqa: E501
        # A mark between thousands must not make numbers of dates.
        ("d;n\n02.01.2024;2.500,50", [["d", "n"], ["02.01.2024", 2500.5]]),
        # Empty rows.
        ("a,b\n1,2\n,\n3,4\n,\n", [["a", "b"], [1, 2], [3, 4]]),
        ("a,b\n1,2\n3,4\n\nSource: us\n\n\n", [["a", "b"], [1, 2], [3, 4]]),
        ("a,b\r\n1,2\r\n3,4\r\n,\r\nSource: us,\r\n,\r\n", [["a", "b"], [1, 2], [3, 4]]),
    ],
)  # fmt: skip
def test_one_table(read, text, rows):
    assert read(text)[1] == [rows]


def test_with_no_header_a_first_row_that_lacks_a_value_is_kept(read):
    assert [row[1] for row in read("1,Ann,\n2,Bo,5\n3,Cy,6\n")[1][0]] == [1, "Ann", "Bo", "Cy"]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("size,10,20,50\nS,1.5,2.5,1.1\nM,2.5,3.5,1.0", "the header may be a row of data"),
        ("size,10,20,50\nS,7,2,1\nM,9,3,1", "the first row may be a header"),
        ("Ann,Oslo\nBo,Lund\nCy,Oslo", "the header may be a row of data"),
        ("Product name\nPhone 15\nTablet 8", "(or it is one column)"),
    ],
)
def test_a_layout_that_could_be_either_says_so(read, text, doubt):
    assert doubt in read(text)[0]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize(
    "between", [[[]], [[], [], ["Towns"]], [["Towns"]], [["Total", 6], []], [[], ["Towns"], []]]
)
def test_tables_one_below_another(read, name, between):
    first = [["name", "n"], ["a", 1], ["b", 2], ["c", 3]]
    second = [["town", "people"], ["Oslo", 7], ["Lund", 1]]
    rows = [["Sales"], *first, *between, *second]
    assert read(lines_of(rows) if name == "t.csv" else workbook(S=rows), name)[1] == [first, second]


def test_a_table_under_years_may_follow_another(read):
    table = [["item", 2023, 2024], ["a", 1, 2], ["b", 4, 3]]
    assert read(workbook(S=[*table, [], ["Costs"], *table]), "t.xlsx")[1] == [table, table]


def test_a_word_in_place_of_a_value_begins_no_table_or_is_doubted(read):
    text = "name,age\nAnn,3\nBo,4\n\nCy,{}\nDi,5\n"
    assert len(read(text.format("unknown"))[1]) == 1
    assert "the header may be a row of data" in read(text.format("adult"))[0]


def test_what_follows_a_long_table_is_found(read):
    first, second = [["name", "n"], *LONG], [["k", "v", "w"], ["x", 1, 2], ["y", 5, 3]]
    assert read(lines_of([*first, [], *second]), others=19)[1] == [first, second]
    assert read(lines_of([*first, ["Total", 5]]), others=19)[1] == [first]


def test_too_many_tables_to_tell_apart_are_mentioned(read):
    assert "more tables follow" in read("name,n\na,1\nb,2\n\n" * 12)[0]


@pytest.mark.parametrize("seed", range(16))
def test_any_mixture_of_habits(read, seed):
    rng, text = random.Random(seed), io.StringIO()
    words = ["Köln", "Lee, Ann", 'a "b" c', "x;y", "two\nlines", "plain", "Grüße", "£3"]
    makers = [lambda: rng.randrange(3_000, 9_000), lambda: rng.randrange(99) + 0.5]
    makers += rng.choices([*makers, lambda: rng.choice(words)], k=rng.randrange(1, 5))
    rng.shuffle(makers)
    rows = [[f"field {it}" for it in "abcdefg"[: len(makers)]]]
    rows += [[make() for make in makers] for _ in range(rng.choice([3, 12, 400]))]
    escapes = rng.choice([{}, {}, {"escapechar": "\\", "doublequote": False}])
    writer = csv.writer(
        text,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC]),
        **escapes,
    )
    above = rng.choice([[], [["Report"]], [["Report"], []]])
    writer.writerows([*above, *rows, *rng.choice([[], [[]], [[], ["Source: us"], []]])])
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    shown, tables = read(content, others=rng.choice([0, 19]))
    assert tables == [rows], shown
