from argparse import ArgumentParser
from typing import Any

from platform_site.management import base
from tenants import access, actions, scope


class Command(base.InstallationCommand):
    help = "Refuses a tenant's people and keys, and holds its runs. Nothing is deleted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        parser.add_argument("--undo", action="store_true", help="Reinstate the tenant.")

    def handle(self, slug: str, undo: bool, **options: Any) -> str:
        tenant = actions.find_tenant(slug)
        with scope.tenant(tenant.id):
            actions.suspend(access.command_line(tenant.id), tenant, not undo)
        return f"{slug} is {'active' if undo else 'suspended'}."
