"""The three routes that must be cheap or may wait: create a run, wait for one, and stream its events.

They are served on the event loop, ahead of Django's threads, and use the same sign-in, contracts and actions.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from uuid import UUID

import orjson
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestration import queries, reports, watcher
from orchestration.actions import starting
from orchestration.contracts import NewRun
from tenants import access, api, consumers, contracts, database
from tenants.access import Caller
from tenants.errors import Invalid, Refused
from tenants.models import Role

RUNS = "/api/v1/runs/"
KEEP_ALIVE_SECONDS = 15

Handler = Callable[[Request, Caller], Awaitable[ASGIApp]]


def match(scope: Scope) -> Handler | None:
    path: str = scope["path"]
    if path == RUNS:
        return create if scope["method"] == "POST" else None
    if scope["method"] != "GET" or not path.startswith(RUNS):
        return None
    name, _, rest = path.removeprefix(RUNS).partition("/")
    try:
        run_id = UUID(name)
    except ValueError:
        return None
    if not rest and path.endswith("/") and scope["query_string"]:
        return partial(wait, run_id)
    if rest == "events/" and "text/event-stream" in Request(scope).headers.get("accept", ""):
        return partial(stream, run_id)
    return None


def refuse(refusal: Refused) -> Response:
    return as_json(refusal.body(), refusal.status, refusal.headers())


def replay(body: bytes, receive: Receive) -> Receive:
    """Gives a body that has been read already, and after it the client's disconnection."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


async def serve(
    handler: Handler, scope: Scope, receive: Receive, send: Send, refuse: Callable[[Refused], Response]
) -> None:
    request = Request(scope, receive)
    try:
        caller = await consumers.counted(access.by_key(request.headers.get("authorization", "")), scope)
        response = await handler(request, caller)
    except (Refused, *database.OUTAGES) as error:
        response = refuse(api.as_refusal(error))
    await response(scope, receive, send)


def as_json(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body, option=orjson.OPT_UTC_Z), status, headers, "application/json")


async def create(request: Request, caller: Caller) -> Response:
    caller.require(Role.OPERATOR)
    seconds = queries.read(queries.Wait, request.query_params).wait
    run_id = await start(request, caller, contracts.from_json(NewRun, await request.body()))
    return as_json(await _report(caller, run_id, seconds), 201, {"Location": f"{RUNS}{run_id}/"})


async def start(request: Request, caller: Caller, new_run: NewRun) -> UUID:
    key = request.headers.get("idempotency-key", "")
    if len(key) > 255:
        raise Invalid.field("Idempotency-Key", "Use at most 255 characters.")
    return await starting.start_soon(starting.Submission(caller, new_run, key))


async def wait(run_id: UUID, request: Request, caller: Caller) -> Response:
    seconds = queries.read(queries.Wait, request.query_params).wait
    await watcher.require_run((caller.tenant_id, run_id))
    return as_json(await _report(caller, run_id, seconds))


async def _report(caller: Caller, run_id: UUID, seconds: float) -> reports.RunReport:
    if seconds:
        await watcher.settled(run_id, seconds)
    return await reports.read((caller.tenant_id, run_id))


async def stream(run_id: UUID, request: Request, caller: Caller) -> Response:
    resumed = {"after": last} if (last := request.headers.get("last-event-id")) else {}
    cursor = queries.read(queries.Cursor, {**request.query_params, **resumed}).after
    await watcher.require_run((caller.tenant_id, run_id))
    pages = watcher.follow(caller.tenant_id, run_id, cursor)
    return event_stream(request, caller, (b"".join(map(_server_sent, page)) async for page in pages))


def event_stream(request: Request, caller: Caller, pieces: AsyncIterator[bytes]) -> Response:
    """Sends the pieces for as long as the caller's key is good and the server is not stopping."""
    sign_in = partial(access.by_key, request.headers["authorization"])

    async def lines() -> AsyncIterator[bytes]:
        refused = asyncio.create_task(consumers.until_refused(sign_in, caller))
        coming = asyncio.ensure_future(anext(pieces, None))
        try:
            while not refused.done():
                await asyncio.wait([coming, refused], timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if not coming.done():
                    yield b": waiting\n\n"  # or a proxy would close a quiet stream
                elif not isinstance(coming.exception(), watcher.Closing) and (piece := coming.result()):
                    yield piece
                    coming = asyncio.ensure_future(anext(pieces, None))
                else:
                    return
        finally:
            refused.cancel()
            coming.cancel()

    return StreamingResponse(
        lines(), 200, {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}, "text/event-stream"
    )


def _server_sent(event: dict[str, object]) -> bytes:
    data = orjson.dumps(event, option=orjson.OPT_UTC_Z)
    return f"id: {event['seq']}\nevent: {event['type']}\ndata: ".encode() + data + b"\n\n"
