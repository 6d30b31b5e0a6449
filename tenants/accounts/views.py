from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.contrib.auth.views import PasswordResetConfirmView
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from tenants import throttle
from tenants.accounts import actions, forms, guesses, sso
from tenants.actions import accept, find_invitation
from tenants.errors import Conflict, NotFound, Refused, Unauthenticated
from tenants.middleware import choose_tenant
from tenants.models import ROLE_POWERS, Identity
from tenants.sites import site


def _show(request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
    return render(request, template, site.each_context(request) | context | {"title": title})


@never_cache
@sensitive_post_parameters()
def join(request: HttpRequest, token: str) -> HttpResponse:
    """Accept an invitation. Only a POST uses it up, as mail scanners open the links that they see."""
    invitation = find_invitation(token)
    user = request.user if isinstance(request.user, User) else None
    proof = None if user else sso.unlinked_proof(request)
    sent = request.POST if request.method == "POST" else None
    if proof:
        form: Any = forms.NameForm(sent, initial={"username": proof["label"]}, instance=User(email=proof["email"]))
    else:
        form = forms.JoinForm(sent, initial={"username": invitation.email})
    if sent is None or not (user or form.is_valid()):
        shown = {"invitation": invitation, "powers": ROLE_POWERS[invitation.role], "form": form, "proof": proof}
        return _show(request, "account/join.html", _("Join %(tenant)s") % {"tenant": invitation.tenant}, **shown)
    user = user or form.save(commit=False)  # hashing is slow, and must not hold SQLite's lock
    with transaction.atomic():
        if user.pk is None:
            try:
                user.save()
            except IntegrityError:
                raise Conflict(_("That username has just been taken. Go back and choose another.")) from None
        accept(invitation, user)
        if proof:
            sso.link(request, user, proof)
    response = redirect("home")
    if not request.user.is_authenticated:  # or joining again and again would renew a session's allowance of guesses
        login(request, user)
        guesses.know_browser(response, user.username)
    choose_tenant(request, invitation.tenant_id)
    return response


@never_cache
def forgotten(request: HttpRequest) -> HttpResponse:
    form = forms.ForgottenForm(request.POST if request.method == "POST" else None)
    if asked := bool(settings.EMAIL_URL) and form.is_valid():
        actions.ask_for_reset(form.cleaned_data["name"], throttle.client(request))
    shown = {"form": form, "asked": asked, "has_mail": bool(settings.EMAIL_URL)}
    return _show(request, "account/forgotten.html", _("Reset your password"), **shown)


class Reset(PasswordResetConfirmView):
    form_class = forms.ResetForm
    template_name = "account/reset.html"
    post_reset_login = True
    success_url = reverse_lazy("home")

    def get_user(self, uidb64: str) -> Any:
        user = super().get_user(uidb64)
        return user if user and user.is_active else None

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        if not self.validlink:
            raise NotFound(_("This link has been used or has expired. Ask for a new one."))
        title = {"title": _("Choose a new password")}
        return super().get_context_data(**kwargs) | site.each_context(self.request) | title

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        guesses.know_browser(response, form.user.username)
        messages.success(self.request, _("Your password was changed."))
        return response


@never_cache
@sensitive_post_parameters()
def account(request: HttpRequest) -> HttpResponse:
    user, change = request.user, request.POST.get("change")
    if not isinstance(user, User):
        raise Unauthenticated
    proof = sso.unlinked_proof(request)
    email = forms.EmailForm(request, request.POST if change == "email" else None, initial={"email": user.email})
    confirm = forms.ConfirmForm(request, request.POST if change in ("link", "unlink") else None, auto_id="sso_%s")
    if email.is_valid():
        actions.set_email(user, email.cleaned_data["email"])
    elif change == "link" and not proof:
        raise Refused(_("This sign-in has expired, or was begun in another browser. Start again."))
    elif change == "link" and proof and confirm.is_valid():
        sso.link(request, user, proof)
    elif change == "unlink" and confirm.is_valid():
        actions.unlink(user, "console", user)
    else:
        shown = {"email": email, "confirm": confirm, "proof": proof, "identities": Identity.objects.filter(user=user)}
        return _show(request, "account/account.html", _("Your account"), **shown)
    messages.success(request, _("Your account was changed."))
    return redirect("account")
