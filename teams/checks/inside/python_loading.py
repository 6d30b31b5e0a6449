"""The Python stack's actions that run no test. They do without pytest, whose import would double their time."""

import importlib
import importlib.metadata
import os
import re
import sys
import traceback
from fnmatch import fnmatch
from functools import partial
from pathlib import PurePosixPath

from . import channel, children, python_hooks, python_imports, python_source, starting

IMPORT_SECONDS = 20
SEARCH_PATH = {"PYTHONPATH": os.pathsep.join(["/tutti", *python_imports.ROOTS])}
MOST_DEPENDENTS = 50

Error = tuple[str, str, str, int | None]


def offered() -> None:
    for name, version in sorted((each.name.lower(), each.version) for each in importlib.metadata.distributions()):
        channel.say("package", [name, version])


def pins() -> None:
    if _parses():
        for package in sorted(python_imports.used().items()):
            channel.say("package", package)


def check() -> None:
    if sound() and _imports_resolve():
        # A test file is only read while the code that it imports is still to come.
        load(touched(channel.given("code") + ([] if channel.given("planned") else test_files())))
        if channel.given("lost"):
            _load_dependents()


def start() -> None:
    if not channel.given("code"):
        channel.problem("no_code", "There is no code to start.")
    elif channel.given("command"):
        starting.service(SEARCH_PATH | {"TUTTI_NOTE_CODE": "1"}, python_hooks.RAN_THE_CODE.exists)
    elif sound():
        load(modules := touched(channel.given("code")))
        which = "module" if modules == channel.given("code") else "changed module"
        channel.say("start", {"ok": True, "reason": f"Every {which} imports."})


def touched(paths: list[str]) -> list[str]:
    return [path for path in paths if channel.touched(path)]


def _parses() -> bool:
    fine = True
    for path in python_imports.sources() + channel.given("unbuilt"):
        try:
            compile(python_source.tree(path), path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            fine, message = False, getattr(error, "msg", None) or str(error) or "It is nested too deeply."
            if "null bytes" in message or "unicode error" in message or "decode" in message:
                message += ". Save the file as UTF-8."
            channel.problem("syntax", message, path, getattr(error, "lineno", None))
    return fine


def sound() -> bool:
    if not _parses():
        return False
    found = list(python_imports.interference())
    for each in found:
        channel.problem("tampered", *each)
    misnamed = [path for path in test_files() if "[" in path or "::" in path]
    for path in misnamed:
        channel.problem("import_error", "pytest cannot run a file with `[` or `::` in its path. Rename it.", path)
    os.environ.update(SEARCH_PATH)
    return not (found or misnamed)


def _imports_resolve() -> bool:
    absent = [
        python_imports.report_absent(name, path, line)
        for path in channel.given("changed") + channel.given("acceptance")
        if path in python_imports.sources()
        for name, line in python_source.imports(path, optional=False)
        if channel.touched(path, line)
    ]
    return not any(absent)


def load(paths: list[str]) -> bool:
    """Import each file in a process of its own, and say whether all could be."""
    errors = _import_errors(paths)
    for cause, message, file, line in errors:
        absent = python_imports.not_found(message)
        if not (absent and python_imports.report_absent(absent, file, line)):
            channel.problem(cause, message, file, line)
    return not errors


def _load_dependents() -> None:
    """Of the files that a change left alone, those that import a name which it removed. Other faults are not its."""
    lost = set(channel.given("lost"))
    paths = [path for path in channel.given("code") if not channel.touched(path) and lost & python_imports.taken(path)]
    for cause, message, file, line in _import_errors(paths[:MOST_DEPENDENTS]):
        if lost.intersection(re.findall(r"(\w+)'", message)):
            channel.problem(cause, message, file, line)


def _import_errors(paths: list[str]) -> list[Error]:
    if paths:
        python_imports.preload()
    return sorted(
        {each for path in paths if not path.endswith("__main__.py") and (each := _import_error(path))}, key=str
    )


def _import_error(path: str) -> Error | None:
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
        importlib.import_module(python_source.module_name(path))
    except SystemExit:
        raise
    except BaseException as error:
        if type(error).__name__ == "Skipped":  # by pytest
            return
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith("/project/")]
        file, line = (frames[-1].filename.removeprefix("/project/"), frames[-1].lineno) if frames else (path, None)
        name = error.name if isinstance(error, ImportError) else None
        send("error", [channel.shorten(f"{type(error).__name__}: {error}"), file, line, name])


def test_files() -> list[str]:
    patterns = "test_*.py", "*_test.py", "tests.py"
    return [path for path in channel.given("tests") if any(fnmatch(PurePosixPath(path).name, p) for p in patterns)]
