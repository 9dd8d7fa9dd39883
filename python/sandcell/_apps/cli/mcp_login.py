"""`sandcell mcp login` and `logout`, for upstream servers that need OAuth.

A login is a command of its own, since the server's standard streams belong to its client, and a
client starts the server when nobody expects a browser to open.
"""

import argparse
import asyncio
import threading
import webbrowser
from typing import TYPE_CHECKING

from sandcell._apps.cli import tool_flags
from sandcell._apps.console import Console
from sandcell._base import extras
from sandcell._base.errors import UsageError
from sandcell._base.text import inert, quantity
from sandcell._tools.mcp import config
from sandcell._tools.mcp.settings import Settings

if TYPE_CHECKING:
    from sandcell._tools.mcp.server_tool import ServerTool


def add_actions(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="[ACTION]", dest="action")
    login = actions.add_parser("login", help="log in to an upstream server that needs OAuth")
    logout = actions.add_parser("logout", help="revoke and delete the login to a server")
    for each in (login, logout):
        each.add_argument(
            "server",
            nargs="?",
            metavar="SERVER",
            help="its name in the file of --config, or its URL (default: all in the file)",
        )
        tool_flags.add_config_argument(each)
    login.add_argument(
        "--no-browser", action="store_true", help="only print the address that a browser must open"
    )
    login.add_argument(
        "--scope",
        action="append",
        default=[],
        metavar="SCOPE",
        help="ask for this scope too; repeatable",
    )


def main(options: argparse.Namespace, console: Console) -> int:
    extras.require("mcp", "mcp")
    servers, status = _chosen(options), 0
    for server in servers:
        try:
            act = _log_in if options.action == "login" else _log_out
            console.note(asyncio.run(act(server, options, console)))
        except UsageError as error:
            if len(servers) == 1:
                raise
            console.note(str(error))
            status = 1
    return status


def _chosen(options: argparse.Namespace) -> list[Settings]:
    name, has_file = options.server, hasattr(options, "config")
    servers = config.read_each(options.config) if has_file else []
    if name is not None and "://" in name:
        servers = [it for it in servers if it.url == name] or config.read({"url": name})
    elif not has_file:
        raise UsageError("give the server's URL, or its name and --config FILE")
    elif name is None:
        servers = [it for it in servers if it.oauth is not None]
    else:
        servers = [it for it in servers if it.name == name]
    if not servers:
        wanted = "with a url that could take a login" if name is None else f"named {name!r}"
        raise UsageError(f"{options.config} has no enabled server {wanted}")
    if servers[0].mistake:
        raise UsageError(servers[0].mistake)
    return servers


async def _log_in(server: Settings, options: argparse.Namespace, console: Console) -> str:
    from sandcell._tools.mcp import login

    async def show(issuer: str, url: str) -> None:
        console.note(f"to log in to {server} at {inert(issuer)}, open {url}")
        if not options.no_browser:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    if options.server is None and server.name is not None and not options.scope:
        try:
            await _tools(server)
        except login.LoginNeeded:
            pass
        else:
            return f"{server} needs no new login"
    await login.log_in(server, show, options.scope)
    count = quantity(len(await _tools(server)), "tool")
    return f"logged in to {server}, which has {count}; the login is kept in {login.folder()}"


async def _log_out(server: Settings, _: argparse.Namespace, __: Console) -> str:
    from sandcell._tools.mcp import login

    return f"{'logged out of' if await login.log_out(server) else 'there was no login to'} {server}"


async def _tools(server: Settings) -> "list[ServerTool]":
    from sandcell._tools.mcp.client import ServerClient

    client = ServerClient(server, tool_flags.TIMEOUT)
    try:
        return await client.open()
    finally:
        await client.close()
