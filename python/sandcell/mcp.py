"""Tools from MCP servers. This needs `pip install 'sandcell[mcp]'`.

The servers start together, and run to the end of the block. If one cannot start, `UsageError` is
raised. A server's `instructions` are quoted after the stubs in the code tool's description. Its
list of tools is read once. An odd schema is read as far as it can be, and an entry that is no tool
is left out, with a warning on the `sandcell` logger.

A file of settings may be JSON, with comments and last commas if you like, or TOML. Under
`mcpServers` a tool is named `SERVER_TOOL` even if there is one server, so that adding another
renames nothing. The server is the tool's group.

Rules use these names, hyphens and all: `"github_get-user"`, `"github_*"`, or `"*_delete_*"` for
every server. A tool has the rule `ask` unless its server marks it `readOnlyHint`. If you do not
trust those marks, add `"*": "ask"`.

## Settings

- `command`, `args`, `env`, `cwd`: a server over stdio. It runs on the host, unconfined, and
  inherits only `HOME`, `LOGNAME`, `PATH`, `SHELL`, `TERM`, `USER` and those listed in `env_vars`.
- `url` (`serverUrl`, `httpUrl`), `headers` (`http_headers`): a server over HTTP.
- `bearer_token_env_var`, `env_http_headers`: headers whose values are in the variables named.
- `oauth` (`auth`): `false`, or the settings of a login.
- `type` (`transport`): `stdio`, `http` (`streamable-http`) or `sse`; if left out, it is found from
  the rest, and both HTTP kinds are tried.
- `disabled`, `enabled`: leaves the server out.
- `tools` (`includeTools`, `enabledTools`), `excludeTools` (`disabledTools`): chooses among its
  tools, by the server's names or globs. An empty list offers none.

The list may also be called `servers`, `mcp`, `mcp_servers` or `context_servers`. Beside it,
`mcp.allowed` and `mcp.excluded` choose among the servers, and `false` in `tools` or `"deny"` in
`permission` leaves out the tools that a glob names. A client's timeouts and approvals, such as
`autoApprove`, are ignored. Any other field of a server is ignored with a warning.

- In a value, `${NAME}`, `${env:NAME}`, `{env:NAME}` or `${NAME:-default}` is an environment
  variable, which must be set unless it has a default.
- `$NAME` is the same, except in a command or its arguments, where it may be meant for a shell.
  Within other text, as in `pa$sword`, it stays unless the variable is set.
- `{file:PATH}` is that file's text; the path starts at the folder of the settings.
- `${workspaceFolder}`, `${workspaceFolderBasename}`, `${userHome}` and `${pathSeparator}` are as in
  an editor.
- `${input:ID}` and the like are errors, since only an editor can fill them in. So is the field
  `envFile`.

In a command or its arguments, an `{env:NAME}` or `{file:PATH}` that names nothing stays as it is,
with a warning. In a dict, `env` and `headers` also take a `Secret`. Credentials are redacted from
results and errors, as in `sandcell.openapi`.

## Logging in

For a server that needs OAuth, run `sandcell mcp login NAME --config FILE`, or
`sandcell mcp login URL`, once. It opens your browser, which must be on the same machine, or reach
its loopback port. Nothing else ever opens one: `sandcell mcp` and `MCPTools` use the stored login,
refresh it, and name that command when there is none, it has expired, or it lacks a scope, which
`--scope` adds. `sandcell mcp logout` revokes and deletes it.

Tokens are kept by the server's URL in `~/.local/share/sandcell/logins/`, unencrypted, in a file
that only you can read; never mount that folder. If you set `XDG_DATA_HOME`, which moves it, have
your client pass that variable on too. A server with an `Authorization` header in its settings gets
no login.

- In `oauth`, `clientId` and `clientSecret` name a client that you have registered. Without one,
  sandcell registers itself.
- In `oauth`, `callbackPort` or `redirectUri` gives that client's redirect URI, which is
  `http://localhost:PORT/callback`, or another on loopback.
- In `oauth`, `scopes` (`scope`) lists the scopes to ask for, in place of those that the server
  suggests.

## Results

- If the server sends structured content, the call gives that data. The `{"result": ...}` in which
  Python servers wrap a list or a scalar is taken off.
- If the server sends structured content with a picture or a file beside it, the call gives the
  data, with a list of those under the key `mcp_content`. Data that is no dict is then under
  `result`.
- If the server sends text that is a JSON object or array, the call gives its data.
- If the server sends other text, the call gives `str`.
- If the server sends an image, audio, a resource or a link, the call gives a dict with its `type`
  and fields; binary content is bytes, under `data`.
- If the server sends several parts, the call gives a list, and if it sends none, `None`.
- If the server sends an error, the call raises `ToolError`, a `RuntimeError`, which names whatever
  came besides text. A code tool adds such pictures to `result.images`: up to four PNGs of at most 1
  MiB.
- If the server sends nothing within `timeout`, the call raises `TimeoutError`, and the call is
  cancelled.
- If the server sends nothing, because it died, the call raises `ConnectionError`. That call is not
  repeated; the next one starts the server again.
- If the server sends HTTP 400 or 404, because it has restarted and forgotten the session, the call
  gives the result, from a new session. The call is sent again only if the server now refuses every
  request.
- If the server sends another HTTP error, the call raises `ToolError`, and the call is not repeated.
  If the session is lost, the next call opens a new one.

A process or an SSE stream that ends between calls is started again at the next one. A stream that
has been silent for 30 s is pinged first.
"""

from sandcell._tools.mcp.tools import MCPTools

__all__ = ["MCPTools"]
