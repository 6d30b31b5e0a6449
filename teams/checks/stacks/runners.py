"""What the stacks share: the rules on files that need no sandbox, and the call to a runner inside it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from teams.checks import sandbox
from teams.checks.projects import Project
from teams.checks.reports import Problem
from teams.checks.sandbox.running import PYTHON

PathTest = Callable[[str], bool]
MUTATION_LIMITS = sandbox.Limits(seconds=600)


def forbidden(project: Project, is_test: PathTest, steers_tests: PathTest) -> list[Problem]:
    found = []
    for path in project.changed:
        if path in project.acceptance or (path in project.existing and is_test(path)):
            message = "This would replace a file of the tests, which the developer cannot change."
        elif steers_tests(path):
            message = "This file would change how the tests run. Remove it, and keep fixtures in the test files."
        else:
            continue
        found.append(Problem(cause="tampered", file=path, message=message))
    return found


def absent(code: list[str], tests: list[str], layout: str) -> list[Problem]:
    if not code:
        return [Problem(cause="no_code", message=f"There is no code. {layout}")]
    return [] if tests else [Problem(cause="no_tests", message=f"There are no tests. {layout}")]


def split(project: Project, is_source: PathTest, is_test: PathTest) -> tuple[list[str], list[str]]:
    """The source files of the code, and of the tests. Whatever the tester wrote is a test, wherever it lies."""
    sources = sorted(filter(is_source, project.files))
    tests = {path for path in sources if is_test(path) or path in project.acceptance}
    return [path for path in sources if path not in tests], sorted(tests)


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
