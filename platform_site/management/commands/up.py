from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from platform_site import parts, peers
from platform_site.management import base
from platform_site.supervisor import Supervisor


class Command(base.InstallationCommand):
    help = "Runs and supervises everything: the web server, the workers and, if none is configured, a local model."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_web_options(parser)
        base.add_workers(parser)

    def handle(self, host: str, port: int, workers: int | None, hide_password: bool, **options: Any) -> None:
        port = parts.claim_port(host, port)
        peers.join()
        with suppress(KeyboardInterrupt), Supervisor() as supervisor:
            parts.provide_model(supervisor)
            parts.start_web(supervisor, host, port)
            parts.start_workers(supervisor, workers)
            parts.announce(hide_password)
            parts.wait_until_ready(supervisor, lambda: parts.answers(host, port, "/health/"))
            supervisor.tend()
