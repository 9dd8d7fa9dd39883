"""The tracked changes and the comments that a document comes with."""

import pytest

import sandcell
from sandcell.documents import Document

from . import building as b
from . import reading
from .building import BOLD, ITALIC, docx, item, paragraph, run
from .reading import check_structure, texts, tree, unpack

pytestmark = pytest.mark.one_mode

FROM, TO = b.moved("Time is of the essence.")
EMBOLDENED = f"{BOLD}<w:rPrChange {b.signed('Finance')}><w:rPr>{ITALIC}</w:rPr></w:rPrChange>"
RETURNED = docx(
    item("Liability"),
    b.tracked("del", "The Supplier shall indemnify.", b.numbered(1)),
    paragraph(
        "The cap is ",
        b.deleted("two"),
        b.inserted("o"),
        b.inserted("ne"),
        " million.",
        properties=b.numbered(1),
    ),
    b.tracked("del", "No cap for fraud.", b.numbered(1)),
    b.tracked("del", "Audit", b.numbered()),
    paragraph("Fees. ", FROM, run("Net", EMBOLDENED), properties=b.numbered()),
    b.table(
        ["Setup", "10"], b.tracked_row("del", ["Travel", "0"]), b.tracked_row("ins", ["Extra", "5"])
    ),
    paragraph("Term. ", TO, properties=b.numbered()),
)
THREAD = docx(
    paragraph("Pay in ", b.commented(900_001, b.inserted("ninety")), " days"),
    paragraph(b.commented(900_002, "End")),
    comments=b.comment(900_001, "We need time.") + b.comment(900_002, "Typo?"),
)
THREADS = (
    "[(it.text, it.resolved, [(r.author, r.text) for r in it.replies]) "
    "for it in doc.comments if not it.is_reply]"
)


def test_every_kind_is_listed_with_its_author_and_clause(read):
    assert read(RETURNED, "[(it.author, it.clause, it.kind, it.text) for it in doc.revisions]") == [
        ("Counsel", "1.1", "deletion", "The Supplier shall indemnify."),
        ("Counsel", "1.1", "deletion", "two"),
        ("Counsel", "1.1", "insertion", "one"),
        ("Counsel", "1.3", "deletion", "No cap for fraud."),
        ("Counsel", "2", "deletion", "Audit"),
        ("Counsel", "2", "move from", "Time is of the essence."),
        ("Finance", "2", "formatting", "Net"),
        ("Counsel", "2", "row deletion", "Travel\t0"),
        ("Counsel", "2", "row insertion", "Extra\t5"),
        ("Counsel", "3", "move to", "Time is of the essence."),
    ]
    found = read(RETURNED, "doc.revisions[6]")
    assert (found["detail"], found["date"]) == ("bold set, italic removed", "2026-01-05T10:00:00Z")
    assert found["paragraph"]["text"] == "Fees. Net"


def test_the_original_text_of_a_section_has_its_struck_subclauses_and_no_others(read):
    code = "doc.section('1').original_text, doc.paragraphs[1].original_text, doc.original_text"
    section, own, whole = read(RETURNED, code)
    assert (
        section
        == "Liability\nThe Supplier shall indemnify.\nThe cap is two million.\nNo cap for fraud."
    )
    assert own == "The cap is two million."
    assert whole.splitlines() == texts(RETURNED, {"Counsel"})


def test_a_search_for_struck_text_says_where_it_went(failure):
    assert "deletion by Counsel [1.1]" in failure(RETURNED, "doc.find_one('shall indemnify')")
    assert "deletion by Counsel [2] 'Audit'" in failure(RETURNED, "doc.section('Audit')")


def test_the_context_counts_them_by_author_unless_previews_are_off(any_pool, saved):
    options = {"documents": {"doc": Document(saved(RETURNED))}, "on_result": id}
    context = sandcell.CodeTool(any_pool, **options).context
    assert '\n  9 changes by "Counsel": deletion 4, insertion 1, move from 1,' in context
    assert '\n  1 change by "Finance": formatting 1\n' in context
    assert (
        'revisions[0], deletion by "Counsel" in "1.1": "The Supplier shall indemnify."' in context
    )
    hidden = sandcell.CodeTool(any_pool, previews=False, **options).context
    assert "10 tracked changes" in hidden and "Counsel" not in hidden


def test_rejecting_a_struck_clause_brings_it_back_with_its_number_and_touches_no_more(edit, read):
    result = edit(RETURNED, "doc.reject(doc.revisions[0])")
    assert read(result, "str(doc.paragraphs[1]), len(doc.revisions)") == (
        "1.1 The Supplier shall indemnify.",
        9,
    )
    before, after = (unpack(it)["word/document.xml"] for it in (RETURNED, result))
    assert after.partition(b"The cap")[2] == before.partition(b"The cap")[2]


@pytest.mark.parametrize(("verb", "place"), [("accept", -1), ("reject", 2)])
def test_either_end_of_a_move_decides_both(edit, verb, place):
    result = edit(RETURNED, f"doc.{verb}(doc.revisions[5])")
    assert [it for it in texts(result) if "essence" in it] == [texts(result)[place]]
    assert [it.tag for it in tree(result).iter() if it.tag.startswith("move")] == []


def test_formatting_is_restored_without_what_is_not_part_of_it(edit):
    change = f'<w:pPrChange {b.signed()}><w:pPr><w:jc w:val="left"/></w:pPr></w:pPrChange>'
    old = '<w:tcPr><w:vAlign w:val="top"/></w:tcPr>'
    cell = f"<w:tcPr><w:noWrap/><w:tcPrChange {b.signed()}>{old}</w:tcPrChange></w:tcPr>"
    content = docx(
        paragraph("A", properties=f"<w:keepNext/><w:sectPr/>{change}"),
        b.table([cell + paragraph("B")]),
        "C",
    )
    result = tree(edit(content, "doc.reject(doc.revisions)"))
    assert [it.tag for it in result.find(".//pPr")] == ["jc", "sectPr"]
    assert [it.tag for it in result.find(".//tcPr")] == ["vAlign"]


def test_a_field_is_never_left_in_halves(edit):
    head = b.field_mark("begin") + run("PAGE", tag="instrText") + b.field_mark("separate")
    content = docx(
        paragraph(
            "A", b.inserted(head), b.inserted("7", by="Finance"), b.inserted(b.field_mark("end"))
        )
    )
    assert tree(edit(content, "doc.reject(doc.revisions[0])")).find(".//fldChar") is None


def test_a_table_goes_with_its_last_row_and_a_cell_keeps_a_paragraph(edit):
    content = docx(
        "A", b.table(b.tracked_row("ins", ["B"])), "C", b.table([b.tracked("ins", "D")]), "E"
    )
    result = edit(content, "doc.reject(doc.revisions)")
    assert (texts(result), len(tree(result).findall(".//tbl"))) == (["A", "C", "", "E"], 1)


def test_changes_in_notes_headers_and_text_boxes_are_decided_too(edit):
    new = paragraph("Kept", b.inserted(" new"))
    box = b.text_box(b.inserted("boxed"))
    content = docx(
        paragraph("A", b.note(1), box),
        header=new,
        footnotes=f'<w:footnote w:id="1">{new}</w:footnote>',
    )
    written = b"".join(unpack(edit(content, "doc.reject(doc.revisions)")).values())
    assert [it for it in (b" new", b"boxed", b"Counsel", b"sandcell") if it in written] == []


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("doc.accept(doc.revisions[5]); doc.reject(doc.revisions[9])", "both accepted and"),
        ("doc.reject(doc.revisions[2]); doc.replace('one m', 'six m')", "overlaps a rejection"),
        ("doc.delete(doc.paragraphs[1]); doc.reject(doc.revisions[1])", "overlaps a rejection"),
        ("doc.reject(doc.revisions[8]); doc.replace('Extra', 'More')", "overlaps a rejection"),
        ("doc.accept(doc.find_one('Setup'))", "takes one of doc.revisions, not Match"),
        ("doc.reply('Setup', 'No')", "takes one of doc.comments, not str"),
    ],
)
def test_edits_that_contradict_a_decision_are_refused(failure, code, reason):
    assert reason in failure(RETURNED, code)


def test_protection_that_forces_tracking_forbids_deciding(failure):
    rule = '<w:documentProtection w:edit="trackedChanges" w:enforcement="1"/>'
    content = docx(paragraph(b.inserted("New")), settings=rule)
    assert "no change can be accepted" in failure(content, "doc.accept(doc.revisions)")


def test_a_new_paragraph_does_not_copy_a_revision_of_its_neighbours_numbering(edit):
    numbering = b.numbered().replace("</w:numPr>", f"<w:ins {b.signed()}/></w:numPr>")
    content = docx(
        paragraph("One", properties=numbering),
        paragraph(
            "Two", properties=numbering.replace("Counsel", "Finance").replace('id="', 'id="7000', 1)
        ),
    )
    result = edit(content, "for it in doc.paragraphs: doc.insert_after(it, 'New')")
    check_structure(result)
    assert [it.get("author") for it in tree(result).iterfind(".//numPr/ins")] == [
        "Counsel",
        "Finance",
    ]


def test_replies_and_resolutions_are_written_as_word_writes_them(edit, read, saved):
    code = "one, two = doc.comments; doc.reply(one, 'Sixty.'); doc.resolve(two)"
    first = edit(THREAD, code)
    second = edit(first, "doc.reply(it := doc.comments[0].replies[0], 'Final.'); doc.resolve(it)")
    assert read(first, THREADS) == [
        ("We need time.", False, [("sandcell", "Sixty.")]),
        ("Typo?", True, []),
    ]
    ids = [it.get("paraId") for it in tree(second, "word/comments.xml").iterfind("comment/p")]
    entries = {
        it.get("paraId"): (it.get("paraIdParent"), it.get("done"))
        for it in tree(second, "word/commentsExtended.xml")
    }
    assert [entries[it] for it in ids] == [(None, "1"), (None, "1"), (ids[0], "1"), (ids[0], "1")]
    assert read(second, "[it.quote for it in doc.comments[0].replies]") == ["ninety"] * 2
    assert b"commentsExtended+xml" in unpack(second)["[Content_Types].xml"]
    assert reading.schema_errors(saved(second)) == []


def test_replies_are_among_the_comments_too(edit, read):
    result = edit(THREAD, "doc.reply(it := doc.comments[0], 'Sixty.'); doc.resolve(it)")
    assert read(result, "[(it.text, it.is_reply, it.resolved) for it in doc.comments]") == [
        ("We need time.", False, True),
        ("Typo?", False, False),
        ("Sixty.", True, True),
    ]
    assert read(result, "len(set(doc.comments))") == 3


def test_a_thread_outlasts_the_rejection_of_what_it_is_about(edit, read):
    code = "doc.reject(doc.revisions); doc.reply(doc.comments[0], 'No.'); "
    code += "doc.comment(doc.revisions[0], 'Why')"
    result = edit(THREAD, code)
    assert texts(result) == ["Pay in  days", "End"]
    assert len(tree(result).findall(".//commentReference")) == 4
    assert read(result, THREADS)[0] == ("We need time.", False, [("sandcell", "No.")])
