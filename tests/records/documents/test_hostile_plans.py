"""A script that goes round the SDK gains nothing, since the host checks all of it again."""

import hashlib

import pytest

import sandcell
from sandcell import Policy
from sandcell.documents import Document

from . import building as b
from .building import docx

CONTENT = docx(
    b.paragraph("Pay in ten days", b.deleted("struck")), b.paragraph(b.field("REF", "7.2"))
)
SHA256 = hashlib.sha256(CONTENT).hexdigest()
CALL = "import sys; call = sys.modules['_sandcell._guest.tools'].call\n"
SEND = CALL + "call('documents.edit', (plans,), {})"


def change(**fields):
    edit = {"action": "replace", "paragraph": "p1", "start": 7, "expected": "ten", "text": "six"}
    return edit | {"like": None} | fields


def plan(*edits, **fields):
    return {"name": "doc", "sha256": SHA256, "edits": list(edits or [change()])} | fields


def test_an_honest_plan_sent_by_hand_is_staged_and_no_more(any_pool, saved):
    path, policy = saved(CONTENT), Policy(rules={"*": "allow"})
    with any_pool.session(policy=policy, documents={"doc": Document(path)}) as session:
        (proposal,) = session.run(SEND, inputs={"plans": [plan()]}).proposals
    assert "[-ten-]{+six+}" in proposal.diff
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("plans", "reason"),
    [
        ([plan(name="other")], "the documents are `doc`"),
        ([plan(name=["doc"])], "the documents are `doc`"),
        ([plan(sha256="0" * 64)], "changed while the script ran"),
        ([plan(), plan()], "names a document twice"),
        ([plan(save_as="elsewhere.docx")], "malformed"),
        ([plan(redline=[])], "malformed"),
        ([plan(edits=[])], "malformed"),
        ([plan(change(start=-1))], "malformed"),
        ([plan(change(text=b"six"))], "malformed"),
        ([plan(change(note="Harmless"))], "malformed"),
        (None, "malformed"),
        ([plan(change(action="rewrite"))], "unknown action"),
        ([plan(change(action="accept", paragraph="r0"))], "no such revision"),
        ([plan(change(action="reject", paragraph="r1"))], "not the text there"),
        ([plan(change(action="delete_row", paragraph="t1.r1"))], "no such row"),
        ([plan(change(action="reply", paragraph="c1"))], "no such comment"),
        ([plan(change(pieces=[("bold", "ten")]))], "both a text and pieces"),
        ([plan(change(text="", pieces=[("vanish", "six")]))], "unknown kind"),
        ([plan(change(text="", pieces=[("ref", 'p1" INCLUDETEXT')]))], "to no section"),
        ([plan(change(text="", pieces=[("bold", "\x1b")]))], "control character"),
        ([plan(change(text="", pieces=[("text", "a"), ("cell", "")]))], "only a new row"),
        ([plan(change(text="", pieces="six"))], "malformed"),
        ([plan(change(paragraph="p9"))], "no paragraph"),
        ([plan(change(expected="two"))], "not the text there"),
        ([plan(change(start=2**60))], "not the text there"),
        ([plan(change(start=None))], "not the text there"),
        ([plan(change(expected=""))], "target is empty"),
        ([plan(change(), change())], "overlaps"),
        ([plan(change(text="\x1b"))], "control character"),
        ([plan(change(paragraph="p2", start=0, expected="7"))], "is a field"),
    ],
)
def test_a_forged_plan_is_refused(opened, saved, plans, reason):
    result = opened(doc=saved(CONTENT)).run(SEND, inputs={"plans": plans}, raise_on_error=False)
    assert reason in str(result.error)
    assert result.proposals == []


def test_a_run_cannot_stage_two_plans(opened, saved):
    with pytest.raises(sandcell.ScriptError, match="only one call to documents"):
        opened(doc=saved(CONTENT)).run(f"{SEND}\n{SEND}", inputs={"plans": [plan()]})


def test_the_cell_gets_neither_the_file_nor_its_path(opened, saved):
    path = saved(CONTENT)
    session = opened(doc=path)
    _, snapshot = session.run(CALL + "call('documents.read', ('doc', None), {})").value
    assert b"Pay in ten days" in snapshot
    assert [it for it in (b"<w:", path.name.encode()) if it in snapshot] == []
    said = session.run(SEND, inputs={"plans": [plan()]}).text
    path.unlink()
    said += session.run("doc.text", raise_on_error=False).text
    assert "no such file" in said and path.name not in said


def test_a_tool_that_takes_the_name_is_only_a_tool(any_pool, saved):
    path = saved(CONTENT)
    with any_pool.session(documents={"doc": Document(path)}) as session:
        forged = session.run("doc.delete('ten')").proposals[0].arguments["documents"]
    tools = {"documents.edit": lambda documents: "the tool ran"}
    with any_pool.session(tools=tools, policy=Policy(rules={"*": "stage"})) as session:
        (proposal,) = session.run("documents_edit(plans)", inputs={"plans": forged}).proposals
    assert proposal.diff is None
    assert (proposal.approve(by="reviewer").value, path.read_bytes()) == ("the tool ran", CONTENT)
