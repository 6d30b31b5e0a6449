"""Reads Python: calls, the routes of Flask, FastAPI and Django, and the tables of SQLAlchemy and Django."""

import ast
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from teams.checks.conformance import names, strings
from teams.checks.conformance.inventory import (
    ANY_METHOD,
    UNKNOWN,
    Inventory,
    Place,
    Route,
    Store,
    StoreUse,
    TableUse,
    Unit,
    Unreadable,
    Use,
    join_paths,
)

Function = ast.FunctionDef | ast.AsyncFunctionDef
TOO_DEEP = "It is nested too deeply to read."
LONGEST_STRING = 100_000
VERBS = ("get", "post", "put", "patch", "delete", "head", "options")
DATA = re.compile(r"(dataclass|BaseModel|NamedTuple|TypedDict|Enum|Error|Exception|Model|Base)$")
ORMS = ("sqlalchemy", "flask_sqlalchemy", "sqlmodel")
SESSION_METHODS = ("query", "add", "add_all", "get", "delete", "merge", "exec", "execute", "scalar", "scalars")
REDIS_SETUP = ("Redis", "StrictRedis", "FakeRedis", "ConnectionPool", "from_url", "close")
# For each action of a REST framework view: the word in the names of its base classes, its method, and if it has an id.
ACTIONS = {
    "list": ("List", "GET", False),
    "create": ("Create", "POST", False),
    "retrieve": ("Retrieve", "GET", True),
    "update": ("Update", "PUT", True),
    "partial_update": ("Update", "PATCH", True),
    "destroy": ("Destroy", "DELETE", True),
}
VIEWSETS = {"ModelViewSet": "List Create Retrieve Update Destroy", "ReadOnlyModelViewSet": "List Retrieve"}


def read(files: Mapping[str, bytes], code: Inventory) -> None:
    program = _Program(files)
    for path, data in files.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                program.add(path, ast.parse(data), code)
        except (SyntaxError, ValueError) as error:
            reason = f"It is not valid Python: {getattr(error, 'msg', error)}."
            code.unreadable.append(Unreadable(reason, Place(path, getattr(error, "lineno", None) or 1)))
        except (RecursionError, MemoryError):
            code.unreadable.append(Unreadable(TOO_DEEP, Place(path, 1)))
    routes = _Routes(program)
    for node, scope in program.nodes:
        try:
            routes.read(node, scope)
            _read_tables(program, node, scope, code)
            _read_call(program, node, scope, code)
            if isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp) and node not in program.inner_strings:
                strings.read(code, program.string(node, scope), scope.unit, scope.at(node))
        except RecursionError:
            code.unreadable.append(Unreadable(TOO_DEEP, scope.at(node)))
    code.routes += routes.mounted()


@dataclass(frozen=True, slots=True)
class _Scope:
    chain: tuple[str, ...]  # the qualified names in which a bare name is looked up, innermost first
    unit: Unit
    in_class: bool = False

    def at(self, node: ast.AST) -> Place:
        return Place(self.unit.path, getattr(node, "lineno", 1))

    def inside(self, name: str, in_class: bool) -> "_Scope":
        return _Scope((name, *self.chain[self.in_class :]), self.unit, in_class)


def _module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _last(node: ast.AST | None) -> str:
    """The last name in `a.b.c`, `a.b.c(...)` or `a.b.c[...]`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return _last(inner)
    return ""


def _argument(call: ast.Call, position: int | None, *keywords: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in keywords), None)


def _is_true(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is True


class _Program:
    """Every name in a project, and what it stands for as far as imports, annotations and assignments tell."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.nodes: list[tuple[ast.AST, _Scope]] = []
        self.inner_strings: set[ast.AST] = set()  # docstrings, and the parts of longer strings
        self.units: dict[str, Unit] = {}
        self.definitions: dict[str, tuple[Function | ast.ClassDef, _Scope]] = {}
        self.values: dict[str, tuple[ast.expr, _Scope]] = {}
        self.made: dict[str, tuple[ast.Call, _Scope]] = {}  # objects of libraries, by a name made up for each
        self._annotations: dict[str, tuple[ast.expr, _Scope]] = {}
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
        self._visit(tree, _Scope((name,), unit))
        if tree.body:
            code.units += list(self.units.values())[known:]

    def _visit(self, node: ast.AST, scope: _Scope) -> None:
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

    def _define(self, node: Function | ast.ClassDef, scope: _Scope) -> None:
        name = f"{scope.chain[0]}.{node.name}"
        inner = scope.inside(name, isinstance(node, ast.ClassDef))
        if isinstance(node, ast.ClassDef):
            if scope.chain == (scope.unit.name,) and not scope.unit.is_class:
                is_data = any(DATA.search(_last(each)) for each in (*node.bases, *node.decorator_list))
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

    def _import(self, node: ast.Import | ast.ImportFrom, scope: _Scope) -> None:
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
        self, table: dict[str, tuple[ast.expr, _Scope]], target: ast.expr, value: ast.expr | None, scope: _Scope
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

    def symbol(self, node: ast.expr | None, scope: _Scope) -> str:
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

    def meaning(self, node: ast.expr | None, scope: _Scope) -> str:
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

    def _annotated(self, node: ast.expr, scope: _Scope) -> str:
        match node:
            case ast.Constant(value=str(name)):
                return self.meaning(ast.Name(name), scope)
            case ast.BinOp(left=inner):
                return self._annotated(inner, scope)
            case ast.Subscript(slice=inner) if _last(node) in ("Optional", "Annotated", "Union"):
                return self._annotated(inner.elts[0] if isinstance(inner, ast.Tuple) and inner.elts else inner, scope)
        return self.meaning(node, scope)

    def unit_of(self, name: str) -> Unit | None:
        while name and name not in self.units:
            name = name.rpartition(".")[0]
        return self.units.get(name)

    def string(self, node: ast.expr | None, scope: _Scope) -> str:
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

    def ancestry(self, name: str) -> tuple[list[tuple[ast.ClassDef, _Scope]], list[str]]:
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


def _read_call(program: _Program, node: ast.AST, scope: _Scope, code: Inventory) -> None:
    if not isinstance(node, ast.Call) or not (called := program.meaning(node.func, scope)):
        return
    target = program.unit_of(called)
    if store := _store_behind(called, target):
        code.store_uses.append(StoreUse(scope.unit, store, scope.at(node)))
    elif target and target != scope.unit:
        code.uses.append(Use(scope.unit, target, scope.at(node), None if called == target.name else _last(node)))


def _store_behind(called: str, target: Unit | None) -> Store | None:
    library, *_, method = [called.partition(".")[0], *called.split(".")]
    if target:
        return (
            "sql"
            if target.is_data and called.startswith((f"{target.name}.objects.", f"{target.name}.query."))
            else None
        )
    if library in ("redis", "fakeredis") and method not in REDIS_SETUP and not method.endswith("Error"):
        return "redis"
    return "sql" if library in ORMS and method in SESSION_METHODS else None


class _Routes:
    """Routes hang on routers, which are mounted on each other in any file and any order."""

    def __init__(self, program: _Program) -> None:
        self.program = program
        self.routes: list[tuple[str, Route]] = []
        self.mounts: dict[str, list[tuple[str, str]]] = defaultdict(list)  # each router's parents and prefixes

    def mounted(self) -> list[Route]:
        found = (
            replace(route, path=join_paths(*prefixes, route.path))
            for router, route in self.routes
            for prefixes in self._prefixes(router, ())
        )
        return list(dict.fromkeys(found))

    def _prefixes(self, router: str, below: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        mounts = [mount for mount in self.mounts.get(router, ()) if mount[0] not in (router, *below)]
        if not mounts:
            yield (self._own_prefix(router),)
        for parent, prefix in mounts:
            yield from ((*above, prefix) for above in self._prefixes(parent, (router, *below)))

    def _own_prefix(self, router: str) -> str:
        if router not in self.program.made:
            return ""
        call, scope = self.program.made[router]
        return self._path(_argument(call, None, "prefix", "url_prefix"), scope)

    def _path(self, node: ast.expr | None, scope: _Scope) -> str:
        path = re.sub(r"\(\?P<(\w+)>[^()]*\)", r"{\1}", self.program.string(node, scope))
        path = re.sub(r"<(?:[^<>]*:)?(\w+)>", r"{\1}", path)
        return re.sub(r"\([^()]*\)", "{value}", path).lstrip("^").rstrip("?$")

    def _add(self, router: str, methods: list[str], path: str, at: Place) -> None:
        self.routes += [(router, Route(method, path, at)) for method in methods]

    def _listed(self, node: ast.expr | None, scope: _Scope) -> list[str]:
        if node is None:
            return []
        node, scope = self.program.values.get(self.program.symbol(node, scope), (node, scope))
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            methods = [self.program.string(each, scope) for each in node.elts]
            return [ANY_METHOD] if UNKNOWN in methods else [method.upper() for method in methods]
        return [ANY_METHOD]

    def read(self, node: ast.AST, scope: _Scope) -> None:
        match node:
            case ast.FunctionDef(decorator_list=decorators) | ast.AsyncFunctionDef(decorator_list=decorators):
                for decorator in decorators:
                    self._decorator(decorator, scope)
            case ast.Call(func=ast.Attribute(value=owner, attr=method)):
                self._registration(node, self.program.meaning(owner, scope), method, scope)
            case (
                ast.Assign(targets=[ast.Name() as target], value=value)
                | ast.AugAssign(target=ast.Name() as target, value=value)
                | ast.AnnAssign(target=ast.Name() as target, value=ast.expr() as value)
            ) if target.id.lower().endswith(("patterns", "urls", "routes")):
                self._patterns(self.program.symbol(target, scope), value, scope)

    def _decorator(self, node: ast.expr, scope: _Scope) -> None:
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr=verb)) if verb in (*VERBS, "route", "api_route"):
                router, given = self.program.meaning(owner, scope), _argument(node, 0, "path", "rule")
                path = self._path(given, scope)
                if (
                    given
                    and not router.startswith(("unittest", "mock"))
                    and (not path or path.startswith(("/", UNKNOWN)))
                ):
                    methods = [verb.upper()] if verb in VERBS else self._listed(_argument(node, None, "methods"), scope)
                    self._add(router, methods or ["GET"], path, scope.at(node))

    def _registration(self, call: ast.Call, router: str, method: str, scope: _Scope) -> None:
        first, second = _argument(call, 0, "router", "blueprint", "rule", "path"), _argument(call, 1, "app", "endpoint")
        if method in ("register_blueprint", "include_router") and (child := self.program.meaning(first, scope)):
            given = _argument(call, None, "prefix", "url_prefix")
            # Flask's prefix takes the place of the blueprint's own, and FastAPI's goes before the router's.
            own = "" if given and method == "register_blueprint" else self._own_prefix(child)
            self.mounts[child].append((router, join_paths(self._path(given, scope), own).rstrip("/")))
        elif method == "mount" and (child := self.program.meaning(second, scope)):
            self.mounts[child].append((router, self._path(first, scope)))
        elif method in ("add_url_rule", "add_api_route"):
            view = _argument(call, 2, "view_func") or second
            methods = self._listed(_argument(call, None, "methods"), scope) or self._view_methods(view, scope)
            self._add(router, methods or ["GET"], self._path(first, scope), scope.at(call))
        elif method == "register" and router.startswith("rest_framework"):
            self._viewset(router, self._path(first, scope), self.program.meaning(second, scope), scope.at(call))

    def _patterns(self, router: str, node: ast.expr, scope: _Scope, prefix: str = "") -> None:
        match node:
            case ast.List(elts=items) | ast.Tuple(elts=items):
                for item in items:
                    self._patterns(router, item, scope, prefix)
            case ast.BinOp(left=left, right=right):
                self._patterns(router, ast.List([left, right]), scope, prefix)
            case ast.Starred(value=inner):
                self._patterns(router, inner, scope, prefix)
            case ast.Call(args=[given, view, *_]) if self.program.symbol(node.func, scope).startswith("django."):
                path = prefix + self._path(given, scope)
                if isinstance(view, ast.Call) and _last(view) == "include" and view.args:
                    included = view.args[0]
                    included = included.elts[0] if isinstance(included, ast.Tuple) and included.elts else included
                    self._patterns(router, included, scope, path)
                elif _last(view) != "urls":
                    self._add(router, self._view_methods(view, scope) or [ANY_METHOD], path, scope.at(node))
            case ast.Constant(value=str(module)):
                self.mounts[f"{self.program.absolute(module)}.urlpatterns"].append((router, prefix))
            case ast.Attribute(value=owner, attr="urls") if self.program.meaning(owner, scope) in self.program.made:
                self.mounts[self.program.meaning(owner, scope)].append((router, prefix))
            case ast.Name() | ast.Attribute() if symbol := self.program.symbol(node, scope):
                self.mounts[f"{symbol}.urlpatterns" if symbol in self.program.units else symbol].append(
                    (router, prefix)
                )

    def _view_methods(self, view: ast.expr | None, scope: _Scope) -> list[str]:
        """Empty for a view that does not say."""
        match view:
            case ast.Call(func=ast.Attribute(attr="as_view"), args=[ast.Dict(keys=verbs)]):
                return [self.program.string(verb, scope).upper() for verb in verbs]
            case ast.Call(func=ast.Attribute(value=owner, attr="as_view")):
                name = self.program.meaning(owner, scope)
                ours, theirs = self.program.ancestry(name)
                if any(base.startswith("django.") and not base.endswith(".View") for base in theirs):
                    return []
                own = [each.name for node, _ in ours for each in node.body if isinstance(each, Function)]
                return [verb.upper() for verb in own if verb in VERBS] + [verb for verb, _ in self._actions(name)]
            case ast.Call(args=[wrapped]):
                return self._view_methods(wrapped, scope)
        function, inner = self.program.definitions.get(self.program.symbol(view, scope), (None, scope))
        for decorator in function.decorator_list if function else ():
            name = _last(decorator)
            if isinstance(decorator, ast.Call) and name in ("require_http_methods", "api_view"):
                return self._listed(_argument(decorator, 0, "http_method_names"), inner) or ["GET"]
            if name in ("require_GET", "require_safe", "require_POST"):
                return ["POST" if name == "require_POST" else "GET"]
        return []

    def _actions(self, view: str) -> list[tuple[str, bool]]:
        ours, theirs = self.program.ancestry(view)
        bases = [base.rpartition(".")[2] for base in theirs if base.startswith("rest_framework")]
        words = " ".join(VIEWSETS.get(base, base) for base in bases)
        own = {each.name for node, _ in ours for each in node.body if isinstance(each, Function)} if bases else set()
        return [(verb, one) for action, (word, verb, one) in ACTIONS.items() if word in words or action in own]

    def _viewset(self, router: str, prefix: str, view: str, at: Place) -> None:
        for verb, one in self._actions(view):
            self._add(router, [verb], f"{prefix}/{{id}}/" if one else f"{prefix}/", at)
        for node, scope in self.program.ancestry(view)[0]:
            for function in (each for each in node.body if isinstance(each, Function)):
                for call in function.decorator_list:
                    if isinstance(call, ast.Call) and _last(call) == "action":
                        name = self._path(_argument(call, 2, "url_path"), scope) or function.name
                        path = join_paths(prefix, "{id}" if _is_true(_argument(call, 1, "detail")) else "", f"{name}/")
                        self._add(router, self._listed(_argument(call, 0, "methods"), scope) or ["GET"], path, at)


def _read_tables(program: _Program, node: ast.AST, scope: _Scope, code: Inventory) -> None:
    if isinstance(node, ast.Call) and _last(node) == "Table" and program.meaning(node.func, scope).startswith(ORMS):
        given = [each for each in node.args if isinstance(each, ast.Call) and _last(each) == "Column"]
        columns = tuple(program.string(_argument(each, 0, "name"), scope) for each in given)
        code.tables.append(TableUse(program.string(_argument(node, 0, "name"), scope), columns, scope.at(node)))
    elif isinstance(node, ast.ClassDef):
        name = f"{scope.chain[0]}.{node.name}"
        ours, theirs = program.ancestry(name)
        is_django = any(base.startswith("django.") and ".models." in base for base in theirs)
        if table := (_django_table if is_django else _alchemy_table)(program, name, ours, theirs):
            code.tables.append(table)


def _fields(classes: list[tuple[ast.ClassDef, _Scope]]) -> Iterator[tuple[str, str, ast.Call | None, _Scope]]:
    """The name, annotation and call of each attribute of some classes."""
    for node, scope in classes:
        for statement in node.body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() as call):
                    yield name, "", call, scope
                case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=value):
                    yield name, _last(annotation) or "type", value if isinstance(value, ast.Call) else None, scope


def _setting(program: _Program, name: str) -> ast.expr | None:
    return program.values[name][0] if name in program.values else None


def _alchemy_table(
    program: _Program, name: str, ours: list[tuple[ast.ClassDef, _Scope]], theirs: list[str]
) -> TableUse | None:
    node, scope = ours[0]
    given = program.string(_setting(program, f"{name}.__tablename__"), scope)
    is_sqlmodel = any(keyword.arg == "table" and _is_true(keyword.value) for keyword in node.keywords)
    is_flask = any(base.startswith("flask_sqlalchemy") for base in theirs)
    if not (given or is_sqlmodel or is_flask) or _is_true(_setting(program, f"{name}.__abstract__")):
        return None
    columns = []
    for field, annotation, call, inner in _fields(ours):
        if call and _last(call) in ("Column", "mapped_column"):
            named = program.string(_argument(call, 0, "name"), inner)
            columns.append(field if named in ("", UNKNOWN) else named)
        elif (annotation == "Mapped" and not call) or (is_sqlmodel and annotation and _last(call) != "Relationship"):
            columns.append(field)
    table = given or (node.name.lower() if is_sqlmodel else names.snake(node.name))
    return TableUse(table, tuple(columns), scope.at(node))


def _django_table(
    program: _Program, name: str, ours: list[tuple[ast.ClassDef, _Scope]], theirs: list[str]
) -> TableUse | None:
    node, scope = ours[0]
    if not any(base.endswith((".Model", ".AbstractUser", ".AbstractBaseUser")) for base in theirs):
        return None
    if any(_is_true(_setting(program, f"{name}.Meta.{option}")) for option in ("abstract", "proxy")):
        return None
    columns, has_key = [], False
    for field, _, call, inner in _fields(ours):
        if call and _last(call).endswith(("Field", "ForeignKey")) and _last(call) != "ManyToManyField":
            default = f"{field}_id" if _last(call) in ("ForeignKey", "OneToOneField") else field
            columns.append(program.string(_argument(call, None, "db_column"), inner) or default)
            has_key = has_key or _is_true(_argument(call, None, "primary_key"))
    app = scope.chain[-1].partition(".models")[0].rpartition(".")[2]
    given = program.string(_setting(program, f"{name}.Meta.db_table"), scope)
    table = given or f"{app}_{node.name.lower()}"
    return TableUse(table, tuple(columns if has_key else ["id", *columns]), scope.at(node), "" if given else node.name)
