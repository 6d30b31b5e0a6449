"""The budgets' side of a batch: reservations for the calls that start in it, settlement for those that end."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from agents import budgets
from approvals import notices
from orchestration import transitions
from orchestration.journal import sql
from orchestration.journal.writes import Write
from orchestration.models import PauseReason, Run
from tenants import links, scope

Follow = tuple[Write, Callable[[Run], None]]  # what is left to do on a run's row, once the batch's rows are in


def keep(writes: list[Write], places: list[int], outcomes: list[Any]) -> list[Follow]:
    """For the writes at these places: replace a start's outcome, and add any warning to a result's events."""
    by_tenant: dict[UUID, list[int]] = defaultdict(list)
    for place in places:
        by_tenant[writes[place].hold.tenant_id].append(place)
    follow: list[Follow] = []
    for tenant_id, own in sorted(by_tenant.items()):  # sorted: the lock order
        with scope.tenant(tenant_id):
            holds = (writes[place].hold for place in own)
            books = budgets.Books({hold.run_id: hold.project_id for hold in holds})
            for place in own:
                writes[place] = replace(writes[place])  # the original is used again if this transaction fails
                outcomes[place] = _enter(books, writes[place], follow)
            books.close()
            settled, made = books.reservations()
            made_rows = [sql.values_of(each) | {"tenant_id": tenant_id} for each in made]
            sql.write([(sql.DROP_RESERVATIONS, [{"id": key} for key in settled]), (sql.ADD_RESERVATIONS, made_rows)])
    return follow


def _enter(books: budgets.Books, write: Write, follow: list[Follow]) -> Any:
    step = write.step.name if write.step else ""
    spender = partial(budgets.Spender, write.hold.run_id, write.hold.project_id)
    books.settle(write.hold.run_id, step)
    for call in write.calls:
        payer = spender(call["phase"], not call["provider"])
        books.charge(payer, call["input_tokens"] + call["output_tokens"], call["cost"])
        for warning in books.warnings(payer):
            follow.append((write, partial(_warn, text=warning)))
            if write.step:  # otherwise the run was cancelled, and its log is closed
                write.events = [*write.events, ("budget.warning", "", {"text": warning})]
    if write.demand is None:
        return True
    verdict = books.reserve(spender(write.phase, not write.demand.endpoint.name), step, write.demand)
    if isinstance(verdict, budgets.Exhausted):
        follow.append((write, partial(transitions.pause, reason=PauseReason.BUDGET, cause=verdict.cause)))
        return False
    return verdict or True


def _warn(run: Run, text: str) -> None:
    notices.send("A budget is running out", text, links.to("run", run.id), notices.admins())
