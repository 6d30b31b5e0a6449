"""The budgets' side of a batch: reservations for the calls that start in it, settlement for those that end."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from agents import budgets
from approvals import notices
from orchestration import events, transitions
from orchestration.journal.writes import Write
from orchestration.models import PauseReason, Run
from tenants import links, scope

Follow = tuple[Write, Callable[[Run], None]]  # what is left to do on a run's row, once the batch's rows are in


def keep(writes: dict[int, Write], outcomes: list[Any]) -> list[Follow]:
    """Replace the outcome of each start that a budget covers. `writes` are by their place in `outcomes`."""
    by_tenant: dict[UUID, dict[int, Write]] = defaultdict(dict)
    for place, write in writes.items():
        by_tenant[write.hold.tenant_id][place] = write
    follow: list[Follow] = []
    for tenant_id, own in sorted(by_tenant.items()):  # sorted: the lock order
        with scope.tenant(tenant_id):
            books = budgets.Books({write.hold.run_id: write.hold.project_id for write in own.values()})
            for place, write in own.items():
                outcomes[place] = _enter(books, write, follow)
            books.close()
    return follow


def _enter(books: budgets.Books, write: Write, follow: list[Follow]) -> Any:
    assert write.step
    spender = partial(budgets.Spender, write.hold.run_id, write.hold.project_id)
    books.settle(write.hold.run_id, write.step.name)
    for call in write.calls:
        payer = spender(call["phase"], not call["provider"])
        books.charge(payer, call["input_tokens"] + call["output_tokens"], call["cost"])
        follow += [(write, partial(_warn, text=warning)) for warning in books.warnings(payer)]
    if write.demand is None:
        return True
    verdict = books.reserve(spender(write.phase, not write.demand.endpoint.name), write.step.name, write.demand)
    if isinstance(verdict, budgets.Exhausted):
        follow.append((write, partial(transitions.pause, reason=PauseReason.BUDGET, cause=verdict.cause)))
        return False
    return verdict or True


def _warn(run: Run, text: str) -> None:
    events.add(run, "budget.warning", {"text": text})
    notices.send("A budget is running out", text, links.to("run", run.id), notices.admins())
