"""Answers MCP's requests."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.models import InitializationOptions

from sandcell._apps.mcp_server import files
from sandcell._apps.mcp_server.client import Client, ClientSettings
from sandcell._apps.mcp_server.clients import Clients, Refused, needs_handle
from sandcell._apps.mcp_server.script import Context, RunningScript, can_ask, failure, is_modern
from sandcell._apps.mcp_server.upstream_news import UpstreamNews
from sandcell._base.errors import Error
from sandcell._base.text import storable
from sandcell._base.threads import in_thread
from sandcell._native import VERSION

_HANDLE = {
    "type": "string",
    "description": "From the last result, to keep its variables. Leave it out to start afresh.",
}
# The error code for a missing resource in MCP's revisions before 2026-07-28.
_NO_SUCH_RESOURCE = -32002


class CodeServer(Server[Any]):
    def __init__(self, settings: ClientSettings, clients: Clients) -> None:
        super().__init__(
            "sandcell",
            version=VERSION,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
            # Without this the SDK lists the tools before each call, to find headers in the schema.
            get_tool_input_schema=lambda _: None,
        )
        self.clients = clients
        # These code tools run nothing, and only supply texts. There are two, since the text about
        # `ask` rules depends on whether the client can ask its user.
        asking = settings.code_tool(approver=lambda _: False)
        self._samples = {True: asking, False: settings.code_tool()}
        self._news = {
            key: UpstreamNews(settings.upstreams, settings.at_start, it)
            for key, it in self._samples.items()
        }
        self._name, self._listing = asking.name, asyncio.Lock()

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        changes = NotificationOptions(resources_changed=True, tools_changed=True)
        return super().create_initialization_options(changes)

    async def _list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        sample, news = self._samples[can_ask(context)], self._news[can_ask(context)]
        schema = sample.schema
        if needs_handle(context):
            schema["properties"]["session"] = _HANDLE
        # The context goes here, since many clients never show the server's `instructions`.
        async with self._listing:
            await news.catch_up()
            missing = [it.reason for _, it in sorted(news.roster.absent.items())]
            description = await in_thread(partial(sample.short_description, missing))
        tool = types.Tool(
            name=self._name, title="Run Python", description=description, input_schema=schema
        )
        return types.ListToolsResult(tools=[tool])

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name != self._name:
            raise MCPError(
                types.INVALID_PARAMS,
                f"The only tool is {self._name}. Its scripts call the others as functions.",
            )
        try:
            if params.request_state:
                client, run = self._resume(context, params)
            else:
                client, run = await self._start(context, params)
        except (Refused, Error) as why:
            return failure(str(why))
        client.used = time.monotonic()
        tools_before = len(client.news.roster.tools)
        result = await run.wait()
        client.used = time.monotonic()
        linked = any(isinstance(it, types.ResourceLink) for it in getattr(result, "content", ()))
        if linked and not is_modern(context):
            with suppress(MCPError):
                await context.session.send_resource_list_changed()
        if len(client.news.roster.tools) > tools_before and not is_modern(context):
            with suppress(MCPError):
                await context.session.send_tool_list_changed()
        return result

    async def _start(
        self, context: Context, params: types.CallToolRequestParams
    ) -> tuple[Client, RunningScript]:
        arguments = dict(params.arguments or {})
        code = arguments.pop("code", None)
        handle = arguments.pop("session", None) if needs_handle(context) else None
        if arguments or not isinstance(code, str) or not isinstance(handle, str | None):
            besides = f", and no {storable(min(arguments))[:100]!r}" if arguments else ""
            raise Refused(f"Nothing ran. {self._name} takes the script as text in `code`{besides}.")
        client, remark = await self.clients.for_call(context, handle)
        return client, client.start(code, context, remark)

    def _resume(
        self, context: Context, params: types.CallToolRequestParams
    ) -> tuple[Client, RunningScript]:
        for client in self.clients.reachable(context):
            if run := client.script_with_ticket(str(params.request_state)):
                run.answer(context, params.input_responses)
                return client, run
        raise Refused("No script waits for that answer any more, so the call was not allowed.")

    async def _list_resources(self, context: Context, _: object) -> types.ListResourcesResult:
        client = self.clients.own(context)
        return types.ListResourcesResult(resources=client.files.listing() if client else [])

    async def _list_templates(self, _: Context, __: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        for client in self.clients.reachable(context):
            if file := client.files.find(params.uri):
                client.used = time.monotonic()
                read = await in_thread(partial(files.contents, params.uri, file))
                return types.ReadResourceResult(contents=[read])
        code = types.INVALID_PARAMS if is_modern(context) else _NO_SUCH_RESOURCE
        raise MCPError(code, "This session has no such file.", {"uri": params.uri})
