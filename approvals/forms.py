from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import httpx2
from django import forms
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from approvals.models import Channel, Policy
from tenants import addresses, outbound, scope
from tenants.access import RANK
from tenants.models import Member, Tenant


class PolicyForm(forms.ModelForm):
    deciders = forms.ModelMultipleChoiceField(
        Member.objects.select_related("user").order_by("user__username"),
        required=False,
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        help_text=Policy._meta.get_field("deciders").help_text,
    )

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        named, role, quorum = given.get("deciders") or (), given.get("role"), given.get("quorum")
        if role and (unfit := [str(member) for member in named if RANK[member.role] < RANK[role]]):
            self.add_error("deciders", f"These lack the {role} role, so they could not decide: {', '.join(unfit)}.")
        elif named and quorum and len(named) < quorum:
            self.add_error("quorum", f"Only {len(named)} named to decide, so {quorum} could never agree.")
        super().clean()
        return given


class ChannelForm(forms.ModelForm):
    instance: Channel

    def clean_url(self) -> str:
        """A name is judged by what it resolves to, each time that a notice is sent."""
        text = self.cleaned_data["url"]
        if not text and self.instance.url:
            return text
        try:
            url = httpx2.URL(text)
        except httpx2.InvalidURL:
            url = httpx2.URL()
        if url.scheme not in ("http", "https") or not url.host or len(text.split()) > 1 or (url.port or 0) > 65_535:
            raise forms.ValidationError("Give the whole address of the webhook, starting with https:// or http://.")
        with suppress(ValueError):
            allowed = Tenant.objects.get(pk=str(scope.active())).allowed_networks
            if not addresses.permitted(str(ip_address(url.host)), allowed):
                raise forms.ValidationError(f"{url.host} {outbound.REFUSED}")
        return text
