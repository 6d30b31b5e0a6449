"""A step's transcript: a line for each attempt, in a column of the row that the journal writes anyway.

A line is the attempt's notes as JSON, a tab, and its request to the model if it made one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any
from uuid import UUID

import orjson

from orchestration.engine.attempts import Attempt
from orchestration.journal.writes import StepState
from orchestration.models import TaskStatus
from orchestration.telemetry.quoting import Quoter

INTERRUPTED = "interrupted"
WORTH_SHORTENING = 1024  # bytes


def outcome(attempt: Attempt, state: StepState) -> str:
    """A step that will be tried again is pending, but its attempt has failed."""
    if attempt.cut_off:
        return INTERRUPTED
    return TaskStatus.FAILED if state.status == TaskStatus.PENDING else state.status


class Scribe:
    def __init__(self, run_id: UUID, steps: Mapping[str, StepState]) -> None:
        self._run_id = run_id
        self._quoter = Quoter(steps)

    def after(self, attempt: Attempt, state: StepState) -> str:
        """The step's transcript once this attempt has ended. The caller must store it before it asks for another."""
        status, heard = outcome(attempt, state), attempt.heard
        if not (attempt.demand or attempt.tool) and status == TaskStatus.SUCCEEDED and state.attempt == 1:
            return state.transcript
        notes: dict[str, Any] = {"number": state.attempt, "status": status, "times": (state.started_at, state.ended_at)}
        if status not in (TaskStatus.SUCCEEDED, INTERRUPTED):
            notes["error"] = state.error
        if attempt.tool:
            notes["tool"] = attempt.tool
        if attempt.spend:
            notes["spend"] = attempt.spend
        if heard and heard.text and heard.text == state.output:
            notes["heard"], notes["is_output"] = replace(heard, text=""), True
        elif heard:
            notes["heard"] = heard
        request = attempt.request.decode()
        if len(attempt.request) >= WORTH_SHORTENING:
            # A fork copies rows, and their quotes must still be looked up in the run that made them.
            request, notes["run"] = self._quoter.shorten(request), self._run_id
        self._quoter.grows(state.name, len(state.transcript))
        return f"{state.transcript}{orjson.dumps(notes, default=str).decode()}\t{request}\n"


def lines(transcript: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Each attempt's notes, and its request with the quotes still in it."""
    for line in transcript.split("\n")[:-1]:
        notes, _, request = line.partition("\t")
        yield orjson.loads(notes), request
