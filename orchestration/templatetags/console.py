import re
from datetime import datetime, timedelta
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.timesince import timesince

from approvals.models import Approval
from orchestration.console import markdown, review
from tenants import access, sites  # as a module: importing Unfold loads this file while `sites` is half made

register = template.Library()
register.filter("markdown", markdown.render)
register.filter("whole_markdown", markdown.render_whole)
register.filter("exact", review.exact)
register.filter("gist", review.gist)
register.filter("legible", review.legible)

ICONS = {
    "queued": "schedule",
    "pending": "schedule",
    "running": "progress_activity",
    "waiting": "front_hand",
    "paused": "pause_circle",
    "succeeded": "check_circle",
    "partial": "error",
    "failed": "cancel",
    "timed_out": "timer_off",
    "skipped": "redo",
    "cancelled": "block",
    "approved": "check_circle",
    "rejected": "cancel",
    "expired": "timer_off",
}


@register.filter
def status_icon(status: str) -> str:
    return ICONS.get(status, "circle")


@register.filter
def in_words(name: str) -> str:
    return name.replace("_", " ").replace(".", " ")


@register.filter
def headline(request: str) -> str:
    """The opening of a request, or its title if it starts with a Markdown heading."""
    opening = request.lstrip()[:200]
    return opening.partition("\n")[0].lstrip("# ") if re.match(r"#+ +\S", opening) else opening


@register.filter
def duration(span: timedelta) -> str:
    seconds = max(0, span.total_seconds())
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


@register.filter
def since(moment: datetime, start: datetime) -> str:
    return duration(moment - start)


@register.filter
def ago(moment: datetime) -> str:
    return "just now" if timezone.now() - moment < timedelta(minutes=1) else f"{timesince(moment, depth=1)} ago"


@register.inclusion_tag("console/approvals/content.html")
def under_review(approval: Approval) -> dict[str, Any]:
    shown = {"content": review.sort(approval.content), "changes": review.changes(approval)}
    return {"approval": approval, "is_call": review.is_call(approval), **shown}


@register.inclusion_tag("console/parts/tenant.html", takes_context=True)
def tenant_switch(context: template.RequestContext) -> dict[str, Any]:
    caller = getattr(context.request, "caller", None)
    if not isinstance(caller, access.Caller):
        return {}
    members = access.memberships(context.request.user)
    return {
        "active": next((each for each in members if each.tenant_id == caller.tenant_id), None),
        "others": [each for each in members if each.tenant_id != caller.tenant_id and not each.tenant.suspended],
    }


@register.simple_tag(takes_context=True)
def framed(context: template.RequestContext, name: str, **values: Any) -> str:
    """Render a page with the admin site's context, which Django's error views and the tenants app do not pass."""
    return render_to_string(name, sites.site.each_context(context.request) | values, context.request)
