"""What can be told about Python files by reading them."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath

from . import channel

Function = ast.FunctionDef | ast.AsyncFunctionDef
CHECKING_CALL = re.compile(r"_?assert.*|raises|warns|deprecated_call|RaisesGroup|check_call|check_returncode")


@cache
def tree(path: str) -> ast.Module:
    return ast.parse((channel.PROJECT / path).read_bytes(), path)


def module_name(path: str) -> str:
    parts = PurePosixPath(path).with_suffix("").parts
    if parts[0] == "src" and len(parts) > 1 and not (channel.PROJECT / "src/__init__.py").exists():
        parts = parts[1:]
    return ".".join(parts).removesuffix(".__init__")


def imports(path: str, optional: bool = True) -> Iterator[tuple[str, int]]:
    """Each absolute import with its line. One under `try` or `if` is optional."""
    pending: list[ast.AST] = [tree(path)]
    for node in pending:
        if isinstance(node, ast.Import):
            yield from ((alias.name, node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module, node.lineno
        elif not isinstance(node, ast.expr) and (optional or not isinstance(node, ast.Try | ast.If)):
            pending += ast.iter_child_nodes(node)


def _is_filler(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(value=ast.Constant()) | ast.Return(value=None | ast.Constant(value=None)):
            return True
        case ast.Raise(exc=ast.expr() as error):
            return ast.unparse(error).startswith("NotImplemented")
    return False


def is_empty(path: str) -> bool:
    return all(map(_is_filler, tree(path).body))


@cache
def bodies(path: str) -> list[range]:
    """For each function, the lines that only calling it can run. A stub has none."""
    return [
        range(0) if all(map(_is_filler, node.body)) else range(node.body[0].lineno, (node.end_lineno or 0) + 1)
        for node in ast.walk(tree(path))
        if isinstance(node, Function)
    ]


def declared_tests(path: str) -> Iterator[str]:
    """The tests that pytest is sure to find in a file, named as it would name them."""

    def functions(body: list[ast.stmt]) -> list[str]:
        found = [node for node in body if isinstance(node, Function) and node.name.startswith("test")]
        return [node.name for node in found if not any("fixture" in ast.unparse(each) for each in node.decorator_list)]

    yield from (f"{path}::{name}" for name in functions(tree(path).body))
    for node in (node for node in tree(path).body if isinstance(node, ast.ClassDef)):
        named = node.name.startswith("Test")
        if named and not re.search(r"__init__|__new__|__test__|abstractmethod", ast.unparse(node)):
            yield from (f"{path}::{node.name}::{name}" for name in functions(node.body))


def checking_lines(path: str) -> set[int]:
    """The lines that make a check which could fail."""
    lines: set[int] = set()
    pending: list[tuple[ast.AST, list[int]]] = [(tree(path), [])]
    for node, guards in pending:
        if _fails(node):
            lines.update(guards)  # in a passing test it is the condition that runs, not the failure
        elif isinstance(node, ast.Assert | ast.Call) and _checks(node):
            lines.add(node.lineno)
        if isinstance(node, ast.If | ast.Try | ast.For):
            guards = [*guards, node.lineno]
        swallowed = node.body if isinstance(node, ast.Try) and any(map(_swallows, node.handlers)) else []
        pending += [(child, guards) for child in ast.iter_child_nodes(node) if child not in swallowed]
    return lines


def _called(node: ast.Call) -> str:
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def _fails(node: ast.AST) -> bool:
    match node:
        case ast.Assert(test=ast.Constant(value=value)):
            return not value
        case ast.Raise(exc=ast.expr() as error):
            return ast.unparse(error).startswith("AssertionError")
    return isinstance(node, ast.Call) and _called(node) == "fail"


def _checks(node: ast.Assert | ast.Call) -> bool:
    if isinstance(node, ast.Assert):
        return not _foregone(node.test)
    if not CHECKING_CALL.fullmatch(_called(node)):
        return False
    if not re.match(r"assert[A-Z]", _called(node)) or not node.args:
        return True
    return not all(map(_foregone, node.args)) and not (len(node.args) == 2 and _same(*node.args))


def _same(left: ast.expr, right: ast.expr) -> bool:
    return isinstance(left, ast.Name) and ast.dump(left) == ast.dump(right)


def _foregone(test: ast.expr) -> bool:
    match test:
        case ast.BoolOp(op=ast.Or(), values=values):
            return any(isinstance(value, ast.Constant) and value.value for value in values)
        case ast.Compare(left=left, comparators=[right]) if _same(left, right):
            return True
    return not any(isinstance(node, ast.Name) for node in ast.walk(test))


def _swallows(handler: ast.ExceptHandler) -> bool:
    broad = not handler.type or re.search(r"\b(BaseException|Exception|AssertionError)\b", ast.unparse(handler.type))
    return bool(broad) and all(isinstance(each, ast.Pass | ast.Return | ast.Continue) for each in handler.body)
