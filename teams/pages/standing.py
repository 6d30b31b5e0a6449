"""Where a project stands: the phases of its latest run, and what the tests say of each criterion."""

from dataclasses import dataclass
from datetime import timedelta

import pydantic

from artifacts.contents import Format
from artifacts.errors import Damaged, StoreUnavailable
from artifacts.models import Version
from orchestration import phases
from orchestration.models import ENDED, Event, Run, Status, TaskStatus

# The phases that every such run goes through, so that they can be shown before they begin.
AHEAD = {"delivery": ("specification", "architecture", "development", "review", "testing", "mutation", "release")}


@dataclass(frozen=True, slots=True)
class Stage:
    name: str
    status: str
    time: timedelta | None = None
    tokens: int = 0


class Criterion(pydantic.BaseModel):
    id: str
    text: str
    result: str = "not run"
    tests: list[str] = []

    @property
    def test_names(self) -> list[str]:
        return [name.rpartition("::")[2] for name in self.tests]


class Listed(pydantic.BaseModel):
    """What a specification and a test report share."""

    criteria: list[Criterion]


def stages(run: Run) -> list[Stage]:
    latest = Event.objects.filter(run=run, type=phases.START).order_by("-seq").values_list("data", flat=True).first()
    found = []
    for phase in phases.of_run(run):
        stands_here = phase.open or (latest and latest["phase"] == phase.name)
        status = run.status if stands_here else Status.SUCCEEDED
        found.append(Stage(phase.name, status, timedelta(seconds=phase.seconds), phase.usage.tokens))
    begun = {stage.name for stage in found}
    ahead = () if run.status == Status.SUCCEEDED else AHEAD.get(run.workflow, ())
    status = TaskStatus.SKIPPED if run.status in ENDED else TaskStatus.PENDING
    return found + [Stage(name, status) for name in ahead if name not in begun]


def criteria(current: dict[str, Version]) -> tuple[Version, list[Criterion]] | None:
    """From the current test report, or from the specification while nothing current has been tested."""
    for kind in "test-report", "spec":
        if (version := current.get(kind)) and version.format == Format.JSON:
            try:
                return version, Listed.model_validate_json(version.read()).criteria
            except (pydantic.ValidationError, Damaged, StoreUnavailable):  # the version's own page says what is wrong
                continue
    return None
