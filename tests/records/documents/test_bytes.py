"""Documents that are given as bytes, and have no path."""

import hashlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sandcell
from sandcell.documents import Document
from tests.support.stores import query

from . import building as b
from .building import docx
from .reading import marked, texts

TERMS = docx(b.item("Pay in ten days"), b.item("Notice is due"), b.item("End"))
SIX, FIN = "doc.replace('ten', 'six')", "doc.replace('End', 'Fin')"


def given(content=TERMS):
    return {"doc": Document(content, name="clients/acme/msa.docx")}


@pytest.fixture
def store(location):
    return sandcell.Store(location)


@pytest.fixture
def recorded(any_pool, store):
    with sandcell.Pool(isolation=any_pool.isolation, store=store) as pool:
        yield pool


@pytest.fixture(params=["with a store", "without one"])
def either(request, any_pool, database):
    return request.getfixturevalue("recorded") if request.param == "with a store" else any_pool


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(store, *words):
    line = [sys.executable, "-m", "sandcell", "review", *words, "--store", store._path]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


def test_the_value_has_the_new_bytes_and_edits_add_up(either, tmp_path, monkeypatch):
    (folder := tmp_path / "empty").mkdir()
    monkeypatch.chdir(folder)
    with either.session(documents=given(bytearray(TERMS))) as session:
        first, second = (session.run(it).proposals[0] for it in (SIX, FIN))
        assert first.diff.startswith("doc: clients/acme/msa.docx (given as bytes)\n")
        assert marked(first.approve(by="legal").value["doc"]) == ["-ten", "+six"]
        assert session.run("doc.paragraphs[0].text").value == "Pay in six days"
        third = session.run("doc.delete('Notice ')").proposals[0]
    assert marked(second.preview()["doc"]) == ["-ten", "+six", "-End", "+Fin"]
    second.approve(by="legal")
    assert texts(third.approve(by="legal").value["doc"]) == ["Pay in six days", "is due", "Fin"]
    assert list(folder.iterdir()) == []


def test_two_customers_contracts_from_one_template_stay_apart(either):
    proposals = []
    for script in (SIX, FIN):
        with either.session(documents=given()) as session:
            proposals += session.run(script).proposals
    made = [marked(it.approve(by="legal").value["doc"]) for it in proposals]
    assert made == [["-ten", "+six"], ["-End", "+Fin"]]


def test_of_approvals_at_once_none_is_lost(either):
    with either.session(documents=given(docx(*(f"Fee {n}." for n in range(6))))) as session:
        proposals = [session.run(f"doc.delete('{n}')").proposals[0] for n in range(6)]
    with ThreadPoolExecutor(6) as threads:
        values = list(threads.map(lambda it: it.approve(by="legal").value["doc"], proposals))
    assert sorted(len(marked(it)) for it in values) == [1, 2, 3, 4, 5, 6]


def test_any_process_approves_from_the_store_and_any_other_reads_the_result(recorded, store):
    with recorded.session(documents=given()) as session:
        first, second = (session.run(it).proposals[0].id for it in (SIX, FIN))
        assert f"`sandcell review preview {first}` saves it" in command(store, "approve", first)
        assert session.run("doc.paragraphs[0].text").value == "Pay in six days"
    command(store, "approve", second)
    result = store.proposals()[1].value["doc"]
    assert texts(result) == ["Pay in six days", "Notice is due", "Fin"]
    assert command(store, "preview", second) == f"msa-{second[:8]}.docx\n"
    assert Path(f"msa-{second[:8]}.docx").read_bytes() == result


def test_files_and_bytes_are_one_proposal(any_pool, saved):
    documents = given() | {"other": Document(path := saved(TERMS))}
    with any_pool.session(documents=documents) as session:
        stale, proposal = (session.run(f"{it}; other.delete('End')") for it in (FIN, SIX))
        value = proposal.proposals[0].approve(by="legal").value
        assert (marked(value["doc"]), value["other"]) == (["-ten", "+six"], str(path))
        assert stale.proposals[0].approve(by="legal").status == "stale"
        assert session.run("doc.paragraphs[2].text").value == "End"


def test_a_conversation_goes_on_from_its_approvals_until_it_is_forgotten(recorded, store):
    def turn(script, content=TERMS):
        with sandcell.CodeTool(recorded, conversation="chat", documents=given(content)) as tool:
            return tool.context, tool.call(script)

    first, second = (turn(it)[1].proposals[0].id for it in (SIX, FIN))
    result = store.approve(first, by="legal").value["doc"]
    for content in (TERMS, result):
        context, read = turn("doc.paragraphs[0].text", content)
        assert "Pay in six days" in context and read.value == "Pay in six days"
    assert len(marked(store.approve(second, by="legal").value["doc"])) == 4
    assert turn("doc.text", docx("Their next draft"))[1].value == "Their next draft"

    store.forget("chat")
    assert query(store._path, "SELECT count(*) FROM document_contents") == [(0,)]
    assert turn("doc.paragraphs[0].text")[1].value == "Pay in ten days"


@pytest.mark.parametrize("later", [TERMS, docx("Pay in ten days")], ids=["same", "changed"])
def test_a_paused_run_goes_on_only_with_the_same_bytes(recorded, store, later):
    policy = sandcell.Policy(rules={"ask": "ask"})
    options = {"conversation": "chat", "tools": {"ask": lambda: None}, "policy": policy}
    with recorded.session(**options, documents=given(), approver=lambda _: sandcell.LATER) as it:
        (question,) = it.run(f"{SIX}; ask()", raise_on_error=False).questions
    with recorded.session(**options, documents=given(later)) as session:
        result = session.resume({question.id: True}, raise_on_error=False)
    if later == TERMS:
        command(store, "approve", result.proposals[0].id)
        assert marked(store.proposals()[-1].value["doc"]) == ["-ten", "+six"]
    else:
        assert "doc" in str(result.error) and "changed" in str(result.error)


def test_a_runs_sources_have_the_version_that_it_read(recorded, store):
    with recorded.session(documents=given()) as session:
        first = session.run(SIX)
        versions = [TERMS, first.proposals[0].approve(by="legal").value["doc"]]
        second = session.run("doc.text")
    for result, content in zip((first, second), versions, strict=True):
        (source,) = store.run(result.id).sources
        expected = ("doc", len(content), hashlib.sha256(content).hexdigest())
        assert (source.name, source.size, source.sha256) == expected


def test_a_pruned_approval_is_never_dropped_in_silence(recorded, store):
    with recorded.session(documents=given()) as session:
        first, second = (session.run(it).proposals[0].id for it in (SIX, FIN))
    store.approve(first, by="legal")
    assert store.prune(keep=0) == 1
    assert (
        "stale: clients/acme/msa.docx has changed"
        in subprocess.run(
            [sys.executable, "-m", "sandcell", "review", "approve", second, "--store", store._path],
            capture_output=True,
            text=True,
        ).stdout
    )


def test_a_store_without_payloads_refuses_bytes_by_name(any_pool, location):
    store = sandcell.Store(location, payloads=False)
    with sandcell.Pool(isolation=any_pool.isolation, store=store) as pool:
        for opening in (pool.session, lambda **options: sandcell.CodeTool(pool, **options)):
            with pytest.raises(sandcell.UsageError, match=r"document doc is given as bytes.*payl"):
                opening(documents=given())


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (b"", {"name": "a.docx"}, "cannot open a.docx: it is empty"),
        (b"%PDF-1.7", {"name": "a.pdf"}, "cannot open a.pdf: it is .*PDF"),
        (TERMS, {"save_as": "b.docx"}, "bytes has no save_as"),
        (TERMS, {"name": "a\nb"}, "name must be one line"),
        (TERMS, {}, "bytes needs a name"),
        (TERMS, {"name": 7}, "name must be text"),
        ("a.docx", {"name": "b.docx"}, "name is for a document given as bytes"),
    ],
    ids=range(7),
)
def test_bad_arguments_are_named(source, options, message):
    with pytest.raises(sandcell.UsageError, match=message):
        Document(source, **options)
