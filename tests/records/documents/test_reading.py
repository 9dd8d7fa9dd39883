"""What a script sees of a document."""

import pytest

from . import building as b
from .building import docx, heading, item, paragraph

TEXTS = "[it.text for it in doc.paragraphs]"


def test_text_reads_with_tracked_changes_accepted(read):
    content = docx(
        paragraph("Pay ", b.deleted("30"), b.inserted("45"), " days"),
        paragraph(b.inserted("here", tag="moveFrom"), "and ", b.inserted("there", tag="moveTo")),
        paragraph("One ", properties=b.mark("del")),
        "sentence",
        paragraph(b.deleted("A whole paragraph"), properties=b.mark("del")),
        b.table(["kept"], ["cut"]).replace(
            "</w:tr><w:tr>", "</w:tr><w:tr><w:trPr><w:del/></w:trPr>"
        ),
    )
    assert read(content, "doc.text") == "Pay 45 days\nand there\nOne sentence\nkept"


def test_a_field_reads_as_its_result_and_not_its_instruction(read):
    nested = b.field_mark("begin") + b.run("IF ", tag="instrText") + b.field("PAGE", "9")
    nested += b.field_mark("separate") + b.run("odd") + b.field_mark("end")
    assert read(docx(paragraph("See ", b.field("REF x", "7.2"), ", ", nested)), TEXTS) == [
        "See 7.2, odd"
    ]


def test_tabs_breaks_entities_and_hyphens_are_characters(read):
    odd = "<w:r><w:t>&#x41;&amp;<![CDATA[<]]></w:t><w:noBreakHyphen/><w:softHyphen/></w:r>"
    assert read(docx(paragraph("a\tb\nc", odd)), TEXTS) == ["a\tb\ncA&<\u2011"]


def test_tables_have_rows_of_cells_and_may_nest(read):
    inner = b.table(["x"]) + paragraph("y")
    content = docx(b.table(["Item", "Fee"], ["Support", inner]), "End")
    cells = "[[[cell.text for cell in row] for row in it.rows] for it in doc.tables]"
    assert read(content, cells) == [[["Item", "Fee"], ["Support", "x\ny"]], [["x"]]]


def test_headers_footers_and_notes_are_read_and_notes_numbered_as_referred_to(read):
    notes = "".join(
        f'<w:footnote w:id="{id}">{paragraph(text)}</w:footnote>'
        for id, text in [(5, "Second"), (6, "Orphan"), (7, "First")]
    )
    content = docx(
        paragraph("Text", b.note(7), b.note(5)),
        header=paragraph("Confidential"),
        footer=paragraph("Page ", b.field("PAGE", "1")),
        footnotes=notes,
    )
    assert read(
        content, "[(p.clause, p.text) for p in doc.headers + doc.footers + doc.footnotes]"
    ) == [
        ("header", "Confidential"),
        ("footer", "Page 1"),
        ("footnote 1", "First"),
        ("footnote 2", "Second"),
    ]


def test_a_comment_has_its_author_and_what_it_is_about(read):
    about = '<w:commentRangeStart w:id="0"/>' + b.run("30 days") + '<w:commentRangeEnd w:id="0"/>'
    said = '<w:comment w:id="0" w:author="Counsel" w:date="2026-01-05T10:00:00Z">'
    content = docx(
        "Terms",
        paragraph("Pay in ", about, "."),
        comments=f"{said}{paragraph('Too short.')}{paragraph('Ask for 60.')}</w:comment>",
    )
    code = "[(it.author, it.date, it.text, it.quote, it.paragraph.id) for it in doc.comments]"
    assert read(content, code) == [
        ("Counsel", "2026-01-05T10:00:00Z", "Too short.\nAsk for 60.", "30 days", "p2")
    ]


def test_a_text_box_is_found_once_and_is_no_part_of_its_paragraph(read):
    content = docx(paragraph("Around", b.text_box("Inside")))
    assert read(content, "doc.paragraphs[0].text, [it.clause for it in doc.find('Inside')]") == (
        "Around",
        ["text box"],
    )


def test_ids_outlast_tracked_changes(edit, read):
    code = """
one, two, three = doc.paragraphs
doc.insert_after(one, "New"); doc.delete(two); doc.insert_after(three, "Last")
"""
    content = edit(docx("One", "Two", "Three"), code)
    assert read(content, "{it.id: it.text for it in doc.paragraphs}") == {
        "p1": "One",
        "p1.1": "New",
        "p3": "Three",
        "p3.1": "Last",
    }


CONTRACT = docx(
    heading("Terms"),
    item("Services"),
    item("Payment"),
    item("Late payment. Interest accrues:", 1),
    item("daily; and", 2),
    "as the bank reckons it",
    item("Disputes", 1),
    heading("Schedule"),
    heading("Payment", 2),
    "By transfer.",
)


def test_the_outline_nests_clauses_under_headings(read):
    assert read(CONTRACT, "[(it.level, it.number, it.heading[:8]) for it in doc.outline()]") == [
        (1, "", "Terms"),
        (2, "1", "Services"),
        (2, "2", "Payment"),
        (3, "2.1", "Late pay"),
        (4, "2.1(a)", "daily; a"),
        (3, "2.2", "Disputes"),
        (1, "", "Schedule"),
        (2, "", "Payment"),
    ]


@pytest.mark.parametrize("key", ["2.1", "2.1.", "Clause 2.1", "late payment", "2.1 Late Payment"])
def test_a_section_is_found_as_people_cite_it(read, key):
    assert read(CONTRACT, f"print(s := doc.section({key!r})); str(s)") == (
        "2.1 Late payment. Interest accrues:\n2.1(a) daily; and\nas the bank reckons it"
    )


def test_a_section_that_is_missing_or_ambiguous_shows_the_candidates(failure):
    assert "<Section 2 'Payment'>\n  <Section 'Payment'>" in failure(
        CONTRACT, "doc.section('Payment')"
    )
    assert "The nearest:\n  <Section 2.2 'Disputes'>" in failure(CONTRACT, "doc.section('Dispute')")


def test_a_style_gives_its_name_and_passes_on_its_level(read):
    styles = (
        '<w:style w:type="paragraph" w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>'
        '<w:style w:type="paragraph" w:styleId="A"><w:name w:val="Annex Title"/>'
        '<w:basedOn w:val="berschrift1"/></w:style>'
        '<w:style w:type="paragraph" w:styleId="Loop"><w:basedOn w:val="Loop"/></w:style>'
    )
    ids = ["berschrift1", "A", "Loop"]
    content = docx(
        *(paragraph(it, properties=f'<w:pStyle w:val="{it}"/>') for it in ids), styles=styles
    )
    assert read(content, "[it.style for it in doc.paragraphs], len(doc.outline())") == (
        ["Heading 1", "Annex Title", "Loop"],
        2,
    )
