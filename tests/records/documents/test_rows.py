"""Rows and cells as targets, and tables with merged cells."""

import pytest

from . import building as b
from . import reading
from .building import BOLD, docx, paragraph, run
from .reading import check_structure, marked, texts, tree

pytestmark = pytest.mark.one_mode

CELLS = "[[cell.text for cell in row] for row in doc.tables[0].rows]"
ROWS = "rows = doc.tables[0].rows\n"


def cell(text, properties):
    return f"<w:tcPr>{properties}</w:tcPr>{paragraph(text)}"


FEES = docx(
    b.heading("Fees"),
    b.table(
        b.row([paragraph(run(it, BOLD)) for it in ("Item", "Unit", "Fee")], "<w:tblHeader/>"),
        ["Setup", "once", "100"],
        [cell("Total", '<w:gridSpan w:val="2"/>'), "100"],
        b.row(["net", "90"], '<w:gridBefore w:val="1"/>'),
    ),
    b.heading("Term"),
)
MERGED = docx(
    b.table([cell("A", '<w:vMerge w:val="restart"/>'), "1"], [cell("", "<w:vMerge/>"), "2"]), "End"
)


def test_each_cell_is_at_the_index_of_its_column(read):
    assert read(FEES, CELLS)[2:] == [["Total", "", "100"], ["", "net", "90"]]


def spanning(text, columns):
    return cell(text, f'<w:gridSpan w:val="{columns}"/>')


def test_lines_of_the_grid_that_nobody_sees_add_no_cells(read, edit):
    grid = "".join(f'<w:gridCol w:w="{it}"/>' for it in (2000, 1980, 20, 2000))
    rows = [
        ["Item", spanning("Unit", 2), "Fee"],
        ["Setup", "once", spanning("100", 2)],
        [spanning("Total", 2), spanning("100", 2)],
        [spanning("Before tax", 4)],
    ]
    content = docx(
        f"<w:tbl><w:tblPr/><w:tblGrid>{grid}</w:tblGrid>{''.join(map(b.row, rows))}</w:tbl>", "End"
    )
    assert read(content, CELLS) == [
        ["Item", "Unit", "Fee"],
        ["Setup", "once", "100"],
        ["Total", "", "100"],
        ["Before tax"],
    ]
    code = "doc.replace(rows[3], ['Net', '', '']); doc.insert_row(rows[3], ['Tax', '', '19'])"
    assert read(edit(content, ROWS + code), CELLS)[3:] == [["Net"], ["Tax", "", "19"]]


VERSIONS = b.table(["Version", "Date"], ["First", "May"]) + paragraph()


@pytest.mark.parametrize(
    ("parts", "name", "place"),
    [
        ({"header": VERSIONS}, "header", "the header"),
        ({"footer": VERSIONS}, "footer", "the footer"),
        ({"footnotes": f'<w:footnote w:id="1">{VERSIONS}</w:footnote>'}, "footnotes", "footnote 1"),
        ({}, "document", "the text box"),
    ],
)
def test_rows_outside_the_body_are_edited_too(opened, saved, parts, name, place):
    holder = paragraph("Terms", b.note(1), *([] if parts else [b.text_box(VERSIONS)]))
    path = saved(docx(b.table(["Body"]), holder, **parts))
    code = "row = doc.find_one('First').paragraph.row\ndoc.insert_row(row, ['Second', 'June'])\n"
    result = opened(doc=path).run(code + "doc.delete(row)\nlen(doc.tables), doc.paragraphs[1].row")
    assert result.value == (1, [])
    assert f"Delete row 2 of the table in {place}." in result.proposals[0].diff
    result.proposals[0].approve(by="reviewer")

    check_structure(path.read_bytes(), f"word/{name}.xml")
    tables = tree(path.read_bytes(), f"word/{name}.xml").findall(".//tbl")[0 if parts else 1 :]
    rows = [
        [([it.tag for it in row.iterfind("trPr/*")], "".join(row.itertext())) for row in rows]
        for rows in (table.findall("tr") for table in tables)
    ]
    edited = [([], "VersionDate"), (["del"], "FirstMay"), (["ins"], "SecondJune")]
    assert rows == [edited] * (1 if parts else 2)


def test_a_deleted_row_is_tracked_with_its_text_and_its_marks(edit, read):
    result = edit(FEES, ROWS + "doc.delete(rows[1])")
    row = tree(result).findall(".//tr")[1]
    assert (len(row.findall("trPr/del")), len(row.findall(".//pPr/rPr/del"))) == (1, 3)
    assert marked(result) == ["-Setup", "-once", "-100"]
    assert texts(result, accept=False) == texts(FEES)
    assert read(result, "doc.paragraphs[-1].id") == read(FEES, "doc.paragraphs[-1].id")


def test_new_rows_keep_their_order_and_do_not_look_like_the_header(edit, read, saved):
    code = "doc.insert_row(rows[0], ['A', '', '1']); doc.insert_row(rows[0], ['B', 'x', '2'])"
    result = edit(FEES, ROWS + code)
    assert read(result, CELLS)[1:3] == [["A", "", "1"], ["B", "x", "2"]]
    new = tree(result).findall(".//tr")[1]
    assert ([it.tag for it in new.find("trPr")], new.find(".//b")) == (["ins"], None)
    assert texts(result, accept=False) == texts(FEES)
    assert reading.schema_errors(saved(result)) == []


@pytest.mark.parametrize(
    ("cells", "row", "count"),
    [
        (["Tax", "19"], ["Tax", "", "19"], 2),
        (["Tax", "", "19"], ["Tax", "", "19"], 2),
        (["Tax", "a year", "19"], ["Tax", "a year", "19"], 3),
    ],
)
def test_after_a_merged_row_the_amount_lands_in_its_column(edit, read, cells, row, count):
    result = edit(FEES, ROWS + f"doc.insert_row(rows[2], {cells})")
    assert read(result, CELLS)[3] == row
    assert len(tree(result).findall(".//tr")[3].findall("tc")) == count


def test_a_row_in_a_vertical_merge_continues_it_and_one_after_it_does_not(edit, failure):
    result = edit(
        MERGED, ROWS + "doc.insert_row(rows[0], ['', '3']); doc.insert_row(rows[1], ['B', '4'])"
    )
    assert [it.find(".//vMerge") is not None for it in tree(result).iter("tr")] == [
        True,
        True,
        True,
        False,
    ]
    assert "column 1 is merged" in failure(MERGED, ROWS + "doc.insert_row(rows[0], ['B', '3'])")


def test_cells_and_rows_are_replaced_by_the_words_that_differ(edit, read):
    code = r"doc.replace(rows[1], ['Setup', 'twice\na year', '200']); "
    code += "doc.replace(rows[2][2], '200'); doc.delete(rows[3][1])"
    result = edit(FEES, ROWS + code)
    check_structure(result)
    assert read(result, CELLS)[1:] == [
        ["Setup", "twice\na year", "200"],
        ["Total", "", "200"],
        ["", "", "90"],
    ]
    assert "-Setup" not in marked(result)
    assert read(edit(result, ROWS + "doc.replace(rows[1][1], 'never')"), CELLS)[1][1] == "never"


def test_a_row_with_nothing_left_in_it_is_marked_once(edit):
    content = docx(b.table(b.row([b.tracked("del", "Gone")], "<w:cantSplit/>")), "End")
    result = edit(content, ROWS + "doc.delete(rows[0]); doc.delete(rows[0])")
    assert [it.tag for it in tree(result).find(".//trPr")] == ["cantSplit", "del"]


def test_a_section_is_deleted_with_its_table(edit):
    result = edit(FEES, "doc.delete(doc.section('Fees'))")
    assert (texts(result), texts(result, accept=False)) == (["Term"], texts(FEES))


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("doc.insert_row(rows[1], ['a'])", "the row has 3 cells, not 1"),
        ("doc.insert_row(rows[1], 'abc')", "a text for each cell"),
        ("doc.insert_row(rows[1][0], ['a'])", "after must be a row"),
        ("doc.replace(rows[1], ['a'])", "has 3 cells, not 1"),
        ("doc.replace(rows[2][1], 'a')", "part of a merged one"),
        ("doc.delete(rows[1][:2])", "not a whole row"),
        ("doc.delete(rows[1]); doc.replace('once', 'twice')", "overlaps"),
        ("doc.insert_after(rows[1][0].paragraphs[0], 'x'); doc.delete(rows[1])", "overlaps"),
    ],
)
def test_a_mistake_is_named(failure, code, reason):
    assert reason in failure(FEES, ROWS + code)
