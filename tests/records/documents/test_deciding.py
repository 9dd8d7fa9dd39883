"""What follows from accepting or rejecting a change: for references, notes and other edits."""

import pytest

from . import building as b
from . import reading
from .building import docx, item, paragraph, run
from .reading import check_structure, marked, texts, tree

pytestmark = pytest.mark.one_mode

STRUCK = item("Term"), b.tracked("del", "Indemnity", b.numbered())
CAP = paragraph(b.bookmarked("_Ref1", "Cap"), properties=b.numbered())


@pytest.fixture
def redline(opened, saved):
    return lambda content, code: opened(doc=saved(content)).run(code).proposals[0].diff


def warnings(diff):
    return [it.partition(" to ")[2] for it in diff.splitlines() if it.startswith("Warning")]


def test_a_typed_reference_counts_the_clauses_as_they_were_when_it_was_written(redline):
    updated = paragraph("and clause ", b.deleted("4"), b.inserted("3"))
    content = docx(*STRUCK, CAP, item("Law"), "See clauses 1, 2 and 3, and clause 3", updated)
    assert warnings(redline(content, "doc.accept(doc.revisions[0])")) == [
        "clause 2 in clause 3 names a clause that goes.",
        "clause 3 in clause 3 names a clause that becomes 2.",
    ]
    assert warnings(redline(content, "doc.reject(doc.revisions[0])")) == [
        "clause 3 in clause 3 names a clause that becomes 4."
    ]
    assert warnings(redline(content, "doc.reject(doc.revisions)")) == []


def test_a_field_that_they_left_behind_follows_when_their_change_is_accepted(edit):
    content = docx(*STRUCK, CAP, paragraph("See ", b.field(r"REF _Ref1 \r", "3")))
    assert marked(edit(content, "doc.accept(doc.revisions)")) == ["-3", "+2"]
    assert marked(edit(content, "doc.reject(doc.revisions)")) == []


def test_a_reference_in_restored_text_is_checked(redline):
    content = docx(item("Term"), CAP, paragraph("Pay", b.deleted(" subject to clause 2")))
    code = "doc.reject(doc.revisions)"
    assert warnings(redline(content, code)) == []
    assert warnings(redline(content, code + "; doc.insert_before(doc.section('2'), 'Fees')")) == [
        "clause 2 in restored text names a clause that becomes 3."
    ]


@pytest.mark.parametrize(
    "struck",
    [
        STRUCK[1],
        paragraph("The ", b.deleted("Indemnity"), " applies"),
        b.table(["Kind"], b.tracked_row("del", ["Indemnity"])),
    ],
    ids=["paragraph", "word", "row"],
)
def test_a_comment_on_struck_text_is_about_that_text(edit, read, redline, saved, struck):
    content, comment = docx(item("Term"), struck, CAP), "doc.comment(doc.revisions[0], 'Why?')\n"
    assert 'Comment on "Indemnity": Why?' in redline(content, comment)
    quotes, pending = "[it.quote for it in doc.comments]", edit(content, comment)
    assert reading.schema_errors(saved(pending)) == []
    assert read(edit(pending, "doc.reject(doc.revisions)"), quotes) == ["Indemnity"]
    assert read(edit(content, comment + "doc.reject(doc.revisions)"), quotes) == ["Indemnity"]
    accepted = edit(content, comment + "doc.accept(doc.revisions)")
    check_structure(accepted)
    assert len(tree(accepted).findall(".//commentReference")) == 1


def with_note(kind):
    notes = b.tracked(kind, "First"), paragraph("Second")
    return docx(
        paragraph("a", b.inserted(b.note(1), tag=kind), "b", b.note(2)),
        footnotes="".join(
            f'<w:footnote w:id="{id}">{it}</w:footnote>' for id, it in enumerate(notes, 1)
        ),
    )


@pytest.mark.parametrize(("kind", "verb"), [("del", "accept"), ("ins", "reject")])
def test_a_note_goes_with_its_reference(edit, kind, verb):
    result = edit(with_note(kind), f"doc.{verb}(doc.revisions[0])")
    assert [it.get("id") for it in tree(result, "word/footnotes.xml")] == ["2"]


def test_a_note_comes_back_with_its_reference(edit, read):
    result = edit(with_note("del"), "doc.reject(doc.revisions)")
    assert read(result, "[it.text for it in doc.footnotes], doc.revisions") == (
        ["First", "Second"],
        [],
    )


def test_what_a_change_holds_beside_text_is_named(redline):
    hiding = f"<w:vanish/><w:rPrChange {b.signed()}><w:rPr/></w:rPrChange>"
    content = docx(
        paragraph("Signed", b.inserted("<w:r><w:drawing/></w:r>", tag="del")),
        paragraph("Pay", b.inserted(run(" twice", "<w:vanish/>"))),
        paragraph("It is ", run("never", hiding), " liable"),
    )
    diff = redline(content, "doc.accept(doc.revisions)")
    assert "deletion (with picture)" in diff and "never" in diff
    assert 'insertion (with hidden text " twice")' in diff


def test_a_clause_before_another_follows_the_one_that_is_restored_there(edit):
    content = docx(*STRUCK, CAP, paragraph("See ", b.field(r"REF _Ref1 \r", "3")))
    result = edit(
        content, "doc.reject(doc.revisions); doc.insert_before(doc.section('Cap'), 'New')"
    )
    assert texts(result) == ["Term", "Indemnity", "New", "Cap", "See 4"]


def test_a_clause_after_a_section_follows_its_restored_subclause(edit, read):
    struck = b.tracked("del", "Indemnity", b.numbered(1))
    content = docx(item("Liability"), item("Cap", 1), struck, item("Law"))
    result = edit(content, "doc.insert_after(doc.section('1'), 'New'); doc.reject(doc.revisions)")
    assert read(result, "[str(it) for it in doc.paragraphs[2:]]") == [
        "1.2 Indemnity",
        "2 New",
        "3 Law",
    ]


def test_a_rejected_split_says_what_joins_and_takes_no_paragraph_between(failure, redline):
    content = docx(paragraph("One ", properties=b.mark("ins")), "two")
    code = "doc.reject(doc.revisions)"
    assert "joins the next paragraph" in redline(content, code)
    assert "split" in failure(content, code + "; doc.insert_after(doc.paragraphs[0], 'New')")
    assert "split" in failure(content, "doc.insert_before(doc.paragraphs[1], 'New'); " + code)


def test_a_rename_to_a_piece_names_its_new_term(redline):
    diff = redline(docx("The Supplier"), "doc.replace_all('Supplier', doc.bold('Vendor'))")
    assert 'Rename "Supplier" to "Vendor"' in diff


def test_new_text_does_not_take_formatting_that_is_rejected(edit):
    def changed(name, new, old=""):
        return f"{new}<w:{name}Change {b.signed()}><w:{name}>{old}</w:{name}></w:{name}Change>"

    words = b.run("Pay in ten days", changed("rPr", b.BOLD, b.ITALIC))
    shaded = "<w:tcPr>" + changed("tcPr", '<w:shd w:val="clear"/>') + "</w:tcPr>"
    content = b.docx(
        b.paragraph(words, properties=changed("pPr", b.numbered(), "<w:keepNext/>")),
        b.table(b.row([shaded + b.paragraph("Fee")], changed("trPr", "<w:cantSplit/>"))),
        b.paragraph(
            b.run("End", b.ITALIC),
            b.inserted(b.run(" of all that we agree", b.BOLD)),
            properties=changed("pPr", '<w:jc w:val="center"/>'),
        ),
    )
    edits = """
doc.replace('ten', 'six')
doc.insert_after(doc.paragraphs[0], 'More')
doc.insert_row(doc.tables[0].rows[0], ['Tax'])
doc.insert_after(doc.paragraphs[-1], 'Last')
"""
    reject = "doc.reject(doc.revisions)"
    together, in_turn = edit(content, reject + edits), edit(edit(content, reject), edits)

    def shape(content):
        root = reading.tree(content)
        rows = [it.tag for each in root.iter("tr") for it in each.iterfind(".//*[@val]")]
        return list(reading.paragraphs(root, True)), rows, root.find(".//cantSplit")

    assert shape(together) == shape(in_turn)
