"""Moves between a run's states. Each takes a row that the caller has locked, inside the caller's transaction."""

from datetime import datetime
from functools import partial
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from orchestration import events, hints
from orchestration.models import OPEN_TASK, Run, Status, Task, TaskStatus
from tenants.errors import NotFound


def lock(run_id: UUID) -> Run:
    run = Run.objects.select_for_update(no_key=True).defer("input", "output").filter(pk=run_id).first()
    if run is None:
        raise NotFound("There is no such run.")
    return run


def signal(run: Run) -> None:
    """Something has happened that may let the run move. Tell the shift that holds it, or queue it for one."""
    run.signals += 1
    if run.shift_id is None:
        run.wake_at = Now()
    if run.status == Status.WAITING:
        run.status = Status.QUEUED
    run.save(update_fields=["signals", "wake_at", "status"])
    transaction.on_commit(partial(hints.send, hints.SHIFTS, [run.id] if run.shift_id else []))


def park(run: Run, *, seen: int, wake_at: datetime | None, for_person: bool) -> None:
    """Let go of a run whose every branch waits. One signalled since its branches last looked is due again at once."""
    missed = run.signals != seen
    run.shift, run.wake_at, run.fence = None, Now() if missed else wake_at, run.fence + 1
    if for_person and not missed and run.status != Status.PAUSED:
        run.status = Status.WAITING
        events.add(run, "run.waiting", {})
    run.save(update_fields=["shift", "wake_at", "fence", "status"])
    transaction.on_commit(partial(hints.send, hints.SHIFTS))


def end(run: Run, *, status: Status, error: str) -> None:
    """End a run from outside its workflow. Raising the fence makes any late result bounce."""
    now = timezone.now()
    open_tasks = Task.objects.filter(run=run, status__in=OPEN_TASK)
    for name, agent, attempt in open_tasks.exclude(name__contains="/").values_list("name", "agent", "attempt"):
        data = {"agent": agent, "attempt": attempt, "status": TaskStatus.CANCELLED, "output": None, "error": error}
        events.add(run, "tool.result", data, name)
    open_tasks.update(status=TaskStatus.CANCELLED, error=error, ended_at=now, retry_at=None)
    run.status, run.error, run.ended_at = status, error, now
    run.shift, run.wake_at, run.fence = None, None, run.fence + 1
    run.save(update_fields=["status", "error", "ended_at", "shift", "wake_at", "fence"])
    for type, _, data in events.of_ending(status, "", error):
        events.add(run, type, data)
    transaction.on_commit(partial(hints.send, hints.SHIFTS, [run.id]))
