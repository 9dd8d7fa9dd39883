"""A chat analyst as a web service. Start it twice with one --out, and either worker takes any turn.

    PUT  /chats/CHAT/files/NAME   the body is a file, which scripts then read at uploads/NAME
    POST /chats/CHAT/turns        {"message": "..."}; the answer is a stream of server-sent events
    POST /chats/CHAT/branches     {"name": "...", "turn": 2} starts another chat from that turn
    GET  /files/ID                a chart or a file that a script made

It has no login, so it listens only on loopback. A real one must check that the chat is the user's.
"""

import argparse
import asyncio
import json
import logging
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from history import History
from model import scripted_model
from pydantic import BaseModel, Field, ValidationError
from pydantic_ai import Agent
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

import sandcell
from sandcell.pydantic_ai import CodeMode

MAX_BODY = 50 << 20

agent = Agent(scripted_model, instructions="You answer questions about the user's files.")


class Turn(BaseModel):
    message: str


class Branch(BaseModel):
    name: str = Field(pattern=r"^[^/]+$")
    turn: int = Field(ge=1, lt=2**31)


async def upload(request: Request) -> Response:
    chat, name = request.path_params["chat"], request.path_params["name"]
    data = await request.body()
    async with request.state.pool.session(conversation=chat) as session:
        await session.add_file(name, data)
    return JSONResponse({"path": f"uploads/{name}"}, 201)


async def take_turn(request: Request) -> Response:
    chat, turn = request.path_params["chat"], Turn.model_validate_json(await request.body())
    pool, history = request.state.pool, request.state.history
    events, runs = asyncio.Queue(), []

    async def show(result: sandcell.Result) -> None:
        runs.append(result.id)
        made = [("chart", "chart.png", it.data) for it in result.images]
        for name, file in result.files.items():
            made.append(("file", name, await asyncio.to_thread(file.read_bytes)))
        for kind, name, data in made:
            id = await asyncio.to_thread(history.add_file, kind, data)
            events.put_nowait((kind, {"name": name, "url": f"/files/{id}"}))

    code_mode = CodeMode(
        pool,
        conversation=chat,
        on_output=lambda stream, text: events.put_nowait(("output", {"text": text})),
        on_result=show,
    )

    async def answer() -> None:
        try:
            earlier = await asyncio.to_thread(history.messages, chat)
            # When this returns, the variables are in the store, for any worker to go on with.
            result = await agent.run(
                turn.message, message_history=earlier, capabilities=[code_mode]
            )
            number = await asyncio.to_thread(history.add_turn, chat, result.new_messages(), runs)
            events.put_nowait(("answer", {"text": result.output, "turn": number}))
        except sandcell.Error as error:
            events.put_nowait(("error", {"text": str(error)}))
        except Exception:
            logging.exception("A turn failed")
            events.put_nowait(("error", {"text": "The service failed."}))

    async def stream():
        answering, kind = asyncio.create_task(answer()), None
        try:
            while kind not in ("answer", "error"):
                kind, data = await events.get()
                yield f"event: {kind}\ndata: {json.dumps(data)}\n\n"
        finally:
            # If the user has gone, this stops the script.
            answering.cancel()

    return StreamingResponse(stream(), media_type="text/event-stream")


async def branch(request: Request) -> Response:
    chat, new = request.path_params["chat"], Branch.model_validate_json(await request.body())
    store, history = request.state.pool.store, request.state.history
    run = await asyncio.to_thread(history.last_run, chat, new.turn)
    if run is None:
        return JSONResponse({"error": f"that chat has no turn {new.turn} to branch from"}, 404)
    await asyncio.to_thread(store.branch, chat, new.name, run=run)
    await asyncio.to_thread(history.branch, chat, new.name, new.turn)
    return JSONResponse({"chat": new.name}, 201)


def download(request: Request) -> Response:
    if (found := request.state.history.file(request.path_params["id"])) is None:
        return JSONResponse({"error": "there is no such file"}, 404)
    kind, data = found
    # A script wrote it, so a browser must never take it for a page of this site.
    media_type = "image/png" if kind == "chart" else "application/octet-stream"
    return Response(data, headers={"X-Content-Type-Options": "nosniff"}, media_type=media_type)


def refuse(request: Request, error: Exception) -> Response:
    status = 409 if isinstance(error, sandcell.ConversationBusy) else 400
    return JSONResponse({"error": str(error)}, status)


def service(out: Path) -> Starlette:
    @asynccontextmanager
    async def lifespan(app: Starlette):
        async with sandcell.AsyncPool(preload="auto", store=out / "runs.db") as pool:
            yield {"pool": pool, "history": History(out / "history.db")}

    routes = [
        Route("/chats/{chat}/files/{name}", upload, methods=["PUT"]),
        Route("/chats/{chat}/turns", take_turn, methods=["POST"]),
        Route("/chats/{chat}/branches", branch, methods=["POST"]),
        Route("/files/{id}", download),
    ]
    refusals = dict.fromkeys(
        [sandcell.UsageError, sandcell.ConversationBusy, ValidationError], refuse
    )
    return Starlette(
        routes=routes, exception_handlers=refusals, lifespan=lifespan, max_body_size=MAX_BODY
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default="out/chat", help="folder that workers share")
    parser.add_argument("--port", type=int, default=8001, help="0 takes a free one")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    listener = socket.create_server(("127.0.0.1", options.port))
    print(f"Serving http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(service(options.out), log_level="warning")).run([listener])
