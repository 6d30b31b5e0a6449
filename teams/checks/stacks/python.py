"""Python with pytest. `stacks.Stack` says what each function does."""

import re
from fnmatch import fnmatch
from pathlib import PurePosixPath

from teams.checks import sandbox
from teams.checks.projects import Project
from teams.checks.stacks import runners

NAME = "python"
LAYOUT = (
    "Python modules go in the project's root or in src/, and pytest files in tests/, named test_*.py. "
    "pytest's configuration is not read, and tests drive async code with asyncio.run."
)
USUAL_TESTS = "tests/test_unit{}.py", "tests/test_acceptance{}.py"
PINS_FILE = "requirements.txt"
STEERING = [
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc"),
    *("sitecustomize*", "usercustomize*", "*.pth", "*.pyc", "*.so", "*.dist-info", "*.egg-info"),
]
NOT_THE_PRODUCT = ["setup.py", "noxfile.py", "docs/*", "doc/*", "examples/*", "benchmarks/*"]
DEFINITION = re.compile(r"(?m)^( {4}|\t)?(?:class|def|async def) ([^\W_]\w*)")


def is_test(path: str) -> bool:
    *folders, name = PurePosixPath(path).parts
    named = any(fnmatch(name, pattern) for pattern in ("test_*.py", "*_test.py", "tests.py", "conftest.py"))
    return named or "tests" in folders or folders[:1] == ["test"]


def is_source(path: str) -> bool:
    # A leading dot marks a tool's folder, or the shadow that macOS keeps of a file.
    return path.endswith(".py") and not any(part.startswith(".") for part in path.split("/"))


def outline(text: str) -> list[str]:
    return [f"{'.' * bool(indent)}{name}" for indent, name in DEFINITION.findall(text)]


def is_built(path: str) -> bool:
    return is_test(path) or not any(fnmatch(path, pattern) for pattern in NOT_THE_PRODUCT)


def _steers_tests(path: str) -> bool:
    return any(fnmatch(part, pattern) for part in path.split("/") for pattern in STEERING)


runner = runners.Runner("python_runner", "python_loading", LAYOUT, is_test, is_source, is_built, _steers_tests)
offered, check, run_tests, mutate, start = runner.offered, runner.check, runner.run_tests, runner.mutate, runner.start


async def health() -> None:
    await sandbox.health()


async def pins(project: Project) -> str:
    return "".join(f"{name}=={version}\n" for name, version in (await runner.call("pins", project)).said("package"))
