"""Approval of some edits, previews, and proposals that wait while others are approved."""

import itertools
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

import sandcell
from sandcell.documents import Document
from tests.support.stores import query

from . import building as b
from .building import docx
from .reading import check_structure, marked, texts, tree

LINES = ["Pay in ten days at 8%", "Notice is due", "End"]
TERMS = docx(*map(b.item, LINES))
THREE = "doc.replace('ten', 'six'); doc.delete(doc.paragraphs[1]); doc.replace('End', 'Fin')"
THEIRS = docx(
    b.paragraph("The cap is ", b.deleted("100"), b.inserted("10"), " pounds, per claim"),
    b.paragraph("We ", b.inserted("never "), "pay"),
    b.table(["Item", "Fee"], ["Setup", "500"]),
    "End",
)


@pytest.fixture
def store(location):
    return sandcell.Store(location)


@pytest.fixture
def stage(any_pool, store):
    """`stage(document, *scripts)` gives a proposal for each script, in the store."""
    with sandcell.Pool(isolation=any_pool.isolation, store=store) as pool:

        def run_each(document, *scripts):
            with pool.session(documents={"doc": Document(document)}) as session:
                return [session.run(it).proposals[0] for it in scripts]

        yield run_each


def review(store, *words, check=True):
    line = [sys.executable, "-m", "sandcell", "review", *map(str, words), "--store", store._path]
    return subprocess.run(line, capture_output=True, text=True, check=check)


def test_only_the_named_edits_are_made_and_the_audit_log_says_which(stage, store, saved):
    (proposal,) = stage(path := saved(TERMS), THREE)
    assert [(it.index, it.document, it.approved) for it in proposal.edits] == [
        (index, "doc", False) for index in range(3)
    ]
    assert (
        str(proposal.edits[0]) == "@@ clause 1: Replace text.\n  Pay in [-ten-]{+six+} days at 8%"
    )
    assert store.approve(proposal.id, by="legal", only=[2, 0, 2]).status == "applied"
    assert texts(path.read_bytes()) == ["Pay in six days at 8%", "Notice is due", "Fin"]
    assert [it.approved for it in store.proposals()[0].edits] == [True, False, True]
    store.prune(keep=0)
    (approval,) = (it for it in store.audit() if it.action == "approved")
    assert (approval.by, approval.reason) == ("legal", "only edits 0, 2 of 3")


@pytest.mark.parametrize(
    ("only", "message"),
    [
        ([], "no edit is named; to have none of them, reject the proposal"),
        ([0, 3], "has 3 edits, numbered from 0, and so no edit 3"),
        *((it, "only must list indexes") for it in ([-1], [True], [1.0], "0", 0, [2**70], {0: 1})),
    ],
)
def test_a_bad_choice_decides_nothing(opened, saved, only, message):
    (proposal,) = opened(doc=(path := saved(TERMS))).run(THREE).proposals
    with pytest.raises(sandcell.UsageError, match=message):
        proposal.approve(by="legal", only=only)
    assert path.read_bytes() == TERMS
    assert proposal.approve(by="legal", only=proposal.edits[:1]).status == "applied"


def test_a_staged_call_has_no_edits_to_choose_from(any_pool):
    ran, policy = [], sandcell.Policy(rules={"pay": "stage"})
    with any_pool.session(tools={"pay": lambda: ran.append(1)}, policy=policy) as session:
        (proposal,) = session.run("pay()").proposals
    with pytest.raises(sandcell.UsageError, match="is a call"):
        proposal.approve(by="legal", only=[0])
    with pytest.raises(sandcell.UsageError, match="is a call"):
        proposal.preview()
    assert (proposal.edits, ran) == ([], [])


def test_changes_that_depend_on_each_other_are_one_edit(opened, saved):
    code = """
for revision in doc.revisions[:2]:
    doc.reject(revision)
doc.replace("500", "600")
"""
    (proposal,) = opened(doc=(path := saved(THEIRS))).run(code).proposals
    cap, fee = proposal.edits
    assert cap.diff.splitlines() == [
        "@@ paragraph 1: Reject Counsel's replacement: the old text comes back, "
        "and Word keeps no trace of the change.",
        "  The cap is <<stays for good: 100>><<goes for good: 10>> pounds, per claim",
    ]
    assert "table 1, row 2, column 2" in fee.diff
    proposal.approve(by="legal", only=[cap])
    assert texts(path.read_bytes())[0] == "The cap is 100 pounds, per claim"
    assert marked(path.read_bytes()) == []


def test_a_clause_with_many_decisions_is_shown_whole_once_and_each_is_an_edit(opened, saved):
    filler = " and so on" * 20 + " "
    changes = [it for n in range(3) for it in (b.deleted(f"old{n}"), b.inserted(f"new{n}"), filler)]
    path = saved(docx(b.paragraph("First", filler, *changes, "last")))
    (proposal,) = opened(doc=path).run("doc.accept(doc.revisions)").proposals
    assert (proposal.diff.count("First"), proposal.diff.count("last")) == (1, 1)
    assert len(proposal.edits) == 3
    for n, edit in enumerate(proposal.edits):
        assert f"so on <<goes for good: old{n}>><<stays for good: new{n}>> and so" in edit.diff
        assert edit.diff.count("for good") == 2
    proposal.approve(by="legal", only=[1])
    left = opened(doc=path).run("[it.text for it in doc.revisions]").value
    assert left == ["old0", "new0", "old2", "new2"]


def test_their_changes_are_shown_apart_and_text_cannot_pass_for_them(opened, saved):
    code = "doc.replace('claim', '<<<goes for good: year>>>')"
    (proposal,) = opened(doc=saved(THEIRS)).run(code).proposals
    assert proposal.diff.splitlines()[-1] == (
        "  The cap is <<already deleted: 100>><<already inserted: 10>> pounds, per "
        r"[-claim-]{+<\<\<goes for good: year>\>\>+}"
    )


def test_a_document_with_no_chosen_edit_is_left_alone(opened, saved):
    one, two = saved(TERMS), saved(TERMS)
    code = "one.replace('ten', 'six'); two.replace('ten', 'two'); two.delete('Notice ')"
    (proposal,) = opened(one=one, two=two).run(code).proposals
    assert [it.document for it in proposal.edits] == ["one", "two", "two"]
    one.write_bytes(b"saved from Word")
    assert proposal.approve(by="legal", only=[2]).value == {"two": str(two)}
    assert (one.read_bytes(), marked(two.read_bytes())) == (b"saved from Word", ["-Notice "])


def test_a_preview_is_what_approval_writes_and_changes_nothing(opened, saved):
    path, seen = saved(TERMS), []
    result = opened(doc=path).run(THREE, verify=lambda it: seen.append(it.proposals[0].preview()))
    (proposal,) = result.proposals
    assert texts(seen[0]["doc"]) == ["Pay in six days at 8%", "Fin"]
    preview = proposal.preview(only=[0])["doc"]
    assert ([it.name for it in path.parent.iterdir()], path.read_bytes()) == ([path.name], TERMS)
    proposal.approve(by="legal", only=[0])
    assert marked(preview) == marked(path.read_bytes()) == ["-ten", "+six"]
    with pytest.raises(sandcell.UsageError, match="has no preview: it is applied"):
        proposal.preview()


async def test_an_async_proposal_is_previewed_and_approved_in_part(async_pool, saved):
    async with async_pool.session(documents={"doc": Document(path := saved(TERMS))}) as session:
        (proposal,) = (await session.run(THREE)).proposals
    assert marked((await proposal.preview(only=[2]))["doc"]) == ["-End", "+Fin"]
    await proposal.approve(by="legal", only=[0])
    assert marked(path.read_bytes()) == ["-ten", "+six"]


SCRIPTS = [
    "doc.replace('Pay in', 'You shall pay within')",
    "doc.replace('8%', '4%')",
    "doc.insert_before(doc.paragraphs[2], 'Scope'); doc.delete(doc.paragraphs[1])",
]
ALL_MADE = ["You shall pay within ten days at 4%", "Scope", "End"]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_proposals_with_other_targets_apply_in_any_order_with_no_store(any_pool, saved, order):
    path, proposals = saved(TERMS), []
    for script in SCRIPTS:
        with any_pool.session(documents={"doc": Document(path)}) as session:
            proposals += session.run(script).proposals
    assert [proposals[it].approve(by="legal").status for it in order] == ["applied"] * 3
    assert (texts(path.read_bytes()), texts(path.read_bytes(), False)) == (ALL_MADE, LINES)


def test_they_apply_from_one_process_after_another(stage, store, saved):
    for proposal in stage(path := saved(TERMS), *SCRIPTS):
        assert "applied" in review(store, "approve", proposal.id).stdout
    assert texts(path.read_bytes()) == ALL_MADE


def test_they_apply_when_approved_at_once(stage, saved):
    proposals = stage(path := saved(TERMS), *SCRIPTS)
    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(lambda it: it.approve(by="legal").status, proposals)) == {"applied"}
    assert texts(path.read_bytes()) == ALL_MADE


@pytest.mark.parametrize("when", ["before", "between", "after"])
def test_anybody_elses_change_still_makes_a_proposal_stale(stage, saved, when):
    first, waiting = stage(path := saved(TERMS), *SCRIPTS[:2])

    def save_from_word(now):
        if now == when:
            # A comment of the archive changes its bytes, and none of its text.
            path.write_bytes(path.read_bytes()[:-2] + b"\x01\x00!")

    save_from_word("before")
    first.approve(by="legal")
    save_from_word("between")
    stage(path, "doc.replace('End', 'Fin')")[0].approve(by="legal")
    save_from_word("after")
    before = path.read_bytes()
    assert (waiting.approve(by="legal").status, path.read_bytes()) == ("stale", before)


def test_an_edit_that_clashes_is_stale_unless_it_is_left_out(stage, saved):
    first, whole, partly = stage(path := saved(TERMS), "doc.replace('ten', 'two')", THREE, THREE)
    first.approve(by="legal")
    assert 'approved since has touched "ten"' in whole.approve(by="legal").error
    assert partly.approve(by="legal", only=[1, 2]).status == "applied"
    assert texts(path.read_bytes()) == ["Pay in two days at 8%", "Fin"]


def test_only_the_approved_edits_of_an_earlier_proposal_count(stage, saved):
    first, second = stage(path := saved(TERMS), THREE, "doc.replace('ten', 'two')")
    first.approve(by="legal", only=[2])
    assert second.approve(by="legal").status == "applied"
    assert marked(path.read_bytes()) == ["-ten", "+two", "-End", "+Fin"]


@pytest.mark.parametrize(("payloads", "waiting", "kept"), [(1, 1, 2), (1, 0, 0), (0, 1, 0)])
def test_a_files_old_version_is_stored_only_for_a_proposal_that_waits(
    any_pool, saved, location, payloads, waiting, kept
):
    store = sandcell.Store(location, payloads=payloads)
    with (
        sandcell.Pool(isolation=any_pool.isolation, store=store) as pool,
        pool.session(documents={"doc": Document(saved(TERMS))}) as session,
    ):
        ids = [session.run(it).proposals[0].id for it in SCRIPTS[: 1 + waiting]]
        # The handle that approves may have payloads, though the runs were recorded without.
        assert {sandcell.Store(store._path).approve(it, by="a").status for it in ids} == {"applied"}
    assert query(location, "SELECT count(*) FROM document_contents") == [(kept,)]


@pytest.mark.parametrize("seed", range(4))
def test_any_choices_from_any_proposals_in_any_order_give_those_edits(opened, saved, seed):
    chance = random.Random(seed)
    lines = [[f"w{line}x{word}y" for word in range(4)] for line in range(5)]
    path = saved(docx(*(b.item(" and ".join(it)) for it in lines)))
    words, session = chance.sample([it for line in lines for it in line], 12), opened(doc=path)
    batches = [words[start::3] for start in range(3)]
    script = "for word in words: doc.replace(word, word.upper() * 2)"
    staged = [(session.run(script, inputs={"words": it}).proposals[0], it) for it in batches]
    made = set()
    for proposal, batch in chance.sample(staged, 3):
        only = chance.sample(range(4), chance.randint(1, 4))
        assert proposal.approve(by="legal", only=only).status == "applied"
        made |= {batch[it] for it in only}
    content = path.read_bytes()
    check_structure(content)
    assert texts(content, False) == [" and ".join(it) for it in lines]
    assert texts(content) == [
        " and ".join(it.upper() * 2 if it in made else it for it in line) for line in lines
    ]


@pytest.mark.parametrize(("zone", "hours"), [("Asia/Tokyo", 9), ("<-03>3", -3)])
def test_a_change_carries_the_local_time_that_word_shows(edit, monkeypatch, zone, hours):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        change = tree(edit(TERMS, SCRIPTS[1])).find(".//ins")
    time.tzset()
    local, utc = (datetime.fromisoformat(change.get(it)) for it in ("date", "dateUtc"))
    assert local - utc == timedelta(hours=hours)


def test_a_model_is_told_the_count_and_a_bounded_redline_with_no_path(opened, saved):
    path = saved(docx(*(b.item(f"{'Long words. ' * 30}Fee {n} is due.") for n in range(81))))
    text = opened(doc=path).run("for it in doc.find('due'): doc.replace(it, 'owed')").text
    assert "Staged for a person to approve, and not applied: 81 edits to `doc`." in text
    assert "Fee 0 is [-due-]{+owed+}." in text and "more changes]" in text
    assert len(text) < 2000 and path.name not in text


def test_the_command_numbers_previews_and_approves_edits(stage, store, saved, tmp_path):
    (proposal,) = stage(path := saved(TERMS), THREE)
    listed = review(store).stdout
    assert "  | Edit 2\n  | @@ clause 3: Replace text.\n  |   [-End-]{+Fin+}" in listed
    (record,) = json.loads(review(store, "--json").stdout)
    assert [it["index"] for it in record["edits"]] == [0, 1, 2]

    preview = ["preview", proposal.id, "--only", "2", "--out", tmp_path / "copies"]
    copy = tmp_path / review(store, *preview).stdout.strip()
    assert marked(copy.read_bytes()) == ["-End", "+Fin"]
    assert "File exists" in review(store, *preview, check=False).stderr
    for bad, message in [("2-1", "such as 0,2-4"), ("", "such as 0,2-4"), ("1-9", "no edit 3")]:
        assert message in review(store, "approve", proposal.id, "--only", bad, check=False).stderr
    assert path.read_bytes() == TERMS

    done = review(store, "approve", proposal.id, "--only", "0-1")
    assert done.stdout.startswith(f"{proposal.id} applied, only edits 0-1 of 3: ")
    assert texts(path.read_bytes()) == ["Pay in six days at 8%", "End"]
