"""`sandcell mcp`: the code tool, for MCP clients.

The client sees one tool, `run_code`.

- The tool's description holds the code tool's `description` and `context`, in at most 2,000
  characters.
- A call returns `result.text`, with `isError` if the run failed.
- Figures are image content.
- An upstream tool's sounds and files, in the value or displayed, are audio and embedded resources.
  There may be 20, of 32 MiB in all.
- Files in `out/` are resources, and the first 50 of a run are also links. One of up to 32 MiB can
  be read. A session keeps the files of its last 100 runs that wrote any, within `Limits.disk`.
- Printed output is sent as progress, which also comes every 2 s in silence.
- Cancelling a call stops its script.
- An `ask` rule uses elicitation, with a form in which a person must set "Allow this call". A client
  without it cannot call such tools, and the description says so.
- A `stage` rule makes a proposal in the store. Approve it with `sandcell review approve ID`, and
  the same `--tools`, `--config` or `--openapi`.
- A session's runs are one task in the store, named after the client.

Under stdio only the protocol reaches stdout. What tools print goes to stderr, and their stdin is
empty. The server ends with its input, or on SIGINT or SIGTERM. If it cannot start, it also answers
the client's first requests with the reason.

Many clients give up on a call after 60 s, so a script may take 50 s, and a call is answered after
57 s even if it is still waiting for an earlier one. If your client waits longer, set
`limits.seconds` above 50 in a `--policy`; calls then have no deadline of their own.

## The description

Some clients keep only the first 2,048 characters of a description, and many never show a server's
`instructions`. So the description opens with three helpers, which scripts always have. It then
gives as much as fits of missing servers, the context, the functions and the packages. Functions
shrink from stubs to signatures, to names, to groups.

- `describe_session(page=1)` gives the whole context, the upstream servers' `instructions` and the
  full description but for its stubs, in pages of 7 kB.
- `search_tools(query)` and `describe_tools(names)` give the functions that match, and their stubs.

## Your client's own settings

`--config` can name the file in which your client lists its servers; the entry that runs
`sandcell mcp` on that file is left out. So is a server whose settings cannot be used, that does not
start, or that answers 401, and the others are served. The reason goes to stderr, into the
description and into a session's first result. A server that takes over 15 s to start, or waits for
a login, joins at the first request after it is ready. One whose URL is down is tried again at each
request.

The other commands also go on without such a server, unless that leaves no tools.

## Over HTTP

An address other than loopback needs a key of 16 characters or more in `SANDCELL_MCP_KEY`. Once it
is set, every request must have `Authorization: Bearer KEY`. There is no TLS, so put a proxy in
front. A request with an `Origin` other than the server's own is refused. Without a key, so is one
whose `Host` is not loopback; every user of the machine can then connect.

Each client has its own session, and cannot read another's variables or files. `--out DIR` saves in
`DIR/TASK-ID/`. Upstream servers are shared by all. A session ends when its client says so.

After `--idle` seconds a session is saved and closed, and the client's next call goes on with its
variables, `out/` and totals. The links to its earlier files end. At `--max-sessions`, a session
whose client has dropped its event stream is saved to make room, and failing that the call is
refused. A saved session is kept for 24 hours; once it is gone, the next result says so.

With a store, a saved session is a conversation named `mcp-client-…`, which is saved after each
script, so a handle still works after a restart. With `--no-store` it is a snapshot in the server's
memory, and past 512 MiB in all, or 1,000 sessions, the oldest go.

## Protocol revisions

Every revision from 2024-11-05 to 2026-07-28 is served. The last has no sessions over HTTP, and no
requests from server to client.

- Under that revision, discovery at `/mcp` lists the earlier revisions, so a client that knows both
  gets a session. `/mcp/stateless` lists 2026-07-28, for a client that knows no other. Both paths
  serve every revision.
- To keep variables over HTTP, each result names a handle, which the model passes as `session`.
  Whoever has a handle or a file's URI can use it, and neither is ever listed. A session whose
  handle was never used may be saved to make room.
- For `max_total` and `max_calls`, all sessions with handles share one budget, so a new handle
  renews nothing. With `--budget NAME`, all clients share one that outlasts the server.
- Under an `ask` rule the script pauses, and the call returns `input_required`. Gathered calls share
  a round; the official client allows ten rounds a call. A new call stops a script whose question
  went unanswered.
"""

import argparse
import asyncio
import contextlib
import math
import signal
from functools import partial
from typing import TYPE_CHECKING

from sandcell._agents.codetool.short import ShortCodeTool
from sandcell._agents.codetool.skills import load_skills
from sandcell._apps.cli import (
    mcp_login,
    mcp_policy,
    reports,
    session_flags,
    tool_flags,
    transaction_flags,
)
from sandcell._apps.console import Console
from sandcell._apps.out_folder import OutFolder
from sandcell._base import extras
from sandcell._base.errors import UsageError
from sandcell._base.threads import in_thread
from sandcell._core.async_pool import AsyncPool

if TYPE_CHECKING:
    from sandcell._apps.mcp_server.client import ClientSettings
    from sandcell._apps.mcp_server.http import Http
    from sandcell._apps.mcp_server.stdio import Stdio

# Clients give a server some 30 s to start. An upstream server that takes longer joins later.
_START_SECONDS = 15.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    session_flags.add_arguments(parser)
    add = parser.add_argument
    add("--no-previews", action="store_true", help="keep what files hold out of the description")
    add("--listen", metavar="HOST:PORT", help="serve streamable HTTP at /mcp, in place of stdio")
    add(
        "--max-sessions",
        type=int,
        default=64,
        metavar="N",
        help="over HTTP, the most sessions at once (default: 64)",
    )
    add(
        "--idle",
        type=float,
        default=1_800,
        metavar="SECONDS",
        help="over HTTP, save and close a session that has been idle this long (default: 1800)",
    )
    mcp_login.add_actions(parser)


def main(options: argparse.Namespace, console: Console) -> int:
    if options.action is not None:
        return mcp_login.main(options, console)
    console.reserve_stdout()
    extras.require("mcp", "mcp")
    if options.max_sessions < 1 or not 0 < options.idle < math.inf:
        raise UsageError("--max-sessions and --idle take numbers above 0")
    # The server's modules are imported late, so that `--help` works without the extra.
    from sandcell._apps.mcp_server.client import ClientSettings

    transport = _transport(options, console)
    out = None if options.out is None else OutFolder(options.out)
    verify, skills = transaction_flags.load_check(options), load_skills(options.skill)
    policy, documents = mcp_policy.load(options), session_flags.documents(options)
    store = transaction_flags.open_store(options, console)
    budget = transaction_flags.budget(options, store)
    if store is None and (documents or any(it.mode == "stage" for it in policy.rules.values())):
        raise UsageError("proposals would be lost without a store; leave out --no-store")
    if out:
        out.prepare()
    pool = AsyncPool(
        preload=options.preload or "auto",
        isolation=options.isolation,
        store=store,
        image=options.image,
        runtime=options.runtime,
    )
    announce = partial(reports.list_proposals, options=options, console=console)
    timeout = session_flags.tool_timeout(policy)
    with (
        tool_flags.without_servers(options, timeout) as tools,
        tool_flags.upstreams(options, timeout) as upstreams,
    ):
        upstreams.taken = set(tools)
        roster = upstreams.wait(_START_SECONDS)
        tool_flags.add_served(tools, roster, options)
        policy = mcp_policy.without_dead_rules(policy, roster, tools)
        code_tool = partial(
            ShortCodeTool,
            pool,
            tools=tools,
            policy=policy,
            verify=verify,
            documents=documents,
            skills=skills,
            previews=not options.no_previews,
        )
        settings = ClientSettings(
            pool,
            policy,
            code_tool,
            out,
            announce,
            upstreams,
            roster,
            mcp_policy.call_seconds(policy),
            budget,
        )
        asyncio.run(_serve(transport, settings, options))
    return 0


def _transport(options: argparse.Namespace, console: Console) -> "Stdio | Http":
    if options.listen is None:
        from sandcell._apps.mcp_server.stdio import Stdio

        return Stdio(console)
    from sandcell._apps.mcp_server.http import Http

    return Http(options.listen, options.idle, console)


async def _serve(
    transport: "Stdio | Http", settings: "ClientSettings", options: argparse.Namespace
) -> None:
    from sandcell._apps.mcp_server.clients import Clients
    from sandcell._apps.mcp_server.server import CodeServer

    stop, clients = asyncio.Event(), Clients(settings, options.max_sessions)
    for number in (signal.SIGINT, signal.SIGTERM):
        # On Windows the loop takes no signal handlers, and Ctrl-C cancels this task instead.
        with contextlib.suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with settings.pool:
        # Opening one session finds a wrong mount or credential before any client connects.
        async with settings.code_tool(budget=settings.budget):
            server = await in_thread(partial(CodeServer, settings, clients))
        try:
            await transport.serve(server, stop)
        finally:
            await clients.close()
