"""What the supervisor's children run: `web HOST PORT`, `shifts` or `jobs`. Each imports only what it needs."""

import gc
import sys
from collections.abc import Callable
from importlib import import_module

import django
from django.conf import settings
from django.utils.module_loading import import_string

MAX_SOCKET_MESSAGE = 2**20


def web(host: str, port: str) -> None:
    application = import_string("platform_site.asgi.application")
    gc.freeze()  # what is loaded by now lives for ever, and scanning it would stall the loop
    import_module("uvicorn").run(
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
    import_module("orchestration.workflows").load_all()
    import_module("platform_site.cluster").run(import_string("orchestration.engine.shifts.work"), settings.WORKERS)


def jobs() -> None:
    import_module("platform_site.cluster").run(import_string("tenants.jobs.work"), settings.JOB_WORKERS)


PROCESSES: dict[str, Callable[..., None]] = {"web": web, "shifts": shifts, "jobs": jobs}

if __name__ == "__main__":
    django.setup()
    PROCESSES[sys.argv[1]](*sys.argv[2:])
