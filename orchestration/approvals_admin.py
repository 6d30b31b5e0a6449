"""Approvals in the admin. They are here, not in their own app, because a decision moves a run."""

from typing import Any

import pydantic
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from approvals.contracts import Ballot
from approvals.models import WHOLE_RUN, Approval
from orchestration.actions import deciding
from orchestration.console import pages, review
from tenants.audit_admin import ReadOnlyAdmin
from tenants.errors import Invalid, Refused
from tenants.middleware import caller_of
from tenants.models import Role
from tenants.sites import has_role

AT_ONCE = 50


class ApprovalAdmin(ReadOnlyAdmin):
    read_role = Role.VIEWER
    list_display = ["heading", "state", "kind", "decided_by", "created_at", "expires_at", "record"]
    list_display_links = ["record"]
    list_filter = ["status", "kind"]
    search_fields = ["title", "decided_by", "comment", "=run_id"]
    ordering = ["-created_at"]
    show_full_result_count = False
    fields = [
        *("heading", "state", "kind", "run", "task", "started_by", "created_at", "expires_at"),
        *("decided_by", "decided_at", "comment", "all_votes", "shown", "proposed", "answered", "its_digest"),
    ]
    actions = ["approve", "reject", "ask_again"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return super().get_queryset(request).defer("content")

    def has_decide_permission(self, request: HttpRequest) -> bool:
        return has_role(request, Role.APPROVER)

    def has_control_permission(self, request: HttpRequest) -> bool:
        return has_role(request, Role.OPERATOR)

    @admin.action(description="Approve", permissions=["decide"])
    def approve(self, request: HttpRequest, queryset: QuerySet[Approval]) -> HttpResponse | None:
        return self._decide(request, queryset, "approve")

    @admin.action(description="Reject", permissions=["decide"])
    def reject(self, request: HttpRequest, queryset: QuerySet[Approval]) -> HttpResponse | None:
        return self._decide(request, queryset, "reject")

    @admin.action(description="Ask again", permissions=["control"])
    def ask_again(self, request: HttpRequest, queryset: QuerySet[Approval]) -> None:
        resumed = deciding.ask_again(caller_of(request), list(queryset.values_list("pk", flat=True)))
        if resumed:
            self.message_user(request, f"Resumed {resumed} run(s), to ask again.", messages.SUCCESS)
        else:
            self.message_user(request, "None of these is expired and waiting to be asked again.", messages.WARNING)

    def _decide(self, request: HttpRequest, queryset: QuerySet[Approval], decision: str) -> HttpResponse | None:
        """A list shows only titles, so the content is shown first, and each vote carries the digest of that."""
        if "confirmed" not in request.POST:
            return self._confirm(request, queryset, decision)
        comment = request.POST.get("comment", "").replace("\r\n", "\n")
        given = {"decision": decision, "comment": comment, "resume": request.POST["confirmed"] == "continue"}
        try:
            ballot = Ballot.model_validate(given)
        except pydantic.ValidationError as error:
            return self._confirm(request, queryset, decision, str(Invalid.from_pydantic(error)))
        settled = voted = 0
        for approval in queryset:
            shown = ballot.model_copy(update={"digest": request.POST.get(f"digest-{approval.id}", "")})
            try:
                settled += deciding.decide(caller_of(request), approval.id, shown).status != Approval.Status.PENDING
                voted += 1
            except Refused as refusal:
                self.message_user(request, f"{approval}: {refusal}", messages.WARNING)
        if voted:
            more = f" {voted - settled} of them need(s) someone else too." if voted > settled else ""
            self.message_user(request, f"Your decision is recorded on {voted} request(s).{more}", messages.SUCCESS)
        return None

    def _confirm(
        self, request: HttpRequest, queryset: QuerySet[Approval], decision: str, problem: str = ""
    ) -> HttpResponse | None:
        pending = queryset.filter(status=Approval.Status.PENDING)
        if not (shown := list(pending.defer(None)[:AT_ONCE])):
            self.message_user(request, "None of these is waiting for a decision.", messages.WARNING)
            return None
        context = {
            "title": f"{decision.capitalize()} requests",
            "decision": decision,
            "approvals": shown,
            "left_out": queryset.count() - len(shown),
            "at_once": AT_ONCE,
            "whole_runs": any(each.kind == WHOLE_RUN for each in shown),
            "comment": request.POST.get("comment", ""),
            "problems": [problem] if problem else [],
        }
        return pages.show(request, "console/approvals/confirm.html", context, 400 if problem else 200)

    @admin.display(description="Request")
    def heading(self, approval: Approval) -> str:
        return format_html('<a class="link" href="{}">{}</a>', reverse("approval", args=[approval.id]), approval)

    @admin.display(description="Status", ordering="status")
    def state(self, approval: Approval) -> str:
        return render_to_string("console/parts/status.html", {"status": approval.status})

    def record(self, approval: Approval) -> str:
        return approval.id.hex[:8]

    def run(self, approval: Approval) -> str:
        return format_html('<a class="link" href="{}">{}</a>', reverse("run", args=[approval.run_id]), approval.run_id)

    def started_by(self, approval: Approval) -> str:
        return str(approval.starter or "command line")  # the plain field would link to the platform owner's page

    @admin.display(description="Votes")
    def all_votes(self, approval: Approval) -> str:
        votes = (
            (vote.name, "approved" if vote.approves else "rejected", vote.revision, vote.comment)
            for vote in approval.votes.all()
        )
        return format_html_join("", "<p>{} {} revision {}. {}</p>", votes) or "None"

    @admin.display(description="Digest")
    def its_digest(self, approval: Approval) -> str:
        return format_html('<pre class="exact">{}</pre>', approval.digest)

    @admin.display(description="Content")
    def shown(self, approval: Approval) -> str:
        return _exactly(approval.content)

    @admin.display(description="Proposal")
    def proposed(self, approval: Approval) -> str:
        return _exactly(approval.proposal)

    @admin.display(description="Answer")
    def answered(self, approval: Approval) -> str:
        return _exactly(approval.answer)


def _exactly(value: Any) -> str:
    return "-" if value is None else format_html('<pre class="exact">{}</pre>', review.exact(value))
