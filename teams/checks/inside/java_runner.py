"""The Java stack's actions."""

import time
from dataclasses import dataclass
from pathlib import Path

from . import channel, java_build, java_maven, mutating, starting
from .java_build import Build
from .java_machine import Machine

LOAD_SECONDS = 30
COLD_SECONDS = 20  # on top of a trial's time, when the JVM has to start first


def health() -> None:
    build = Build()
    build.compile_runner()
    build.main()
    _load(build)
    channel.say("compiled", {path.name: path.read_bytes().hex() for path in java_build.OUT.glob("runner/tutti/*")})


def offered() -> None:
    for package in sorted(java_maven.catalogue().items()):
        channel.say("package", package)


def pins() -> None:
    build = Build()
    junit = {name: build.tools[name] for name in java_build.JUNIT if channel.given("tests")}
    for name, jar in sorted((build.libraries | junit).items()):
        channel.say("package", [name, jar.parent.name])


def check() -> None:
    build = Build()
    if channel.given("planned"):
        build.unfinished()
    else:
        build.main()
        build.suites()


def start() -> None:
    if not channel.given("code"):
        channel.stop([("no_code", "There is no code to start.", "", None)])
    build = Build()
    build.main()
    if not channel.given("command"):
        build.runner()
        _load(build)
        which = "class" if channel.given("touched") is None else "changed class"
        channel.say("start", {"ok": True, "reason": f"Every {which} loads."})
        return
    environment = {
        "CLASSPATH": java_build.joined([*java_build.MAIN, *build.main_libraries.values()]),
        "JAVA_TOOL_OPTIONS": f"{java_build.heap()} -Xlog:class+load:file=/tmp/.loaded-%p",
    }
    starting.service(environment, _loaded_the_code, java_build.add_target)


def _loaded_the_code() -> bool:
    logs = b"".join(log.read_bytes() for log in Path("/tmp").glob(".loaded-*"))
    return bytes(java_build.MAIN[0]) in logs or b"/target/classes" in logs


def _load(build: Build) -> None:
    for kind, value in Machine(build).ask("load", seconds=LOAD_SECONDS):
        if kind == "error":
            if channel.touched(path := _file(channel.given("code"), value["source"])):
                channel.problem("import_error", value["message"], path)
        elif kind != "finished":
            channel.problem("exited", "Loading the classes ends the process, or never finishes.")


def _compiled() -> tuple[Machine, dict[str, list[str]]]:
    build = Build()
    build.main()
    suites = build.suites()
    build.runner()
    return Machine(build), suites


def _file(paths: list[str], source: str) -> str:
    """The path of a class's source, which need not lie in the folder of its package."""
    name = source.rpartition("/")[2]
    return next((path for ending in (source, name) for path in paths if path.endswith(f"/{ending}")), source)


def _sources(files: list[str]) -> list[str]:
    return [path.removeprefix("src/test/java/") for path in files]


def run_tests() -> None:
    machine, suites = _compiled()
    for suite, files in suites.items():
        running = ""
        for kind, value in machine.ask("test", suite, *_sources(files)):
            if kind == "started":
                channel.say("started", running := value)
            elif kind == "case":
                running = ""
                channel.say(
                    "case", value | {"file": _file(files, value["file"]), "message": channel.shorten(value["message"])}
                )
            elif kind == "forged":
                channel.stop([("tampered", "Something interfered with how the tests' results are reported.", "", None)])
            elif kind == "exited":
                where = f"during {running}" if running else "while the tests were loading"
                channel.stop([("exited", f"The code ended the process {where}, with status {value}.", "", None)])
    for kind, value in machine.ask("measure"):
        if kind in ("coverage", "only_stubs"):
            channel.say(kind, value)


@dataclass(frozen=True)
class Mutant(mutating.Mutant):
    site: int


class Trials:
    """One suite against one mutant after another."""

    def __init__(self, machine: Machine, suite: str, files: list[str]) -> None:
        self.machine, self.suite = machine, suite
        began = time.monotonic()
        answers = dict(machine.ask("trace", suite, *_sources(files)))
        self.seconds = 3 * (time.monotonic() - began) + 2
        if not answers.get("passed"):
            channel.say("note", "Mutation needs tests that pass.")
            raise channel.Stop
        self.all: list[str] = answers["tests"]
        self.loops: int = answers["loops"]
        # The empty name stands for whatever ran outside a test, which can matter to any.
        self.sites: dict[str, set[int]] = {test: set(sites) for test, sites in answers["sites"].items()}

    def reaching(self, mutant: Mutant) -> list[str]:
        tests = [test for test in self.all if mutant.site in self.sites.get(test, ())]
        return self.all if mutant.site in self.sites.get("", ()) else tests

    def kills(self, mutant: Mutant) -> bool:
        if not (tests := self.reaching(mutant)) or self._passes(tests, mutant.site):
            return False
        if not self.machine.warm or self._passes(tests):
            return True
        # They fail without the mutant too: they lean on other tests, or a failure left something running.
        self.machine.stop()
        killed = not self._passes(self.all, mutant.site)
        self.machine.stop()
        return killed

    def _passes(self, tests: list[str], site: int = -1) -> bool:
        seconds = self.seconds + (0 if self.machine.warm else COLD_SECONDS)
        request = "try", self.suite, str(site), str(self.loops), *tests
        return bool(dict(self.machine.ask(*request, seconds=seconds)).get("passed"))


def mutate() -> None:
    machine, suites = _compiled()
    mutants = [_mutant(**value) for kind, value in machine.ask("mutants") if kind == "mutant"]
    trials = [Trials(machine, suite, files) for suite, files in suites.items()]
    mutating.try_sample(
        mutants,
        reached=lambda mutant: any(trial.reaching(mutant) for trial in trials),
        killed=lambda mutant: any(trial.kills(mutant) for trial in trials),
    )


def _mutant(source: str, line: int, change: str, site: int) -> Mutant:
    path = _file(channel.given("code"), source)
    text = b"".join((channel.PROJECT / path).read_bytes().splitlines()[line - 1 : line]).decode(errors="replace")
    return Mutant(path, line, f"{change} in `{text.strip()[:120]}`", site, site)
