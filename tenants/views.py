from django.contrib.auth import login
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from tenants import access, actions
from tenants.errors import NotFound
from tenants.middleware import caller_of, choose_tenant


@never_cache
@transaction.atomic
def join(request: HttpRequest, token: str) -> HttpResponse:
    """Accept an invitation. Only a POST uses it up, as mail scanners open the links that they see."""
    invitation = actions.find_invitation(token)
    user = request.user if isinstance(request.user, User) else None
    form: UserCreationForm[User] = UserCreationForm(
        request.POST if request.method == "POST" else None, initial={"username": invitation.email}
    )
    if request.method != "POST" or not (user or form.is_valid()):
        return render(request, "tenants/join.html", {"invitation": invitation, "form": form})
    if user is None:
        form.instance.email = invitation.email
        user = form.save()
    actions.accept(invitation, user)
    login(request, user)
    choose_tenant(request, invitation.tenant_id)
    return redirect("home")


@require_POST
def switch(request: HttpRequest, slug: str) -> HttpResponse:
    caller_of(request)
    member = next((each for each in access.memberships(request.user) if each.tenant.slug == slug), None)
    if member is None:
        raise NotFound("You are not a member of a tenant of that name.")
    choose_tenant(request, member.tenant_id)
    return redirect("home")
