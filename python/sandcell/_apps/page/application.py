"""The page as an ASGI application."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import TypeAlias

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from sandcell._apps.page import guards, responses, routes
from sandcell._apps.page.approvals import Approvals
from sandcell._apps.page.guards import Refusal
from sandcell._apps.page.site import Site
from sandcell._base.errors import UsageError
from sandcell._base.text import brief, storable
from sandcell._records.store import Store
from sandcell._tools.tool import Tools, gather_tools

User: TypeAlias = Callable[[Scope], Awaitable[str | None] | str | None]


def app(
    store: Store | str | os.PathLike[str], *, tools: Tools | None = None, user: User | None = None
) -> ASGIApp:
    """The page over `store`, to mount under any path. Approving runs a tool from `tools`.

    `user(scope)` gives the name of the person behind a request, under which their decisions are
    recorded, or `None` to refuse it. It may be `async`. Without it, everyone is refused.
    """
    if user is not None and not callable(user):
        example = "such as lambda scope: scope['session'].get('name')"
        raise UsageError(f"user must be a function of a request, {example}, not {brief(user)}")
    gathered = gather_tools(tools, "mirror")
    store = store if isinstance(store, Store) else Store(store)
    approvals = Approvals(store, gathered)

    async def admit(scope: Scope) -> str:
        guards.check_site(Headers(scope=scope), behind_proxy=True)
        name = await _name(user, scope)
        approvals.use_loop(asyncio.get_running_loop())
        return name

    return Page(Site(store, approvals), admit)


async def _name(user: User | None, scope: Scope) -> str:
    if user is None:
        raise Refusal(HTTPStatus.FORBIDDEN, "Nobody may use this page until it is given user=.")
    # A function that is not `async` may wait for a database.
    name = await run_in_threadpool(user, scope)
    name = await name if inspect.isawaitable(name) else name
    if not isinstance(name, str) or not name.strip():
        raise Refusal(HTTPStatus.FORBIDDEN, "You are not signed in as someone who may review.")
    return storable(name)


class Page:
    """`admit` gives the name of the person behind a request, or raises a `Refusal`."""

    def __init__(self, site: Site, admit: Callable[[Scope], Awaitable[str]]) -> None:
        self._admit = admit
        self._routes = Starlette(routes=routes.over(site), exception_handlers=responses.FOR_ERRORS)
        self._routes.router.redirect_slashes = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._routes(scope, receive, send)
        if scope["type"] != "http":
            return await WebSocketClose()(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in guards.DATA_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        # The application around this one keeps its own scope.
        scope = dict(scope)
        answer: ASGIApp = self._routes
        try:
            scope[routes.REVIEWER] = await self._admit(scope)
            guards.check_body(scope["method"], Headers(scope=scope))
            if scope["path"] == scope.get("root_path"):
                answer = responses.into_folder(scope["path"])
        except Refusal as refusal:
            answer = responses.refused(refusal, scope)
        await answer(scope, receive, send_guarded)
