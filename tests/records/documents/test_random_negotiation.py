"""Every kind of edit, at random, on documents that two other people have revised."""

import random

import pytest

from . import building as b
from . import reading
from .generating import line
from .reading import US, pandoc, texts

pytestmark = pytest.mark.one_mode

AUTHORS = ["Counsel", "Finance"]
CENTRED = '<w:jc w:val="center"/>'


class Drafter:
    """Makes a document. A `simple` one has only what pandoc and LibreOffice settle as Word does."""

    def __init__(self, rng, simple):
        self.rng, self.simple, self.comments, self.moves = rng, simple, [], []

    def inline(self):
        rng, text = self.rng, line(self.rng)
        by, other = rng.sample(AUTHORS, 2)
        change = f"{b.BOLD}<w:rPrChange {b.signed(by)}><w:rPr>{b.ITALIC}</w:rPr></w:rPrChange>"
        kinds = [b.run(text)] * 4 + [
            b.inserted(b.run(text), by=by),
            b.deleted(text, by),
            b.deleted(text, by) + b.inserted(b.run(line(rng)), by=by),
            b.run(text, change),
        ]
        if not self.simple:
            kinds += [
                b.inserted(b.run(text), b.deleted("gone", other), "after", by=by),
                b.link(b.inserted(b.run(text), by=by)),
                b.inserted(b.field("PAGE", "7"), by=by),
                b.control(b.run(text), b.deleted("old", by)),
                b.bound(b.run(text) + b.inserted("new", by=by), f"value{rng.random()}"),
            ]
        roll = rng.random()
        if roll < 0.08:
            self.moves += rng.sample(b.moved(b.run(text), by), 2)
        if roll < 0.3 and self.moves:
            return self.moves.pop()
        if roll > 0.9:
            self.comments.append(b.comment(id := 900_000 + len(self.comments), "Why?"))
            return b.commented(id, rng.choice(kinds))
        return rng.choice(kinds)

    def paragraph(self, may_join=False):
        rng, by = self.rng, self.rng.choice(AUTHORS)
        properties = rng.choice(["", CENTRED] if self.simple else ["", CENTRED, b.numbered()])
        if may_join and rng.random() < 0.5:
            return b.tracked(rng.choice(["ins", "del"]), "w " + line(rng), properties, by)
        if may_join and not self.simple and rng.random() < 0.3:
            properties += b.mark(rng.choice(["ins", "del"]), by)
        elif rng.random() < 0.15:
            properties += f"<w:pPrChange {b.signed(by)}><w:pPr><w:keepNext/></w:pPr></w:pPrChange>"
        parts = (self.inline() for _ in range(rng.randint(1, 3)))
        return b.paragraph("Text ", *parts, properties=properties)

    def table(self, depth):
        rng = self.rng
        rows = [[self.blocks(2, depth + 1) for _ in range(2)] for _ in range(rng.randint(1, 3))]
        for kind in rng.sample(["ins", "del"], rng.randrange(3)):
            cells = ["w " + line(rng), "w"]
            rows.insert(rng.randint(0, len(rows)), b.tracked_row(kind, cells, rng.choice(AUTHORS)))
        return b.table(*rows)

    def blocks(self, most, depth=0):
        found = []
        for _ in range(self.rng.randrange(most)):
            is_table = self.rng.random() < 0.25 and depth < 2 - self.simple
            found += [self.table(depth) if is_table else self.paragraph(True), self.paragraph()]
        return "".join([*found, self.paragraph()])

    def document(self, most):
        body = self.blocks(most)
        return b.docx(body, b.paragraph("End", *self.moves), comments="".join(self.comments))


def document(rng, simple=False, most=6):
    return Drafter(rng, simple).document(most)


DECIDE = """
doc.accept([it for it in doc.revisions if it.author in accepted])
doc.reject([it for it in doc.revisions if it.author in rejected])
"""

# Returns what each paragraph should become, and the paragraphs to be added after it.
EDIT = """
import random
rng = random.Random(seed)
wanted = {it: [it.text] for it in doc.paragraphs}
free, later = list(doc.paragraphs), []

def made(method, *arguments):
    try:
        method(*arguments)
    except ValueError as error:
        assert any(it in str(error) for it in ("overlaps", "field")), error
        return False
    return True

renamed = doc.replace_all("the", "a", whole_word=True).changed if renames else []
for row in [row for table in doc.tables[::-1] for row in table.rows]:
    own = [it for cell in row for it in cell.paragraphs]
    if rng.random() < 0.3 and made(doc.insert_row, row, ["New", [doc.bold("row"), "\\nmore"]]):
        later.append((own[-1], ["New", "row", "more"]))
    if rng.random() < 0.2 and made(doc.delete, row):
        wanted.update(dict.fromkeys(own, []))
        free = [it for it in free if it not in own]
for paragraph in free:
    text, roll = paragraph.text, rng.random()
    for match in renamed[::-1]:
        if match.paragraph is paragraph:
            text = text[: match.start] + "a" + text[match.end :]
    wanted[paragraph] = [text]
    if roll < 0.1 and made(doc.delete, paragraph):
        wanted[paragraph] = []
    elif roll < 0.3 and made(doc.replace, paragraph, [paragraph.text, doc.italic("!")]):
        wanted[paragraph] = [text + "!"]
    elif roll < 0.45 and made(doc.insert_after, paragraph, [doc.bold("Bold\\nand"), " not"]):
        wanted[paragraph] += ["Bold", "and not"]
    elif roll < 0.55:
        doc.comment(paragraph, "Noted")
for paragraph, lines in later:
    wanted[paragraph] = wanted[paragraph] + lines
for comment in doc.comments:
    if rng.random() < 0.6:
        doc.reply(comment, "Because")
    if rng.random() < 0.5:
        doc.resolve(comment)
[line for lines in wanted.values() for line in lines]
"""


@pytest.fixture
def play(opened, saved):
    """`play(content, code, **inputs)` is the file once the edits are approved, and the value."""
    path = saved(b.docx("Text"))
    session = opened(doc=path)

    def run_and_approve(content, code, **inputs):
        path.write_bytes(content)
        result = session.run(code, inputs=inputs)
        for proposal in result.proposals:
            assert (proposal.approve(by="reviewer").status, proposal.error) == ("applied", None)
        reading.check_structure(path.read_bytes())
        return path.read_bytes(), result.value

    return run_and_approve


def formatted(content, rejected):
    return list(reading.paragraphs(reading.tree(content), set(rejected)))


def authors(content):
    return {it.get("author") for it in reading.tree(content).iter()} - {None}


def comment_marks(content):
    marks = (it for it in reading.tree(content).iter() if it.tag.startswith("comment"))
    return sorted((it.tag, it.get("id")) for it in marks)


def filled(lines):
    return [it for it in lines if it]


def squeezed(lines):
    return "".join("".join(lines).split())


def test_deciding_one_authors_changes_settles_those_and_leaves_the_others(play):
    rng = random.Random(0)
    for _ in range(20):
        original, (one, other) = document(rng), rng.sample(AUTHORS, 2)
        _, read = play(original, "doc.original_text, {it.author for it in doc.revisions}")
        assert read == ("\n".join(texts(original, set(AUTHORS))), authors(original))
        for accepted, rejected in [([one], []), ([], [one]), ([other], [one]), ([], AUTHORS)]:
            result, _ = play(original, DECIDE, accepted=accepted, rejected=rejected)
            pending = set(AUTHORS) - {*accepted, *rejected}
            assert authors(result) <= pending
            assert comment_marks(result) == comment_marks(original)
            assert formatted(result, []) == formatted(original, rejected)
            assert formatted(result, AUTHORS) == formatted(original, [*pending, *rejected])


def test_new_kinds_of_edit_can_be_accepted_and_rejected(play):
    rng = random.Random(0)
    for _ in range(20):
        original = document(rng)
        result, wanted = play(original, EDIT, seed=rng.random(), renames=True)
        assert filled(texts(result)) == filled(wanted)
        assert texts(result, False) == texts(original)
        assert texts(result, {US, *AUTHORS}) == texts(original, set(AUTHORS))
        undone, _ = play(result, DECIDE, accepted=[], rejected=[US])
        assert formatted(undone, []) == formatted(original, [])
        settled, _ = play(result, DECIDE, accepted=[US, *AUTHORS], rejected=[])
        assert (filled(texts(settled)), authors(settled)) == (filled(wanted), set())


def test_decisions_and_edits_in_one_script_do_not_disturb_each_other(play):
    rng = random.Random(0)
    for _ in range(30):
        original, (one, other) = document(rng), rng.sample(AUTHORS, 2)
        inputs = {"accepted": [one], "rejected": [other], "seed": rng.random(), "renames": True}
        result, _ = play(original, DECIDE + EDIT, **inputs)
        assert authors(result) <= {US}
        assert texts(result, False) == texts(original, {other})


def test_comments_on_their_changes_and_new_paragraphs_leave_decisions_as_they_are(play):
    code = """
for it in doc.revisions:
    doc.comment(it, "Why?")
for it in doc.paragraphs:
    try:
        doc.insert_before(it, "New")
    except ValueError as error:
        assert "overlaps" in str(error), error
len(doc.revisions) + len(doc.comments)
"""
    rng = random.Random(0)
    for _ in range(20):
        original, (one, other) = document(rng), rng.sample(AUTHORS, 2)
        result, count = play(original, DECIDE + code, accepted=[one], rejected=[other])
        assert texts(result, False) == texts(original, {other})
        assert len(reading.tree(result).findall(".//commentReference")) == count


ROWS = """
import random
rng, wanted = random.Random(seed), []
for paragraph in doc.headers + doc.text_boxes:
    row = paragraph.row
    if row and paragraph is row[0].paragraphs[0]:
        goes = rng.random() < 0.4
        if goes:
            doc.delete(row)
    wanted += [] if row and goes else [paragraph.text]
    if row and paragraph is row[-1].paragraphs[-1] and rng.random() < 0.5:
        doc.insert_row(row, ["New", doc.bold("row")])
        wanted += ["New", "row"]
wanted
"""


def test_rows_in_headers_and_text_boxes_can_be_accepted_and_rejected(play):
    rng, lines = random.Random(0), "[it.text for it in doc.headers + doc.text_boxes]"

    def table():
        rows = [["w " + line(rng), "w"] for _ in range(rng.randint(1, 4))]
        return b.table(*rows) + b.paragraph("End")

    for _ in range(10):
        original = b.docx(b.table(["Body"]), b.paragraph(b.text_box(table())), header=table())
        result, wanted = play(original, ROWS, seed=rng.random())
        reading.check_structure(result, "word/header.xml")
        assert texts(result, False, "word/header.xml") == texts(original, True, "word/header.xml")
        accepted, _ = play(result, DECIDE, accepted=[US], rejected=[])
        rejected, _ = play(result, DECIDE, accepted=[], rejected=[US])
        assert play(accepted, lines)[1] == wanted
        assert play(rejected, lines)[1] == play(original, lines)[1]


CHOSEN = """
for index, method, text in edits:
    getattr(doc, method)(doc.paragraphs[index], *text)
doc.replace_all("Text", "Words")
None
"""


def test_leaving_out_an_edit_beside_a_rename_gives_what_a_script_without_it_does(opened, saved):
    rng = random.Random(0)
    kinds = [("delete", []), ("replace", ["Other"]), ("insert_after", ["New"]), ("comment", ["?"])]
    for _ in range(10):
        drafter = Drafter(rng, simple=True)
        session = opened(doc=saved(b.docx(*(drafter.paragraph() for _ in range(5)), "End")))
        edits = [(index, *rng.choice(kinds)) for index in range(5)]
        kept = sorted(rng.sample(range(5), rng.randrange(5)))
        (whole,) = session.run(CHOSEN, inputs={"edits": edits}).proposals
        (fewer,) = session.run(CHOSEN, inputs={"edits": [edits[it] for it in kept]}).proposals
        chosen = whole.preview(only=[*kept, 5])["doc"]
        assert formatted(chosen, []) == formatted(fewer.preview()["doc"], [])
        assert not any("Text" in it for it in texts(chosen))
        session.close()


def test_results_are_valid_by_the_schemas(play, saved):
    rng = random.Random(1)
    misordered = b.docx(b.paragraph("Text", properties=b.mark("ins") + CENTRED))
    assert reading.schema_errors(saved(misordered)) != []
    for accepted, rejected in [([], []), (["Counsel"], ["Finance"]), ([], AUTHORS)]:
        inputs = {"accepted": accepted, "rejected": rejected, "seed": 0, "renames": True}
        result, _ = play(document(rng, most=12), DECIDE + EDIT, **inputs)
        assert reading.schema_errors(saved(result)) == []


@pytest.mark.parametrize("seed", range(2))
def test_pandoc_settles_their_changes_as_we_do(seed, play):
    rng = random.Random(seed)
    original = document(rng, simple=True, most=20)
    accepted, _ = play(original, DECIDE, accepted=AUTHORS, rejected=[])
    rejected, _ = play(original, DECIDE, accepted=[], rejected=AUTHORS)
    assert pandoc(accepted, "reject") == pandoc(original, "accept")
    assert pandoc(rejected, "accept") == pandoc(original, "reject")
    result, wanted = play(original, EDIT, seed=seed, renames=True)
    assert pandoc(result, "accept") == squeezed(wanted)


def test_libreoffice_settles_their_changes_and_ours_as_we_do(play, tmp_path):
    original = document(random.Random(3), simple=True, most=20)
    accepted, _ = play(original, DECIDE, accepted=AUTHORS, rejected=[])
    rejected, _ = play(original, DECIDE, accepted=[], rejected=AUTHORS)
    edited, wanted = play(accepted, EDIT, seed=1, renames=True)
    assert reading.tree(edited).find(".//trPr/ins") is not None
    assert reading.tree(edited).find(".//trPr/del") is not None

    theirs, ours = reading.libreoffice(tmp_path, original, edited)

    def shape(content):
        return len(reading.tree(content).findall(".//tr")), filled(texts(content))

    assert list(map(shape, theirs)) == [shape(accepted), shape(rejected)]
    assert (shape(ours[0])[1], shape(ours[1])) == (filled(wanted), shape(accepted))
