"""The settings of MCP servers, as clients write them."""

import json
import os
import random
import re

import pytest

from sandcell import UsageError
from sandcell._tools.mcp.config import read
from sandcell.mcp import MCPTools

SERVER = {"command": "serve", "args": ["-v"]}
URL = "https://example.com/mcp"


@pytest.mark.parametrize(
    "config",
    [
        {"mcpServers": {"a": SERVER}, "theme": "dark"},
        {"servers": {"a": SERVER | {"type": "stdio"}}, "inputs": []},
        {"mcp": {"servers": {"a": SERVER}}},
        {"mcp": {"a": {"type": "local", "command": ["serve", "-v"], "enabled": True}}},
        {"context_servers": {"a": SERVER}},
        {"a": SERVER},
        {"mcpServers": {"a": {"command": "serve -v"}, "b": SERVER | {"enabled": False}}},
    ],
)
def test_every_layout_gives_the_same_server(config):
    assert [(it.name, it.command) for it in read(config)] == [("a", ["serve", "-v"])]


def test_a_server_may_have_the_name_of_a_list():
    assert [it.name for it in read({"mcpServers": {"mcp": SERVER, "url": SERVER}})] == [
        "mcp",
        "url",
    ]


@pytest.mark.parametrize(
    ("settings", "transport"),
    [
        ({"serverUrl": URL}, "http"),
        ({"httpUrl": URL}, "http"),
        ({"url": URL, "type": "streamableHttp"}, "http"),
        ({"url": URL, "transport": "streamable_http"}, "http"),
        ({"url": URL, "type": "sse"}, "sse"),
        ({"url": "https://example.com/sse"}, "sse"),
    ],
)
def test_the_transport_is_found(settings, transport):
    assert read(settings)[0].transport == transport


def test_variables_are_filled_in_once(monkeypatch):
    monkeypatch.setenv("A", "${B}")
    args = ["${A}", "${env:A}", "${UNSET_VARIABLE:-x}", "$A", 80]
    [server] = read({"command": "serve", "args": args, "env": {"PORT": 80, "ON": True}})
    assert server.command == ["serve", "${B}", "${B}", "x", "$A", "80"]
    assert server.env == {"PORT": "80", "ON": "true"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_may_be_as_an_editor_saves_it(tmp_path, encoding):
    (path := tmp_path / ".vscode" / "mcp.json").parent.mkdir()
    text = """{ // "a comment"\r
      "servers": {"é": {"command": "serve", /* too */ "args": ["a//b,]", "${workspaceFolder}",],},},
    }"""
    path.write_bytes(text.encode(encoding))
    assert [(it.name, it.command) for it in read(path)] == [
        ("é", ["serve", "a//b,]", str(tmp_path)])
    ]


def test_no_text_in_a_string_is_taken_for_a_comment(tmp_path):
    chance = random.Random(5)
    args = ["".join(chance.choices('/*"\\,]} \n', k=8)) for _ in range(500)]
    (tmp_path / "mcp.json").write_text(json.dumps({"command": "serve", "args": args}))
    assert read(tmp_path / "mcp.json")[0].command[1:] == args


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "there are no servers"),
        ({"mcpServers": []}, "there are no servers"),
        ({"mcpServers": {"a": "serve"}}, "'a' needs settings"),
        ({"mcpServers": {"a": {"cmd": "serve"}}}, 'needs either a "command" or a "url"'),
        ({"command": "serve", "args": "-v"}, '"args" of the MCP server must be a list'),
        (SERVER | {"disabled": "false"}, "must be true or false"),
        (SERVER | {"env": {"A": "${UNSET_VARIABLE}"}}, "variable UNSET_VARIABLE, which is not set"),
        (SERVER | {"env": {"A": "${input:key}"}}, "only an editor can fill in"),
        (SERVER | {"envFile": ".env"}, 'list its values in "env"'),
        ({"url": URL, "type": "websocket"}, 'must be "http" or "sse"'),
        ({"url": "example.com"}, "starts with https://"),
        ({"url": URL, "headers": {"X-Key": "hunter2\nb"}}, "a character that a header cannot"),
        ("https://hunter2@example.com/mcp", "takes a dict"),
        ("/no/such/file.json", "cannot read /no/such/file.json"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_quoted(config, message):
    with pytest.raises(UsageError, match=re.escape(message)) as caught:
        MCPTools(config)
    assert "hunter2" not in str(caught.value)


def test_broken_json_is_reported_with_its_line(tmp_path):
    (tmp_path / "mcp.json").write_text('/* a\nb */ {\n"mcpServers": }')
    with pytest.raises(UsageError, match=r"not valid JSON.*line 3"):
        MCPTools(tmp_path / "mcp.json")


def test_a_file_that_lists_sandcell_itself_does_not_start_it_again(tmp_path, monkeypatch):
    path = tmp_path / "mcp.json"
    itself = {"command": "sandcell", "args": ["mcp", "--config", str(path)]}
    path.write_text(json.dumps({"mcpServers": {"code": itself, "wrapper": SERVER}}))
    [wrapper] = read(path)
    monkeypatch.setattr(os, "environ", os.environ | wrapper.env)
    with pytest.raises(UsageError, match="loads that file again"):
        read(path)


@pytest.mark.parametrize(
    "written", ["$API_TOKEN", "${API_TOKEN}", "${env:API_TOKEN}", "{env:API_TOKEN}", "{file:key}"]
)
def test_each_clients_variables_are_filled_in_and_hidden(tmp_path, monkeypatch, written):
    monkeypatch.setenv("API_TOKEN", value := "a-$HOME-{env:HOME}")
    (tmp_path / "key").write_text(f"{value}\r\n")
    servers = {
        "local": SERVER | {"env": {"A": written}},
        "remote": {"url": URL, "headers": {"X-Who": f"Bearer {written}"}},
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    local, remote = read(tmp_path / "mcp.json")
    assert (local.env["A"], remote.headers["X-Who"]) == (value, f"Bearer {value}")
    assert local.credentials.redact(value) == remote.credentials.redact(value) == "[redacted]"


@pytest.mark.parametrize("text", ["pa$sword", "P4$SWORD9", "$2b$12$abc", "$_", "5 $", '{"env":1}'])
def test_a_dollar_sign_that_names_no_variable_stays(text):
    assert read(SERVER | {"env": {"A": text}})[0].env == {"A": text}


@pytest.mark.parametrize(
    "text", ["$UNSET_VARIABLE", "Bearer $UNSET_VARIABLE", "{env:UNSET_VARIABLE}"]
)
def test_a_variable_that_is_not_set_is_never_sent_as_its_name(text):
    with pytest.raises(UsageError, match="UNSET_VARIABLE, which is not set"):
        read({"url": URL, "headers": {"Authorization": text}})


@pytest.mark.parametrize(
    "code", ["serve({file:'a.db'})", "f({env: process.env})", "f({file:a,b:1})", "f'{file:>9}'"]
)
def test_code_in_an_argument_is_not_taken_for_a_variable(code):
    assert read({"command": "node", "args": ["-e", code]})[0].command == ["node", "-e", code]


@pytest.mark.parametrize("text", ["${command:pick}", "${{ secrets.KEY }}", "${config:a.b}"])
def test_a_variable_that_only_its_client_knows_is_named(text):
    with pytest.raises(UsageError, match=re.escape(f"uses {text}, which only an editor")):
        read({"command": "serve", "args": [text]})


@pytest.mark.parametrize(
    ("own", "top", "offered"),
    [
        ({"tools": ["get", "put"]}, {}, "get put"),
        ({"tools": ["*"], "excludeTools": ["drop"]}, {}, "get get_all put"),
        ({"tools": "get*, drop"}, {}, "drop get get_all"),
        ({"tools": []}, {}, ""),
        ({"tools": ["get*"], "includeTools": ["get", "put"]}, {}, "get"),
        ({"tools": [{"name": "get", "description": "Gets."}]}, {}, "drop get get_all put"),
        ({"tools": {"drop": {"enabled": False}, "get": {"note": ""}}}, {}, "get get_all put"),
        ({}, {"tools": {"a_*": False, "a_put": True}}, "put"),
        ({}, {"permission": {"a_drop": "deny", "bash": {"*": "ask"}}}, "get get_all put"),
    ],
)
def test_each_clients_choice_of_tools_is_kept_to(own, top, offered):
    [server] = read({"mcp": {"a": SERVER | own}, **top})
    assert list(filter(server.offers, ["drop", "get", "get_all", "put"])) == offered.split()


@pytest.mark.parametrize("choice", [{"allowed": ["a"]}, {"excluded": ["b"]}])
def test_a_choice_among_the_servers_is_kept_to(choice):
    config = {"mcpServers": {"a": SERVER, "b": SERVER}, "mcp": choice}
    assert [it.name for it in read(config)] == ["a"]


def test_a_command_may_hold_its_arguments():
    command = {"path": "serve", "args": ["-v"], "env": {"A": "1"}}
    [server] = read({"context_servers": {"a": {"command": command}}})
    assert (server.command, server.env) == (["serve", "-v"], {"A": "1"})


def test_settings_may_be_toml_that_names_its_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "value")
    (tmp_path / "config.toml").write_text(f"""
        model = "any"
        [mcp_servers.local]
        command = "serve"
        env_vars = [{{ name = "MINE" }}, "UNSET_VARIABLE"]
        [mcp_servers.remote]
        url = "{URL}"
        bearer_token_env_var = "MINE"
        env_http_headers = {{ X-A = "MINE", X-B = "UNSET_VARIABLE" }}
    """)
    local, remote = read(tmp_path / "config.toml")
    assert (local.env["MINE"], "UNSET_VARIABLE" in local.env) == ("value", False)
    assert remote.headers == {"X-A": "value", "Authorization": "Bearer value"}


def test_what_is_not_honoured_is_named_and_a_clients_own_fields_are_not(caplog):
    local = {"command": "serve", "args": ["--key=$KEY", "echo $X"], "timeout": 5, "trust": True}
    remote = {"url": URL, "headersHelper": "hunter2", "oauth": {"audiences": ["a"]}}
    remote["auth"] = "a-token"
    read(
        {"mcpServers": {"a": local, "b": remote}, "projects": {"/p": {"mcpServers": {"c": local}}}}
    )
    assert caplog.messages == [
        "$KEY in the command of the MCP server 'a' is not filled in; write ${KEY} for that",
        'Ignored in the settings of the MCP server \'b\': "auth"; put a token in "headers" instead',
        "Ignored in the settings of the login to the MCP server 'b', as unsupported: 'audiences'",
        "Ignored in the settings of the MCP server 'b', as unsupported: 'headersHelper'",
        'Ignored in the MCP settings, as unsupported: the servers under "projects"',
    ]


@pytest.mark.parametrize("code", ["f({env:UNSET_VARIABLE})", "f({file:absent})"])
def test_an_argument_that_names_no_variable_stays_with_a_warning(code, caplog):
    assert read({"command": "node", "args": ["-e", code]})[0].command == ["node", "-e", code]
    assert "is passed on as it is" in caplog.text


def test_an_empty_list_of_tools_is_pointed_out(caplog):
    read(SERVER | {"tools": []})
    assert "offers no tool" in caplog.text
