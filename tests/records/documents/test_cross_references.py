"""Cross-references as clauses come and go, styled new text, and renaming throughout."""

import pytest

from . import building as b
from . import reading
from .building import ITALIC, docx, item, paragraph, run
from .reading import check_structure, marked, texts, tree

pytestmark = pytest.mark.one_mode

CLAUSES = docx(
    item("Scope"),
    paragraph(b.bookmarked("_Ref1", "Fees"), properties=b.numbered()),
    item("Due", 1),
    paragraph(b.bookmarked("_Ref2", "Late"), properties=b.numbered(2)),
    paragraph(
        "See ",
        b.field(r"REF _Ref1 \r \h", "2"),
        ", ",
        b.field(r"REF _Ref2 \w", run("2."), "1(a)"),
        ", ",
        rf'<w:fldSimple w:instr=" REF _Ref2 \n ">{run("(a)")}</w:fldSimple>',
        " and ",
        b.field("REF _Ref1", "Fees"),
    ),
)
PARTIES = docx(
    paragraph(
        b.field_mark("begin"), run("TOC", tag="instrText"), b.field_mark("separate"), "Supplier"
    ),
    paragraph(b.field_mark("end")),
    item("The Supplier pays in ten days."),
    item("The Supplier and its Suppliers are audited."),
    paragraph("See ", b.field("REF x", "Supplier"), b.text_box("Supplier")),
    header=paragraph("Supplier terms"),
)


def live_fields(content):
    return [it.text.split()[1] for it in tree(content).iter("instrText")]


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("doc.insert_after(doc.section('1'), 'Term')", "3, 3.1(a), (a)"),
        ("doc.delete(doc.section('1'))", "1, 1.1(a), (a)"),
        ("doc.insert_before(doc.section('Late'), 'Early')", "2, 2.1(b), (b)"),
        ("doc.insert_after(doc.section('1'), 'Term'); doc.delete('Scope')", "2, 2.1(a), (a)"),
        (
            "doc.insert_after(doc.section('1'), 'Term'); doc.replace('See 2,', 'See 3,')",
            "3, 3.1(a), (a)",
        ),
    ],
)
def test_a_field_follows_its_clause_as_a_tracked_change_and_stays_a_field(edit, saved, code, shown):
    result = edit(CLAUSES, code)
    check_structure(result)
    assert texts(result)[-1] == f"See {shown} and Fees"
    assert texts(result, accept=False) == texts(CLAUSES)
    assert live_fields(result) == live_fields(CLAUSES)
    assert reading.schema_errors(saved(result)) == []


def test_a_field_follows_when_their_clause_is_rejected(edit):
    content = docx(
        b.tracked("del", "Audit", b.numbered()),
        paragraph(b.bookmarked("_Ref1", "Fees"), properties=b.numbered()),
        paragraph("See ", b.field(r"REF _Ref1 \r", "1")),
    )
    assert marked(edit(content, "doc.reject(doc.revisions)")) == ["-1", "+2"]
    assert marked(edit(content, "doc.accept(doc.revisions)")) == []


def test_a_new_clause_stays_out_of_a_bookmark_that_starts_before_the_next(edit):
    content = docx(b.bookmarked("_Ref1", item("Fees")), paragraph(b.field(r"REF _Ref1 \r", "1")))
    result = edit(content, "doc.insert_before(doc.section('1'), 'Scope')")
    assert [it.tag for it in tree(result)[0]][:3] == ["p", "bookmarkStart", "p"]
    assert texts(result)[-1] == "2"


def test_a_new_reference_shows_the_number_that_its_clause_will_have_and_then_follows(edit, saved):
    code = "doc.insert_after(doc.section('1'), ['Subject to ', doc.ref(doc.section('Due')), '.'])"
    first = edit(CLAUSES, code)
    assert texts(first)[1] == "Subject to 3.1."
    assert reading.schema_errors(saved(first)) == []
    assert texts(edit(first, "doc.delete('Scope')"))[0] == "Subject to 2.1."


def test_a_reference_to_a_heading_or_a_typed_number_bookmarks_that_text(edit):
    content = docx(b.heading("Annex"), "7.2 Fees are due", "See")
    result = edit(
        content, "doc.insert_after('See', ' ' + doc.ref('Annex') + ', ' + doc.ref('7.2'))"
    )
    assert texts(result)[-1] == "See Annex, 7.2"
    typed = tree(result).findall(".//p")[1]
    assert [it.findtext("t") or it.tag for it in typed] == [
        "bookmarkStart",
        "7.2",
        "bookmarkEnd",
        " Fees are due",
    ]


def test_bold_and_italic_add_to_the_formatting_around_them(edit, saved):
    content = docx(paragraph(run("The Fees are due", f'<w:rFonts w:ascii="Arial"/>{ITALIC}')))
    result = edit(content, "doc.replace('The Fees are', ['All ', doc.bold('Fees'), ' are'])")
    styles = {style for _, style in reading.characters(tree(result), True)}
    bold = "".join(it for it, style in reading.characters(tree(result), True) if " b " in style)
    assert (bold, styles) == ("Fees", {"rFonts i", "rFonts b bCs i"})
    assert texts(result, accept=False) == texts(content)
    assert reading.schema_errors(saved(result)) == []


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("doc.insert_after('See', doc.ref('1')); doc.delete('Scope')", "a clause that goes"),
        ("doc.insert_after('See', f'{doc.ref(\"1\")}')", "give a list"),
        ("doc.insert_after('See', doc.ref(doc.paragraphs[-1]))", "to no section"),
        ("doc.comment('See', doc.bold('Why'))", "plain text"),
    ],
)
def test_a_mistake_is_named(failure, code, reason):
    assert reason in failure(CLAUSES, code)


def test_a_rename_leaves_fields_to_word_and_says_so(edit, read):
    rename = "done = doc.replace_all('Supplier', 'Vendor', whole_word=True)\n"
    count, reasons = read(PARTIES, rename + "len(done.changed), [it.reason for it in done.skipped]")
    assert count == 4 and ["field" in it for it in reasons] == [True, True]
    assert read(edit(PARTIES, rename), "doc.text.splitlines(), doc.headers[0].text") == (
        [
            "Supplier",
            "",
            "The Vendor pays in ten days.",
            "The Vendor and its Suppliers are audited.",
            "See Supplier",
            "Vendor",
        ],
        "Vendor terms",
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_rename_sits_with_other_edits_in_either_order(edit, order):
    lines = [
        "doc.replace_all('Supplier', 'Vendor')",
        "doc.replace('Supplier pays in ten', 'Supplier pays in six')\n"
        "doc.delete(doc.paragraphs[3])",
    ]
    result = edit(PARTIES, "\n".join(lines[::order]))
    check_structure(result)
    assert texts(result)[2:] == ["The Vendor pays in six days.", "See Supplier"]


def test_a_rename_past_the_limit_is_refused_and_not_cut_short(failure):
    assert "at most 10000 edits" in failure(docx(*["a " * 101] * 100), "doc.replace_all('a', 'b')")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "other", ["doc.delete(doc.paragraphs[2])", "doc.replace('The Supplier pays', 'We pay')"]
)
def test_a_rename_is_made_where_the_edit_that_it_gave_way_to_is_left_out(
    opened, saved, order, other
):
    lines = [other, "doc.replace_all('Supplier', 'Vendor')"]
    (proposal,) = opened(doc=saved(PARTIES)).run("\n".join(lines[::order])).proposals
    place, line, *_ = proposal.edits[1].diff.splitlines()
    assert "only if the other edit of these words is left out" in place
    assert "The [-Supplier-]{+Vendor+} pays" in line
    assert "Vendor pays" not in "".join(texts(proposal.preview()["doc"]))
    assert texts(proposal.preview(only=[1])["doc"])[2] == "The Vendor pays in ten days."
