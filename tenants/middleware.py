"""Enters the signed-in person's tenant for the length of a request, and shows refusals as pages."""

import logging
from collections.abc import Callable
from uuid import UUID

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import rotate_token
from django.middleware.locale import LocaleMiddleware
from django.shortcuts import render
from django.utils import translation

from tenants import access, database, scope
from tenants.access import Caller
from tenants.errors import Conflict, Refused, Unauthenticated, Unavailable

log = logging.getLogger(__name__)
FOR_PROGRAMS = ("/api/", "/v1/", "/mcp", "/metrics", "/health/")


def caller_of(request: HttpRequest) -> Caller:
    """Who is calling, or the reason why nobody is."""
    caller = request.caller  # type: ignore[attr-defined]
    if isinstance(caller, Refused):
        raise caller
    return caller


def choose_tenant(request: HttpRequest, tenant_id: UUID, *, expire_forms: bool = True) -> None:
    """A form that is still open in another tab was drawn for the tenant before, and must not be saved into this one."""
    request.session[access.SESSION_TENANT] = str(tenant_id)
    if expire_forms:
        rotate_token(request)


class LanguageMiddleware(LocaleMiddleware):
    def process_request(self, request: HttpRequest) -> None:
        if request.path_info.startswith(FOR_PROGRAMS):
            translation.activate(settings.LANGUAGE_CODE)
        else:
            super().process_request(request)


class TenantMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.path_info.startswith(FOR_PROGRAMS):  # the key names the tenant there, whatever cookie comes along
            return self.get_response(request)
        via: access.Via = "admin" if request.path_info.startswith("/admin/") else "console"
        try:
            caller = access.by_session(request.user, request.session, via)
        except Refused as refusal:
            request.caller = refusal  # type: ignore[attr-defined]
            return self.get_response(request)
        except database.OUTAGES as error:
            return _unavailable(error)
        if request.session.get(access.SESSION_TENANT) != str(caller.tenant_id):
            moved = access.SESSION_TENANT in request.session  # the one that they were in is closed to them now
            choose_tenant(request, caller.tenant_id, expire_forms=moved)
            if moved and request.method == "POST":
                request.caller = Conflict("You no longer have that tenant. Nothing was changed.")  # type: ignore[attr-defined]
                return self.get_response(request)
        request.caller = caller  # type: ignore[attr-defined]
        with scope.tenant(caller.tenant_id):
            return self.get_response(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, Unauthenticated):
            return redirect_to_login(request.get_full_path())
        if isinstance(error, Refused):
            return render(request, "tenants/refused.html", {"reason": str(error)}, status=error.status)
        return _unavailable(error) if isinstance(error, database.OUTAGES) else None


def _unavailable(error: Exception) -> HttpResponse:
    log.warning("Database: %s", error)
    return HttpResponse(str(Unavailable.from_database(error)), content_type="text/plain; charset=utf-8", status=503)
