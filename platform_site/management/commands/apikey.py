from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from platform_site.management import base
from tenants import access, actions, scope
from tenants.models import ApiKey, Role


class Command(base.InstallationCommand):
    help = "Prints a new API key and nothing else."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        parser.add_argument("--role", choices=Role.values, help="Default: admin, or an existing member's own role.")
        parser.add_argument("--user", metavar="NAME", help="Whose key it is. A user who does not exist is made.")

    @transaction.atomic
    def handle(self, slug: str, role: str | None, user: str | None, **options: Any) -> str:
        tenant = actions.find_tenant(slug)
        caller = access.command_line(tenant.id)
        with scope.tenant(tenant.id):
            member = actions.member_for_key(
                caller, user or f"{access.SHARED_ACCOUNT}{slug}", (user and role) or Role.ADMIN
            )
            key = ApiKey(member=member, role=role or member.role, name="from the command line")
            return actions.issue_key(caller, key)
