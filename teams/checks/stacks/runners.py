"""What the stacks share: the rules on files that need no sandbox, and the call to a runner inside it."""

import re
from asyncio import to_thread
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from teams.checks import sandbox, verdicts
from teams.checks.projects import Project
from teams.checks.reports import Mutation, Problem, Report, Start
from teams.checks.sandbox.running import PYTHON

PathTest = Callable[[str], bool]
MUTATION_LIMITS = sandbox.Limits(seconds=600)


@dataclass(frozen=True)
class Runner:
    """Modules of `inside`, and which files they take. `stacks.Stack` says what the public methods do."""

    testing: str  # the module that runs tests and mutants
    loading: str  # the module for the other actions
    layout: str
    is_test: PathTest
    is_source: PathTest
    is_built: PathTest  # a source that is a part of the product or of its tests
    steers_tests: PathTest
    mounts: Callable[[], Mapping[str, Path]] = dict
    compiled: dict[str, str] = field(default_factory=dict)  # its own programs, once an action has built them

    async def offered(self) -> dict[str, str]:
        return dict((await self.call("offered", Project())).said("package"))

    async def check(self, project: Project, planned: Sequence[str] = ()) -> list[Problem]:
        missing = [path for path in planned if path not in project.files]
        found = await to_thread(self._forbidden, project)
        return found or verdicts.problems(await self.call("check", project, planned=missing))

    async def run_tests(self, project: Project, limits: sandbox.Limits | None = None) -> Report:
        if found := await to_thread(lambda: self._forbidden(project) or self._absent(project)):
            return verdicts.refusal(found)
        return verdicts.report(project, await self.call("run_tests", project, limits))

    async def mutate(self, project: Project, most: int = 60, limits: sandbox.Limits | None = None) -> Mutation:
        return verdicts.mutation(await self.call("mutate", project, limits or MUTATION_LIMITS, most=most))

    async def start(self, project: Project, command: str = "", path: str = "/") -> Start:
        return verdicts.start(await self.call("start", project, command=command, path=path))

    async def call(
        self, action: str, project: Project, limits: sandbox.Limits | None = None, **given: Any
    ) -> sandbox.Result:
        code, tests = await to_thread(self._split, project)
        given |= {"code": code, "tests": tests, "touched": await to_thread(lambda: project.touched)}
        given["added"] = [path for path in project.changed if path not in project.existing]
        given["unbuilt"] = [path for path in project.changed if self.is_source(path) and not self.is_built(path)]
        given.setdefault("compiled", dict(self.compiled))
        given["lost"] = await to_thread(self._lost, project)
        module = self.testing if action in ("run_tests", "mutate") else self.loading
        return await call(module, action, project, limits, self.mounts(), **given)

    def _lost(self, project: Project) -> list[str]:
        """The words that a change took out of a source file, and those in the paths of the ones that it deleted."""
        lost = _words(" ".join(filter(self.is_source, project.deleted)))
        for path in filter(self.is_source, project.changed):
            lost |= _words(project.existing.get(path, "")) - _words(project.files[path])
        return sorted(lost)

    def _forbidden(self, project: Project) -> list[Problem]:
        found = []
        for path in project.changed:
            if path in project.acceptance or (path in project.existing and self.is_test(path)):
                message = "This would replace a file of the tests, which the developer cannot change."
            elif self.steers_tests(path):
                message = "This file would change how the tests run. Remove it, and keep fixtures in the test files."
            else:
                continue
            found.append(Problem(cause="tampered", file=path, message=message))
        return found

    def _absent(self, project: Project) -> list[Problem]:
        code, tests = self._split(project)
        if not code:
            astray = [path for path in project.files if self.is_source(path) and not self.is_built(path)]
            where = f" where it is looked for, though there is {min(astray)}" if astray else ""
            return [Problem(cause="no_code", message=f"There is no code{where}. {self.layout}")]
        return [] if tests else [Problem(cause="no_tests", message=f"There are no tests. {self.layout}")]

    def _split(self, project: Project) -> tuple[list[str], list[str]]:
        """The source files of the code, and of the tests. Whatever the tester wrote is a test, wherever it lies."""
        left_out = set(project.set_aside).difference(project.changed)
        sources = sorted(path for path in project.files.keys() - left_out if self.is_source(path))
        tests = {path for path in sources if path in project.acceptance or (self.is_test(path) and self.is_built(path))}
        return [path for path in sources if path not in tests and self.is_built(path)], sorted(tests)


def _words(text: str | bytes) -> set[str]:
    return set(re.findall(r"\w+", text if isinstance(text, str) else text.decode(errors="replace")))


async def call(
    runner: str,
    action: str,
    project: Project,
    limits: sandbox.Limits | None = None,
    mounts: Mapping[str, Path] | None = None,
    **given: Any,
) -> sandbox.Result:
    given |= {"acceptance": sorted(project.acceptance), "changed": project.changed}
    # Isolated, so that no file of the project can stand in for a module of the runner.
    program = (
        f"import sys; sys.path.append('/tutti'); from _tutti import channel, {runner} as r; channel.serve(r.{action})"
    )
    return await sandbox.run(
        [PYTHON, "-I", "-B", "-u", "-X", "utf8", "-c", program],
        project.files,
        services=project.services if action in ("check", "run_tests", "mutate", "start") else (),
        limits=limits,
        mounts=mounts,
        given=given,
    )
