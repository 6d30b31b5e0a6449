"""The page on which an administrator sets the retention and downloads the export."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from orchestration.console import pages
from orchestration.data import exporting, retention
from tenants import actions
from tenants.middleware import caller_of
from tenants.models import Role, Tenant


class RetentionForm(forms.Form):
    days = forms.IntegerField(
        label=gettext_lazy("Days to keep a run after it ends"),
        help_text=gettext_lazy("Leave empty to keep runs for ever."),
        required=False,
        min_value=actions.RETENTION_DAYS[0],
        max_value=actions.RETENTION_DAYS[-1],
    )


@never_cache
@pages.with_form
def data(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    caller.require(Role.ADMIN)
    kept = Tenant.objects.get(pk=caller.tenant_id).retention_days
    form, affected = RetentionForm(request.POST if request.method == "POST" else None, initial={"days": kept}), 0
    if form.is_valid():
        days = form.cleaned_data["days"]
        if days and request.POST.get("confirmed") != str(days):
            affected = retention.older_than(days).count()
        if not affected:
            actions.set_retention(caller, days)
            messages.success(request, _("The retention is saved."))
            return redirect("data")
    context = {"title": _("Data"), "form": form, "affected": affected}
    return pages.show(request, "data/data.html", context, 400 if form.errors else 200)


@never_cache
@require_POST
def export(request: HttpRequest) -> StreamingHttpResponse:
    caller = caller_of(request)
    name = f"tutti-{Tenant.objects.get(pk=caller.tenant_id).slug}-{timezone.now():%Y-%m-%d}.zip"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(exporting.download(caller), content_type="application/zip", headers=headers)
