"""Prometheus metrics. All come from the database, so every web process gives the whole installation's figures."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Case, Count, Max, Min, QuerySet, Sum, When
from django.db.models.functions import Now
from django.utils import timezone
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from agents.models import PLATFORM, Call
from approvals.models import Approval
from orchestration.engine import leases
from orchestration.models import Run, Status
from tenants import scope
from tenants.models import Job, Tenant

SECONDS = (0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0)  # the upper bounds of the histogram's buckets
SETTLE_SECONDS = 30  # far longer than any transaction that writes to the ledger
MODEL_LABELS = ["tenant", "provider", "model"]


class Totals(NamedTuple):
    calls: int = 0
    seconds: float = 0
    read: int = 0
    cached: int = 0
    written: int = 0
    cost: Decimal = Decimal(0)

    def plus(self, other: "Totals") -> "Totals":
        return Totals(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


Sums = dict[tuple[UUID, str, str, int], Totals]  # by tenant, provider, model and bucket


class Ledger:
    """The sums of runs' calls. Those rows never change, so old ones are added up once and only new ones each time.

    Ids commit out of order on PostgreSQL, so an id counts as old only once it has been in sight for a while.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._old: Sums = {}
        self._old_up_to = self._seen_up_to = 0
        self._seen_at = -float("inf")

    def sums(self) -> Sums:
        with self._lock:
            if time.monotonic() - self._seen_at >= SETTLE_SECONDS:
                newest = Call.objects.aggregate(newest=Max("pk", default=0))["newest"]
                self._old = _added(self._old, Call.objects.filter(pk__gt=self._old_up_to, pk__lte=self._seen_up_to))
                self._old_up_to, self._seen_up_to, self._seen_at = self._seen_up_to, newest, time.monotonic()
            # With both bounds, or SQLite may prefer to read a whole index for its order.
            return _added(self._old, Call.objects.filter(pk__gt=self._old_up_to, pk__lt=2**63 - 1))


def _added(sums: Sums, calls: QuerySet[Call]) -> Sums:
    bucket = Case(*(When(seconds__lte=bound, then=place) for place, bound in enumerate(SECONDS)), default=len(SECONDS))
    groups = calls.exclude(run_id=None).annotate(bucket=bucket).values_list("tenant", "provider", "model", "bucket")
    columns = "seconds", "input_tokens", "cached_tokens", "output_tokens", "cost"
    totals: dict[str, Any] = {"calls": Count("*"), **{f"all_{name}": Sum(name, default=0) for name in columns}}
    found = dict(sums)
    for row in groups.annotate(**totals):
        found[row[:4]] = found.get(row[:4], Totals()).plus(Totals(*row[4:]))
    return found


class Installation(Collector):
    def __init__(self) -> None:
        self._ledger = Ledger()

    def collect(self) -> list[Metric]:
        with scope.everywhere():
            sums = self._ledger.sums()
            slugs = dict(Tenant.objects.values_list("pk", "slug"))
            return [*_work(slugs), *_calls(sums, slugs)]


def _work(slugs: dict[UUID, str]) -> Iterator[Metric]:
    runs = GaugeMetricFamily("tutti_runs", "Runs, by their status now.", labels=["tenant", "status"])
    counts = {row[:2]: row[2] for row in Run.objects.values_list("tenant", "status").annotate(Count("status"))}
    for tenant, slug in slugs.items():
        for status in Status.values:
            runs.add_metric([slug, status], counts.get((tenant, status), 0))
    yield runs

    due = Run.objects.filter(wake_at__lte=Now())
    yield _by_tenant("tutti_runs_due", "Runs that wait for a worker.", due, slugs)
    waited = GaugeMetricFamily("tutti_oldest_due_run_seconds", "The longest wait for a worker now.", labels=["tenant"])
    oldest = dict(due.values_list("tenant").annotate(Min("wake_at")))
    now = timezone.now()
    for tenant, slug in slugs.items():
        waited.add_metric([slug], max(0, (now - oldest.get(tenant, now)).total_seconds()))
    yield waited

    pending = Approval.objects.filter(status=Approval.Status.PENDING)
    yield _by_tenant("tutti_approvals_pending", "Requests that wait for a person.", pending, slugs)
    jobs = Job.objects.all()
    yield _by_tenant("tutti_jobs", "Background jobs that are due, running or to be tried again.", jobs, slugs)
    yield GaugeMetricFamily("tutti_workers", "Workers whose lease is live.", leases.serving().count())


def _by_tenant(name: str, meaning: str, rows: QuerySet[Any], slugs: dict[UUID, str]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=["tenant"])
    counts = dict(rows.order_by().values_list("tenant").annotate(count=Count("*")))
    for tenant, slug in slugs.items():
        gauge.add_metric([slug], counts.get(tenant, 0))
    return gauge


def _calls(sums: Sums, slugs: dict[UUID, str]) -> list[Metric]:
    totals: dict[tuple[str, str, str], Totals] = defaultdict(Totals)
    counts: dict[tuple[str, str, str], list[int]] = defaultdict(lambda: [0] * (len(SECONDS) + 1))
    for (tenant, provider, model, bucket), found in sums.items():
        if tenant in slugs:  # the kept sums outlive a tenant that is deleted
            labels = slugs[tenant], provider or PLATFORM, model
            totals[labels] = totals[labels].plus(found)
            counts[labels][bucket] += found.calls
    seconds = HistogramMetricFamily("tutti_model_call_seconds", "How long calls to models took.", labels=MODEL_LABELS)
    tokens = CounterMetricFamily("tutti_model_tokens", "Cached ones are part of input.", labels=[*MODEL_LABELS, "type"])
    cost = CounterMetricFamily("tutti_model_cost_dollars", "Of the calls whose price is known.", labels=MODEL_LABELS)
    for labels, total in sorted(totals.items()):
        buckets = zip([*map(str, SECONDS), "+Inf"], accumulate(counts[labels]), strict=True)
        seconds.add_metric(labels, list(buckets), total.seconds)
        cost.add_metric(labels, float(total.cost))
        for type, count in ("input", total.read), ("cached", total.cached), ("output", total.written):
            tokens.add_metric([*labels, type], count)
    return [seconds, tokens, cost]


installation = Installation()
