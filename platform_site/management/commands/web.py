from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.conf import settings

from platform_site import parts
from platform_site.management import base
from platform_site.supervisor import Supervisor


class Command(base.InstallationCommand):
    help = "Runs and supervises the web server alone."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_address(parser)

    def handle(self, host: str, port: int, **options: Any) -> None:
        port = parts.claim_port(host, port)
        with suppress(KeyboardInterrupt), Supervisor() as supervisor:
            parts.start_web(supervisor, host, port)
            parts.announce(supervisor, lambda: parts.answers(host, port, f"{settings.STATIC_URL}admin/js/core.js"))
            supervisor.tend()
