"""What the supervisor's children run: `web HOST PORT` or `shifts`."""

import gc
import sys
from importlib import import_module

import django
import uvicorn

MAX_SOCKET_MESSAGE = 2**20


def web(host: str, port: str) -> None:
    application = import_module("platform_site.asgi").application
    gc.freeze()  # what is loaded by now lives for ever, and scanning it would stall the loop
    uvicorn.run(
        application,
        host=host,
        port=int(port),
        backlog=4096,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than proxies and clients keep theirs, so that they close first
        timeout_graceful_shutdown=1,  # waits and streams resume from their cursors
        ws_max_size=MAX_SOCKET_MESSAGE,
        ws_per_message_deflate=False,
    )


def shifts() -> None:
    import_module("orchestration.engine.cluster").run()


if __name__ == "__main__":
    django.setup()
    {"web": web, "shifts": shifts}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
