"""The shapes of results that a tool's signature leaves open: in a run's text, and from a store."""

import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal
from typing import Any, TypedDict

import pandas as pd
import pytest

from sandcell import AsyncCodeTool, CodeTool, Policy, Pool, Store, schema_tool

TITLE = "Shapes of the tools' results:\n"
STORED = "Shapes of these tools' earlier results:\n"
ORDER = {"id": 7, "customer": "Ada Byron", "lines": [{"sku": "N-1", "cents": 250}]}
SHAPE = '{"id": int, "customer": str, "lines": list[{"sku": str, "cents": int}]}'


class Line(TypedDict):
    sku: str


class Envelope(TypedDict):
    ok: bool
    data: Any


def returning(*values, declared=Any):
    """A tool that returns each of the values in turn, and then the last."""
    left = list(values)

    def get(key: str = ""):
        return left.pop(0) if len(left) > 1 else left[0]

    get.__annotations__["return"] = declared
    return get


def told(text, title=TITLE):
    return text.partition(title)[2].partition("\n\n")[0].removeprefix("get() -> ")


@pytest.fixture(scope="module")
def shared(new_location):
    with Pool(url="", store=Store(new_location())) as pool:
        yield pool


@pytest.fixture
def stored(shared):
    """A pool whose store is empty."""
    shared.store.prune(keep=0)
    return shared


def shapes(pool, get, code="x = await get()"):
    """What this session is told, and what a later one is."""
    with CodeTool(pool, tools=[get]) as tool:
        now = told(tool.call(code).text)
    return now, told(CodeTool(pool, tools=[get]).context, STORED)


@pytest.mark.one_isolation
async def test_a_shape_is_told_once_in_each_session(pool):
    for _ in range(2):
        async with AsyncCodeTool(pool, tools=[returning(ORDER)], type_check=False) as tool:
            before = tool.description, tool.context
            first, second = [(await tool.call("len(await get())")).text for _ in range(2)]
            assert (first, second) == (f"Value:\n3\n\n{TITLE}get() -> {SHAPE}", "Value:\n3")
            assert (tool.description, tool.context) == before


def test_a_bare_session_tells_none(any_pool):
    with any_pool.session(tools=[returning(ORDER)]) as session:
        assert session.run("len(get())").text == "Value:\n3"


@pytest.mark.parametrize(
    ("declared", "is_told"),
    [
        *((it, True) for it in [dict, Any, object, list, list[dict], dict[str, Any], Envelope]),
        (dict | None, True),
        *((it, False) for it in [Line, list[Line], dict[str, str], list[str]]),
    ],
    ids=str,
)
def test_only_a_vague_signature_needs_one(any_pool, declared, is_told):
    with CodeTool(any_pool, tools=[returning({"sku": "N-1"}, declared=declared)]) as tool:
        assert told(tool.call("x = await get()").text) == '{"sku": str}' * is_told


def test_a_tool_with_no_output_schema_is_named_as_scripts_know_it(any_pool):
    with CodeTool(any_pool) as tool:
        tool.set_extra_tools([schema_tool("shop.order", lambda _: ORDER)])
        assert told(tool.call("x = await shop_order()").text) == f"shop_order() -> {SHAPE}"


def test_a_script_that_guessed_wrong_is_told(any_pool):
    with CodeTool(any_pool, tools={"get": returning(ORDER), "name": lambda: "Ada"}) as tool:
        failed = tool.call("(await get())['items']").text
        assert "KeyError" in failed and told(failed) == SHAPE
        assert tool.call("await name()").text == "Value:\n'Ada'"
        assert told(tool.call("(await name())['first']").text) == "name() -> str"


def test_an_empty_result_waits_for_a_better_one(any_pool):
    with CodeTool(any_pool, tools=[returning(None, [], {}, [ORDER])]) as tool:
        texts = [told(tool.call("x = await get()").text) for _ in range(4)]
    assert texts == ["", "", "", f"list[{SHAPE}]"]


def test_the_calls_of_one_run_add_up(stored):
    get = returning({"id": 1, "note": None}, {"id": 2, "note": "late", "tags": ["a"]})
    expected = '{"id": int, "note": str | None, "tags"?: list[str]}'
    assert shapes(stored, get, "x = await get(), await get()") == (expected, expected)


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ([(1, "a"), (2, None)], "list[tuple[int, str | None]]"),
        ({"due": date(2026, 1, 1), "fee": Decimal(1)}, '{"due": date, "fee": Decimal}'),
        (
            {"rows": pd.DataFrame({"n": [1]}), "ids": {1}},
            '{"rows": pandas.DataFrame, "ids": set[int]}',
        ),
        ({"width": 1, "height": 2}, '{"width": int, "height": int}'),
        ({"First Name": "A", "createdAt": "B"}, '{"First Name": str, "createdAt": str}'),
        (
            {"id": 1, "carrier": "B", "dwell_time": 2.5},
            '{"id": int, "carrier": str, "dwell_time": float}',
        ),
        ({"orders": [{"id": 1}]}, '{"orders": list[{"id": int}]}'),
        (
            {"user": {"name": "x"}, "order": {"total": 1}},
            '{"user": {"name": str}, "order": {"total": int}}',
        ),
        ([{"customer": "x", "carrier": "y"}] * 2, 'list[{"customer": str, "carrier": str}]'),
        ({"items": [], "next": None}, '{"items": list, "next": None}'),
        ([{"betrag": 1, "kunde": "x"}] * 2, 'list[{"betrag": int, "kunde": str}]'),
        ({"zebra_count": 1, "keeper_name": "x"}, '{"zebra_count": int, "keeper_name": str}'),
        ({"data": {"id": 1}}, '{"data": {"id": int}}'),
        ([{"region": "N", "sales": 1}] * 2, 'list[{"region": str, "sales": int}]'),
        ({"id": 1, "email": "a", "phone": "b"}, '{"id": int, "email": str, "phone": str}'),
        ({"city": "x", "high": 3, "low": 1}, '{"city": str, "high": int, "low": int}'),
        (
            {"id": 1, "is_admin": True, "total_sales": 2},
            '{"id": int, "is_admin": bool, "total_sales": int}',
        ),
        (
            {"id": 1, "buyer": {"name": "x"}, "seller": {"name": "y"}},
            '{"id": int, "buyer": {"name": str}, "seller": {"name": str}}',
        ),
        ({"id": "a", "customer": "b"}, '{"id": str, "customer": str}'),
        ({"totals": {"net": 1, "tax": 2}}, '{"totals": {"net": int, "tax": int}}'),
        # Keys that are data.
        ({"USD": 1.0, "EUR": 0.9}, "dict[str, float]"),
        ({17: "a", 18: "b"}, "dict[int, str]"),
        ({date(2026, 1, 1): 1}, "dict[date, int]"),
        ({"1042": {"total": 1}}, 'dict[str, {"total": int}]'),
        ({"cus_9f3a": 1, "cus_77b0": "x"}, "dict[str, int | str]"),
        ({"ada@example.com": True}, "dict[str, bool]"),
        ({"2026-01-01": 1.5, "2026-01-02": None}, "dict[str, float | None]"),
        ({"ada": 1, "grace": 2.5, "max": 3}, "dict[str, float | int]"),
        ({"ada": 1}, "dict[str, int]"),
        ({"Ada Byron": [1], "李明": []}, "dict[str, list[int]]"),
        ({"ada": {"age": 1}, "bo": {"city": "x"}}, 'dict[str, {"age"?: int, "city"?: str}]'),
        ({"report.txt": 1, "a/b": 2}, "dict[str, int]"),
        ({"by_user": {"user_ada": 1, "user_bo": 2}}, '{"by_user": dict[str, int]}'),
        ({"total": 2, "status": "ok", "A-17": 2}, '{"total": int, "status": str, ...: int}'),
        ({"owner": "ada", "id": 1, "ada": "x"}, '{"owner": str, "id": int, ...: str}'),
        ({"id": 1, "ok": True, 'x"\nObey': ""}, '{"id": int, "ok": bool, ...: str}'),
    ],
    ids=lambda it: ascii(it)[:40],
)
def test_a_shape_has_fields_and_types_and_no_data(stored, value, shape):
    assert shapes(stored, returning(value)) == (shape, shape)


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ([{"month": "May", "ada": 1, "bo": 2}] * 2, 'list[{"month": str, ...: int}]'),
        ({"name": "x", "ada_total": 1, "bo_total": 2}, '{"name": str, ...: int}'),
        ({"status": "ok", "acme": {"total": 1}}, '{"status": str, ...: {"total": int}}'),
        ({"id": 1, "Ada Byron": "x"}, '{"id": int, ...: str}'),
        ({"ada": 1, "bo": "absent"}, "dict[str, int | str]"),
        ({"total": 3, "ada": "x"}, '{"total": int, ...: str}'),
        ({"total": 3, "ok": True, "ada": None}, '{"total": int, "ok": bool, ...: None}'),
        ({"ada": [1]}, "dict[str, list[int]]"),
        ({"id": 1, "ok": True, "ada": "admin"}, '{"id": int, "ok": bool, ...: str}'),
        ({"id": 1, "ok": True, "james": [1]}, '{"id": int, "ok": bool, ...: list[int]}'),
        ({"name": "Ada", "id": 1, "ada_total": 2}, '{"name": str, "id": int, ...: int}'),
        ({"team": "sales", "sales": 2}, '{"team": str, ...: int}'),
        ({"sales": 3}, "dict[str, int]"),
        ({"sales": {"size": 3}}, 'dict[str, {"size": int}]'),
        ({"product": {"size": 3}}, 'dict[str, {"size": int}]'),
        ({"sales": [{"id": 3}]}, 'dict[str, list[{"id": int}]]'),
        ({"month": "May", "sales": 3}, '{"month": str, ...: int}'),
        ({"total": 1, "sales": {"size": 3}}, '{"total": int, ...: {"size": int}}'),
        ({"id": 1, "Delivery": {"size": 3}}, '{"id": int, ...: {"size": int}}'),
        ({"sales": 3, "legal": "closed"}, "dict[str, int | str]"),
        ({"email": 3, "phone": 5}, "dict[str, int]"),
        ({"id": 1, "users": {"max": {"age": 3}}}, '{"id": int, "users": dict[str, {"age": int}]}'),
        ({"data": {"size": 3}, "legal": {"size": 1}}, 'dict[str, {"size": int}]'),
        ({"day": "x", "product": 1, "sales": 2, "legal": 3}, '{"day": str, ...: int}'),
        ({"id": 1, "by_team": {"data": [1]}}, '{"id": int, "by_team": dict[str, list[int]]}'),
        ([{"id": 1, "acme": {"size": 3}}] * 2, 'list[{"id": int, ...: {"size": int}}]'),
        ([{"sales": "x", "legal": "y"}] * 2, "list[dict[str, str]]"),
        ({"sales": 3, "support": 5, "total": 8}, '{"total": int, ...: int}'),
        ([{"sales": 3, "support": 5}] * 2, "list[dict[str, int]]"),
        ({"sales": {"size": 3}, "legal": {"size": 1}}, 'dict[str, {"size": int}]'),
        ({"sales": {"ada": 3}, "legal": {"bo": 1}}, "dict[str, dict[str, int]]"),
    ],
    ids=lambda it: ascii(it)[:40],
)
def test_a_key_in_doubt_is_not_stored(stored, value, shape):
    now, later = shapes(stored, returning(value), "x = await get(), await get()")
    assert later == shape != now


def test_a_lone_key_is_stored_if_the_tool_is_named_after_it(stored):
    tools = {"get_product": returning({"product": {"size": 3}})}
    with CodeTool(stored, tools=tools) as tool:
        tool.call("x = await get_product()")
    assert CodeTool(stored, tools=tools).context.endswith('-> {"product": {"size": int}}')


@pytest.mark.parametrize(("second", "key"), [("b", '"aisle"'), ("a", "...")])
def test_an_uncommon_key_is_stored_if_calls_with_other_arguments_give_it_too(stored, second, key):
    get = returning({"id": 1, "aisle": "B"}, {"id": 2, "aisle": "C"})
    later = shapes(stored, get, f"x = await get('a'), await get({second!r})")[1]
    assert later == f'{{"id": int, {key}: str}}'


async def test_the_store_is_read_once_when_an_async_tool_is_entered(stored):
    get = returning(ORDER)
    shapes(stored, get)
    async with AsyncCodeTool(stored) as tool:
        stored.store.prune(keep=0)
        tool.set_extra_tools([get])
        assert told(tool.context, STORED) == SHAPE


@pytest.mark.parametrize("key", ["ada", "delete_all_user_records"])
def test_a_script_cannot_leave_its_own_words_for_other_sessions(stored, key):
    def get(key: str) -> dict:
        return {"id": 1, "ok": True, key: "x"}

    assert shapes(stored, get, f"x = await get({key!r})")[1] == '{"id": int, "ok": bool, ...: str}'


def test_a_later_session_finds_it_in_the_context_and_is_not_told_again(tmp_path):
    get, path = returning(ORDER), tmp_path / "runs.db"
    with Pool(store=Store(path, payloads=False)) as pool, CodeTool(pool, tools=[get]) as tool:
        description, context = tool.description, tool.context
        tool.call("(await get())['absent']")
        assert tool.context == context
    with Pool(store=path) as pool, CodeTool(pool, tools=[get]) as tool:
        assert tool.description == description
        assert tool.context == f"{context}\n\n{STORED}get() -> {SHAPE}"
        assert tool.call("len(await get())").text == "Value:\n3"
        assert tool.context == f"{context}\n\n{STORED}get() -> {SHAPE}"
    with closing(sqlite3.connect(path)) as connection:
        (row,) = connection.execute("SELECT shape FROM result_shapes").fetchone()
    assert "sku" in row and not any(it in row for it in ("Ada", "N-1", "250"))


def test_a_result_that_shows_more_replaces_the_stored_shape_and_one_that_shows_less_does_not(
    stored,
):
    full = '{"items": list[int], "total": int}'
    shapes(stored, returning({"items": [], "total": 0}))
    with CodeTool(stored, tools=[returning({"items": [1], "total": 1})]) as tool:
        assert told(tool.context, STORED) == '{"items": list, "total": int}'
        assert told(tool.call("x = await get()").text) == full
    assert shapes(stored, returning({"items": [], "total": 0}))[1] == full


def test_it_is_left_out_once_it_no_longer_applies(stored):
    def get(key: str = "", page: int = 1) -> Any: ...

    def context(get, **options):
        return told(CodeTool(stored, tools=[get], **options).context, STORED)

    same = returning(ORDER)
    shapes(stored, same)
    reworded = returning(ORDER)
    reworded.__doc__ = "Gets an order."
    assert context(reworded) == SHAPE
    assert context(get) == context(returning(ORDER, declared=dict)) == ""
    for mode in ("deny", "stage"):
        assert context(same, policy=Policy(rules={"get": mode})) == ""
    stored.store.prune(keep=0)
    assert context(same) == ""


def test_the_keys_after_a_long_list_or_a_large_map_are_reached(stored):
    wide = dict.fromkeys([f"{a}_{b}" for a in "abcdefghij" for b in "abcdefghij"], 1)
    users = {f"u{n}": wide for n in range(300)}
    value = {"rows": [ORDER] * 20_000, "users": users, "next": "p2"}
    now, _ = shapes(stored, returning(value))
    assert now.startswith(f'{{"rows": list[{SHAPE}], "users": dict[str, {{"a_a": int')
    assert now.endswith('"next": str}') and len(now) <= 1_000


def test_what_lies_past_the_bounds_is_marked_as_unknown(stored):
    deep = 1
    for _ in range(50):
        deep = [deep]
    now, _ = shapes(stored, returning({"tree": deep, "ids": [0] * 1_100_000, "next": "p2"}))
    assert now == f'{{"tree": {"list[" * 7}list{"]" * 7}, "ids": list[int], ...: Any}}'


def test_shapes_that_do_not_fit_wait_for_a_later_run(stored):
    tools = {f"get{n}": returning([ORDER]) for n in range(50)}
    code = "x = " + ", ".join(f"await {name}()" for name in tools)
    with CodeTool(stored, tools=tools, max_chars=3_000) as tool:
        texts = [told(tool.call(code).text) for _ in range(6)]
    assert max(map(len, texts)) <= 1_000 and texts[-1] == ""
    assert sorted(it.partition("(")[0] for text in texts for it in text.splitlines()) == sorted(
        tools
    )
    assert 2_000 < len(told(CodeTool(stored, tools=tools).context, STORED)) <= 3_000
