"""Enters the signed-in person's tenant for the length of a request, and shows refusals as pages."""

import logging
from collections.abc import Callable

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from tenants import access, database, scope
from tenants.access import Caller
from tenants.errors import Refused, Unauthenticated, Unavailable

log = logging.getLogger(__name__)


def caller_of(request: HttpRequest) -> Caller:
    """Who is calling, or the reason why nobody is."""
    caller = request.caller  # type: ignore[attr-defined]
    if isinstance(caller, Refused):
        raise caller
    return caller


class TenantMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.path_info.startswith("/api/"):  # the key names the tenant there, whatever cookie comes along
            return self.get_response(request)
        via: access.Via = "admin" if request.path_info.startswith("/admin/") else "console"
        try:
            caller = access.by_session(request.user, request.session, via)
        except Refused as refusal:
            request.caller = refusal  # type: ignore[attr-defined]
            return self.get_response(request)
        except database.OUTAGES as error:
            return _unavailable(error)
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
