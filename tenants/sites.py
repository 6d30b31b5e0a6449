"""The admin site, open to every member, and the base of its pages for tenants' rows."""

import re
from typing import Any

from django.conf import settings
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.auth.views import PasswordChangeView
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse_lazy
from django.utils.translation import gettext as _
from unfold.admin import ModelAdmin
from unfold.sites import UnfoldAdminSite

from tenants.access import Caller
from tenants.accounts import forms, guesses
from tenants.models import Role


class ChangePassword(PasswordChangeView):
    form_class = forms.ChangePasswordForm
    success_url = reverse_lazy("admin:password_change_done")

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"request": self.request}

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        guesses.know_browser(response, form.user.username)
        return response


class Site(UnfoldAdminSite):
    login_template = "account/sign_in.html"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.login_form = forms.SignInForm

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return super().each_context(request) | {"sso_provider": settings.OIDC_NAME}

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().login(request, {"title": _("Sign in")})
        if request.method != "POST":
            return response
        if response.status_code == 302:
            guesses.know_browser(response, request.user.get_username())
        if response.status_code == 200 and response.context_data["form"].has_error(NON_FIELD_ERRORS, forms.THROTTLED):
            response.status_code = 429
        return response

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> HttpResponseBase:
        return ChangePassword.as_view(extra_context=self.each_context(request))(request)

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def get_urls(self) -> list[Any]:
        # That route finds a row of any model by its id, the platform owner's too. Pages link to each other directly.
        return [each for each in super().get_urls() if getattr(each, "name", None) != "view_on_site"]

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


class BaseAdmin(ModelAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        try:
            for chosen in request.POST.getlist(ACTION_CHECKBOX_NAME):
                self.opts.pk.to_python(chosen)
        except ValidationError:
            raise Http404 from None
        return super().changelist_view(request, extra_context)


class ScopedAdmin(BaseAdmin):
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

    def get_view_on_site_url(self, obj: Any = None) -> str | None:
        address = self.view_on_site if callable(self.view_on_site) else getattr(type(obj), "get_absolute_url", None)
        return address(obj) if obj and address else None

    def lookup_allowed(self, lookup: str, value: Any, request: HttpRequest | None = None) -> bool:
        """Only what the list's own filters ask for."""
        filtered = {
            each[0] if isinstance(each, tuple) else getattr(each, "parameter_name", each) for each in self.list_filter
        }
        return re.sub("__(id__exact|exact|isnull|gte|lt)$", "", lookup) in filtered

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        for row in queryset:
            self.delete_model(request, row)


class ReadOnlyAdmin(ScopedAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
