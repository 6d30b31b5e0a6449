"""The code that a person uploaded, and what its own tests did before anyone changed it."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agents.errors import Failure
from teams.checks.projects import BadFiles, Project
from teams.checks.reports import Problem, Report
from teams.checks.sandbox import Limits
from teams.checks.stacks import Stack
from teams.process import documents, maps
from teams.process.outputs import Made, Output
from teams.process.work import Work

ROOM = 60_000
TRIES = 5
LIMITS = Limits(seconds=600)
CANNOT_RUN = {"no_code", "tampered", "syntax", "missing_package", "import_error", "exited", "limit"}


class Baseline(Output):
    kind = "baseline"

    map: str = ""
    room: int = ROOM  # characters of the project that one prompt may hold
    seconds: float = 0
    passed: dict[str, int] = {}  # see `passing`
    failing: dict[str, str] = {}  # each test's file, by its name
    set_aside: dict[str, str] = {}  # why each file could not be loaded

    @property
    def limits(self) -> Limits:
        return Limits(seconds=Limits.seconds + 3 * self.seconds)

    def headline(self) -> str:
        said = f"Before any change, {sum(self.passed.values())} of the project's own tests passed."
        said += f" {len(self.failing)} failed, and need not pass now." * bool(self.failing)
        names = ", ".join(list(self.set_aside)[:10])
        return said + f" {len(self.set_aside)} file(s) could not be loaded, and are not checked: {names}." * bool(names)

    def summary(self) -> str:
        return f"{self.headline()}\n\n{documents.bullets(list(self.set_aside.values())[:10])}".strip()

    def lost(self, report: Report) -> list[str]:
        return list(Counter(self.passed) - passing(report))


@dataclass(frozen=True, slots=True)
class Codebase:
    """Empty for a project that starts from nothing."""

    upstream: list[Made[Any]] = field(default_factory=list)
    files: Mapping[str, bytes] = field(default_factory=dict)
    latest: Mapping[str, bytes] = field(default_factory=dict)  # with what an earlier run has delivered
    baseline: Baseline = field(default_factory=Baseline)


def passing(report: Report) -> Counter[str]:
    """Counted by function, since the name of a case may hold a value that differs in each run."""
    return Counter(f"{case.file}::{case.function}" for case in report.tests if case.outcome == "passed")


async def survey(files: Mapping[str, bytes], stack: Stack, subject: str, room: int, work: Work) -> Baseline:
    """Files that cannot be loaded are set aside, so that one of them does not rule out the whole project."""
    set_aside: dict[str, Problem] = {}
    for _ in range(TRIES):
        try:
            project = await asyncio.to_thread(partial(Project, existing=files, set_aside=list(set_aside)))
        except BadFiles as refusal:
            raise Failure(f"{refusal} Rename it, and upload the project again.") from None
        began = time.monotonic()
        report = await work.sandboxed(partial(stack.run_tests, project, LIMITS))
        found = await work.sandboxed(partial(stack.check, project)) if report.cause == "no_tests" else report.problems
        problems = [each for each in found if each.cause in CANNOT_RUN]
        if not (more := {each.file: each for each in reversed(problems) if each.file in files.keys() - set_aside}):
            break
        set_aside |= more
    lacks_package = any(each.cause == "missing_package" for each in set_aside.values())
    if problems or (lacks_package and not report.passed):
        causes = " ".join(dict.fromkeys(map(str, [*list(set_aside.values())[:3], *problems[:2]])))
        raise Failure(f"The project does not run in the sandbox as it was uploaded. {causes[:2000]}")
    return Baseline(
        seconds=round(time.monotonic() - began),
        map=await asyncio.to_thread(maps.draw, files, stack, room // 3, subject),
        room=room,
        passed=passing(report),
        failing={case.name: case.file for case in report.tests if case.outcome == "failed"},
        set_aside={path: str(problem)[:500] for path, problem in sorted(set_aside.items())},
    )
