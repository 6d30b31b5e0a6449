"""The web application.

Whatever waits (sockets, streams, `?wait=`) stays on the event loop. Everything else goes to Django on a fixed pool
of threads, each with one lasting connection: under Django's own ASGI handler both would grow with the clients.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment
from wsgiref.util import FileWrapper

from a2wsgi import WSGIMiddleware
from channels.routing import URLRouter
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import re_path
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from orchestration import lean
from orchestration.integrations import chat, routes
from orchestration.watcher import watcher
from platform_site import bodies
from platform_site.urls import socket_patterns
from tenants.errors import NotFound, Refused

THREADS = 8
FILE_BLOCK = 256 * 2**10

_site = get_wsgi_application()


async def _no_such_socket(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close"})


def _wsgi(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    # Whatever the proxy says, or a `next` link could have a client send its key in the clear.
    if f"https://{environ.get('HTTP_HOST')}" == settings.PUBLIC_URL:
        environ["wsgi.url_scheme"] = "https"
    # A thread is free once ten blocks are left to send, so a slow reader of a static file holds none.
    environ["wsgi.file_wrapper"] = lambda file, block_size: FileWrapper(file, FILE_BLOCK)
    return _site(environ, start_response)


_django = WSGIMiddleware(_wsgi, workers=THREADS)  # type: ignore[arg-type]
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
    refuse = chat.refuse if scope["path"].startswith(chat.PREFIX) else lean.refuse
    handler = lean.match(scope) or routes.match(scope)
    with bodies.Room() as room:
        try:
            receive = lean.replay(await room.read(scope, receive), receive)
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:  # PostgreSQL cannot even be asked for it
                raise NotFound("No name holds a NUL character.")
        except ClientDisconnect:
            return
        except Refused as refusal:
            return await refuse(refusal)(scope, receive, send)
        if handler is None:
            return await _on_a_thread(scope, room.size, receive, send)
    await lean.serve(handler, scope, receive, send, refuse)


async def _on_a_thread(scope: Scope, length: int, receive: Receive, send: Send) -> None:
    async def send_or_drop(message: Any) -> None:
        # uvloop raises this if the client has just gone. Nothing would then empty the queue that the thread waits on.
        with suppress(RuntimeError):
            await send(message)

    # Django reads only as much as Content-Length says, and a chunked request has none.
    headers = [
        *(pair for pair in scope["headers"] if pair[0] != b"content-length"),
        (b"content-length", b"%d" % length),
    ]
    await _django({**scope, "headers": headers}, receive, send_or_drop)  # type: ignore[arg-type]
