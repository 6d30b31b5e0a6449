"""The tables of SQLAlchemy and Django, and the calls that reach a database or Redis."""

import ast
from collections.abc import Iterator

from teams.checks.conformance import names
from teams.checks.conformance.inventory import (
    UNKNOWN,
    Inventory,
    Store,
    TableUse,
    Unit,
)
from teams.checks.conformance.python.program import Program, Scope, argument, is_true, last_name

ORMS = ("sqlalchemy", "flask_sqlalchemy", "sqlmodel")
SESSION_METHODS = ("query", "add", "add_all", "get", "delete", "merge", "exec", "execute", "scalar", "scalars")
REDIS_SETUP = ("Redis", "StrictRedis", "FakeRedis", "ConnectionPool", "from_url", "close")


def behind(called: str, target: Unit | None) -> Store | None:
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


def read_tables(program: Program, node: ast.AST, scope: Scope, code: Inventory) -> None:
    if isinstance(node, ast.Call) and last_name(node) == "Table" and program.meaning(node.func, scope).startswith(ORMS):
        given = [each for each in node.args if isinstance(each, ast.Call) and last_name(each) == "Column"]
        columns = tuple(program.string(argument(each, 0, "name"), scope) for each in given)
        code.tables.append(TableUse(program.string(argument(node, 0, "name"), scope), columns, scope.at(node)))
    elif isinstance(node, ast.ClassDef):
        name = f"{scope.chain[0]}.{node.name}"
        ours, theirs = program.ancestry(name)
        is_django = any(base.startswith("django.") and ".models." in base for base in theirs)
        if table := (_django_table if is_django else _alchemy_table)(program, name, ours, theirs):
            code.tables.append(table)


def _fields(classes: list[tuple[ast.ClassDef, Scope]]) -> Iterator[tuple[str, str, ast.Call | None, Scope]]:
    """The name, annotation and call of each attribute of some classes."""
    for node, scope in classes:
        for statement in node.body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() as call):
                    yield name, "", call, scope
                case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=value):
                    yield name, last_name(annotation) or "type", value if isinstance(value, ast.Call) else None, scope


def _setting(program: Program, name: str) -> ast.expr | None:
    return program.values[name][0] if name in program.values else None


def _alchemy_table(
    program: Program, name: str, ours: list[tuple[ast.ClassDef, Scope]], theirs: list[str]
) -> TableUse | None:
    node, scope = ours[0]
    given = program.string(_setting(program, f"{name}.__tablename__"), scope)
    is_sqlmodel = any(keyword.arg == "table" and is_true(keyword.value) for keyword in node.keywords)
    is_flask = any(base.startswith("flask_sqlalchemy") for base in theirs)
    if not (given or is_sqlmodel or is_flask) or is_true(_setting(program, f"{name}.__abstract__")):
        return None
    columns = []
    for field, annotation, call, inner in _fields(ours):
        if call and last_name(call) in ("Column", "mapped_column"):
            named = program.string(argument(call, 0, "name"), inner)
            columns.append(field if named in ("", UNKNOWN) else named)
        elif (annotation == "Mapped" and not call) or (
            is_sqlmodel and annotation and last_name(call) != "Relationship"
        ):
            columns.append(field)
    table = given or (node.name.lower() if is_sqlmodel else names.snake(node.name))
    return TableUse(table, tuple(columns), scope.at(node))


def _django_table(
    program: Program, name: str, ours: list[tuple[ast.ClassDef, Scope]], theirs: list[str]
) -> TableUse | None:
    node, scope = ours[0]
    if not any(base.endswith((".Model", ".AbstractUser", ".AbstractBaseUser")) for base in theirs):
        return None
    if any(is_true(_setting(program, f"{name}.Meta.{option}")) for option in ("abstract", "proxy")):
        return None
    columns, has_key = [], False
    for field, _, call, inner in _fields(ours):
        if call and last_name(call).endswith(("Field", "ForeignKey")) and last_name(call) != "ManyToManyField":
            default = f"{field}_id" if last_name(call) in ("ForeignKey", "OneToOneField") else field
            columns.append(program.string(argument(call, None, "db_column"), inner) or default)
            has_key = has_key or is_true(argument(call, None, "primary_key"))
    app = scope.chain[-1].partition(".models")[0].rpartition(".")[2]
    given = program.string(_setting(program, f"{name}.Meta.db_table"), scope)
    table = given or f"{app}_{node.name.lower()}"
    return TableUse(table, tuple(columns if has_key else ["id", *columns]), scope.at(node), "" if given else node.name)
