"""What the supervisor's children run: `web HOST PORT`, `shifts` or `jobs`. Each imports only what it needs."""

import sys
from collections.abc import Callable
from importlib import import_module

import django
from django.conf import settings
from django.utils.module_loading import import_string


def web(host: str, port: str) -> None:
    import_module("platform_site.server").run(host, int(port))


def shifts() -> None:
    import_module("orchestration.workflows").load_all()
    import_module("platform_site.cluster").run(import_string("orchestration.engine.shifts.work"), settings.WORKERS)


def jobs() -> None:
    import_module("platform_site.cluster").run(import_string("tenants.jobs.work"), settings.JOB_WORKERS)


PROCESSES: dict[str, Callable[..., None]] = {"web": web, "shifts": shifts, "jobs": jobs}

if __name__ == "__main__":
    django.setup()
    PROCESSES[sys.argv[1]](*sys.argv[2:])
