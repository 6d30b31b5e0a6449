"""Python with pytest. `stacks.Stack` says what each function does."""

from asyncio import to_thread
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import PurePosixPath
from typing import Any

from teams.checks import sandbox, verdicts
from teams.checks.projects import Project
from teams.checks.reports import Mutation, Problem, Report, Start
from teams.checks.sandbox import Limits, Result
from teams.checks.stacks import runners

NAME = "python"
LAYOUT = (
    "Python modules go in the project's root or in src/, and pytest files in tests/, named test_*.py. "
    "pytest's configuration is not read, and tests drive async code with asyncio.run."
)
PINS_FILE = "requirements.txt"
STEERING = [
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc"),
    *("sitecustomize*", "usercustomize*", "*.pth", "*.pyc", "*.so", "*.dist-info", "*.egg-info"),
]
NOT_THE_PRODUCT = ["setup.py", "noxfile.py", "docs/*", "doc/*", "examples/*", "benchmarks/*"]


def is_test(path: str) -> bool:
    *folders, name = PurePosixPath(path).parts
    named = any(fnmatch(name, pattern) for pattern in ("test_*.py", "*_test.py", "conftest.py"))
    return named or "tests" in folders or folders[:1] == ["test"]


def is_source(path: str) -> bool:
    # A leading dot marks a tool's folder, or the shadow that macOS keeps of a file.
    return path.endswith(".py") and not any(part.startswith(".") for part in path.split("/"))


async def health() -> None:
    await sandbox.health()


async def offered() -> dict[str, str]:
    return dict((await _call("offered", Project())).said("package"))


async def check(project: Project, planned: Sequence[str] = ()) -> list[Problem]:
    missing = [path for path in planned if path not in project.files]
    return await to_thread(_forbidden, project) or verdicts.problems(await _call("check", project, planned=missing))


async def run_tests(project: Project, limits: Limits | None = None) -> Report:
    if found := await to_thread(lambda: _forbidden(project) or runners.absent(*_split(project), LAYOUT)):
        return verdicts.refusal(found)
    return verdicts.report(project, await _call("run_tests", project, limits))


async def mutate(project: Project, most: int = 60, limits: Limits | None = None) -> Mutation:
    return verdicts.mutation(await _call("mutate", project, limits or runners.MUTATION_LIMITS, most=most))


async def start(project: Project, command: str = "", path: str = "/") -> Start:
    return verdicts.start(await _call("start", project, command=command, path=path))


async def pins(project: Project) -> str:
    return "".join(f"{name}=={version}\n" for name, version in (await _call("pins", project)).said("package"))


def _forbidden(project: Project) -> list[Problem]:
    return runners.forbidden(
        project, is_test, lambda path: any(fnmatch(part, pattern) for part in path.split("/") for pattern in STEERING)
    )


def _split(project: Project) -> tuple[list[str], list[str]]:
    code, tests = runners.split(project, is_source, is_test)
    return [path for path in code if not any(fnmatch(path, pattern) for pattern in NOT_THE_PRODUCT)], tests


async def _call(action: str, project: Project, limits: Limits | None = None, **given: Any) -> Result:
    code, tests = await to_thread(_split, project)
    return await runners.call("python_runner", action, project, limits, code=code, tests=tests, **given)
