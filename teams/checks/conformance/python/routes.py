"""The routes of Flask, FastAPI, Django and REST framework."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from teams.checks.conformance.inventory import (
    ANY_METHOD,
    MOST_ROUTES,
    UNKNOWN,
    Place,
    Route,
    join_paths,
)
from teams.checks.conformance.python.program import Function, Program, Scope, argument, is_true, last_name

VERBS = ("get", "post", "put", "patch", "delete", "head", "options")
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


class Routes:
    """Routes hang on routers, which are mounted on each other in any file and any order."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.routes: list[tuple[str, Route]] = []
        self.mounts: dict[str, list[tuple[str, str]]] = defaultdict(list)  # each router's parents and prefixes

    def mounted(self) -> list[Route]:
        found = (
            replace(route, path=join_paths(*prefixes, route.path))
            for router, route in self.routes
            for prefixes in self._prefixes(router, ())
        )
        return list(dict.fromkeys(islice(found, MOST_ROUTES)))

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
        return self._path(argument(call, None, "prefix", "url_prefix"), scope)

    def _path(self, node: ast.expr | None, scope: Scope) -> str:
        path = re.sub(r"\(\?P<(\w+)>[^()]*\)", r"{\1}", self.program.string(node, scope))
        path = re.sub(r"<(?:[^<>]*:)?(\w+)>", r"{\1}", path)
        return re.sub(r"\([^()]*\)", "{value}", path).lstrip("^").rstrip("?$")

    def _add(self, router: str, methods: list[str], path: str, at: Place) -> None:
        self.routes += [(router, Route(method, path, at)) for method in methods]

    def _listed(self, node: ast.expr | None, scope: Scope) -> list[str]:
        if node is None:
            return []
        node, scope = self.program.values.get(self.program.symbol(node, scope), (node, scope))
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            methods = [self.program.string(each, scope) for each in node.elts]
            return [ANY_METHOD] if UNKNOWN in methods else [method.upper() for method in methods]
        return [ANY_METHOD]

    def read(self, node: ast.AST, scope: Scope) -> None:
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

    def _decorator(self, node: ast.expr, scope: Scope) -> None:
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr=verb)) if verb in (*VERBS, "route", "api_route"):
                router, given = self.program.meaning(owner, scope), argument(node, 0, "path", "rule")
                path = self._path(given, scope)
                if (
                    given
                    and not router.startswith(("unittest", "mock"))
                    and (not path or path.startswith(("/", UNKNOWN)))
                ):
                    methods = [verb.upper()] if verb in VERBS else self._listed(argument(node, None, "methods"), scope)
                    self._add(router, methods or ["GET"], path, scope.at(node))

    def _registration(self, call: ast.Call, router: str, method: str, scope: Scope) -> None:
        first, second = argument(call, 0, "router", "blueprint", "rule", "path"), argument(call, 1, "app", "endpoint")
        if method in ("register_blueprint", "include_router") and (child := self.program.meaning(first, scope)):
            given = argument(call, None, "prefix", "url_prefix")
            # Flask's prefix takes the place of the blueprint's own, and FastAPI's goes before the router's.
            own = "" if given and method == "register_blueprint" else self._own_prefix(child)
            self.mounts[child].append((router, join_paths(self._path(given, scope), own).rstrip("/")))
        elif method == "mount" and (child := self.program.meaning(second, scope)):
            self.mounts[child].append((router, self._path(first, scope)))
        elif method in ("add_url_rule", "add_api_route"):
            view = argument(call, 2, "view_func") or second
            methods = self._listed(argument(call, None, "methods"), scope) or self._view_methods(view, scope)
            self._add(router, methods or ["GET"], self._path(first, scope), scope.at(call))
        elif method == "register" and router.startswith("rest_framework"):
            self._viewset(router, self._path(first, scope), self.program.meaning(second, scope), scope.at(call))

    def _patterns(self, router: str, node: ast.expr, scope: Scope, prefix: str = "") -> None:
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
                if isinstance(view, ast.Call) and last_name(view) == "include" and view.args:
                    included = view.args[0]
                    included = included.elts[0] if isinstance(included, ast.Tuple) and included.elts else included
                    self._patterns(router, included, scope, path)
                elif last_name(view) != "urls":
                    self._add(router, self._view_methods(view, scope) or [ANY_METHOD], path, scope.at(node))
            case ast.Constant(value=str(module)):
                self.mounts[f"{self.program.absolute(module)}.urlpatterns"].append((router, prefix))
            case ast.Attribute(value=owner, attr="urls") if self.program.meaning(owner, scope) in self.program.made:
                self.mounts[self.program.meaning(owner, scope)].append((router, prefix))
            case ast.Name() | ast.Attribute() if symbol := self.program.symbol(node, scope):
                self.mounts[f"{symbol}.urlpatterns" if symbol in self.program.units else symbol].append(
                    (router, prefix)
                )

    def _view_methods(self, view: ast.expr | None, scope: Scope) -> list[str]:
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
            name = last_name(decorator)
            if isinstance(decorator, ast.Call) and name in ("require_http_methods", "api_view"):
                return self._listed(argument(decorator, 0, "http_method_names"), inner) or ["GET"]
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
                    if isinstance(call, ast.Call) and last_name(call) == "action":
                        name = self._path(argument(call, 2, "url_path"), scope) or function.name
                        path = join_paths(prefix, "{id}" if is_true(argument(call, 1, "detail")) else "", f"{name}/")
                        self._add(router, self._listed(argument(call, 0, "methods"), scope) or ["GET"], path, at)
