"""What a workflow is written against: a run that does its work in named steps.

A step that has ended gives its stored outcome and does not run again. Running a workflow from the top is therefore
how a run continues after a crash, a pause, a retry or a fork.
"""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from agents import language
from agents.cards import Cards
from agents.errors import Failure
from agents.providers import Endpoint
from orchestration.contracts import Options
from orchestration.engine.attempts import Attempt
from orchestration.engine.branches import Branches
from orchestration.engine.slots import Slots
from orchestration.events import Draft
from orchestration.journal.writer import Journal
from orchestration.journal.writes import Hold, StepState, Write
from orchestration.models import OPEN_TASK, Run, TaskStatus
from tenants.text import clean

log = logging.getLogger(__name__)
MAX_TRIES = 3
FIRST_BACK_OFF_SECONDS = 0.5

Body = Callable[[Attempt], Awaitable[str]]
Result = TypeVar("Result")


class StepFailed(Failure):
    """A step ended without success. This is stored, so a replay raises it again."""


@dataclass(frozen=True, slots=True)
class Claimed:
    """All that a shift loads to work on a run."""

    row: Run
    cards: Cards
    steps: dict[str, StepState]
    tenant_concurrency: int


class LiveRun:
    def __init__(self, claimed: Claimed, hold: Hold, branches: Branches, journal: Journal, slots: Slots) -> None:
        self.row = claimed.row  # as it was when claimed
        self.cards = claimed.cards
        self.options = Options.model_validate(self.row.options)
        self.language = language.of(self.row.input)
        self.together = branches.together
        self.signals = self.row.signals
        self.leaving = False  # start nothing more here: another shift will carry on
        self._steps = claimed.steps
        self._hold = hold
        self._branches = branches
        self._journal = journal
        self._slots = slots
        self._tenant_lane = slots.lane(hold.tenant_id, claimed.tenant_concurrency)

    def state(self, name: str) -> StepState:
        return self._steps.get(name) or StepState(self._hold.run_id, self._hold.tenant_id, name)

    async def step(
        self, name: str, body: Body, *, agent: str = "", timeout: float | None = None, provider: Endpoint | None = None
    ) -> str:
        """Run `body` unless this step has ended already. A step that calls a model names its `provider`.

        The outcome is queued in the journal, not awaited. Whatever acts on it must first store its own start, which
        cannot land before the outcome does: the two share one commit.
        """
        while (state := self.state(name)).status in OPEN_TASK:
            if state.retry_at and state.retry_at > datetime.now(UTC):
                await self._branches.sleep(state.retry_at)
                continue
            seen = self.signals
            with ExitStack() as slots:
                if provider:
                    for lane in self._tenant_lane, self._slots.lane(provider, provider.concurrency):
                        await lane.take(self._hold.tenant_id)
                        slots.callback(lane.give_back)
                if started := await self._start(state, agent):
                    await self._attempt(started, body, timeout)
                    continue
            await self.until_signalled(seen)
        if state.status != TaskStatus.SUCCEEDED:
            raise StepFailed(state.error)
        return state.output

    def close(self, name: str, status: TaskStatus, error: str, *, agent: str = "") -> None:
        """End a step without running it."""
        if (state := self.state(name)).status in OPEN_TASK:
            self._save(replace(state, agent=agent, status=status, error=error, ended_at=datetime.now(UTC)), [])

    async def transact(self, action: Callable[[Run], Result]) -> Result:
        """Run ORM code in the journal's transaction, in the tenant's scope, with the run's row locked.

        A replay runs it again, and so may a retried transaction: it must look before it writes.
        """
        return await self._journal.store(Write(self._hold, action=action))

    async def until_signalled(self, seen: int, deadline: datetime | None = None, *, for_person: bool = False) -> None:
        """Wait for a signal later than `seen`. Read `signals` before checking the condition, so that none is missed."""
        if self.signals == seen:
            await self._branches.sleep(deadline, for_person=for_person)

    def _emit(self, event: Draft) -> None:
        self._journal.add(Write(self._hold, events=[event]))

    async def _start(self, state: StepState, agent: str) -> StepState | None:
        """Store the start of an attempt, unless the run is paused or leaving."""
        if self.leaving:
            return None
        attempt, now = state.attempt + 1, datetime.now(UTC)
        started = replace(state, agent=agent, status=TaskStatus.RUNNING, attempt=attempt, started_at=now, retry_at=None)
        told = [] if "/" in state.name else [("tool.call", state.name, {"agent": agent, "attempt": attempt})]
        if not await self._journal.store(Write(self._hold, started, told, unless_paused=True, at=now)):
            return None
        self._steps[state.name] = started
        return started

    async def _attempt(self, state: StepState, body: Body, timeout: float | None) -> None:
        attempt, began = Attempt(state, self._emit), time.monotonic()
        changes: dict[str, Any]
        try:
            async with asyncio.timeout(timeout and timeout - state.spent) as clock:
                changes = {"status": TaskStatus.SUCCEEDED, "output": clean(await body(attempt)), "error": ""}
        except Failure as failure:
            changes = _after_failure(state, failure)
        except Exception as error:
            if clock.expired():
                cause = f"It did not finish in {timeout:g} seconds. Raise task_timeout, or ask for less."
                changes = {"status": TaskStatus.TIMED_OUT, "error": cause}
            else:
                log.exception("Step %r of run %s raised", state.name, state.run_id)
                changes = _after_failure(state, Failure(f"Unexpected {type(error).__name__}: {error}"))
        finally:
            attempt.finish()
        self._hold.crashes = 0  # it has made progress, so earlier crashes were not its doing
        spent = state.spent + time.monotonic() - began
        self._save(replace(state, spent=spent, ended_at=datetime.now(UTC), **changes), attempt.calls)

    def _save(self, state: StepState, calls: list[dict[str, Any]]) -> None:
        self._steps[state.name] = state
        told: list[Draft] = []
        data = {"agent": state.agent, "attempt": state.attempt, "error": state.error or None}
        if state.status == TaskStatus.PENDING:
            told.append(("task.retry", state.name.partition("/")[0], data))
        elif "/" not in state.name:
            told.append(("tool.result", state.name, data | {"status": state.status, "output": state.output or None}))
        self._journal.add(Write(self._hold, state, told, calls))


def _after_failure(state: StepState, failure: Failure) -> dict[str, Any]:
    changes = {"failures": state.failures + 1, "error": clean(str(failure)), "advice": failure.advice or state.advice}
    if not failure.retry or state.failures + 1 >= MAX_TRIES:
        return changes | {"status": TaskStatus.FAILED}
    back_off = FIRST_BACK_OFF_SECONDS * 2**state.failures * random.uniform(1, 1.5)
    wait = timedelta(seconds=back_off if failure.wait is None else failure.wait)
    return changes | {"status": TaskStatus.PENDING, "retry_at": datetime.now(UTC) + wait}
