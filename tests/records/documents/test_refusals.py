"""Edits that cannot be made safely, and files that cannot be read."""

import io
import random
import zipfile

import pytest

import sandcell
from sandcell import UsageError
from sandcell.documents import Document

from . import building as b
from .building import docx, paragraph
from .reading import texts


def protected(kind, enforcement=1):
    rule = f'<w:documentProtection w:edit="{kind}" w:enforcement="{enforcement}"/>'
    return docx("Fee due", settings=rule)


def signed():
    parts = b.parts("Fee due")
    origin = f'<Relationship Id="s" Type="{b.PACKAGE}/relationships/digital-signature/origin"'
    parts["_rels/.rels"] = parts["_rels/.rels"].replace("</", f'{origin} Target="o.sigs"/></')
    return b.pack(parts)


def controlled(properties):
    return docx(paragraph(b.control("Fee due", properties=properties)))


CONTENTS = docx(
    paragraph(b.field_mark("begin"), b.run("TOC", tag="instrText"), b.field_mark("separate")),
    "Fee due",
    paragraph(b.field_mark("end")),
)
MERGED = b.table(["<w:tcPr><w:vMerge/></w:tcPr>" + paragraph("Fee due")])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (docx(paragraph(b.field("REF x", "Fee due"))), '"Fee due" is a field'),
        (CONTENTS, "table of contents"),
        (docx(MERGED), "merged into the one above"),
        (controlled('<w:lock w:val="contentLocked"/>'), "locked"),
        (controlled("<w:showingPlcHdr/>"), "placeholder"),
        (docx(b.control(paragraph("Fee due"), properties="<w:showingPlcHdr/>")), "placeholder"),
        (protected("readOnly"), "protected against editing"),
        (protected("comments"), "allows only comments"),
        (signed(), "void the signature"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_an_unsafe_edit_is_refused_with_the_reason(failure, content, reason):
    assert reason in failure(content, "doc.replace('Fee', 'Price')")


def test_protection_allows_what_word_allows(edit):
    for content in (protected("trackedChanges"), protected("readOnly", enforcement=0)):
        assert texts(edit(content, "doc.replace('Fee', 'Price')")) == ["Price due"]
    assert texts(edit(protected("comments"), "doc.comment('Fee', 'Why?')")) == ["Fee due"]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("doc.replace('in ten', 'x'); doc.delete('ten days')", "overlaps an earlier edit"),
        ("doc.delete('in ten'); doc.insert_after('in', 'x')", "overlaps an earlier edit"),
        ("doc.insert_after('days', 'x'); doc.delete(doc.paragraphs[1])", "overlaps"),
        (r"doc.replace('ten', 'a\x00b')", "control character U+0000"),
        (r"doc.comment('ten', '\ud800')", "surrogates not allowed"),
        ("doc.replace('ten', 6)", "must be a str, not int"),
        ("doc.delete(doc.find('ten'))", "edit each of its items"),
        ("doc.comment('Draft', 'x')", "no comments in headers"),
        ("doc.insert_after(doc.section('Terms'), 'x')", "ends in a table"),
        ("doc.insert_after('ten', 'x', like=doc.paragraphs[0])", "`like` is for new paragraphs"),
        ("doc.insert_after(doc.paragraphs[0], 'x', like=doc.headers[0])", "same part"),
        (r"doc.insert_after(doc.paragraphs[0], 'x\n' * 10_000)", "at most 10000 edits"),
        ("doc.replace('ten', 'x' * 9_000_000)", "8 MiB of text"),
    ],
)
def test_a_mistake_is_named(failure, code, reason):
    blocks = b.heading("Terms"), "Pay in ten days", b.table(["Cell"])
    assert reason in failure(docx(*blocks, header=paragraph("Draft")), code)


def test_a_refusal_points_at_the_scripts_line(opened, saved):
    code = "doc.replace('in ten', 'in six')\ndoc.delete('ten days')"
    with pytest.raises(sandcell.ScriptError) as caught:
        opened(doc=saved(docx(b.item("Pay in ten days")))).run(code)
    assert "line 2, in <module>\n    doc.delete('ten days')" in caught.value.traceback
    assert caught.value.traceback.endswith(
        'ValueError: cannot delete "ten days" (1, p1): it overlaps an earlier edit; '
        "make the two into one\n"
    )


def test_a_refused_edit_that_is_caught_leaves_nothing_of_itself(edit):
    code = """
doc.replace("Two", "2")
try:
    doc.delete(doc.section("One"))
except ValueError:
    doc.replace("One", "1")
"""
    assert texts(edit(docx(b.heading("One"), "Two"), code)) == ["1", "2"]


def with_main(xml):
    return b.pack(b.parts() | {"word/document.xml": xml})


def bomb():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("_rels/.rels", b" " * (129 << 20))
    return packed.getvalue()


def understated():
    content = bytearray(with_main(" " * 100_000))
    return bytes(content.replace((100_000).to_bytes(4, "little"), (10).to_bytes(4, "little")))


OLE = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600)
UNREADABLE = {
    "is empty": lambda: b"",
    r"old \.doc format": lambda: OLE + "WordDocument".encode("utf-16-le"),
    "is encrypted": lambda: OLE + "EncryptedPackage".encode("utf-16-le"),
    "is cut off": lambda: docx("Text")[:-40],
    "a PDF": lambda: b"%PDF-1.7",
    "an RTF": lambda: rb"{\rtf1",
    "OpenDocument": lambda: b.pack({"content.xml": ""}),
    "Excel workbook": lambda: with_main("<workbook/>"),
    "XML ends early": lambda: with_main("<a><b/>"),
    "has a DOCTYPE": lambda: with_main('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'),
    "not UTF-8": lambda: with_main("<a/>".encode("utf-16")),
    "256 levels of nesting": lambda: docx("<w:sdt>" * 300 + "</w:sdt>" * 300),
    "128 MiB of unpacked XML": bomb,
    "cut off or damaged": understated,
    "10000 parts": lambda: b.pack(dict.fromkeys(map(str, range(10_001)), "")),
    "1000000 paragraphs, rows and": lambda: docx(paragraph("<w:ins/><w:del/>" * 500_000)),
    "500000 paragraphs": lambda: docx("<w:p/>" * 500_001),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(saved, cause):
    with pytest.raises(UsageError, match=rf"cannot open .*document-0\.docx: .*{cause}"):
        Document(saved(UNREADABLE[cause]()))


def test_a_path_that_will_not_do_is_refused_at_once(saved, tmp_path):
    with (huge := tmp_path / "huge.docx").open("wb") as file:
        file.truncate(129 << 20)
    for path, cause in [(tmp_path / "no", "no such"), (tmp_path, "regular"), (huge, "128 MiB")]:
        with pytest.raises(UsageError, match=cause):
            Document(path)
    with pytest.raises(UsageError, match="a folder that exists"):
        Document(saved(docx("Text")), save_as=tmp_path / "no" / "copy.docx")


def test_damage_anywhere_gives_an_error_or_a_document_and_never_a_crash(saved):
    rng, outcomes = random.Random(0), set()
    xml = b.parts(b.item("Fée"), b.table([paragraph(b.field("REF", "7"))]))["word/document.xml"]
    for _ in range(300):
        at = rng.randrange(len(xml))
        damaged = xml[:at] + rng.choice(["", "<", ">", "&", '"', "/", "é"]) + xml[at + 1 :]
        try:
            outcomes.add(type(Document(saved(with_main(damaged)))))
        except UsageError:
            outcomes.add(UsageError)
    assert outcomes == {Document, UsageError}


def test_names_and_documents_are_checked(any_pool, saved):
    def lookup():
        pass

    document = Document(saved(docx("Text")))
    for documents, cause in [
        ([document], "a dict by name"),
        ({"my contract": document}, "is a variable"),
        ({"lookup": document}, "a document and a tool"),
        ({"doc": "a.docx"}, "must be a sandcell.documents.Document"),
        ({"one": document, "two": document}, "saved as one file"),
    ]:
        with pytest.raises(UsageError, match=cause):
            any_pool.session(tools=[lookup], documents=documents)


def test_a_files_content_in_place_of_a_name_is_not_repeated_in_the_error(any_pool, saved):
    content = docx(*(f"Paragraph {number}" for number in range(5000)))
    path, text = saved(content), "Paragraph.\n" * 5000
    for mistake in [
        lambda: Document(content),
        lambda: Document(text),
        lambda: Document(path, save_as=content),
        lambda: Document(path, save_as=f"{text}/a.docx"),
        lambda: Document(path, author=content),
        lambda: Document(path, author=text),
        lambda: any_pool.session(documents=content),
        lambda: any_pool.session(documents={text: Document(path)}),
        lambda: any_pool.session(documents={content: Document(path)}),
    ]:
        with pytest.raises(UsageError) as raised:
            mistake()
        assert len(str(raised.value)) < 1000


@pytest.mark.parametrize("tool", ["my_doc", "my-doc"])
def test_a_tool_may_not_have_the_name_of_a_document_in_scripts(any_pool, saved, tool):
    documents = {"my_doc": Document(saved(docx("text")))}
    clash = "^a document and a tool are both named 'my_doc' in scripts; rename one$"
    with pytest.raises(UsageError, match=clash):
        any_pool.session(documents=documents, tools={tool: print})
    with any_pool.session(documents=documents) as session:
        with pytest.raises(UsageError, match=clash):
            session.run("1", tools={tool: print})
        result = session.run("my_doc.text, one()", tools={"one": lambda: 1})
    assert result.value == ("text", 1)
    assert result.calls[0].arguments == {"name": "my_doc", "known": None}
