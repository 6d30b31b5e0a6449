"""Java 17 in Maven's layout, with JUnit 5 and JaCoCo. `stacks.Stack` says what each function does."""

import os
from asyncio import to_thread
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from teams.checks import verdicts
from teams.checks.projects import Project
from teams.checks.reports import Mutation, Problem, Report, Start
from teams.checks.sandbox import Broken, Limits, Result
from teams.checks.stacks import runners

NAME = "java"
LAYOUT = (
    "Java 17 goes in src/main/java, and JUnit 5 tests in src/test/java. Libraries are the dependencies in pom.xml, "
    "whose plug-ins are not run. A service starts with `java its.MainClass`."
)
PINS_FILE = "dependencies.xml"
STEERING = ["*junit-platform.properties", "*META-INF/services/org.junit.*", "*/org/junit/*", "*.class", "*.jar"]


def is_test(path: str) -> bool:
    return path.startswith("src/test/")


def is_source(path: str) -> bool:
    # No class has a hyphen in its name, as module-info has, or a leading dot, as the shadows that macOS keeps do.
    name = path.rpartition("/")[2]
    return name.endswith(".java") and "-" not in name and not name.startswith(".")


async def health() -> None:
    if found := verdicts.problems(await _call("health", Project())):
        raise Broken(f"Java does not work in the sandbox. {found[0]}")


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
    dependencies = ElementTree.Element("dependencies")
    for name, version in (await _call("pins", project)).said("package"):
        dependency = ElementTree.SubElement(dependencies, "dependency")
        for tag, text in zip(("groupId", "artifactId", "version"), (*name.split(":"), version), strict=True):
            ElementTree.SubElement(dependency, tag).text = text
    ElementTree.indent(dependencies)
    return ElementTree.tostring(dependencies, encoding="unicode") + "\n"


def _forbidden(project: Project) -> list[Problem]:
    return runners.forbidden(project, is_test, lambda path: any(fnmatch(path, pattern) for pattern in STEERING))


def _split(project: Project) -> tuple[list[str], list[str]]:
    code, tests = runners.split(project, is_source, is_test)
    return (
        [path for path in code if path.startswith("src/main/java/")],
        [path for path in tests if path.startswith("src/test/java/")],
    )


def mounts() -> dict[str, Path]:
    if not (named := os.environ.get("TUTTI_MAVEN_REPOSITORY")):
        return {}
    if not (folder := Path(named).expanduser().resolve()).is_dir():
        raise Broken(f"TUTTI_MAVEN_REPOSITORY must name a folder such as ~/.m2/repository, and {named} is not one.")
    return {"/opt/maven": folder}


async def _call(action: str, project: Project, limits: Limits | None = None, **given: Any) -> Result:
    code, tests = await to_thread(_split, project)
    return await runners.call("java_runner", action, project, limits, mounts(), code=code, tests=tests, **given)
