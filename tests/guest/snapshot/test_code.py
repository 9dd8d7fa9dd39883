"""Restored functions in tracebacks, in the type check, and with tools."""

import pytest

import sandcell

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
        saved = parts.save(session)
    with pool.session(tools={"double": lambda n: n * 20}) as session:
        assert parts.load(session, saved.parts) == {}
        assert session.run("handlers['twice'](1), double(1)").value == (20, 21)
    with pool.session() as session:
        assert parts.load(session, saved.parts) == {}
        with pytest.raises(sandcell.RunError, match="does not have the tool 'double'"):
            session.run("handlers['twice'](1)")


def test_a_tool_itself_is_not_saved(pool):
    with pool.session(tools=[double]) as session:
        saved = parts.save(session)
    with pool.session() as session:
        parts.load(session, saved.parts)
        assert session.run("'double' in globals()").value is False
