"""Deciding at gates. The decision is recorded and the run signalled in one transaction, under the run's lock."""

from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from agents.runtime import Decision
from approvals import actions, policies
from approvals.contracts import Ballot
from approvals.models import WHOLE_RUN, Approval
from orchestration import events, transitions
from orchestration.actions import control
from orchestration.models import PauseReason, Run, Status
from tenants import access, audit, scope
from tenants.access import Caller
from tenants.errors import Conflict, NotFound
from tenants.models import Role
from tenants.prepared import across_tenants

EXPIRIES_A_TURN = 50

_late = Approval.objects.filter(status=Approval.Status.PENDING, expires_at__lte=Now(), tenant__suspended=False)
_overdue = across_tenants(_late.values_list("tenant_id", "run_id", "pk")[:EXPIRIES_A_TURN])


def decide(caller: Caller, approval_id: UUID, ballot: Ballot) -> Approval:
    run_id = Approval.objects.filter(pk=approval_id).values_list("run_id", flat=True).first()
    if run_id is None:
        raise NotFound("There is no such approval.")
    caller.require(Role.APPROVER)
    _expire(run_id, approval_id)  # in a commit of its own, as the refusal that follows would roll it back
    with transaction.atomic():
        run = transitions.lock(run_id)
        approval = Approval.objects.get(pk=approval_id)
        actions.vote(caller, approval, ballot)
        if approval.status != Approval.Status.PENDING:
            _act_on(caller, run, approval, ballot.resume)
    return approval


def _act_on(caller: Caller, run: Run, approval: Approval, resume: bool) -> None:
    events.add_for_approval(run, approval)
    if approval.status == Approval.Status.EXPIRED:
        cause = f"Nobody decided in time: {approval}. Resume the run to ask again."
        transitions.pause(run, reason=PauseReason.EXPIRY, cause=cause)
    elif approval.kind != WHOLE_RUN:
        transitions.signal(run)
    elif approval.status == Approval.Status.REJECTED:
        transitions.end(run, status=Status.FAILED, error=Decision(False, approval.decided_by, approval.comment).refusal)
    elif resume or (policies.of(WHOLE_RUN).auto_resume and run.status != Status.PAUSED):
        resumer = caller if resume else access.system(run.tenant_id)
        audit.record(resumer, "run.resume", run.id, status_before=run.status, approval=approval.id)
        transitions.resume(run, by=resumer.name)
    else:
        timed_out = caller.via == "system"
        transitions.pause(
            run, by=approval.decided_by, cause="Approved in default of a decision. Resume it." * timed_out
        )


def _expire(run_id: UUID, approval_id: UUID) -> None:
    overdue = Approval.objects.filter(pk=approval_id, status=Approval.Status.PENDING, expires_at__lte=Now())
    if overdue.exists():
        with transaction.atomic():
            run = transitions.lock(run_id)
            if approval := overdue.first():
                actions.time_out(approval)
                _act_on(access.system(run.tenant_id), run, approval, resume=False)


def expire_due() -> bool:
    """Any shift may do this for any run. Says whether more may be due."""
    due = _overdue()
    for tenant_id, run_id, approval_id in due:
        with scope.tenant(tenant_id):
            _expire(run_id, approval_id)
    return len(due) == EXPIRIES_A_TURN


def ask_again(caller: Caller, approvals: Collection[UUID] | None = None) -> int:
    """Resume the runs of these expired requests, or of all, and say how many."""
    caller.require(Role.OPERATOR)
    expired = Approval.objects.filter(status=Approval.Status.EXPIRED, in_force=True)
    resumed = 0
    chosen = expired if approvals is None else expired.filter(pk__in=approvals)
    # One that a person or a budget paused stays paused, and asks again whenever it is resumed.
    stopped = Run.objects.filter(pk__in=chosen.values("run_id"), pause_reason=PauseReason.EXPIRY)
    for run_id in stopped.values_list("pk", flat=True):
        with suppress(Conflict):
            control.resume(caller, run_id)
            resumed += 1
    return resumed
