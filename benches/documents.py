"""Times opening a contract, finding 100 passages and applying 100 edits, beside python-docx.

Usage: python benches/documents.py

sandcell does all of it: a session, a script in a cell, staging, approval and a flushed file.
python-docx opens the file, reads each paragraph's text once, searches that, and saves with no edit.
One contract has the other side's tracked changes in it. Last comes a rename at few and many places.
"""

import copy
import gc
import random
import statistics
import tempfile
import time
from pathlib import Path

import docx
from docx.oxml import OxmlElement
from docx.oxml.ns import qn

import sandcell
from sandcell.documents import Document

EDITS, ROUNDS = 100, 7
# About 500 words a page.
PARAGRAPHS_A_PAGE, RUNS_A_PARAGRAPH, WORDS_A_RUN = 10, 5, 10
WORDS = """the Supplier Customer shall may not any of to in under this Agreement Services Fees pay
    provide notice written party obligations reasonable including without limitation liability
    Confidential Information days termination breach law rights data order invoice period"""
SCRIPT = """
for wanted in targets:
    contract.replace(contract.find_one(wanted), wanted.replace("thirty", "sixty"))
"""


def track(run, kind, number):
    """Makes a run the other side's insertion or deletion."""
    attributes = {"id": str(number), "author": "Counsel", "date": "2026-01-05T10:00:00Z"}
    revision = OxmlElement(f"w:{kind}", {qn(f"w:{key}"): it for key, it in attributes.items()})
    run.addprevious(revision)
    revision.append(run)
    if kind == "del":
        run.find(qn("w:t")).tag = qn("w:delText")


def write_contract(path, pages, revisions=0, renames=0):
    """Returns the passages to find, each of which spans two runs."""
    rng, words, document = random.Random(0), WORDS.split(), docx.Document()
    clause = document.add_paragraph(style="List Number")
    for index in range(RUNS_A_PARAGRAPH):
        run = clause.add_run("text")
        run.font.name, run.bold = "Arial", index == 1 or None
    count, targets = pages * PARAGRAPHS_A_PAGE, []
    for number in range(count):
        texts = [" ".join(rng.choices(words, k=WORDS_A_RUN)) + " " for _ in range(RUNS_A_PARAGRAPH)]
        if number % (count // EDITS) == 0:
            texts[0] += f"under order {number} "
            texts[1] = f"within thirty days {texts[1]}"
            targets.append(f"order {number} within thirty days")
        texts[2] += "Contractor " * len(range(number, renames, count))
        element = copy.deepcopy(clause._p)
        for run, text in zip(element.r_lst, texts, strict=True):
            run.text = text
        clause._p.addprevious(element)
        # Of every three revisions, two replace words and one strikes a whole clause.
        if revisions and number % 3 == 1:
            is_whole = revisions % 3 == 1
            kinds = ["del"] * RUNS_A_PARAGRAPH if is_whole else ["del", "ins"]
            for index, (run, kind) in enumerate(zip(element.r_lst, kinds, strict=False)):
                track(run, kind, number * 10 + index)
            if is_whole:
                element.pPr.append(mark := OxmlElement("w:rPr"))
                mark.append(
                    OxmlElement("w:del", {qn("w:id"): f"{number}9", qn("w:author"): "Counsel"})
                )
            revisions -= 1 if is_whole else 2
    document.save(path)
    return targets


def with_sandcell(pool, path, result, targets, script=SCRIPT):
    with pool.session(documents={"contract": Document(path, save_as=result)}) as session:
        (proposal,) = session.run(script, inputs={"targets": targets}).proposals
    if proposal.approve(by="bench").status != "applied":
        raise SystemExit(proposal.error)


def renaming(pool, path, result, targets):
    with_sandcell(pool, path, result, targets, 'contract.replace_all("Contractor", "Vendor"); None')


def with_python_docx(_, path, result, targets):
    document = docx.Document(path)
    texts = [paragraph.text for paragraph in document.paragraphs]
    if any(sum(wanted in text for text in texts) != 1 for wanted in targets):
        raise SystemExit("a passage was not found once")
    document.save(result)


def seconds(work, pool, path, targets):
    result = path.with_name("result.docx")
    result.unlink(missing_ok=True)
    # So that nothing parsed in an earlier round is left, and the pool has its spares again.
    gc.collect()
    time.sleep(0.1)
    start = time.perf_counter()
    work(pool, path, result, targets)
    return time.perf_counter() - start


def main():
    print(f"Medians of {ROUNDS}, in ms.")
    print(f"{'pages':>6}{'revisions':>11}{'sandcell':>10}{'python-docx':>13}{'ratio':>7}")
    with sandcell.Pool() as pool, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "contract.docx")
        for pages, revisions in [(300, 0), (300, 1000), (3000, 0)]:
            targets = write_contract(path, pages, revisions)
            rounds = [
                [seconds(work, pool, path, targets) for work in (with_sandcell, with_python_docx)]
                for _ in range(ROUNDS)
            ]
            ours, theirs = (statistics.median(each) * 1000 for each in zip(*rounds, strict=True))
            print(f"{pages:>6}{revisions:>11}{ours:>10.0f}{theirs:>13.0f}{ours / theirs:>7.2f}")
        print(f"\n{'pages':>6}{'renamed':>11}{'sandcell':>10}")
        for places in (500, 5000):
            targets = write_contract(path, 300, renames=places)
            ours = statistics.median(seconds(renaming, pool, path, targets) for _ in range(ROUNDS))
            print(f"{300:>6}{places:>11}{ours * 1000:>10.0f}")


if __name__ == "__main__":
    main()
