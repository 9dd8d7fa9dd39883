"""The check beside the rest of the product: examples, the manual and documents."""

import runpy

import docx
import pytest

import sandcell
from sandcell.documents import Document
from tests.support import ROOT

from .conftest import refusal


def test_the_fan_outs_scripts_are_checked_and_run(any_pool):
    example = runpy.run_path(str(ROOT / "examples/fanout/main.py"))
    with any_pool.session(tools=example["TOOLS"], type_check=True) as session:
        texts = [session.run(script).text for script in example["SCRIPTS"]]
    assert "Open tickets" in texts[-1]
    assert "without being checked" not in "".join(texts)


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("contract.findone('ten')", "Did you mean `find_one`?"),
        ("[it.txet for it in contract.paragraphs]", "Did you mean `text`?"),
        ("contract.replace(contract.find('ten'), 'six')", "must be Cell, not Match"),
        ("contract.find_one('ten').paragraph.txet", "Did you mean `text`?"),
    ],
)
def test_a_documents_use_is_checked(any_pool, tmp_path, script, advice):
    written, path = docx.Document(), tmp_path / "a.docx"
    written.add_paragraph("Pay in ten days")
    written.save(path)
    with any_pool.session(documents={"contract": Document(path)}, type_check=True) as session:
        assert advice in refusal(session.run(script, raise_on_error=False))
        result = session.run("contract.replace(contract.find_one('ten'), 'six')")
    assert len(result.proposals) == 1
    assert "without being checked" not in result.text


def test_a_staged_call_gives_a_receipt_and_not_the_tools_result(any_pool):
    def refund(cents: int) -> int:
        return cents

    policy = sandcell.Policy(rules={"refund": "stage"})
    with any_pool.session(tools=[refund], policy=policy, type_check=True) as session:
        assert session.run("refund(1)['status']").value == "staged"
        assert "Its keys are 'status'," in refusal(
            session.run("refund(1)['id']", raise_on_error=False)
        )
