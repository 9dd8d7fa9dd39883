"""From a run's plan to the file: one proposal, all or nothing, and never over a change."""

import ctypes
import fcntl
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import sandcell
from sandcell._records import proposals
from sandcell.documents import Document

from . import building as b
from .building import docx
from .reading import texts

TERMS = docx(b.item("Pay in ten days"), b.item("Notice is due"), b.item("End"))
SIX = "doc.replace('ten', 'six')"


def first_line(path):
    return texts(path.read_bytes())[0]


def test_nothing_is_written_until_approval(pool, saved):
    path = saved(TERMS)
    with pool.session(documents={"doc": Document(path)}) as session:
        (proposal,) = session.run(SIX).proposals
    assert (proposal.status, path.read_bytes()) == ("pending", TERMS)
    assert proposal.approve(by="reviewer").value == {"doc": str(path)}
    assert first_line(path) == "Pay in six days"
    assert os.listdir(path.parent) == [path.name]


async def test_an_async_session_stages_and_applies_too(async_pool, saved):
    path = saved(TERMS)
    async with async_pool.session(documents={"doc": Document(path)}) as session:
        (proposal,) = (await session.run(SIX)).proposals
    assert (await proposal.approve(by="reviewer")).status == "applied"
    assert first_line(path) == "Pay in six days"


def test_the_diff_is_a_redline_that_the_check_can_read_too(opened, saved):
    path, seen = saved(TERMS), []
    code = f"""{SIX}
doc.comment("days", "As agreed")
doc.delete(doc.paragraphs[1])
doc.insert_after(doc.paragraphs[2], "Signed")
"""
    result = opened(doc=path).run(code, verify=lambda it: seen.append(it.proposals[0].diff))
    assert [result.proposals[0].diff] == seen
    assert seen[0].splitlines() == [
        f"doc: {path}",
        "@@ 1, p1",
        "  Pay in [-ten-]{+six+} days",
        '  Comment on "days": As agreed',
        "@@ 2, p2, the whole paragraph",
        "  [-Notice is due-]",
        "@@ new paragraph after 3, p3",
        "  {+Signed+}",
    ]


def test_new_text_cannot_pass_for_the_redlines_own_marks(opened, saved):
    code = r"doc.insert_after('End', '+} kept {+\n@@ 9\u202e')"
    diff = opened(doc=saved(TERMS)).run(code).proposals[0].diff
    assert diff.splitlines()[-1] == r"  End{++\} kept {\+\n@@ 9\u202e+}"


def test_the_redline_shows_what_goes_with_a_paragraph(opened, saved):
    content = docx(b.paragraph("Logo", "<w:r><w:drawing/></w:r>"), "End")
    diff = opened(doc=saved(content)).run("doc.delete(doc.paragraphs[0])").proposals[0].diff
    assert "[-Logo (with picture)-]" in diff


def test_a_failed_run_stages_nothing_and_its_edits_are_forgotten(opened, saved):
    session = opened(doc=saved(TERMS))
    assert session.run(f"{SIX}; 1/0", raise_on_error=False).proposals == []
    assert session.run("doc.replace('End', 'End'); doc.text").proposals == []


def test_a_changed_document_is_stale_and_left_as_it_is(opened, saved):
    path = saved(TERMS)
    (proposal,) = opened(doc=path).run(SIX).proposals
    path.write_bytes(changed := docx(b.item("Pay in ten days"), "Saved from Word"))
    assert proposal.approve(by="reviewer").status == "stale"
    assert "has changed since the edits were staged" in proposal.error
    assert path.read_bytes() == changed


def test_a_change_during_the_run_fails_it_and_discards_the_reply(any_pool, saved):
    path = saved(TERMS)

    def save():
        path.write_bytes(docx("Pay in ten days"))

    with any_pool.session(tools=[save], documents={"doc": Document(path)}) as session:
        result = session.run(f"{SIX}; save()", reply="Done.", raise_on_error=False)
    assert "doc changed while the script ran" in result.text
    assert (result.reply, result.proposals) == (None, [])


def test_the_next_run_reads_the_new_file_and_refuses_an_old_target(opened, saved):
    session = opened(doc=saved(TERMS))
    session.run("end = doc.find_one('End')")
    session.run("doc.delete(end)").proposals[0].reject(by="reviewer")
    session.run(SIX).proposals[0].approve(by="reviewer")
    assert session.run("doc.paragraphs[0].text").value == "Pay in six days"
    with pytest.raises(sandcell.ScriptError, match="has changed since that target was found"):
        session.run("doc.delete(end)")


BOTH = "one.replace('ten', 'six'); two.replace('ten', 'two')"


def test_several_documents_are_one_proposal(opened, saved):
    one, two = saved(TERMS), saved(TERMS)
    session = opened(one=one, two=two)
    with pytest.raises(sandcell.ScriptError, match="that target is in two, not in one"):
        session.run("one.delete(two.find_one('End'))")
    (proposal,) = session.run(BOTH).proposals
    proposal.approve(by="reviewer")
    assert (first_line(one), first_line(two)) == ("Pay in six days", "Pay in two days")


def test_if_one_document_is_stale_none_is_written(opened, saved):
    one, two = saved(TERMS), saved(TERMS)
    (proposal,) = opened(one=one, two=two).run(BOTH).proposals
    two.unlink()
    assert (proposal.approve(by="reviewer").status, one.read_bytes()) == ("stale", TERMS)


@pytest.fixture
def before_saving(monkeypatch):
    """`before_saving(hook)` has the hook run between a proposal's claim and its write."""
    attempt = proposals._attempt

    def install(hook):
        monkeypatch.setattr(proposals, "_attempt", lambda save: (hook(), attempt(save))[1])

    return install


def test_if_one_document_cannot_be_saved_the_others_are_put_back(opened, saved, before_saving):
    one, two = saved(TERMS), saved(TERMS)
    (proposal,) = opened(one=one, two=two).run(BOTH).proposals

    def remove_the_draft_of_two():
        (draft,) = (it for it in two.parent.iterdir() if first_line(it) == "Pay in two days")
        draft.unlink()

    before_saving(remove_the_draft_of_two)
    assert proposal.approve(by="reviewer").status == "failed"
    assert proposal.error == f"OSError: cannot save {two}: No such file or directory"
    assert [it.read_bytes() for it in one.parent.iterdir()] == [TERMS, TERMS]


def test_a_file_that_changes_at_the_last_moment_is_not_written_over(opened, saved, before_saving):
    one, two = saved(TERMS), saved(TERMS)
    (proposal,) = opened(one=one, two=two).run(BOTH).proposals
    before_saving(lambda: two.write_bytes(b"saved from Word"))
    assert "changed just as it was to be saved" in proposal.approve(by="reviewer").error
    assert (one.read_bytes(), two.read_bytes()) == (TERMS, b"saved from Word")


def approve_with_a_read_only_file(proposal, path):
    def approve():
        # Root may write to any file, so this thread alone gives up its capabilities.
        header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, none) == 0
        proposal.approve(by="reviewer")

    path.chmod(0o444)
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(approve).result()
    finally:
        path.chmod(0o644)


def approve_with_no_room(proposal, _path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        proposal.approve(by="reviewer")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("approve", "cause"),
    [
        (
            approve_with_a_read_only_file,
            r"Permission denied \(is it read-only.*\)",
        ),
        (approve_with_no_room, "File too large"),
    ],
)
def test_a_file_in_use_or_a_full_disk_leaves_the_proposal_pending(opened, saved, approve, cause):
    one, two = saved(TERMS), saved(TERMS)
    (proposal,) = opened(one=one, two=two).run(BOTH).proposals
    with pytest.raises(sandcell.UsageError, match=f"docx: {cause}; the proposal is still pending"):
        approve(proposal, two)
    assert [it.read_bytes() for it in one.parent.iterdir()] == [TERMS, TERMS]
    assert proposal.approve(by="reviewer").status == "applied"


def test_approval_waits_for_the_lock_that_every_release_takes_and_can_be_interrupted(opened, saved):
    path = saved(TERMS)
    (proposal,) = opened(doc=path).run(SIX).proposals
    folder = os.open(path.parent, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGUSR1))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            proposal.approve(by="reviewer")
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGUSR1, previous)
        os.close(folder)
    assert path.read_bytes() == TERMS
    assert proposal.approve(by="reviewer").status == "applied"


def test_of_proposals_approved_at_once_one_applies_and_the_rest_are_stale(
    opened, saved, before_saving
):
    path = saved(TERMS)
    session = opened(doc=path)
    rivals = [session.run(f"doc.replace('ten', '{n}')").proposals[0] for n in range(4)]
    # This holds open the moment in which another approval could slip by.
    before_saving(lambda: time.sleep(0.2))
    with ThreadPoolExecutor(4) as threads:
        statuses = list(threads.map(lambda it: it.approve(by="reviewer").status, rivals))
    assert sorted(statuses) == ["applied", "stale", "stale", "stale"]
    assert first_line(path) == f"Pay in {statuses.index('applied')} days"


def test_a_path_that_is_not_unicode_can_be_edited(opened, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.docx")
    path.write_bytes(TERMS)
    assert opened(doc=path).run(SIX).proposals[0].approve(by="reviewer").status == "applied"
    assert first_line(path) == "Pay in six days"


def test_save_as_spares_the_original_and_later_edits_add_up(opened, saved):
    path, copy = saved(TERMS), saved(b"left from last week")
    session = opened(doc=Document(path, save_as=copy))
    first, rival = (session.run(code).proposals[0] for code in (SIX, "doc.delete('ten')"))
    (waiting,) = session.run("doc.delete('Notice ')").proposals
    assert f"{copy} (a copy of {path}, replacing the file that is there)" in first.diff
    assert [it.approve(by="reviewer").status for it in (first, rival)] == ["applied", "stale"]
    session.run("doc.delete('End')").proposals[0].approve(by="reviewer")
    assert waiting.approve(by="reviewer").status == "applied"
    assert texts(copy.read_bytes()) == ["Pay in six days", "is due"]
    assert path.read_bytes() == TERMS


def test_a_link_stays_a_link_and_the_file_keeps_its_mode(opened, saved, tmp_path):
    path, link = saved(TERMS), tmp_path / "link.docx"
    path.chmod(0o640)
    link.symlink_to(path)
    opened(doc=link).run(SIX).proposals[0].approve(by="reviewer")
    assert link.is_symlink() and first_line(path) == "Pay in six days"
    assert path.stat().st_mode & 0o777 == 0o640


def test_the_command_stages_shows_and_applies_in_separate_processes(saved, tmp_path):
    path, store = saved(TERMS), tmp_path / "runs.db"

    def command(*words, cwd="/"):
        line = [sys.executable, "-m", "sandcell", *words, "--store", store]
        return subprocess.run(line, cwd=cwd, capture_output=True, text=True, check=True)

    staged = command("run", "--document", f"doc={path.name}", "-c", SIX, cwd=tmp_path).stderr
    listed = command("review").stdout
    shown = command("runs", "show", sandcell.Store(store).runs()[0].id).stdout
    assert all("  |   Pay in [-ten-]{+six+} days" in it for it in (staged, listed, shown))
    assert "applied" in command("review", "approve", listed.split()[0], "--by", "reviewer").stdout
    assert first_line(path) == "Pay in six days"
    assert [it.action for it in sandcell.Store(store).audit()][-2:] == ["approved", "applied"]
