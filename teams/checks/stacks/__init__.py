"""A stack is all that depends on a project's language.

stack = stacks.get("python")
project = Project(code={"shop.py": ...}, acceptance={"tests/test_shop.py": ...})
report = await stack.run_tests(project)
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from teams.checks.projects import Project
from teams.checks.reports import Mutation, Problem, Report, Start
from teams.checks.sandbox import Limits
from teams.checks.stacks import java, python
from tenants.errors import Invalid


class Stack(Protocol):
    """A fault of the project is returned. A fault of the machine raises `sandbox.Broken`."""

    NAME: str
    LAYOUT: str  # where code and tests go and what they may do, in words for the agents
    USUAL_TESTS: tuple[str, str]  # paths for unit and acceptance tests, each with a `{}` for a number
    PINS_FILE: str  # the name under which a delivered package carries `pins`

    def is_test(self, path: str) -> bool:
        """Whether a file belongs to the tests and not to the code."""

    def is_source(self, path: str) -> bool:
        """Whether a file is written in this stack's language."""

    def is_built(self, path: str) -> bool:
        """Whether a source file lies where it is a part of the product or of its tests."""

    def outline(self, text: str) -> list[str]:
        """The public names that a source file defines, in order. A member's starts with a dot. It need not parse."""

    async def health(self) -> None:
        """Raises `sandbox.Broken`, saying how to mend it, unless this stack's tools work in the sandbox."""

    async def offered(self) -> dict[str, str]:
        """The packages that a project may use, with their versions."""

    async def check(self, project: Project, planned: Sequence[str] = ()) -> list[Problem]:
        """Syntax, imports and forbidden files, without running a test.

        `planned` names files that are not written yet, so that using them is no error. With it, tests can be checked
        before the code exists, and code file by file.
        """

    async def run_tests(self, project: Project, limits: Limits | None = None) -> Report:
        """Run every test, and judge whether that proves anything."""

    async def mutate(self, project: Project, most: int = 60, limits: Limits | None = None) -> Mutation:
        """Try up to `most` small changes to the touched code of a passing project. The sample is always the same."""

    async def start(self, project: Project, command: str = "", path: str = "/") -> Start:
        """See that a shell command starts the project's code as a service that answers a GET of `path` below 500.

        It may listen on any port, and PORT suggests one. With no command, see that the project loads as a library.
        """

    async def pins(self, project: Project) -> str:
        """The contents of `PINS_FILE`: the exact versions of what the project uses, and of what that needs."""


STACKS: dict[str, Stack] = {python.NAME: python, java.NAME: java}
DEFAULT = python.NAME


def get(name: str) -> Stack:
    if name not in STACKS:
        raise Invalid.field("stack", f"Choose {' or '.join(STACKS)}, not {name!r}.")
    return STACKS[name]


def detect(paths: Iterable[str]) -> Stack:
    """The stack that most of the files are written in."""
    paths = list(paths)
    return max(STACKS.values(), key=lambda stack: sum(map(stack.is_source, paths)))
