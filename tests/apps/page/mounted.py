"""An application with a login of its own, in which the page is mounted."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn
from starlette.applications import Starlette
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse
from starlette.routing import Mount, Route

import sandcell.ui

PREFIX = "/teams/eu/review"


def user(scope):
    return HTTPConnection(scope).cookies.get("name")


def sign_in(request):
    response = RedirectResponse(PREFIX + request.query_params.get("view", ""))
    response.set_cookie("name", request.path_params["name"], httponly=True)
    return response


@contextmanager
def listening(application):
    server = uvicorn.Server(uvicorn.Config(application, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def company(pool, path):
    store, paid, loops = sandcell.Store(path), [], set()

    async def pay(invoice: str, cents: int):
        loops.add(asyncio.get_running_loop())
        paid.append(invoice)

    async def home(_):
        loops.add(asyncio.get_running_loop())
        return HTMLResponse("home")

    def stage(*invoices):
        policy = sandcell.Policy(rules={"pay": sandcell.Rule("stage", max_total={"cents": 10**6})})
        with (
            sandcell.Pool(isolation=pool.isolation, store=store) as own,
            own.session(tools=[pay], policy=policy) as session,
        ):
            code = "for it in invoices: await pay(it, 1250)"
            return session.run(code, inputs={"invoices": invoices})

    page = sandcell.ui.app(store, tools=[pay], user=user)
    routes = [
        Route("/", home),
        Route("/sign-in/{name}", sign_in),
        Mount("/teams/{id}", routes=[Mount("/review", page)]),
    ]
    with listening(Starlette(routes=routes)) as origin:
        address = f"{origin}{PREFIX}/"
        yield SimpleNamespace(
            origin=origin, address=address, store=store, stage=stage, paid=paid, loops=loops
        )
