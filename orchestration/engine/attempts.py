"""One try of a step, as the code inside the step sees it."""

import asyncio
from collections.abc import Callable
from typing import Any

from agents.runtime import Spend
from orchestration.events import Draft
from orchestration.journal.writes import StepState
from tenants.text import clean

COALESCE_SECONDS = 0.1  # streamed text becomes at most ten rows a second


class Attempt:
    def __init__(self, state: StepState, emit: Callable[[Draft], None]) -> None:
        self.state = state
        self.task = state.name.partition("/")[0]  # the plan's task that this step is part of, if any
        self.calls: list[dict[str, Any]] = []
        self._emit = emit
        self._unsent: list[str] = []
        self._restart = False
        self._sent_any = False
        self._timer: asyncio.TimerHandle | None = None

    @property
    def advice(self) -> str:
        return self.state.advice

    def record(self, spend: Spend) -> None:
        row = {name: getattr(spend, name) for name in Spend.__slots__}
        self.calls.append(row | {"task": self.state.name, "agent": self.state.agent})

    def stream(self, text: str, *, restart: bool = False) -> None:
        if restart:
            self._unsent, self._restart = [], self._sent_any
        self._unsent.append(text)
        if self._timer is None and self.task:
            self._timer = asyncio.get_running_loop().call_later(COALESCE_SECONDS, self._flush)

    def finish(self) -> None:
        """A reply that came all at once is not streamed at all: the task's result carries it."""
        if self._timer:
            self._timer.cancel()
        if self._sent_any:
            self._flush()

    def _flush(self) -> None:
        text, restart = clean("".join(self._unsent)), self._restart
        self._unsent, self._restart, self._timer = [], False, None
        if text or restart:
            self._sent_any = True
            self._emit(("message.delta", self.task, {"attempt": self.state.attempt, "text": text, "restart": restart}))
