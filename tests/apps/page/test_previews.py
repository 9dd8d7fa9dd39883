"""Previews of the files that a run wrote."""

import csv
import io
import random
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter
from openpyxl.worksheet.formula import ArrayFormula

from sandcell._apps.page import previews

HEADER, ROWS = ["city", "note", "total"], [["Köln", 'a "b"; c,\nd', "1,5"], ["Oslo", "", "007"]]


def written(rows, delimiter=",", ending="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    return text.getvalue()


def only_table(name, content):
    (table,) = previews.of(name, content)["tables"]
    return table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("above", ["", "sep={}\r\n", "Sales in May\r\n\r\n"])
def test_a_table_reads_the_same_however_it_was_saved(encoding, delimiter, above):
    text = above.format(delimiter) + written([HEADER, *ROWS, [""] * 3], delimiter, "\r\n")
    table = only_table("Sales.CSV", text.encode(encoding))
    assert (table["header"], table["rows"], table["row_count"]) == (HEADER, ROWS, 2)
    assert table["title"] == ("Sales in May" if "May" in above else "")


def test_random_tables_come_back_as_written():
    rng = random.Random(7)
    for _ in range(300):
        width, delimiter = rng.randint(2, 5), rng.choice(",;\t")
        cell = lambda: "x" + "".join(rng.choices('ab1 ,;"\né', k=rng.randrange(6)))  # noqa: E731
        header = [f"c{n}" for n in range(width)]
        rows = [[cell() for _ in header] for _ in range(rng.randint(1, 6))]
        table = only_table("t.csv", written([header, *rows], delimiter).encode())
        assert (table["header"], table["rows"]) == (header, rows)


@pytest.mark.parametrize(
    ("text", "header", "rows"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5", ["a", "b"], [["1,5", "2,5"], ["3,5", "4,5"]]),
        ("name\nnut; bolt\npin", ["name"], [["nut; bolt"], ["pin"]]),
        ("price\n1234,5\n7,25\n3", ["price"], [["1234,5"], ["7,25"], ["3"]]),
        ("5,x\n7,y\n9,z", ["5", "x"], [["7", "y"], ["9", "z"]]),
        ("a,b\n1,2\n3,4\n\nA note", ["a", "b"], [["1", "2"], ["3", "4"], ["A note", ""]]),
        ("a,b\nx\0,1", ["a", "b"], [["x\0", "1"]]),
        (",total\nx,1", ["", "total"], [["x", "1"]]),
        ("a,b\n1\n1,2,3", ["a", "b", ""], [["1", "", ""], ["1", "2", "3"]]),
    ],
)
def test_awkward_tables(text, header, rows):
    table = only_table("t.csv", text.encode())
    assert (table["header"], table["rows"]) == (header, rows)


def test_a_large_table_is_cut_and_counted():
    table = only_table("t.csv", written([["x" * 400, *range(99)]] * 1001).encode())
    assert (table["row_count"], table["column_count"]) == (1000, 100)
    assert (len(table["rows"]), len(table["header"]), table["rows"][0][0][-2:]) == (200, 60, "x…")


def test_json_records_are_a_table_with_their_numbers_as_written():
    records = ['{"id": 12345678901234567890, "p": 1.10}', '{"id": null, "tags": ["a", 1]}']
    rows = [["12345678901234567890", "1.10", ""], ["null", "", '["a", 1]']]
    for name, text in [("t.json", f"[{','.join(records)}]"), ("t.jsonl", "\r\n".join(records))]:
        table = only_table(name, text.encode("utf-8-sig"))
        assert (table["header"], table["rows"]) == (["id", "p", "tags"], rows)
    assert previews.of("t.json", b'{"a": 1}')["text"] == '{"a": 1}'


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.json", b"[" * 100_000), ("t.csv", b'a,b\n"' + b"x" * 300_000)],
    ids=len,
)
def test_what_is_no_table_is_shown_as_text_with_the_reason(name, content):
    shown = previews.of(name, content)
    assert "cannot be read as a table" in shown["note"]
    assert content.decode().startswith(shown["text"])


def workbook():
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [HEADER, *ROWS]:
        book.active.append(row)
    book.create_sheet("Sums").append(["=SUM(A1:A2)"])
    book.save(content)
    return content


def test_parquet_and_excel_files_are_previewed(shop):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"n": range(1000), "s": [None] * 1000}), content)
    files = {"a.parquet": content.getvalue(), "b.xlsx": workbook().getvalue(), "c.xlsx": b"PK"}
    run = shop.write(files)
    parquet, excel, broken = (shop.ui.get(f"preview/file/{run}/{n}") for n in range(3))
    (table,) = parquet["tables"]
    assert (table["header"], table["rows"][5], table["row_count"]) == (["n", "s"], ["5", ""], 1000)
    first, second = excel["tables"]
    assert (first["header"], first["rows"], first["row_count"]) == (HEADER, ROWS, 2)
    assert (second["title"], second["header"]) == ("Sums", ["=SUM(A1:A2)"])
    assert "cannot be previewed" in broken["note"]


def test_a_workbook_that_unpacks_past_the_limit_is_refused(shop):
    source, packed = zipfile.ZipFile(workbook()), io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in source.namelist():
            with archive.open(name, "w") as part:
                part.write(source.read(name))
                for _ in range(40 if name.endswith("styles.xml") else 0):
                    part.write(b" " * 2**20)
    run = shop.write({"a.xlsx": packed.getvalue()})
    assert "unpacks to more than" in shop.ui.get(f"preview/file/{run}/0")["note"]


def test_a_file_that_was_too_large_to_keep_says_so(shop):
    run = shop.write({"big.csv": b"1\n" * 3_000_000})
    shown = shop.ui.get(f"preview/file/{run}/0")
    assert (shown["kept"], shown["size"]) == (False, 6_000_000) and "too large" in shown["note"]


def test_rows_have_the_numbers_that_a_spreadsheet_gives_them():
    text = 'sep=;\nSales in May\n\ncity;total\n"Köln\nNord";1,5\n;\nOslo;2\n\n\n'
    grid = only_table("t.csv", text.encode())["grid"]
    assert [number for number, _ in grid["rows"]] == [1, 3, 4, 6]
    assert (grid["rows"][0][1], grid["header"], grid["last_row"]) == (["Sales in May", ""], 3, 6)


def test_a_very_wide_table_is_cut_and_counted():
    rows = [[f"c{n}" for n in range(16_000)], *[range(16_000)] * 40]
    table = only_table("t.csv", written(rows).encode())
    assert (table["column_count"], table["row_count"], len(table["rows"])) == (16_000, 40, 40)
    assert (table["header"][-1], table["rows"][-1][-1]) == ("c59", "59")


def test_a_sheet_is_shown_as_a_spreadsheet_shows_it(shop):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet("Budget")
        formats = ["0.0%", '#,##0.00 "€";(#,##0.00)', "dd.mm.yyyy", "00000", ";;;"]
        formats = [book.add_format({"num_format": it}) for it in formats]
        sheet.write("A1", "Budget for May")
        sheet.write_row("A3", ["item", "rate", "net", "due", "code", "secret"])
        sheet.write("A4", "Travel")
        for row, values in [(4, [0.075, 1234.5, 46143, 501, 9]), (5, [1, -20, 46144, 7, 8])]:
            sheet.write(row, 0, "Train")
            for column, (value, format) in enumerate(zip(values, formats, strict=True)):
                sheet.write(row, column + 1, value, format)
        sheet.write("A8", True)
        sheet.write_formula("B8", "=SUM(B5:B6)", formats[0], 1.075)
        sheet.write_formula("C8", "=SUM(C5:C6)")
        sheet.write_array_formula("D8", "{=SUM(B5:B6*C5:C6)}", None, 72.5875)
        sheet.write_column("A10", range(1000))
        book.add_worksheet("Empty").hide()
    arrays, written_by_openpyxl = openpyxl.Workbook(), io.BytesIO()
    arrays.active["A1"] = ArrayFormula("A1", "=SUM(B1:B2*C1:C2)")
    arrays.save(written_by_openpyxl)
    run = shop.write({"a.xlsx": content.getvalue(), "b.xlsx": written_by_openpyxl.getvalue()})

    budget, empty = (it["grid"] for it in shop.ui.get(f"preview/file/{run}/0")["tables"])
    rows = dict(budget["rows"])
    assert (rows[1][0], rows[3][1], rows[4][:2]) == ("Budget for May", "rate", ["Travel", ""])
    assert rows[5] == ["Train", "7.5%", "1,234.50 €", "01.05.2026", "00501", "9"]
    assert rows[6][1:3] == ["100.0%", "(20.00)"]
    assert rows[8][:4] == ["TRUE", "107.5%", "=SUM(C5:C6)", "72.5875"]
    assert (budget["last_row"], budget["has_formulas"]) == (1009, True)
    assert (empty["rows"], empty["is_hidden"]) == ([], True)
    (table,) = shop.ui.get(f"preview/file/{run}/1")["tables"]
    assert table["grid"]["rows"] == [[1, ["=SUM(B1:B2*C1:C2)"]]]
