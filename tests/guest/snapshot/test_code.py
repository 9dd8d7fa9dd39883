"""Restored functions in tracebacks, in the type check, and with tools."""

import docx
import pytest

import sandcell
from sandcell.documents import Document

from . import parts

pytestmark = pytest.mark.one_mode


def double(n: int) -> int:
    return n * 2


def test_a_traceback_quotes_a_restored_function(carry):
    session = carry(
        "1", "x = 1\n\ndef divide(n):\n    %cd .\n    return n / 0\nfail = lambda: divide(1)"
    )
    text = session.run("fail()", raise_on_error=False).text
    assert '"<run 2>", line 6, in <lambda>\n    fail = lambda: divide(1)\n' in text
    assert '"<run 2>", line 5, in divide\n    return n / 0\n' in text
    assert '"<run 1>"' not in text


def test_only_the_source_that_is_needed_is_kept(session):
    session.run("x = len('not needed')\ndef f(): return 'needed too'")
    session.run("x = 1")
    saved = b"".join(parts.save(session).parts)
    assert b"needed too" in saved and b"not needed" not in saved


def test_a_script_with_return_keeps_its_functions(carry):
    session = carry("n = 2\ndef f(): return n\ng = lambda: [n for _ in 'a']\nreturn 1")
    assert session.run("n = 3\nf(), g()").value == (3, [3])


def test_a_closure_made_by_restored_code_can_be_saved(pool, carry):
    session = carry("def adder(n):\n    return lambda x: x + n")
    session.run("add = adder(2); del adder")
    saved = parts.save(session)
    assert b"code_from_bytes" not in b"".join(saved.parts)
    with pool.session() as restored:
        parts.load(restored, saved.parts)
        assert restored.run("add(1)").value == 3


def test_a_function_without_source_comes_back_on_the_same_python(carry):
    session = carry("exec('def f(): return 1'); g = eval('lambda: k', {'k': 5})")
    assert session.run("f(), g()").value == (1, 5)


def test_the_type_check_sees_restored_variables(carry):
    script = "rows = [{'n': 1}]\nasync def later(): return 1"
    session = carry(script, tools=[double], type_check=True)
    for mistake in ("double(rows)", "later() + 1"):
        with pytest.raises(sandcell.TypeCheckError):
            session.run(mistake)
    assert session.run("double(rows[0]['n']) + await later()").value == 3


def test_tools_go_by_name(pool):
    with pool.session(tools=[double]) as session:
        session.run("handlers = {'twice': double}\ndouble = (lambda f: lambda n: f(n) + 1)(double)")
        snapshot = session.snapshot()
    with pool.session(tools={"double": lambda n: n * 20}, restore=snapshot) as session:
        assert session.run("handlers['twice'](1), double(1)").value == (20, 21)
    with pool.session(restore=snapshot) as session:
        error = session.run("handlers['twice'](1)", raise_on_error=False).error
        assert "does not have the tool 'double'" in str(error)


def test_a_tool_itself_is_not_saved(pool):
    with pool.session(tools=[double]) as session:
        snapshot = session.snapshot()
    with pool.session(restore=snapshot) as session:
        assert session.run("'double' in globals()").value is False


def test_a_module_from_a_folder_that_a_script_added_comes_back(carry):
    session = carry(
        "import os, sys; os.mkdir('out/lib'); sys.path.append(os.path.abspath('out/lib'))\n"
        "open('out/lib/helper.py', 'w').write('def one(): return 1')\n"
        "from helper import one"
    )
    assert session.run("one()").value == 1


def test_unseeded_branches_draw_different_numbers(pool, session):
    session.run("import random; other = random.Random(); other.seed(1); random.random()")
    snapshot = session.snapshot()
    with pool.session(restore=snapshot) as one, pool.session(restore=snapshot) as two:
        assert one.run("random.random()").value != two.run("random.random()").value


def test_fetch_and_documents_go_by_name(carry, tmp_path):
    word = docx.Document()
    word.add_paragraph("First")
    word.save(tmp_path / "a.docx")
    session = carry(
        "get, held, first = fetch, [contract], contract.paragraphs[0]",
        skipped=["first"],
        documents={"contract": Document(tmp_path / "a.docx")},
        policy=sandcell.Policy(network=["example.invalid"]),
    )
    assert session.run("get is fetch and held[0] is contract").value is True


def test_a_value_that_was_too_long_to_show_is_still_in_last(pool):
    with sandcell.CodeTool(pool=pool) as tool:
        assert "_last" in tool.call("list(range(50_000))").text
        snapshot = tool.snapshot()
    with sandcell.CodeTool(pool=pool, restore=snapshot) as tool:
        assert tool.call("len(_last)").value == 50_000
