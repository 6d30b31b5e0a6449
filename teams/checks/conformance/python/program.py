"""The names in Python code, and what each stands for."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from teams.checks.conformance import names
from teams.checks.conformance.inventory import (
    UNKNOWN,
    Inventory,
    Place,
    Unit,
)

Function = ast.FunctionDef | ast.AsyncFunctionDef
LONGEST_STRING = 100_000
DATA = re.compile(r"(dataclass|BaseModel|NamedTuple|TypedDict|Enum|Error|Exception|Model|Base)$")


@dataclass(frozen=True, slots=True)
class Scope:
    chain: tuple[str, ...]  # the qualified names in which a bare name is looked up, innermost first
    unit: Unit
    in_class: bool = False

    def at(self, node: ast.AST) -> Place:
        return Place(self.unit.path, getattr(node, "lineno", 1))

    def inside(self, name: str, in_class: bool) -> "Scope":
        return Scope((name, *self.chain[self.in_class :]), self.unit, in_class)


def _module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def last_name(node: ast.AST | None) -> str:
    """The last name in `a.b.c`, `a.b.c(...)` or `a.b.c[...]`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return last_name(inner)
    return ""


def argument(call: ast.Call, position: int | None, *keywords: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in keywords), None)


def is_true(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is True


class Program:
    """Every name in a project, and what it stands for as far as imports, annotations and assignments tell."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.nodes: list[tuple[ast.AST, Scope]] = []
        self.inner_strings: set[ast.AST] = set()  # docstrings, and the parts of longer strings
        self.units: dict[str, Unit] = {}
        self.definitions: dict[str, tuple[Function | ast.ClassDef, Scope]] = {}
        self.values: dict[str, tuple[ast.expr, Scope]] = {}
        self.made: dict[str, tuple[ast.Call, Scope]] = {}  # objects of libraries, by a name made up for each
        self._annotations: dict[str, tuple[ast.expr, Scope]] = {}
        self._aliases: dict[str, str] = {}
        self._locals: set[str] = set()
        self._stars: dict[str, list[str]] = defaultdict(list)
        self._classes_by_style: dict[str, str] = {}
        self._meanings: dict[str, str] = {}
        self._strings: dict[str, str] = {}
        self._roots: dict[str, str] = {}
        for path in sorted(files, key=lambda path: -path.count("/")):
            parts = _module_name(path).split(".")
            for start, name in enumerate(parts):  # any folder that is not a package may be on the import path
                if not start or not (
                    f"{'/'.join(parts[:start])}/__init__.py" in files or name in sys.stdlib_module_names
                ):
                    self._roots[name] = ".".join(parts[: start + 1])

    def add(self, path: str, tree: ast.Module, code: Inventory) -> None:
        name, known = _module_name(path), len(self.units)
        unit = self.units[name] = Unit(name, path, is_class=False)
        self._visit(tree, Scope((name,), unit))
        if tree.body:
            code.units += list(self.units.values())[known:]

    def _visit(self, node: ast.AST, scope: Scope) -> None:
        if isinstance(node, ast.Call | ast.Assign | ast.AugAssign | ast.AnnAssign | ast.JoinedStr | ast.BinOp):
            self.nodes.append((node, scope))
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._define(node, scope)
                return
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._bind(self.values, target, value, scope)
            case ast.AnnAssign(target=target, annotation=annotation, value=assigned):
                self._bind(self._annotations, target, annotation, scope)
                self._bind(self.values, target, assigned, scope)
            case ast.withitem(optional_vars=ast.expr() as target, context_expr=value):
                self._bind(self.values, target, value, scope)
            case ast.Return(value=returned) | ast.Yield(value=returned):
                self._bind(self.values, ast.Name("return"), returned, scope)
            case ast.Name(id=name, ctx=ast.Store()):
                self._locals.add(f"{scope.chain[0]}.{name}")
            case ast.Constant(value=str()):
                self.nodes.append((node, scope))
            case ast.Expr() | ast.JoinedStr() | ast.BinOp(op=ast.Add()):
                self.inner_strings.update(ast.iter_child_nodes(node))
        for child in ast.iter_child_nodes(node):
            self._visit(child, scope)

    def _define(self, node: Function | ast.ClassDef, scope: Scope) -> None:
        name = f"{scope.chain[0]}.{node.name}"
        inner = scope.inside(name, isinstance(node, ast.ClassDef))
        if isinstance(node, ast.ClassDef):
            if scope.chain == (scope.unit.name,) and not scope.unit.is_class:
                is_data = any(DATA.search(last_name(each)) for each in (*node.bases, *node.decorator_list))
                self.units[name] = Unit(name, scope.unit.path, is_class=True, is_data=is_data)
                self._classes_by_style[names.styleless(node.name)] = name
                inner = replace(inner, unit=self.units[name])
        else:
            self._bind(self._annotations, ast.Name("return"), node.returns, inner)
            for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
                self._locals.add(f"{name}.{parameter.arg}")
                if scope.in_class and parameter.arg in ("self", "cls"):
                    self._aliases[f"{name}.{parameter.arg}"] = scope.chain[0]
                elif parameter.annotation:
                    self._annotations[f"{name}.{parameter.arg}"] = parameter.annotation, scope
        self.definitions[name] = node, inner
        self.nodes.append((node, scope))
        for statement in node.body:
            self._visit(statement, inner)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        here = scope.chain[0]
        for alias in node.names:
            if isinstance(node, ast.Import):
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                self._aliases[f"{here}.{alias.asname or bound}"] = self.absolute(bound)
                continue
            source = self.absolute(node.module or "")
            if node.level:
                package = PurePosixPath(scope.unit.path).parts[: -node.level]
                source = ".".join(filter(None, [*package, node.module]))
            if alias.name == "*":
                self._stars[here].append(source)
            else:
                self._aliases[f"{here}.{alias.asname or alias.name}"] = f"{source}.{alias.name}".lstrip(".")

    def _bind(
        self, table: dict[str, tuple[ast.expr, Scope]], target: ast.expr, value: ast.expr | None, scope: Scope
    ) -> None:
        if value is None or (isinstance(value, ast.Constant) and value.value is None):
            return
        match target:
            case ast.Name(id=name):
                table.setdefault(f"{scope.chain[0]}.{name}", (value, scope))
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if f"{scope.chain[0]}.{owner}" in self._aliases:
                table.setdefault(f"{self._aliases[f'{scope.chain[0]}.{owner}']}.{name}", (value, scope))

    def absolute(self, module: str) -> str:
        first, dot, rest = module.partition(".")
        return self._roots.get(first, first) + dot + rest

    def _knows(self, name: str) -> bool:
        return name in self._locals or name in self._aliases or name in self.definitions

    def symbol(self, node: ast.expr | None, scope: Scope) -> str:
        """The qualified name of the variable, function or class that an expression names."""
        match node:
            case ast.Name(id=name):
                homes = (*scope.chain, *self._stars.get(scope.chain[-1], ()))
                found = next((f"{home}.{name}" for home in homes if self._knows(f"{home}.{name}")), "")
            case ast.Attribute(value=value, attr=name) if owner := self.meaning(value, scope):
                found = f"{owner}.{name}"
            case _:
                return ""
        seen = set()
        while found in self._aliases and found not in seen:
            seen.add(found)
            found = self._aliases[found]
        return found

    def meaning(self, node: ast.expr | None, scope: Scope) -> str:
        """Like `symbol`, but through variables. An instance of one of the project's classes means that class."""
        match node:
            case ast.Call(func=function):
                called = self.meaning(function, scope)
                if called in self.definitions:
                    is_class = isinstance(self.definitions[called][0], ast.ClassDef)
                    return called if is_class else self._meaning_of(f"{called}.return")
                if not called or self.unit_of(called):
                    return ""
                name = f"{called}({id(node)})"
                self.made[name] = node, scope
                return name
            case ast.Await(value=inner) | ast.IfExp(body=inner):
                return self.meaning(inner, scope)
            case ast.BoolOp(values=options):
                return next(filter(None, (self.meaning(option, scope) for option in options)), "")
        return self._meaning_of(self.symbol(node, scope))

    def _meaning_of(self, symbol: str) -> str:
        if symbol not in self._meanings:
            self._meanings[symbol] = ""  # what `a = a.next` finds while `a` is being worked out
            self._meanings[symbol] = self._work_out(symbol)
        return self._meanings[symbol]

    def _work_out(self, symbol: str) -> str:
        annotated = self._annotated(*self._annotations[symbol]) if symbol in self._annotations else ""
        if annotated in self.units:
            return annotated
        assigned = self.meaning(*self.values[symbol]) if symbol in self.values else ""
        if assigned or annotated:
            return assigned or annotated
        if symbol in self._locals:  # an injected `order_repository` is very likely an OrderRepository
            return self._classes_by_style.get(names.styleless(symbol.rpartition(".")[2]), "")
        return "" if symbol in self.values or symbol.endswith(".return") else symbol

    def _annotated(self, node: ast.expr, scope: Scope) -> str:
        match node:
            case ast.Constant(value=str(name)):
                return self.meaning(ast.Name(name), scope)
            case ast.BinOp(left=inner):
                return self._annotated(inner, scope)
            case ast.Subscript(slice=inner) if last_name(node) in ("Optional", "Annotated", "Union"):
                return self._annotated(inner.elts[0] if isinstance(inner, ast.Tuple) and inner.elts else inner, scope)
        return self.meaning(node, scope)

    def unit_of(self, name: str) -> Unit | None:
        while name and name not in self.units:
            name = name.rpartition(".")[0]
        return self.units.get(name)

    def string(self, node: ast.expr | None, scope: Scope) -> str:
        match node:
            case None:
                return ""
            case ast.Constant(value=str(text)):
                return text
            case ast.JoinedStr(values=parts):
                return "".join(self.string(part, scope) for part in parts)[:LONGEST_STRING]
            case ast.FormattedValue(value=inner):
                return self.string(inner, scope)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return (self.string(left, scope) + self.string(right, scope))[:LONGEST_STRING]
        symbol = self.symbol(node, scope)
        if symbol in self.values and symbol not in self._strings:
            self._strings[symbol] = UNKNOWN
            self._strings[symbol] = self.string(*self.values[symbol])
        return self._strings.get(symbol, UNKNOWN)

    def ancestry(self, name: str) -> tuple[list[tuple[ast.ClassDef, Scope]], list[str]]:
        """A class with its ancestors in the project, and the names of those in libraries."""
        ours, theirs, queue = [], [], [name]
        for each in queue:
            node, scope = self.definitions.get(each, (None, None))
            if isinstance(node, ast.ClassDef) and scope:
                ours.append((node, scope))
                queue += [found for base in node.bases if (found := self.meaning(base, scope)) not in queue]
            else:
                theirs.append(each)
        return ours, theirs
