"""Budgets. A call reserves the most that it may cost before it starts, and settles what it did cost when it ends."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import F, Q, Sum
from django.utils import timezone

from agents.models import Budget, Call, Reservation, Tally
from agents.runtime import Demand, Grant

FIRST_REPLY = range(1024, 16_384)  # the tokens that a first try reserves for its reply
GROWTH = 4  # each further try reserves this much more, in case the last was cut at its reservation
SHORTEST_REPLY = 64  # with less than this left, a call would only waste it
PARALLEL_CALLS = 8  # a first try asks for this part of a budget, so that a small one does not serialise a run
WARN_AT = Decimal("0.8")
WAIT = object()  # enough may be left once the calls in flight have settled

Kind = Budget.Kind


@dataclass(frozen=True, slots=True)
class Spender:
    run_id: UUID | None
    project_id: UUID | None
    phase: str
    on_platform: bool


@dataclass(frozen=True, slots=True)
class Exhausted:
    cause: str


def of_run(run_id: UUID, max_tokens: int) -> Budget:
    """The run's own budget with this limit, not yet saved."""
    budget = Budget.objects.filter(kind=Kind.RUN, target=run_id).first() or Budget(kind=Kind.RUN, target=run_id)
    budget.max_tokens = max_tokens
    return budget


def release(runs: Any) -> None:
    """Give back what these runs had reserved for calls that will never settle."""
    Reservation.objects.filter(run_id__in=runs).delete()


def _ledger_filter(budget: Budget, spender: Spender) -> tuple[str, Q] | None:
    """If the budget covers this spending: the key of its tally, and the ledger's rows that count toward it."""
    if budget.kind in (Kind.MONTH, Kind.PLATFORM):
        if budget.kind == Kind.PLATFORM and not spender.on_platform:
            return None
        start = timezone.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        return f"{start:%Y-%m}", Q(at__gte=start) & (Q(provider="") if budget.kind == Kind.PLATFORM else Q())
    column = "project_id" if budget.kind == Kind.PROJECT else "run_id"
    subject = getattr(spender, column)
    if subject is None or budget.target not in (None, subject):
        return None
    if budget.kind == Kind.PHASE:
        return (subject.hex, Q(run_id=subject, phase=budget.phase)) if budget.phase == spender.phase else None
    return subject.hex, Q(**{column: subject})


class Books:
    """The active tenant's budgets, locked for one transaction. Use it before the ledger's new rows are inserted."""

    def __init__(self, projects_by_run: Mapping[UUID, UUID | None]) -> None:
        targets = Q(target=None) | Q(target__in={*projects_by_run, *projects_by_run.values()} - {None})
        limited = Budget.objects.filter(targets).exclude(max_tokens=None, max_cost=None)
        self._budgets: dict[UUID | None, list[Budget]] = defaultdict(list)
        for budget in limited.order_by("pk").select_for_update(no_key=True):
            self._budgets[budget.target].append(budget)
        self._held: dict[tuple[UUID | None, str], list[Reservation]] = defaultdict(list)
        for each in Reservation.objects.filter(run_id__in=projects_by_run):
            self._held[each.run_id, each.step].append(each)
        self._reserved: dict[tuple[UUID, str], list[Any]] = defaultdict(lambda: [0, Decimal(0)])
        locked = [budget.pk for group in self._budgets.values() for budget in group]
        sums = (
            Reservation.objects.filter(budget__in=locked)
            .values_list("budget", "key")
            .annotate(Sum("tokens"), Sum("cost"))
        )
        for budget_id, key, *amounts in sums:
            self._reserved[budget_id, key] = amounts
        self._tallies: dict[tuple[UUID, str], Tally] = {}
        self._changed: set[tuple[UUID, str]] = set()
        self._settled: list[int] = []

    def _covering(self, spender: Spender) -> Iterator[Tally]:
        for target in {None, spender.run_id, spender.project_id}:
            for budget in self._budgets.get(target, ()):
                if found := _ledger_filter(budget, spender):
                    yield self._tally(budget, *found)

    def _tally(self, budget: Budget, key: str, rows: Q) -> Tally:
        if (budget.pk, key) not in self._tallies:
            tally = budget.tallies.filter(key=key).first()
            if tally is None:  # a new month, run or budget: what was spent before counts too
                spent = Call.objects.filter(rows).aggregate(
                    tokens=Sum(F("input_tokens") + F("output_tokens"), default=0), cost=Sum("cost", default=0)
                )
                tally = Tally.objects.create(budget=budget, key=key, **spent)
            self._tallies[budget.pk, key] = tally
        return self._tallies[budget.pk, key]

    def reserve(self, spender: Spender, step: str, demand: Demand) -> Grant | Exhausted | object | None:
        """A grant, `WAIT`, or why the run must pause. None if no budget covers the call."""
        tallies = list(self._covering(spender))
        if not tallies:
            return None
        if blind := next(
            (each.budget for each in tallies if each.budget.max_tokens is None and not demand.price), None
        ):
            advice = "Set its price, or give the budget a limit in tokens too."
            return Exhausted(f"The {blind} is in money, and the price of {demand.model} is unknown. {advice}")
        whole = min(_reply_room(each.budget, 0, Decimal(0), demand) for each in tallies)
        wanted = min(max(whole // PARALLEL_CALLS, FIRST_REPLY.start), FIRST_REPLY.stop) * GROWTH ** min(
            demand.failures, 2
        )
        grant = Grant(wanted)
        for tally in tallies:
            tokens, cost = self._reserved[tally.budget_id, tally.key]
            room = _reply_room(tally.budget, tally.tokens + tokens, tally.cost + cost, demand)
            if room < wanted and tokens:
                return WAIT
            if room < SHORTEST_REPLY:
                return Exhausted(f"The {tally.budget} has too little left for the next call: {_used(tally)}. Raise it.")
            if room < grant.output_tokens:
                grant = Grant(room, str(tally.budget))
        cost = demand.price(demand.input_tokens, 0, grant.output_tokens) if demand.price else Decimal(0)
        for tally in tallies:
            where = {"budget": tally.budget, "key": tally.key, "run_id": spender.run_id, "step": step}
            self._hold(Reservation(**where, tokens=demand.input_tokens + grant.output_tokens, cost=cost), 1)
        return grant

    def _hold(self, reservation: Reservation, sign: int) -> None:
        totals = self._reserved[reservation.budget_id, reservation.key]
        totals[:] = totals[0] + sign * reservation.tokens, totals[1] + sign * reservation.cost
        if sign > 0:
            self._held[reservation.run_id, reservation.step].append(reservation)
        elif reservation.pk:
            self._settled.append(reservation.pk)

    def settle(self, run_id: UUID, step: str) -> None:
        for reservation in self._held.pop((run_id, step), ()):
            self._hold(reservation, -1)

    def charge(self, spender: Spender, tokens: int, cost: Decimal | None) -> list[str]:
        """Count a ledger row, and give a warning for each budget that it takes past 80%."""
        warnings = []
        for tally in self._covering(spender):
            tally.tokens, tally.cost = tally.tokens + tokens, tally.cost + (cost or 0)
            self._changed.add((tally.budget_id, tally.key))
            limits = (tally.tokens, tally.budget.max_tokens), (tally.cost, tally.budget.max_cost)
            if not tally.warned and any(limit is not None and used >= WARN_AT * limit for used, limit in limits):
                tally.warned = True
                warnings.append(f"The {tally.budget} is over {WARN_AT:.0%} used: {_used(tally)}.")
        return warnings

    def close(self) -> None:
        Reservation.objects.filter(pk__in=self._settled).delete()
        Reservation.objects.bulk_create(each for group in self._held.values() for each in group if not each.pk)
        for key in self._changed:
            self._tallies[key].save(update_fields=["tokens", "cost", "warned"])


def _reply_room(budget: Budget, tokens: int, cost: Decimal, demand: Demand) -> int:
    """The longest reply that fits in the budget beside what is spoken for."""
    room = 10**15 if budget.max_tokens is None else budget.max_tokens - tokens - demand.input_tokens
    if budget.max_cost is not None and demand.price:
        for_input = demand.price(demand.input_tokens, 0, 0)
        left, a_token = (
            budget.max_cost - cost - for_input,
            (demand.price(demand.input_tokens, 0, 1000) - for_input) / 1000,
        )
        room = min(room, int(left / a_token) if a_token else room if left >= 0 else 0)
    return room


def _used(tally: Tally) -> str:
    budget, parts = tally.budget, []
    if budget.max_tokens is not None:
        parts.append(f"{tally.tokens:,} of {budget.max_tokens:,} tokens")
    if budget.max_cost is not None:
        parts.append(f"${tally.cost:,.4f} of ${budget.max_cost:,.4f}")
    return " and ".join(parts)
