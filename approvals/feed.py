"""Following a tenant's requests from a socket."""

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from approvals import contracts
from approvals.models import Approval
from tenants import database, scope

POLL_SECONDS = 0.2
PAGE = 100
# Changes commit out of order, and machines' clocks differ, so each look goes back this far and skips what it has seen.
OVERLAP = timedelta(seconds=20)


def _recent(wanted: list[tuple[UUID, datetime]]) -> list[dict[UUID, datetime]]:
    found = {}
    for tenant_id in {tenant_id for tenant_id, _ in wanted}:
        since = min(since for owner, since in wanted if owner == tenant_id) - OVERLAP
        with scope.tenant(tenant_id):
            found[tenant_id] = dict(Approval.objects.filter(changed_at__gt=since).values_list("id", "changed_at"))
    return [found[tenant_id] for tenant_id, _ in wanted]


_recently_changed = database.Grouped(_recent)


def _pending(tenant_id: UUID) -> list[UUID]:
    with scope.tenant(tenant_id):
        return list(Approval.objects.filter(status="pending").order_by("created_at").values_list("id", flat=True))


def _reports(tenant_id: UUID, ids: list[UUID]) -> list[tuple[datetime, contracts.ApprovalReport]]:
    with scope.tenant(tenant_id):
        rows = Approval.objects.filter(pk__in=ids).order_by("created_at").prefetch_related("votes")
        return [(row.changed_at, contracts.report(row)) for row in rows]


async def follow(tenant_id: UUID) -> AsyncIterator[dict[str, Any]]:
    """Each pending request, then each new one, each vote or edit that leaves one open, and each ending."""
    since = timezone.now()
    seen = await _recently_changed((tenant_id, since))
    changed = await database.shared.call(_pending, tenant_id)
    announced: dict[UUID, datetime] = {}
    while True:
        seen = dict(seen)
        for start in range(0, len(changed), PAGE):
            for changed_at, report in await database.shared.call(_reports, tenant_id, changed[start : start + PAGE]):
                seen[report["id"]], pending = changed_at, report["status"] == "pending"
                kind = "decided" if not pending else "updated" if report["id"] in announced else "requested"
                if announced.pop(report["id"], None) != changed_at:
                    yield {"type": f"approval.{kind}", "approval": report}
                if pending:
                    announced[report["id"]] = changed_at
        # On a shared beat, so that a tenant's sockets share one query.
        await asyncio.sleep(POLL_SECONDS - asyncio.get_running_loop().time() % POLL_SECONDS + len(seen) / 5000)
        began = timezone.now()
        recent = await _recently_changed((tenant_id, since))
        floor = since - OVERLAP  # another socket's older cursor may have widened the shared look
        changed = [key for key, changed_at in recent.items() if changed_at > seen.get(key, floor)]
        seen, since = {key: max(at, seen.get(key, at)) for key, at in recent.items()}, began
