"""The tester's tasks. It works from the specification and the interface, and never gets the code."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from orchestration.engine.steps import StepFailed
from teams.checks.projects import Project, clean_files
from teams.delivery import briefs
from teams.delivery.builds import Build, TestChange, Tests, criteria_named
from teams.delivery.designs import Basis
from teams.delivery.specs import Criterion
from teams.process import fences
from teams.process.outputs import Made
from teams.process.team import Team
from teams.process.work import Unusable, Work

CRITERIA_A_REPLY = 10  # more would risk a reply that is cut off
_untestable = re.compile(r"(?m)^\W*UNTESTABLE\W+(AC\d+)\W+(\S.*)$")


async def write(team: Team, basis: Basis) -> Made[Tests]:
    async def body(work: Work) -> Tests:
        tests, criteria = Tests(), basis.spec.value.criteria
        for start in range(0, len(criteria), CRITERIA_A_REPLY):
            end = start + CRITERIA_A_REPLY
            prompt = briefs.prompt(team, "write-tests", basis=basis, tests=tests, criteria=criteria[start:end])
            judge = partial(_faults, team, basis, criteria[:end])
            tests = await work.write(f"from-{start + 1}", prompt, tests, partial(_apply, team, basis), judge)
        return tests

    upstream: list[Made[Any]] = [basis.spec, basis.design]
    return await team.make(Tests, body, "Write the acceptance tests", "development", briefs.TESTER, upstream=upstream)


async def revise(team: Team, build: Build, reason: str, feedback: Made[Any] | None) -> Build:
    basis, old = build.basis, build.tests
    prompt = briefs.prompt(team, "change-tests", basis=basis, tests=old.value, reason=reason)
    judge = partial(_faults, team, basis, basis.spec.value.criteria)
    new = await team.make(
        Tests,
        lambda work: work.write("change", prompt, old.value, partial(_apply, team, basis), judge),
        "Revise the acceptance tests",
        "fixing",
        briefs.TESTER,
        upstream=[basis.spec, basis.design],
        feedback=[old, *filter(None, [feedback])],
        revises=old,
    )
    return build if new == old else replace(build, tests=new, changes=(*build.changes, TestChange(old, new, reason)))


async def strengthen(team: Team, build: Build, survivors: str, feedback: Made[Any]) -> Build:
    """Only adds files, so that no test which has passed is weakened."""
    basis, old = build.basis, build.tests
    prompt = briefs.prompt(team, "add-tests", basis=basis, tests=old.value, survivors=survivors)

    def add(tests: Tests, reply: fences.Reply) -> Tests:
        if not reply.blocks:
            return tests
        files = _apply(team, basis, tests, reply).files
        if touched := [path for path, text in old.value.files.items() if files.get(path) != text]:
            raise Unusable(f"Leave {', '.join(touched)} as it is, and put the new tests in a new file.")
        return Tests(files=files, untestable=tests.untestable)

    async def body(work: Work) -> Tests:
        try:
            return await work.write("add", prompt, old.value, add, partial(_faults, team, basis, []))
        except StepFailed:  # the work has passed its tests, and the final gate will show the survivors
            return old.value

    new = await team.make(
        Tests,
        body,
        "Add tests for the surviving mutants",
        "mutation",
        briefs.TESTER,
        upstream=[basis.spec, basis.design],
        feedback=[old, feedback],
        revises=old,
    )
    return replace(build, tests=new)


def _apply(team: Team, basis: Basis, tests: Tests, reply: fences.Reply) -> Tests:
    given, deleted = reply.files(default=basis.plan.acceptance_tests), reply.deleted()
    excused = dict(_untestable.findall("\n".join(reply.prose)))
    for path in given:
        if path in basis.plan.paths or not team.stack.is_test(path):
            raise Unusable(f"Refused {path}: it is not a test file of yours. Use {basis.plan.acceptance_tests}.")
    if not (given or deleted or excused):
        raise Unusable("The reply holds no file.")
    files = {path: text for path, text in (tests.files | given).items() if path not in deleted}
    clean_files(files | dict.fromkeys(basis.plan.paths, ""))
    return Tests(files=files, untestable=tests.untestable | excused)


async def _faults(team: Team, basis: Basis, due: Sequence[Criterion], tests: Tests) -> list[str]:
    """A name in the text is only a first sign of a test. The test run settles which criteria have one."""
    named = criteria_named("\n".join(tests.files.values())) | tests.untestable.keys()
    if absent := [each.id for each in due if each.id not in named]:
        return [f"No test is named after {', '.join(absent)}. Put the id in its name: test_{absent[0].lower()}_..."]
    if not tests.files:
        return ["There is no test at all."]
    project = Project(acceptance=tests.files, services=basis.plan.services)
    return list(map(str, await team.stack.check(project, planned=basis.plan.paths)))
