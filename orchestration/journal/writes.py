"""What a shift stores for its runs, and how a batch of it becomes one transaction."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django.db import transaction

from orchestration.events import Draft
from orchestration.journal import sql
from orchestration.merge import Ending
from orchestration.models import Run, Status, TaskStatus
from tenants import scope


class Stale(Exception):
    """The run was cancelled or taken over, so this shift may store nothing more for it."""


@dataclass(slots=True)
class Hold:
    """A shift's right to write one run."""

    run_id: UUID
    tenant_id: UUID
    fence: int
    crashes: int
    on_broken: Callable[[Exception], None]
    broken: Exception | None = None  # once a write has failed, those after it must not land


@dataclass(slots=True)
class StepState:
    """A task's row. Replaced, never changed, as the journal's thread may be reading it."""

    run_id: UUID
    tenant_id: UUID
    name: str
    agent: str = ""
    status: str = TaskStatus.PENDING
    attempt: int = 0
    failures: int = 0
    spent: float = 0
    started_at: datetime | None = None
    ended_at: datetime | None = None
    retry_at: datetime | None = None
    advice: str = ""
    error: str = ""
    output: str = ""


@dataclass(slots=True)
class Write:
    hold: Hold
    step: StepState | None = None
    events: Sequence[Draft] = ()
    calls: Sequence[dict[str, Any]] = ()
    ending: Ending | None = None
    action: Callable[[Run], Any] | None = None  # for what is rare: ORM code, given the locked row
    unless_paused: bool = False
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    future: asyncio.Future[Any] | None = None


class Batch:
    """Writes that commit together. Each one's outcome is True, False if a pause refused it, or its action's result."""

    def __init__(self, writes: list[Write], number: int) -> None:
        self.writes = writes
        self.number = number
        self.outcomes: list[Any] = []

    @transaction.atomic
    def commit(self) -> list[Any]:
        marks = sql.marks({write.hold.run_id for write in self.writes}, lock=True)
        if any(mark.last_batch == self.number for mark in marks.values()):
            return self.outcomes  # an earlier try landed, and only its acknowledgement was lost
        self.outcomes = [self._admit(write, marks.get(write.hold.run_id)) for write in self.writes]
        admitted = [(place, write) for place, write in enumerate(self.writes) if self.outcomes[place] is True]
        self._store([write for _, write in admitted], marks)
        for place, write in admitted:
            if write.action:
                with scope.tenant(write.hold.tenant_id):
                    self.outcomes[place] = write.action(Run.objects.defer("input", "output").get(pk=write.hold.run_id))
        return self.outcomes

    @staticmethod
    def _admit(write: Write, mark: sql.Mark | None) -> bool | Exception:
        if mark is None or mark.fence != write.hold.fence:
            return Stale()
        return write.hold.broken or not (write.unless_paused and mark.status == Status.PAUSED)

    def _store(self, writes: list[Write], marks: dict[UUID, sql.Mark]) -> None:
        runs: dict[UUID, dict[str, Any]] = {}
        steps, events, calls = {}, [], []
        for write in writes:
            run_id, tenant_id = write.hold.run_id, write.hold.tenant_id
            if (run := runs.get(run_id)) is None:
                run = runs[run_id] = {"id": run_id, "seq": marks[run_id].seq, "last_batch": self.number}
            run["crashes"] = write.hold.crashes
            if write.step:
                steps[run_id, write.step.name] = write.step
            owner = {"run_id": run_id, "tenant_id": tenant_id, "at": write.at}
            for type, task, data in write.events:
                run["seq"] += 1
                events.append({**owner, "seq": run["seq"], "type": type, "task": task, "data": data})
            calls += [owner | call for call in write.calls]
            if write.ending:
                run.update(status=write.ending.status, output=write.ending.output, error=write.ending.error)
        sql.write(
            [
                (sql.SAVE_TASKS, list(steps.values())),
                (sql.ADD_EVENTS, events),
                (sql.ADD_CALLS, calls),
                (sql.ADVANCE_RUNS, [run for run in runs.values() if "status" not in run]),
                (sql.END_RUNS, [run for run in runs.values() if "status" in run]),
            ]
        )
