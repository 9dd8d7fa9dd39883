"""What the documents and servers of real APIs ask of a client."""

import email
import json
from datetime import datetime

import pytest

import sandcell
from sandcell import Secret

from .specs import TEXT, one, parameter, posting

BINARY = {"type": "string", "format": "binary"}
INTEGER = {"type": "integer"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def offering(contents):
    content = {media: {"schema": schema} for media, schema in contents.items()}
    return one("/things", "post", requestBody={"required": True, "content": content})


def parts(seen):
    head = f"Content-Type: {seen.headers['content-type']}\r\n\r\n".encode()
    message = email.message_from_bytes(head + seen.body)
    return [(it.get_filename(), it.get_payload(decode=True)) for it in message.get_payload()]


@pytest.fixture
def call(any_pool):
    """The result of a script under the code tool, whose type check must let it through."""

    def call(tools, code):
        with sandcell.CodeTool(any_pool, tools=tools, approver=lambda _: True) as tool:
            return tool.call(code)

    return call


def test_a_script_pages_by_the_link_header(load, call, api):
    rows = {"content": {"application/json": {"schema": {"type": "array", "items": INTEGER}}}}
    paths = one("/things", "get", parameter("cursor", "query"), responses={200: rows})
    link = f'<{api.url}/v1/things?cursor=a%2Bb>; rel="next last", </v1/things>; rel=first'
    api.answers += [(200, {"Link": link}, [1, 2]), (200, {}, [3])]
    code = """
rows, query = [], {}
while query is not None:
    page = await op(**query, with_headers=True)
    rows += page["body"]
    query = page["links"].get("next", {}).get("query")
rows
"""
    assert call(load(paths), code).value == [1, 2, 3]
    assert [it.target for it in api.seen] == ["/v1/things", "/v1/things?cursor=a%2Bb"]


def test_headers_come_without_cookies_or_secrets(load, call, api, monkeypatch):
    monkeypatch.setenv("API_KEY", "hidden-key")
    headers = {"Location": "/things/7", "Set-Cookie": "a=b", "Link": "</?key=hidden-key>; rel=next"}
    api.answers.append((201, headers, b""))
    tools = load(one("/things", "post"), query={"key": Secret.env("API_KEY")})
    answer = call(tools, "await op(with_headers=True)").value
    assert (answer["status"], answer["headers"]["location"]) == (201, "/things/7")
    assert "set-cookie" not in answer["headers"]
    assert "hidden-key" not in str(answer)


def test_an_apis_own_with_headers_is_still_sent(load, call, api):
    tools = load(one("/things", "get", parameter("with_headers", "query")))
    assert call(tools, "await op(with_headers=True)").value == {"ok": True}
    assert call(tools, "await op(with_headers_=True)").value["status"] == 200
    assert [it.target for it in api.seen] == ["/v1/things?with_headers=true", "/v1/things"]


@pytest.mark.parametrize(
    "line",
    [
        record("id", "sku", id=ref("Id"), sku=TEXT),
        record("id", "sku", id={"allOf": [ref("Id")]}, sku=TEXT),
        {"allOf": [ref("Stored"), {"required": ["id", "sku"], "properties": {"sku": TEXT}}]},
    ],
)
def test_a_read_only_key_is_never_demanded(load, call, api, line):
    schemas = {"Id": INTEGER | {"readOnly": True}, "Stored": record(id=ref("Id")), "Line": line}
    body = record("id", "line", id={"allOf": [ref("Id")]}, line=ref("Line"))
    tools = load(posting("application/json", body), {"schemas": schemas})
    assert call(tools, "await op(line={'sku': 'a'})").value == {"ok": True}
    assert "sku" in str(call(tools, "await op(line={})").error)
    assert [json.loads(it.body) for it in api.seen] == [{"line": {"sku": "a"}}]


@pytest.mark.parametrize("in_json", [{"url": TEXT}, {"url": TEXT, "file": BINARY}])
def test_a_file_is_sent_as_a_form_where_json_is_offered_too(load, call, api, in_json):
    forms = {
        "application/json": record("url", "title", title=TEXT, **in_json),
        "multipart/form-data": record("file", "title", title=TEXT, file=BINARY),
    }
    tools = load(offering(forms))
    call(tools, "await op(title='a', file=b'\\xff')\nawait op(title='a', url='b')")
    assert parts(api.seen[0]) == [(None, b"a"), ("file", b"\xff")]
    assert json.loads(api.seen[1].body) == {"title": "a", "url": "b"}
    assert "also needs: 'url'" in call(tools, "await op(title='a')").text
    assert "cannot take 'url'" in call(tools, "await op(title='a', url='b', file=b'c')").text
    assert len(api.seen) == 2


def test_a_file_is_sent_as_the_body_where_json_is_offered_too(load, call, api):
    tools = load(offering({"application/json": record("url", url=TEXT), "image/png": BINARY}))
    call(tools, "await op(body=b'\\xff')\nawait op('b')")
    assert [(it.headers["content-type"], it.body) for it in api.seen] == [
        ("image/png", b"\xff"),
        ("application/json", b'{"url":"b"}'),
    ]


def test_a_part_with_no_type_may_be_a_file(load, call, api):
    schema = record(one={}, more={"type": "array", "items": {}})
    code = "await op(one=b'\\xff', more=[b'\\xfe', {'filename': 'a.png', 'content': b'\\xfd'}])"
    assert call(load(posting("multipart/form-data", schema)), code).value == {"ok": True}
    assert parts(api.seen[0]) == [("one", b"\xff"), ("more", b"\xfe"), ("a.png", b"\xfd")]


def test_a_list_of_anything_takes_anything(load, call, api):
    tools = load(posting("application/json", record(mixed={"type": "array", "items": {}})))
    call(tools, "await op(mixed=[1, 'a', None, {'b': []}])")
    assert json.loads(api.seen[0].body) == {"mixed": [1, "a", None, {"b": []}]}


def test_none_removes_a_key_in_a_merge_patch(load, call, api):
    schemas = {
        "Person": record("name", name=TEXT, phone=TEXT, home=ref("Home"), boss=ref("Person")),
        "Home": record("city", city=TEXT, floor=INTEGER),
    }
    tools = load(posting("application/merge-patch+json", ref("Person")), {"schemas": schemas})
    assert call(tools, "await op(phone=None, home={'floor': None})").value == {"ok": True}
    assert call(tools, "await op(home={'floor': 'high'})").error
    assert [json.loads(it.body) for it in api.seen] == [{"phone": None, "home": {"floor": None}}]


@pytest.mark.parametrize("described", [ref("Person"), {"type": "object"}])
def test_a_call_goes_as_a_merge_patch_if_plain_json_cannot_say_it(load, call, api, described):
    schemas = {"Person": record("name", name=TEXT, phone=TEXT, home=record(floor=INTEGER))}
    plain, patch = "application/json", "application/merge-patch+json"
    tools = load(offering({plain: ref("Person"), patch: described}), {"schemas": schemas})
    for arguments in ["'A'", "'A', phone=None", "'A', home={'floor': None}", "phone='1'"]:
        assert call(tools, f"await op({arguments})").error is None
    assert call(tools, "await op(phone=1)").error
    assert [(it.headers["content-type"], json.loads(it.body)) for it in api.seen] == [
        (plain, {"name": "A"}),
        (patch, {"name": "A", "phone": None}),
        (patch, {"name": "A", "home": {"floor": None}}),
        (patch, {"phone": "1"}),
    ]


def test_the_text_of_a_time_with_no_zone_gets_the_hosts_offset_too(load, call, api):
    moment, day = {"type": "string", "format": "date-time"}, {"type": "string", "format": "date"}
    fields = record(at={"type": "array", "items": moment}, on={"anyOf": [moment, day]}, note=TEXT)
    tools = load(posting("application/json", fields))
    times = ["2025-01-02 03:00", "2025-01-02T03:00:00.123456789", "2025-01-02", "2025-01-02T03:00Z"]
    call(tools, f"await op(at={times}, on='2025-01-02', note='2025-01-02 03:00')")
    offset = datetime(2025, 1, 2).astimezone().isoformat()[19:]
    zoned = [f"2025-01-02T{it}{offset}" for it in ("03:00:00", "03:00:00.123456789", "00:00:00")]
    assert json.loads(api.seen[0].body) == {
        "at": [*zoned, times[-1]],
        "on": "2025-01-02",
        "note": "2025-01-02 03:00",
    }
    assert "at: month must be in 1..12" in call(tools, "await op(at=['2025-13-01'])").text


def test_a_time_with_no_zone_gets_the_hosts_offset(load, call, api):
    moment = {"type": "string", "format": "date-time"}
    tools = load(posting("application/json", record(at={"type": "array", "items": moment})))
    code = """
from datetime import date, datetime, timedelta, timezone
east = timezone(timedelta(hours=2))
await op(at=[datetime(2025, 1, 2, 3), date(2025, 1, 2), datetime(2025, 1, 2, 3, tzinfo=east)])
"""
    call(tools, code)
    naive, day, aware = json.loads(api.seen[0].body)["at"]
    assert datetime.fromisoformat(naive) == datetime(2025, 1, 2, 3).astimezone()
    assert datetime.fromisoformat(day) == datetime(2025, 1, 2).astimezone()
    assert aware == "2025-01-02T03:00:00+02:00"


def test_a_discriminator_chooses_among_branches_that_overlap(load, attempt, api):
    schemas = {"Cat": record(kind=TEXT, lives=INTEGER), "Dog": record(kind=TEXT, bark=TEXT)}
    tags = {"propertyName": "kind", "mapping": {"hound": ref("Dog")["$ref"]}}
    pet = {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": tags}
    tools = load(posting("application/json", record(pet=pet)), {"schemas": schemas})
    for good in {"kind": "Cat", "lives": 9}, {"kind": "hound", "bark": "a"}:
        assert attempt(tools, "op(pet=pet)", pet=good) == {"ok": True}
    for bad in {"kind": "Cat", "lives": "nine"}, {"kind": "hound", "bark": 1}:
        assert "is not of type" in attempt(tools, "op(pet=pet)", pet=bad)


def test_half_a_character_in_a_name_or_a_text_is_spelt_out(load, any_pool):
    odd = "a\ud800"
    fields = {"operationId": odd, "summary": odd, "tags": [odd]}
    with sandcell.CodeTool(any_pool, tools=load({"/things": {"get": fields}})) as tool:
        assert "def a_ud800(" in tool.description


def test_a_links_query_has_the_types_and_the_names_of_the_arguments(load, call, api, monkeypatch):
    monkeypatch.setenv("API_KEY", "hidden-key")
    declared = (
        parameter("page", "header"),
        parameter("page", "query", schema={"anyOf": [INTEGER, {"type": "null"}]}),
        parameter("open", "query", schema={"type": "boolean"}),
        parameter("zip", "query", schema=TEXT),
        parameter("id[]", "query", schema={"type": "array", "items": INTEGER}),
        parameter("tags", "query", schema={"type": "array", "items": TEXT}, explode=False),
    )
    query = "v=1&page=2&open=true&zip=150&id%5B%5D=1&id%5B%5D=2&tags=a,b&key=hidden-key"
    api.answers.append((200, {"Link": f"</v1/things?{query}#top>; rel=next"}, []))
    tools = load(one("/things?v=1", "get", *declared), query={"key": Secret.env("API_KEY")})
    code = 'page = await op(with_headers=True)\nawait op(**page["links"]["next"]["query"])'
    assert call(tools, code).value == {"ok": True}
    assert api.seen[1].target == f"/v1/things?{query}"


def test_the_stubs_explain_with_headers_once(load, any_pool):
    def local(): ...

    tools = load({"/things": {"get": {}, "post": {}}})
    alone = sandcell.CodeTool(any_pool, tools=tools).stubs
    assert alone.count("with_headers") == 1 and "Each function also takes with_headers" in alone
    mixed = sandcell.CodeTool(any_pool, tools=[*tools, local]).stubs
    assert "get_things(with_headers=False)" in mixed and "local()" in mixed
    assert mixed.count("status, headers") == 1 and "Each function" not in mixed


@pytest.mark.parametrize(
    ("contents", "keywords"),
    [
        ({"application/merge-patch+json": record("a", "b", c=TEXT, a=TEXT, b=TEXT)}, False),
        ({"application/json": record("a", "b", a={"allOf": [ref("Id")]}, b=TEXT, c=TEXT)}, True),
        (
            {
                "application/json": record("a", "b", c=TEXT, a=TEXT, b=TEXT),
                "multipart/form-data": record("b", "file", b=TEXT, file=BINARY),
            },
            True,
        ),
    ],
)
def test_the_documents_required_fields_come_first(load, call, api, any_pool, contents, keywords):
    paths = offering(contents)
    paths["/things"]["post"]["parameters"] = [parameter("q", "query")]
    tools = load(paths, {"schemas": {"Id": {"readOnly": True}}})
    call(tools, "await op('A', 'B', 'Q', 'C')")
    assert json.loads(api.seen[0].body) == {"a": "A", "b": "B", "c": "C"}
    assert api.seen[0].target == "/v1/things?q=Q"
    assert ("*, b: str," in sandcell.CodeTool(any_pool, tools=tools).stubs) == keywords


def test_bytes_stay_in_json_that_carries_them_as_base64(load, call, api):
    forms = {
        "application/json": record(file=TEXT | {"format": "byte"}, note=TEXT),
        "multipart/form-data": record(file=BINARY),
    }
    call(load(offering(forms)), "await op(file=b'\\xff', note='a')")
    assert json.loads(api.seen[0].body) == {"file": "/w==", "note": "a"}


def test_a_merge_patch_reaches_into_unions_and_maps(load, call, api):
    home = {"anyOf": [record("city", city=TEXT, floor=INTEGER), {"type": "null"}]}
    labels = {"type": "object", "additionalProperties": TEXT}
    schemas = {"Person": record(boss=ref("Person"), home=home, labels=labels)}
    tools = load(posting("application/merge-patch+json", ref("Person")), {"schemas": schemas})
    patch = {"home": {"floor": None}, "labels": {"old": None}, "boss": {"home": None}}
    assert call(tools, f"await op(**{patch})").value == {"ok": True}
    assert call(tools, "await op(labels={'new': 1})").error
    assert call(tools, "await op(home={'floor': 'high'})").error
    assert [json.loads(it.body) for it in api.seen] == [patch]


def test_a_branch_may_include_the_parent_that_lists_it(load, call, api):
    pet = record("kind", kind=TEXT) | {"discriminator": {"propertyName": "kind"}}
    schemas = {
        "Pet": pet | {"oneOf": [ref("Cat"), ref("Dog")]},
        "Cat": {"allOf": [ref("Pet"), record(lives=INTEGER, friend=ref("Pet"))]},
        "Dog": {"allOf": [ref("Pet"), record(bark=TEXT)]},
    }
    tools = load(posting("application/json", record(pet=ref("Pet"))), {"schemas": schemas})
    code = "await op(pet={'kind': 'Cat', 'lives': 9, 'friend': {'kind': 'Dog', 'bark': %r}})"
    assert call(tools, code % "a").value == {"ok": True}
    assert "is not of type" in call(tools, code % 1).text
