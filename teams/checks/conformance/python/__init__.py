"""Reads Python: calls, routes and tables."""

import ast
import warnings
from collections.abc import Mapping

from teams.checks.conformance import strings
from teams.checks.conformance.inventory import Inventory, Place, StoreUse, Unreadable, Use
from teams.checks.conformance.python import stores
from teams.checks.conformance.python.program import Program, Scope, last_name
from teams.checks.conformance.python.routes import Routes

TOO_DEEP = "It is nested too deeply to read."


def read(files: Mapping[str, bytes], code: Inventory) -> None:
    program = Program(files)
    for path, data in files.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                program.add(path, ast.parse(data), code)
        except (SyntaxError, ValueError) as error:
            reason = f"It is not valid Python: {getattr(error, 'msg', error)}."
            code.unreadable.append(Unreadable(reason, Place(path, getattr(error, "lineno", None) or 1)))
        except (RecursionError, MemoryError):
            code.unreadable.append(Unreadable(TOO_DEEP, Place(path, 1)))
    routes = Routes(program)
    for node, scope in program.nodes:
        try:
            routes.read(node, scope)
            stores.read_tables(program, node, scope, code)
            _read_call(program, node, scope, code)
            if isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp) and node not in program.inner_strings:
                strings.read(code, program.string(node, scope), scope.unit, scope.at(node))
        except RecursionError:
            code.unreadable.append(Unreadable(TOO_DEEP, scope.at(node)))
    code.routes += routes.mounted()


def _read_call(program: Program, node: ast.AST, scope: Scope, code: Inventory) -> None:
    if not isinstance(node, ast.Call) or not (called := program.meaning(node.func, scope)):
        return
    target = program.unit_of(called)
    if store := stores.behind(called, target):
        code.store_uses.append(StoreUse(scope.unit, store, scope.at(node)))
    elif target and target != scope.unit:
        code.uses.append(Use(scope.unit, target, scope.at(node), None if called == target.name else last_name(node)))
