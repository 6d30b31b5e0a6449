"""Console pages inside the admin's frame."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from tenants.models import Role
from tenants.sites import has_role, site


def is_member(request: HttpRequest) -> bool:
    return has_role(request, Role.VIEWER)


def show(request: HttpRequest, template: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    roles = {"may_operate": has_role(request, Role.OPERATOR), "may_administer": has_role(request, Role.ADMIN)}
    return render(request, template, site.each_context(request) | roles | context, status=status)
