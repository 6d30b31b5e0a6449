"""A run as callers see it, read for many runs in three queries."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.db.models import Count, Sum
from typing_extensions import TypedDict  # pydantic describes only this one on Python 3.11

from agents.models import Call
from orchestration.errors import NoSuchRun
from orchestration.models import ENDED, Run, Status, Task, TaskStatus
from tenants import database, scope
from tenants.prepared import Among, Query


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int
    cost: float | None


class TaskReport(TypedDict):
    id: str
    agent: str | None
    status: TaskStatus
    output: str | None
    error: str | None
    depends_on: list[str]


class RunReport(TypedDict):
    id: UUID
    status: Status
    workflow: str
    route: str | None
    preset: str | None
    project: UUID | None
    continues: UUID | None
    forked_from: UUID | None
    context: dict[str, Any]
    output: str | None
    error: str | None
    usage: Usage
    tasks: list[TaskReport]
    created_at: datetime
    ended_at: datetime | None


_RUN_COLUMNS = [name for name in RunReport.__annotations__ if name not in ("usage", "tasks")]
_OPTIONAL: tuple[Literal["route", "preset", "output", "error"], ...] = ("route", "preset", "output", "error")
_runs = Query(Run.objects.filter(Among("pk")).values_list("plan", *_RUN_COLUMNS))
_listed = Task.objects.filter(Among("run_id")).exclude(name__contains="/")
_tasks = Query(_listed.values_list("run_id", "name", "status", "output", "error"))
_calls = Call.objects.filter(Among("run_id")).values_list("run_id")
_totals = Query(_calls.annotate(Sum("input_tokens"), Sum("output_tokens"), Sum("cost"), Count("pk"), Count("cost")))


def of_runs(ids: Sequence[UUID]) -> dict[UUID, RunReport]:
    # The run first: if it has ended, the tasks read after it are final too.
    rows = [dict(zip(("plan", *_RUN_COLUMNS), values, strict=True)) for values in _runs(ids)]
    tasks: dict[UUID, dict[str, list[str]]] = defaultdict(dict)
    for run_id, name, *outcome in _tasks(ids):
        tasks[run_id][name] = outcome
    usage = _usage(ids)
    reports: dict[UUID, Any] = {}
    for row in rows:
        unstarted = (TaskStatus.CANCELLED if row["status"] in ENDED else TaskStatus.PENDING, "", "")
        planned = [_task(task, *tasks[row["id"]].get(task["id"], unstarted)) for task in row.pop("plan") or ()]
        spent = usage.get(row["id"]) or Usage(input_tokens=0, output_tokens=0, cost=None)
        reports[row["id"]] = row | {name: row[name] or None for name in _OPTIONAL} | {"usage": spent, "tasks": planned}
    return reports


def of_run(run_id: UUID) -> RunReport:
    if report := of_runs([run_id]).get(run_id):
        return report
    raise NoSuchRun


def _task(task: dict[str, Any], status: Any, output: str, error: str) -> TaskReport:
    return {
        "id": task["id"],
        "agent": task["agent"],
        "status": status,
        "output": output or None,
        "error": error or None,
        "depends_on": task["depends_on"],
    }


def _usage(ids: Sequence[UUID]) -> dict[UUID | None, Usage]:
    return {
        run_id: Usage(input_tokens=sent, output_tokens=received, cost=float(paid) if priced == calls else None)
        for run_id, sent, received, paid, calls, priced in _totals(ids)
    }


def _for_tenants(wanted: list[tuple[UUID, UUID]]) -> list[RunReport | NoSuchRun]:
    found = {}
    for tenant_id in {tenant_id for tenant_id, _ in wanted}:
        with scope.tenant(tenant_id):
            found[tenant_id] = of_runs([run_id for owner, run_id in wanted if owner == tenant_id])
    return [found[tenant_id].get(run_id) or NoSuchRun() for tenant_id, run_id in wanted]


# Takes (tenant, run).
read: database.Grouped[tuple[UUID, UUID], RunReport] = database.Grouped(_for_tenants, caller=lambda pair: pair[0])
