"""Cross-references in restored text and to reworded headings, and which typed ones are ours."""

import random

import pytest

from . import building as b
from . import reading
from .building import docx, item, paragraph
from .reading import check_structure, marked, texts, tree

pytestmark = pytest.mark.one_mode

FEES = paragraph(b.bookmarked("_Ref1", "Fees"), properties=b.numbered())
NUMBER = b.field(r"REF _Ref1 \r \h", "2")
ADD = "doc.insert_after(doc.section('1'), 'Term')\n"
REJECT = "doc.reject(doc.revisions)\n"


@pytest.fixture
def propose(opened, saved):
    """`propose(content, code)` is the file as it would be, and the reviewer's warnings."""

    def run(content, code):
        (proposal,) = opened(doc=saved(content)).run(code).proposals
        check_structure(edited := proposal.preview()["doc"])
        return edited, [it for it in proposal.diff.splitlines() if it.startswith("Warning")]

    return run


@pytest.mark.parametrize(
    "struck",
    [
        paragraph("See ", b.struck("clause ", NUMBER)),
        paragraph(b.struck("See clause ", NUMBER), properties=b.mark("del")) + paragraph(),
        paragraph("See clause ", b.field(r"REF _Ref1 \r", b.deleted("2"), b.inserted("9"))),
        paragraph("See ", b.inserted("clause ", NUMBER, tag="moveFrom")),
    ],
    ids=["words", "paragraph", "result", "move"],
)
def test_a_field_in_restored_text_follows_its_clause(propose, saved, struck):
    content = docx(item("Scope"), FEES, struck)
    result, warnings = propose(content, REJECT + ADD)
    assert (texts(result)[3], texts(result, False)[2]) == ("See clause 3", "See clause 2")
    assert (warnings, len(tree(result).findall(".//instrText"))) == ([], 1)
    assert reading.schema_errors(saved(result)) == []
    assert marked(propose(content, REJECT)[0]) == []
    (warning,) = propose(content, REJECT + "doc.delete(doc.paragraphs[1])")[1]
    assert "in restored text names a clause that goes" in warning


def test_a_typed_number_that_comes_back_alone_is_checked(propose):
    content = docx(item("Scope"), FEES, paragraph("See clause ", b.deleted("2"), b.inserted("1")))
    (warning,) = propose(content, REJECT + ADD)[1]
    assert "clause 2 in restored text names a clause that becomes 3" in warning


def test_a_field_keeps_its_above(propose):
    above = b.field(r"REF _Ref1 \r \p", "2 above"), ", ", b.field(r"REF _Ref1 \p", "above")
    code = ADD + "doc.replace('Fees', 'Costs')"
    result, warnings = propose(docx(item("Scope"), FEES, paragraph(*above)), code)
    assert (texts(result)[-1], warnings) == ("3 above, above", [])


def quoting(*words, shown="Late Fees"):
    heading = paragraph("Part: ", b.bookmarked("_Ref1", *words), " due", properties=b.numbered())
    return docx(heading, paragraph("See ", b.field(r"REF _Ref1 \h", shown)))


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("doc.replace(part.find_one('Fees'), 'Charges')", "Late Charges"),
        ("doc.insert_after(part.find_one('Fees'), ' and Costs')", "Late Fees and Costs"),
        ("doc.insert_before(' due', ' not')", "Late Fees"),
        ("doc.delete('Part: Late ')", "Fees"),
        (
            "doc.replace(part, 'Part: Old Fees due'); doc.replace('See Late', 'See Late')",
            "Old Fees",
        ),
        ("doc.replace(part, 'Part: Tax due'); doc.replace('See Late Fees', 'See Tax')", "Tax"),
    ],
)
def test_a_field_follows_a_reworded_heading(propose, code, shown):
    result, warnings = propose(quoting("Late Fees"), "part = doc.paragraphs[0]\n" + code)
    assert (texts(result)[-1], warnings) == (f"See {shown}", [])
    assert len(tree(result).findall(".//instrText")) == 1


def test_a_field_follows_the_decision_on_their_rewording(propose):
    words = "Late ", b.deleted("Fees"), b.inserted("Costs")
    assert texts(propose(quoting(*words), "doc.accept(doc.revisions)")[0])[-1] == "See Late Costs"
    assert texts(propose(quoting(*words, shown="Late Costs"), REJECT)[0])[-1] == "See Late Fees"
    assert marked(propose(quoting(*words), REJECT)[0]) == []


@pytest.mark.parametrize(
    ("shown", "code"),
    [
        ("Late Fees", "doc.replace_all('Fees', 'Costs')"),
        ("Late Fees", "doc.delete(': Late Fees')"),
        ("LATE FEES", "doc.replace('Fees', 'Costs')"),
    ],
)
def test_a_field_that_is_left_to_word_is_reported(propose, shown, code):
    result, warnings = propose(quoting("Late Fees", shown=shown), code)
    assert texts(result)[-1] == f"See {shown}"
    assert ["wrong until Word updates" in it for it in warnings] == [True]


def test_a_new_reference_shows_its_heading_as_reworded(propose):
    code = "doc.insert_after('See', [' ', doc.ref('Annex')]); doc.replace('Annex', 'Prices')"
    assert texts(propose(docx(b.heading("Annex"), "See"), code)[0]) == ["Prices", "See Prices"]


def bookmarked_text(content):
    """What lies in the first paragraph's bookmark once all changes are accepted."""
    first = tree(content).find(".//p")
    tags = [it.tag for it in first]
    inside = first[tags.index("bookmarkStart") : tags.index("bookmarkEnd")]
    return "".join(it for it, _ in reading.characters(inside, True))


def test_a_field_shows_what_its_bookmark_holds_after_any_edits(opened, saved):
    code = """
for method, word, text in edits:
    try:
        getattr(doc, method)(doc.paragraphs[0].find_one(word), *text)
    except ValueError as error:
        assert "overlaps" in str(error), error
"""
    rng, session = random.Random(0), opened(doc=saved(quoting("Late Fees")))
    words = ["Part: ", ": Late", "Late", " F", "Fees", "es d", " due"]
    methods = ["replace", "insert_before", "insert_after", "delete"]
    for _ in range(60):
        picks = [(rng.choice(methods), rng.choice(words)) for _ in range(rng.randint(1, 3))]
        edits = [(*it, [] if it[0] == "delete" else [rng.choice(["x", "y z"])]) for it in picks]
        (proposal,) = session.run(code, inputs={"edits": edits}).proposals
        result = proposal.preview()["doc"]
        shown, held = texts(result)[-1].removeprefix("See "), bookmarked_text(result)
        assert shown.strip() == held.strip() or (not held.strip() and "Warning" in proposal.diff)


OURS = [
    "See Section 2.",
    "Section 2 of this Agreement applies.",
    "Section 2 of the Agreement applies.",
    "Section 2 of the Supply Terms applies.",
    "Section 2 (Fees) of these Conditions applies.",
    "Give notice under clause 2 of the Dispute.",
    "Give notice under clause 2 of any breach of the Act.",
    "Subject to the Act, clause 2 applies.",
    "It is in the Act. Section 2 applies.",
    "See clause 2 and section 7 of the Bribery Act.",
    "EXCEPT UNDER SECTION 2 NEITHER PARTY IS LIABLE.",
    "SECTION 2 OF THIS AGREEMENT SURVIVES.",
]
FOREIGN = [
    "Section 2 of the Companies Act 2006 applies.",
    "sections 2 and 3 of the Sale of Goods Act",
    "section 2 and section 9 of that Act",
    "section 2(a) and (b) of the Contracts (Rights of Third Parties) Act 1999",
    "Section 2 (Duties) of the 2006 Act",
    "paragraph 2 of Schedule 1 to the Data Protection Act",
    "Article 2 of the UK GDPR",
    "Article 2 GDPR",
    "GDPR Article 2",
    "15 U.S.C. § 2",
    "Companies Act 2006, section 2",
    "clause 2 of the Share Purchase Agreement",
    "clause 2 of the NDA",
    "paragraph 2 of Schedule 1",
]


def test_a_typed_reference_to_a_law_or_another_document_is_not_reported(propose):
    lines = OURS + FOREIGN
    schedule = b.heading("Schedule 1"), "1.\tGoods", "2.\tPrices"
    content = docx("Supply Terms", *lines, item("Scope"), FEES, *schedule)
    warnings = propose(content, "doc.delete('Scope')")[1]
    assert [lines[int(it.split(" in paragraph ")[1].split()[0]) - 2] for it in warnings] == OURS
    (warning,) = propose(content, "doc.delete(doc.paragraphs[-1])")[1]
    assert f"paragraph 2 in paragraph {len(lines) + 1} names a clause that goes" in warning
