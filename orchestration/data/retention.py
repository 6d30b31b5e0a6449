"""Deletes the ended runs that their tenant no longer keeps. The job cluster runs it."""

import logging
import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from agents import budgets
from agents.models import Budget, CachedReply, Tally
from approvals.models import WHOLE_RUN, Approval
from orchestration import conversations
from orchestration.data import tables
from orchestration.data.pacing import Pace
from orchestration.integrations import positions
from orchestration.integrations.models import ARTIFACT_CREATED, Delivery, Entry
from orchestration.models import ENDED, Run, Status
from tenants import access, audit, database, scope
from tenants.models import AuditEntry, Tenant

log = logging.getLogger(__name__)
EVERY_SECONDS = 3600
PLACEHOLDER = "run.deleted"  # the type of what is left of a feed's newest entry
# The details that the audit log keeps of a deleted run's approvals, and of the fork that made it.
AUDITED = {"run", "kind", "title", "digest", "decision", "quorum", "by", "new_run", "task", "agent"}
TITLED_BY_TEXT = {WHOLE_RUN, "question"}  # other kinds' titles only name a task, a tool or a version


def work(ended: threading.Event) -> None:
    while not ended.is_set():
        try:
            sweep(ended.is_set)
        except database.OUTAGES as error:
            log.warning("Old runs will be deleted later: %s", error)
        finally:
            connection.close()
        ended.wait(EVERY_SECONDS)


def sweep(stopping: Callable[[], bool] = lambda: False) -> None:
    """A batch for each tenant in turn, so that one's backlog does not hold up another's."""
    paces = {tenant_id: Pace() for tenant_id in _forgetful().values_list("pk", flat=True)}
    while paces and not stopping():
        paces = {tenant_id: pace for tenant_id, pace in paces.items() if _turn(tenant_id, pace)}


def _forgetful() -> QuerySet[Tenant]:
    return Tenant.objects.filter(retention_days__isnull=False, suspended=False)


def _turn(tenant_id: UUID, pace: Pace) -> bool:
    # Read for each batch, so that an administrator who thinks better of it stops the rest.
    if (days := _forgetful().filter(pk=tenant_id).values_list("retention_days", flat=True).first()) is None:
        return False
    try:
        with scope.tenant(tenant_id):
            return pace.step(partial(_delete_runs, tenant_id, days)) or pace.step(partial(_delete_leftovers, days))
    except database.OUTAGES:
        raise
    except Exception:
        log.exception("Could not delete the old runs of the tenant %s", tenant_id)
        return False


def _cutoff(days: int) -> datetime:
    return timezone.now() - timedelta(days)


def older_than(days: int) -> QuerySet[Run]:
    cutoff = _cutoff(days)
    return Run.objects.filter(status__in=ENDED, ended_at__lt=cutoff, created_at__lt=cutoff)  # the last has an index


def _still_to_be_read() -> set[UUID]:
    """The earlier exchanges of each conversation that has a run under way."""
    runs = Run.objects.filter(status__in=set(Status.values) - set(ENDED))
    found: set[UUID] = set()
    for _ in range(conversations.MAX_EXCHANGES + 1):
        earlier = set(runs.filter(continues__isnull=False).values_list("continues", flat=True)) - found
        found |= earlier
        runs = Run.objects.filter(pk__in=earlier)
    return found


def _delete_runs(tenant_id: UUID, days: int, most: int) -> bool:
    # A fork's transcripts quote those of its source.
    due = older_than(days).exclude(Exists(Run.objects.filter(forked_from=OuterRef("pk"))))
    if not (chosen := list(due.exclude(pk__in=_still_to_be_read()).values_list("pk", flat=True)[:most])):
        return False
    with transaction.atomic():
        locked = list(
            Run.objects.filter(pk__in=chosen).select_for_update(skip_locked=True).values_list("pk", flat=True)
        )
        # Asked again under the lock, as one may have been retried, forked or continued since.
        runs = list(set(due.filter(pk__in=locked).values_list("pk", flat=True)) - _still_to_be_read())
        if not runs:
            return False
        _redact_log(tenant_id, runs)
        Approval.objects.filter(run_id__in=runs).only("pk").delete()
        _clear_feed(Entry.objects.filter(run_id__in=runs))
        _clear_budgets(runs)
        Run.objects.filter(pk__in=runs).only("pk").delete()
        audit.record(access.system(tenant_id), "runs.deleted", f"{len(runs)} run(s)", older_than_days=days)
    return True


def _redact_log(tenant_id: UUID, runs: list[UUID]) -> None:
    """The only change that is ever made to an audit entry. Who decided what stays."""
    approvals = Approval.objects.filter(run_id__in=runs).values_list("pk", flat=True)
    sources = Run.objects.filter(pk__in=runs, forked_from__isnull=False).values_list("forked_from", flat=True)
    entries, going = tables.rows(AuditEntry, tenant_id), set(map(str, runs))
    for subject in {*approvals, *sources}:
        for pk, details in entries.filter(subject=subject).values_list("pk", "details"):
            if details.get("run", details.get("new_run")) in going:
                kept = AUDITED - {"title"} if details.get("kind") in TITLED_BY_TEXT else AUDITED
                left = {name: value for name, value in details.items() if name in kept}
                entries.filter(pk=pk).update(details=left | {"redacted": True})


def _clear_feed(entries: QuerySet[Entry]) -> None:
    """The newest entry is only emptied. Its position would be given out again, and readers would miss that event."""
    entries, head = entries.exclude(type=ARTIFACT_CREATED), positions.head()
    Delivery.objects.filter(entry__in=entries).delete()
    entries.filter(position__lt=head).only("pk").delete()
    entries.update(type=PLACEHOLDER, data={})


def _clear_budgets(runs: list[UUID]) -> None:
    """Only what was kept for these runs alone. The ledger stays, and with it every other figure."""
    budgets.release(runs)
    Budget.objects.filter(kind=Budget.Kind.RUN, target__in=runs).delete()
    for_each_run = Budget.objects.filter(kind__in=[Budget.Kind.RUN, Budget.Kind.PHASE], target=None)
    Tally.objects.filter(budget__in=for_each_run, key__in=[run.hex for run in runs]).delete()


def _delete_leftovers(days: int, most: int) -> bool:
    """Cached replies that have expired, and entries that outlived their run: placeholders, and any made as it went."""
    replies = list(CachedReply.objects.filter(expires_at__lte=Now()).values_list("pk", flat=True)[:most])
    old = Entry.objects.filter(run_id__isnull=False, at__lt=_cutoff(days), position__lt=positions.head())
    orphans = old.exclude(type=ARTIFACT_CREATED).exclude(Exists(Run.objects.filter(pk=OuterRef("run_id"))))
    entries = list(orphans.values_list("pk", flat=True)[:most])
    CachedReply.objects.filter(pk__in=replies).delete()
    Entry.objects.filter(pk__in=entries).only("pk").delete()
    return most in (len(replies), len(entries))
