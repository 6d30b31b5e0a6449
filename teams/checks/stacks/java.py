"""Java 17 in Maven's layout, with JUnit 5 and JaCoCo. `stacks.Stack` says what each function does."""

import os
import re
from fnmatch import fnmatch
from pathlib import Path
from xml.etree import ElementTree

from teams.checks import verdicts
from teams.checks.projects import Project
from teams.checks.sandbox import Broken
from teams.checks.stacks import runners

NAME = "java"
LAYOUT = (
    "A project is one Maven module. Java 17 goes in src/main/java, and JUnit 5 tests in src/test/java. "
    "Libraries are the dependencies in pom.xml, whose plug-ins are not run. A service starts with `java its.MainClass`."
)
USUAL_TESTS = "src/test/java/app/Unit{}Test.java", "src/test/java/app/Acceptance{}Test.java"
PINS_FILE = "dependencies.xml"
STEERING = ["*junit-platform.properties", "*META-INF/services/org.junit.*", "*/org/junit/*", "*.class", "*.jar"]
DEFINITION = re.compile(
    r"(?m)^[ \t]{0,8}(?:(?:[a-z]+ ){0,3}(?:class|interface|enum|record) ([A-Z]\w*)"
    r"|(?!private|return|new|throw|else|assert)[A-Za-z<][\w<>\[\].,? \t]{0,200}[ \t]([a-z]\w*) ?\()"
)


def is_test(path: str) -> bool:
    return path.startswith("src/test/")


def is_source(path: str) -> bool:
    # No class has a hyphen in its name, as module-info has, or a leading dot, as the shadows that macOS keeps do.
    name = path.rpartition("/")[2]
    return name.endswith(".java") and "-" not in name and not name.startswith(".")


def outline(text: str) -> list[str]:
    return list(dict.fromkeys(type or f".{method}" for type, method in DEFINITION.findall(text)))


def is_built(path: str) -> bool:
    return path.startswith(("src/main/java/", "src/test/java/"))


def _steers_tests(path: str) -> bool:
    return any(fnmatch(path, pattern) for pattern in STEERING)


def mounts() -> dict[str, Path]:
    if not (named := os.environ.get("TUTTI_MAVEN_REPOSITORY")):
        return {}
    if not (folder := Path(named).expanduser().resolve()).is_dir():
        raise Broken(f"TUTTI_MAVEN_REPOSITORY must name a folder such as ~/.m2/repository, and {named} is not one.")
    return {"/opt/maven": folder}


runner = runners.Runner("java_runner", "java_runner", LAYOUT, is_test, is_source, is_built, _steers_tests, mounts)
offered, check, run_tests, mutate, start = runner.offered, runner.check, runner.run_tests, runner.mutate, runner.start


async def health() -> None:
    """Keeps the runner's classes from this sandbox, which holds no project. That spares later ones a run of javac."""
    result = await runner.call("health", Project(), compiled={})
    if found := verdicts.problems(result):
        raise Broken(f"Java does not work in the sandbox. {found[0]}")
    runner.compiled.update(result.said("compiled")[0])


async def pins(project: Project) -> str:
    dependencies = ElementTree.Element("dependencies")
    for name, version in (await runner.call("pins", project)).said("package"):
        dependency = ElementTree.SubElement(dependencies, "dependency")
        for tag, text in zip(("groupId", "artifactId", "version"), (*name.split(":"), version), strict=True):
            ElementTree.SubElement(dependency, tag).text = text
    ElementTree.indent(dependencies)
    return ElementTree.tostring(dependencies, encoding="unicode") + "\n"
