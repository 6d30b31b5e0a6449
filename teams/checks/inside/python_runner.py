"""The Python stack's actions."""

import gc
import importlib
import importlib.metadata
import os
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

import pytest

from . import (
    channel,
    children,
    mutating,
    python_coverage,
    python_hooks,
    python_imports,
    python_mutants,
    python_session,
    python_source,
    starting,
)
from .python_trials import Trials

IMPORT_SECONDS = 20
SEARCH_PATH = {"PYTHONPATH": os.pathsep.join(["/tutti", *python_imports.ROOTS])}


@dataclass
class Suite:
    """Tests that share a process."""

    files: list[str]
    cases: list[dict[str, Any]] = field(default_factory=list)
    whole: bool = False  # it ran to its end, with nothing amiss but failing tests

    def named(self, outcome: str) -> list[str]:
        return [case["name"] for case in self.cases if case["outcome"] == outcome]


def offered() -> None:
    for name, version in sorted((each.name.lower(), each.version) for each in importlib.metadata.distributions()):
        channel.say("package", [name, version])


def pins() -> None:
    if _parses():
        for package in sorted(python_imports.used().items()):
            channel.say("package", package)


def check() -> None:
    if _sound() and _imports_resolve():
        # A test file is only read while the code that it imports is still to come.
        _load(_touched(channel.given("code") + ([] if channel.given("planned") else _test_files())))


def start() -> None:
    if not channel.given("code"):
        channel.problem("no_code", "There is no code to start.")
    elif channel.given("command"):
        starting.service(SEARCH_PATH | {"TUTTI_NOTE_CODE": "1"}, python_hooks.RAN_THE_CODE.exists)
    elif _sound():
        _load(modules := _touched(channel.given("code")))
        which = "module" if modules == channel.given("code") else "changed module"
        channel.say("start", {"ok": True, "reason": f"Every {which} imports."})


def run_tests() -> None:
    if not _sound():
        return
    suites = _run_suites()
    functions = [body for path in channel.given("code") for body in python_source.bodies(path)]
    channel.say("only_stubs", bool(functions) and not any(functions))
    measured = python_coverage.Measured()
    channel.say("coverage", measured.percent())
    asserting, touching = measured.asserting(), measured.touching()
    for name in (case["name"] for suite in suites for case in suite.cases):
        touches = touching is None or name in touching
        channel.say("evidence", {"name": name, "asserts": name in asserting, "touches_code": touches})


def mutate() -> None:
    if not _sound():
        return
    suites = _run_suites()
    if not suites or not all(suite.whole and not suite.named("failed") for suite in suites):
        channel.say("note", "Mutation needs tests that pass.")
        return
    measured = python_coverage.Measured()
    trials = [Trials(suite.files, suite.named("passed"), measured) for suite in suites if suite.named("passed")]
    gc.freeze()  # a collection in a fork would copy every page of the runner
    if not all(trial.calibrate() for trial in trials):
        channel.say("note", "The tests passed once and then failed on the same code.")
        return
    mutating.try_sample(
        [mutant for path in _touched(channel.given("code")) for mutant in python_mutants.of(path)],
        reached=lambda mutant: any(trial.reaches(mutant) for trial in trials),
        killed=lambda mutant: any(trial.kills(mutant) for trial in trials),
    )


def _touched(paths: list[str]) -> list[str]:
    return [path for path in paths if channel.touched(path)]


def _parses() -> bool:
    fine = True
    for path in python_imports.sources():
        try:
            compile(python_source.tree(path), path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            fine, message = False, getattr(error, "msg", None) or str(error) or "It is nested too deeply."
            if "null bytes" in message or "unicode error" in message or "decode" in message:
                message += ". Save the file as UTF-8."
            channel.problem("syntax", message, path, getattr(error, "lineno", None))
    return fine


def _sound() -> bool:
    if not _parses():
        return False
    found = list(python_imports.interference())
    for each in found:
        channel.problem("tampered", *each)
    os.environ.update(SEARCH_PATH)
    return not found


def _imports_resolve() -> bool:
    absent = [
        python_imports.report_absent(name, path, line)
        for path in channel.given("changed") + channel.given("acceptance")
        if path in python_imports.sources()
        for name, line in python_source.imports(path, optional=False)
        if channel.touched(path, line)
    ]
    return not any(absent)


def _load(paths: list[str]) -> bool:
    """Import each file in a process of its own, and say whether all could be."""
    python_imports.preload()
    errors = {error for path in paths if not path.endswith("__main__.py") and (error := _import_error(path))}
    for cause, message, file, line in sorted(errors, key=str):
        absent = python_imports.not_found(message)
        if not (absent and python_imports.report_absent(absent, file, line)):
            channel.problem(cause, message, file, line)
    return not errors


def _import_error(path: str) -> tuple[str, str, str, int | None] | None:
    planned = [python_source.module_name(each) for each in channel.order()["given"].get("planned", [])]
    (kind, value), *_ = children.fork(partial(_import, path), IMPORT_SECONDS)
    if kind == "error":
        message, file, line, name = value
        awaited = any(f"{module}.".startswith(f"{name}.") for module in planned)
        return None if awaited else ("import_error", message, file, line)
    if kind == "timed_out":
        return "import_error", f"Importing it did not finish within {IMPORT_SECONDS} s.", path, None
    return None if kind == "finished" else ("exited", "Importing it ends the process.", path, None)


def _import(path: str, send: children.Send) -> None:
    python_imports.enter_project()
    sys.path.append(str((channel.PROJECT / path).parent))
    try:
        with suppress(pytest.skip.Exception):
            importlib.import_module(python_source.module_name(path))
    except Exception as error:
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith("/project/")]
        file, line = (frames[-1].filename.removeprefix("/project/"), frames[-1].lineno) if frames else (path, None)
        name = error.name if isinstance(error, ImportError) else None
        send("error", [channel.shorten(f"{type(error).__name__}: {error}"), file, line, name])


def _test_files() -> list[str]:
    patterns = "test_*.py", "*_test.py", "tests.py"
    return [path for path in channel.given("tests") if any(fnmatch(PurePosixPath(path).name, p) for p in patterns)]


def _run_suites() -> list[Suite]:
    """The acceptance tests and the existing ones run apart, where the developer's cannot patch anything for them."""
    python_session.warm_up()
    python_imports.preload()
    python_coverage.prepare()
    acceptance = [path for path in _test_files() if path in channel.given("acceptance")]
    own = [path for path in _test_files() if path in channel.given("changed")]
    suites = [Suite(files) for files in (acceptance, sorted(set(_test_files()) - {*acceptance, *own}), own) if files]
    for suite in suites:
        _run_suite(suite)
    return suites


def _run_suite(suite: Suite) -> None:
    def body(send: children.Send) -> None:
        with python_coverage.measuring() as switch_context:
            status = python_session.run(
                suite.files, python_session.THOROUGH, python_session.Witness(send, switch_context)
            )
        send("status", status)

    expected = {name for path in suite.files for name in python_source.declared_tests(path)}
    running, status = "", None
    for kind, value in children.fork(body):
        if kind == "collected":
            expected.add(value)
        elif kind == "started":
            channel.say("started", running := value)
        elif kind == "case":
            running = ""
            suite.cases.append(value)
            channel.say("case", value)
        elif kind == "status":
            status = value
        elif kind in ("forged", "rewritten"):
            channel.problem("tampered", "Something interfered with how the tests' results are reported.", value or "")
            return
        elif kind == "exited":
            where = f"during {running}" if running else "while the tests were loading"
            channel.problem("exited", f"The code ended the process {where}, with status {value}.")
            return
    suite.whole = _accounted_for(suite, expected, status)


def _accounted_for(suite: Suite, expected: set[str], status: int | None) -> bool:
    failed = [case for case in suite.cases if case["outcome"] == "failed"]
    absent = {(name, case["file"]) for case in failed if (name := python_imports.not_found(case["message"]))}
    if any([python_imports.report_absent(name, file) for name, file in sorted(absent)]):  # noqa: C419 - report all
        return False
    if unloaded := [case for case in failed if not case["function"]]:
        for case in unloaded:
            channel.problem("import_error", case["message"], case["file"])
        return False
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
        # pytest gives up without a report when a conftest.py cannot be loaded.
        if _load([path for path in channel.given("tests") if path.endswith("conftest.py")]):
            channel.problem("exited", "The code ended the run of the tests before they had finished. See the log.")
        return False
    reported = {name for case in suite.cases for name in (case["name"], case["name"].partition("[")[0])}
    wholly = tuple(case["name"] for case in suite.cases if not case["function"])
    left_out = sorted(name for name in expected - reported if not name.startswith(wholly))
    for file, names in groupby(left_out, lambda name: name.partition("::")[0]):
        channel.problem("tampered", f"These tests were kept from running: {', '.join(list(names)[:8])}.", file)
    return not left_out
