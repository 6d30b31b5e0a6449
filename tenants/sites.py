"""The admin site, open to every member, and the base of its pages for tenants' rows."""

from typing import Any

from django.contrib.auth.forms import AuthenticationForm as AnyActiveUser
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.admin import ModelAdmin
from unfold.forms import AuthenticationForm
from unfold.sites import UnfoldAdminSite

from tenants.access import Caller
from tenants.models import Role


class SignInForm(AuthenticationForm):
    confirm_login_allowed = AnyActiveUser.confirm_login_allowed  # roles decide, not Django's staff flag


class Site(UnfoldAdminSite):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.login_form = SignInForm

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def index(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        # Django's own lists a person's recent edits, whichever tenant they were made in.
        return redirect("home")


site = Site("admin")


def has_role(request: HttpRequest, role: Role) -> bool:
    caller = getattr(request, "caller", None)
    return isinstance(caller, Caller) and caller.may(role)


def is_admin(request: HttpRequest) -> bool:
    return has_role(request, Role.ADMIN)


def is_owner(request: HttpRequest) -> bool:
    return bool(getattr(request.user, "is_superuser", False))


class ScopedAdmin(ModelAdmin):
    """Permissions come from the member's role. The scope does the filtering."""

    read_role = Role.ADMIN

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_role(request, self.read_role)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_admin(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_admin(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_admin(request)

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        found = super().get_object(request, object_id, from_field) if self.has_view_permission(request) else None
        if found is None:
            raise Http404
        return found

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        for row in queryset:
            self.delete_model(request, row)
