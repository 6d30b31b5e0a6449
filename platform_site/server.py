"""The web server."""

import socket

import uvicorn

from orchestration.telemetry import tracing
from orchestration.watcher import watcher
from platform_site.asgi import application
from platform_site.connections import Connection

MAX_SOCKET_MESSAGE = 2**20


class Server(uvicorn.Server):
    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:  # it ticks ten times a second
            for connection in list(self.server_state.connections):
                if isinstance(connection, Connection):
                    connection.tick()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        watcher.close()  # so that a client who waits is told its run's id and state, and is not cut off
        await super().shutdown(sockets)


def run(host: str, port: int) -> None:
    config = uvicorn.Config(
        tracing.web(application),
        host=host,
        port=port,
        http=Connection,
        backlog=4096,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than proxies and clients keep theirs, so that they close first
        timeout_graceful_shutdown=5,
        ws_max_size=MAX_SOCKET_MESSAGE,
        ws_per_message_deflate=False,
    )
    Server(config).run()
