"""A tenant of a test's own on the shared installation, with people in any role."""

import secrets
from functools import cached_property

import httpx2
from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.test import Client as DjangoClient

from agents.models import Budget
from tenants import access, actions, scope
from tenants.models import ApiKey, Tenant
from tests.support.client import Client


class Session(httpx2.Client):
    """A signed-in browser, without the browser."""

    def __init__(self, url, user):
        signed_in = DjangoClient()
        signed_in.force_login(user)
        self.key = signed_in.cookies[settings.SESSION_COOKIE_NAME].value
        token = secrets.token_hex(16)
        cookies = {settings.SESSION_COOKIE_NAME: self.key, settings.CSRF_COOKIE_NAME: token}
        super().__init__(base_url=url, cookies=cookies, headers={"X-CSRFToken": token}, timeout=90, verify=False)


class Person:
    def __init__(self, team, role):
        self.team = team
        with team.scope():
            self.member = actions.member_for_key(
                access.command_line(team.tenant.id), f"{role}-{secrets.token_hex(4)}", role
            )
            self.user = self.member.user

    def new_key(self):
        with self.team.scope():
            key = ApiKey(member=self.member, role=self.member.role)
            return Client(self.team.url, actions.issue_key(access.command_line(self.team.tenant.id), key))

    @cached_property
    def api(self):
        return self.new_key()

    @cached_property
    def session(self):
        return Session(self.team.url, self.user)


class Team:
    def __init__(self, url):
        self.url = url
        self.tenant = actions.add_tenant(Tenant(slug=f"team-{secrets.token_hex(4)}"))
        with self.scope():
            Budget.objects.update(max_tokens=None)  # the platform's model, with no ceiling
        self.admin = self.person("admin")

    def scope(self):
        return scope.tenant(self.tenant.id)

    def person(self, role):
        return Person(self, role)


def owner_session(url):
    return Session(url, User.objects.create_superuser(f"owner-{secrets.token_hex(4)}"))


class Visitor(DjangoClient):
    """A browser for the tests' own Django, whose settings a test may change. Each has an address of its own."""

    def __init__(self, address=None, **options):
        super().__init__(REMOTE_ADDR=address or f"fd00:{secrets.token_hex(2)}:{secrets.token_hex(2)}::1", **options)

    def sign_in(self, name, password):
        return self.post("/admin/login/", {"username": name, "password": password, "next": "/"})

    @property
    def name(self):
        """Who is signed in."""
        return get_user(self).get_username()
