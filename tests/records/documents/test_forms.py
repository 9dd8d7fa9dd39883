"""Templates, text boxes, and what a document holds that is not plain text."""

import pytest

import sandcell
from sandcell.documents import Document

from . import building as b
from .building import BOLD, docx, paragraph, run
from .reading import characters, check_structure, marked, texts, tree

pytestmark = pytest.mark.one_mode

W14 = 'xmlns:w14="http://schemas.microsoft.com/office/word/2010/wordml"'
MATH = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
PROMPT = run("Click here", '<w:rStyle w:val="PlaceholderText"/>')
LAWS = "".join(f'<w:listItem w:displayText="{it}" w:value="x"/>' for it in ("England", "Ohio"))
TEMPLATE = docx(
    paragraph(
        "Party: ",
        b.control(
            PROMPT, properties=f'<w:rPr>{BOLD}</w:rPr><w:alias w:val="Name"/><w:showingPlcHdr/>'
        ),
    ),
    paragraph(b.control("England", properties=f"<w:dropDownList>{LAWS}</w:dropDownList>")),
    paragraph(
        b.control("☐", properties=f'<w14:checkbox {W14}><w14:checked w14:val="0"/></w14:checkbox>')
    ),
    b.control(paragraph(PROMPT), properties='<w:tag w:val="Address"/><w:showingPlcHdr/>'),
    paragraph(b.field("FORMTEXT", "_____")),
)
UNSEEN = docx(
    paragraph("Pay ", run("never ", "<w:vanish/>"), run("now", '<w:vanish w:val="0"/>')),
    paragraph(
        "Rate",
        run(" (ours)", '<w:rStyle w:val="Note"/>'),
        f"<m:oMath {MATH}><m:r><m:t>r=2</m:t></m:r></m:oMath>",
    ),
    paragraph(b.text_box("Fee due")),
    "End",
    styles='<w:style w:type="character" w:styleId="Note"><w:rPr><w:vanish/></w:rPr></w:style>',
)


def test_a_templates_fields_are_listed_and_filled_in(edit, read):
    assert read(TEMPLATE, "[(it.name, it.text, it.choices) for it in doc.fields]") == [
        ("Name", "Click here", ()),
        ("", "England", ("England", "Ohio")),
        ("", "☐", ("☐", "☒")),
        ("Address", "Click here", ()),
        ("", "_____", ()),
    ]
    answers = ["Acme", "Ohio", "☒", "Leeds", "12"]
    code = f"for it in zip(doc.fields, {answers}): doc.replace(*it)"
    result = edit(TEMPLATE, code)
    check_structure(result)
    assert texts(result) == ["Party: Acme", "Ohio", "☒", "Leeds", "12"]
    assert texts(result, accept=False) == texts(TEMPLATE)
    root = tree(result)
    assert {style for _, style in characters(root.find(".//sdtContent"), True)} == {"b"}
    assert (root.find(".//showingPlcHdr"), root.find(".//checked").get("val")) == (None, "1")
    assert len(root.findall(".//sdtContent//ins")) == 4


def test_a_choice_must_be_one_of_those_offered(failure):
    assert 'one of ["England", "Ohio"]' in failure(TEMPLATE, "doc.replace('England', 'Mars')")


def test_a_form_that_is_protected_can_be_filled_in_and_no_more(edit, failure):
    rule = '<w:documentProtection w:edit="forms" w:enforcement="1"/>'
    answered = b.control("Old name", properties="<w:text/>")
    content = docx(paragraph("Sum: ", b.field("FORMTEXT", "\u2002" * 5), answered), settings=rule)
    result = edit(content, "doc.replace(doc.fields[0], '12'); doc.replace(doc.fields[1], 'Acme')")
    assert texts(result) == ["Sum: 12Acme"]
    assert "allows only its fields" in failure(content, "doc.replace('Sum', 'Fee')")
    assert "protected against editing" in failure(content, "doc.delete(doc.fields[1])")


def test_a_paragraph_with_a_blank_is_deleted_with_it(edit):
    result = edit(TEMPLATE, "doc.delete(doc.paragraphs[0])")
    assert (texts(result)[0], texts(result, accept=False)) == ("England", texts(TEMPLATE))
    assert len(tree(edit(result, "doc.accept(doc.revisions)")).findall(".//sdt")) == 3


def test_the_text_is_what_a_person_sees_and_the_model_is_told_of_the_rest(any_pool, read, saved):
    assert read(UNSEEN, "doc.text, [it.hidden_text for it in doc.paragraphs[:2]]") == (
        "Pay now\nRate[equation: r=2]\n\nFee due\nEnd",
        ["never ", " (ours)"],
    )
    assert read(UNSEEN, "doc.original_text == doc.text")
    documents = {"doc": Document(saved(UNSEEN))}
    context = sandcell.CodeTool(any_pool, documents=documents, on_result=id).context
    assert "text boxes. Hidden text is left out of 2 paragraphs" in context
    assert "An equation reads as" in context and "(ours)" not in context


def test_edits_go_round_hidden_text_and_equations(edit, failure):
    result = edit(UNSEEN, "doc.replace('Pay now', 'Go'); doc.insert_after('r=2]', '.')")
    assert marked(result) == ["-Pay ", "-now", "+Go", "+."]
    assert "equation" in failure(UNSEEN, "doc.replace('r=2', 'r=3')")


def test_both_forms_of_a_text_box_are_edited(edit, failure):
    result = edit(UNSEEN, "doc.replace('Fee', 'Tax'); doc.insert_after(doc.text_boxes[0], 'Now')")
    check_structure(result)
    boxes = tree(result).iter("txbxContent")
    assert [["".join(it.itertext()) for it in box] for box in boxes] == [["FeeTax due", "Now"]] * 2
    assert "no comments in text boxes" in failure(UNSEEN, "doc.comment('Fee', 'Why?')")
