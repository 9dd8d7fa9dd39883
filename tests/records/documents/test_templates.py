"""Fields whose text Word takes from elsewhere: bound controls, and older check boxes and lists."""

import random

import pytest

from . import building as b
from . import reading
from .building import docx, paragraph
from .reading import check_structure, marked, texts, tree, unpack

pytestmark = pytest.mark.one_mode

HEADER = "word/header.xml"
LOCKED = '<w:lock w:val="contentLocked"/>'
FIELDS = "[(it.text, it.choices) for it in doc.fields]"
BOXES = ("☐", "☒")
OLDER = docx(
    paragraph("Audit ", b.check_box(), " and insurance ", b.check_box(default=1)),
    paragraph("Law of ", b.drop_down("England", "Ohio"), "."),
)


def with_title(title, *blocks, **others):
    parts = b.parts(*blocks, **others)
    kind = f"{b.PACKAGE}/relationships/metadata/core-properties"
    link = f'<Relationship Id="core" Type="{kind}" Target="docProps/core.xml"/></'
    parts["_rels/.rels"] = parts["_rels/.rels"].replace("</", link)
    listed = '<Override PartName="/docProps/core.xml" ContentType="application/vnd.'
    listed += 'openxmlformats-package.core-properties+xml"/></'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</", listed)
    parts["docProps/core.xml"] = (
        f'<cp:coreProperties xmlns:cp="{b.PACKAGE}/metadata/core-properties" '
        f'xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>{title}</dc:title>'
        "</cp:coreProperties>"
    )
    return b.pack(parts)


LINKED = with_title(
    "Acme Ltd",
    b.bound(paragraph("Acme Ltd")),
    paragraph("Between ", b.bound("Acme Ltd"), " and ", b.bound("us", "creator"), "."),
    header=paragraph(b.bound("Acme Ltd", properties=LOCKED)),
)


def still_bound(content, part="word/document.xml"):
    controls = tree(content, part).iter("sdt")
    return ["".join(it.itertext()) for it in controls if it.find("sdtPr/dataBinding") is not None]


def test_a_bound_field_is_filled_in_wherever_it_is_repeated(opened, saved):
    path = saved(LINKED)
    result = opened(doc=path).run("doc.replace(doc.fields[1], 'Brix plc'); len(doc.fields)")
    (proposal,) = result.proposals
    assert (result.value, proposal.diff.count("[-Acme Ltd-]{+Brix plc+}")) == (3, 3)
    assert "loses its link" in proposal.diff
    proposal.approve(by="reviewer")

    edited = path.read_bytes()
    assert texts(edited) == ["Brix plc", "Between Brix plc and us."]
    assert (texts(edited, part=HEADER), texts(edited, False)) == (["Brix plc"], texts(LINKED))
    assert (still_bound(edited), still_bound(edited, HEADER)) == (["us"], [])
    assert unpack(edited)["docProps/core.xml"] == unpack(LINKED)["docProps/core.xml"]
    assert reading.schema_errors(path) == []


def test_filling_in_each_repeat_is_one_edit(opened, saved):
    code = "for it in doc.fields: doc.replace(it, it.name.upper())"
    (proposal,) = opened(doc=saved(LINKED)).run(code).proposals
    assert [it.diff.count("{+") for it in proposal.edits] == [3, 1]


def test_a_rename_reaches_bound_fields_and_a_repeat_that_is_left_is_reported(opened, saved):
    (proposal,) = opened(doc=saved(LINKED)).run("doc.replace_all('Acme', 'Brix')").proposals
    edited = proposal.preview()["doc"]
    assert (marked(edited), still_bound(edited)) == (["-Acme", "+Brix"] * 2, ["us"])
    assert "repeated in header, which keeps its old text" in proposal.diff


@pytest.mark.parametrize(
    ("code", "left"),
    [
        ("doc.delete(doc.paragraphs[0])", []),
        ("doc.reject(doc.revisions)", []),
        ("doc.accept(doc.revisions)", ["Acme Ltd"]),
        ("doc.insert_after('Ltd', ' alone'); doc.comment('Acme', 'Who?')", ["Acme Ltd"]),
    ],
)
def test_a_field_stays_bound_just_while_its_text_is_that_of_the_data(edit, code, left):
    content = docx(paragraph("By ", b.bound(b.run("Acme") + b.inserted(" Ltd"))), "End")
    assert still_bound(edit(content, code)) == left


def test_a_date_that_is_changed_does_not_keep_the_old_one(edit):
    picker = '<w:date w:fullDate="2026-05-01T00:00:00Z"><w:dateFormat w:val="d MMMM"/></w:date>'
    content = docx(*(paragraph(b.control(it, properties=picker)) for it in ("1 May", "1st")))
    dates = tree(edit(content, "doc.replace('May', 'June')")).iter("date")
    assert [it.get("fullDate") for it in dates] == [None, "2026-05-01T00:00:00Z"]


def test_older_check_boxes_and_lists_are_read_and_set_as_tracked_changes(edit, read, saved):
    laws = ("England", "Ohio")
    assert read(OLDER, FIELDS) == [("☐", BOXES), ("☒", BOXES), ("England", laws)]
    result = edit(OLDER, "for it in zip(doc.fields, ['☒', '☐', 'Ohio']): doc.replace(*it)")
    check_structure(result)
    assert reading.schema_errors(saved(result)) == []
    states = [it.get("val") for it in tree(result).iterfind(".//ins//ffData/*/*[@val]")]
    assert states == ["0", "1", "1", "0", "1", "England", "Ohio"]
    assert read(result, "doc.text, doc.original_text") == (
        "Audit ☒ and insurance ☐\nLaw of Ohio.",
        "Audit ☐ and insurance ☒\nLaw of England.",
    )
    assert read(edit(result, "doc.reject(doc.revisions)"), FIELDS) == read(OLDER, FIELDS)


def test_a_choice_that_is_made_by_rewording_its_paragraph_stays_a_field(edit, read):
    code = "doc.replace('Audit ☐', 'Audit ☒'); doc.replace(doc.paragraphs[1], 'Laws of Ohio.')"
    fields = read(edit(OLDER, code), FIELDS)
    assert fields == [("☒", BOXES), ("☒", BOXES), ("Ohio", ("England", "Ohio"))]


def test_an_older_list_takes_only_its_entries(failure):
    assert 'one of ["England", "Ohio"]' in failure(OLDER, "doc.replace('England', 'Mars')")
    assert "replace all of it or none" in failure(OLDER, "doc.replace('Eng', 'Ire')")


def test_libreoffice_shows_what_was_filled_in_and_not_the_bound_value(edit, read, tmp_path):
    linked = edit(LINKED, "doc.replace(doc.fields[1], 'Brix plc')")
    older = edit(OLDER, "doc.replace(doc.fields[0], '☒'); doc.replace('England', 'Ohio')")
    # Version 7.4 knows no tracked changes in such fields, so they are accepted beforehand.
    accepted = [edit(it, "doc.accept(doc.revisions)") for it in (linked, older)]
    assert [read(it, "doc.text") for it, _ in reading.libreoffice(tmp_path, *accepted)] == [
        "Brix plc\nBetween Brix plc and us.",
        "Audit ☒ and insurance ☒\nLaw of Ohio.",
    ]


def random_field(rng, revised):
    name = rng.choice(["title", "subject"])
    kinds = [
        b.check_box(rng.randrange(2)),
        b.drop_down("one", "two", "three"),
        b.form_field('<w:ddList><w:listEntry w:val="x"/><w:listEntry w:val="y"/></w:ddList>', "x"),
        b.field("FORMTEXT", "____"),
    ]
    kinds += [track(it) for it in kinds for track in (b.inserted, b.struck) if revised]
    kinds += [b.bound(name, name, it) for it in ("", LOCKED, "<w:showingPlcHdr/>")] * 2
    return rng.choice(kinds)


FILL = """
import random
rng, stories = random.Random(seed), doc.paragraphs + doc.headers + doc.text_boxes
wanted, values = {it: it.text for it in stories}, {}
for it in doc.fields[::-1]:
    if rng.random() < 0.6:
        new = rng.choice(it.choices) if it.choices else values.setdefault(it.name, it.name + "!")
        doc.replace(it, new)
        if it.name not in ("title", "subject"):
            text = wanted[it.paragraph]
            wanted[it.paragraph] = text[: it.start] + new + text[it.end :]
doc.insert_row(doc.headers[0].row, ["New"])
lines = list(wanted.values())
lines.insert(len(doc.paragraphs) + 1, "New")
lines, [it for it in values if it in ("title", "subject")]
"""


def test_any_fields_can_be_filled_in_and_then_accepted_or_rejected(opened, saved, edit, read):
    rng = random.Random(0)
    lines = "[it.text for it in doc.paragraphs + doc.headers + doc.text_boxes]"

    def line(*more, revised=True):
        fields = (
            it for _ in range(rng.randint(1, 4)) for it in (random_field(rng, revised), " / ")
        )
        return paragraph(*fields, *more)

    for seed in range(8):
        header = b.table([line()]) + line()
        original = docx(
            line(), b.table([line()]), line(b.text_box(line(revised=False))), header=header
        )
        result = opened(doc=saved(original)).run(FILL, inputs={"seed": seed})
        (wanted, filled), edited = result.value, result.proposals[0].preview()["doc"]
        for name in filled:
            wanted = [it.replace(name, f"{name}!") for it in wanted]
        for part in ("word/document.xml", HEADER):
            check_structure(edited, part)
            assert set(still_bound(edited, part)) <= {"title", "subject"} - set(filled)
            assert texts(edited, False, part) == texts(original, True, part)
        assert read(edit(edited, "doc.accept(doc.revisions)"), lines) == wanted
        ours = "doc.reject([it for it in doc.revisions if it.author == 'sandcell'])"
        assert read(edit(edited, ours), lines) == read(original, lines)
