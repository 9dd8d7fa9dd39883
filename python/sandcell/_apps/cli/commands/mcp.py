"""`sandcell mcp`: the code tool, for MCP clients."""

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
    pool = AsyncPool(preload=options.preload or "auto", isolation=options.isolation, store=store)
    announce = partial(reports.list_proposals, options=options, console=console)
    timeout = max(policy.limits.seconds, tool_flags.TIMEOUT)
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
