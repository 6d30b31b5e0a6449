"""The web application.

Whatever waits (sockets, streams, `?wait=`) stays on the event loop. Everything else goes to Django on a fixed pool
of threads, each with one lasting connection: under Django's own ASGI handler both would grow with the clients.
"""

from a2wsgi import WSGIMiddleware
from channels.routing import URLRouter
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import re_path
from starlette.types import Message, Receive, Scope, Send

from orchestration import lean
from orchestration.integrations import chat, routes
from orchestration.watcher import watcher
from platform_site.urls import socket_patterns
from tenants.errors import NotFound, TooLarge

THREADS = 8


async def _no_such_socket(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close"})


_django = WSGIMiddleware(get_wsgi_application(), workers=THREADS)  # type: ignore[arg-type]
_sockets = URLRouter([*socket_patterns, re_path("", _no_such_socket)])  # type: ignore[arg-type]


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http":
        await _http(scope, receive, send)
    elif scope["type"] == "websocket":
        await _sockets(scope, receive, send)
    else:
        await receive()
        async with watcher.running():
            await send({"type": "lifespan.startup.complete"})
            await receive()
        await send({"type": "lifespan.shutdown.complete"})


async def _http(scope: Scope, receive: Receive, send: Send) -> None:
    """The body is read here, so that a slow sender holds no thread."""
    refuse = chat.refuse if scope["path"].startswith(chat.PREFIX) else lean.refuse
    body, limit, more = bytearray(), settings.DATA_UPLOAD_MAX_MEMORY_SIZE, True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            return
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > limit:
            await refuse(TooLarge(f"The request's body is over the limit of {limit >> 20} MB."))(scope, receive, send)
            return
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]
    del body, message

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    if "\0" in scope["path"] or b"%00" in scope["query_string"]:  # PostgreSQL cannot even be asked for it
        await refuse(NotFound("No name holds a NUL character."))(scope, receive, send)
        return
    if handler := lean.match(scope) or routes.match(scope):
        await lean.serve(handler, scope, replay, send, refuse)
        return
    # Django reads only as much as Content-Length says, and a chunked request has none.
    headers = [pair for pair in scope["headers"] if pair[0] != b"content-length"]
    length = (b"content-length", b"%d" % len(unread[0]["body"]))
    await _django({**scope, "headers": [*headers, length]}, replay, send)  # type: ignore[arg-type]
