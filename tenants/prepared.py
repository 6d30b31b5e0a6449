"""Queries on hot paths, compiled once. The ORM takes several times as long to write one as to run it."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

import orjson
import psycopg
from django.db import connection, models
from psycopg.sql import quote

from tenants import scope

POSTGRES = connection.vendor == "postgresql"
_KEYS = object()

Row = TypeVar("Row", bound=models.Model)


def execute(sql: str, params: Sequence[Any]) -> list[Any]:
    """The rows as the driver gives them."""
    connection.close_if_health_check_failed()
    connection.ensure_connection()
    if not POSTGRES:
        with connection.cursor() as cursor:
            return cursor.execute(sql, params).fetchall()
    # Django's cursors send the text to be planned each time, which costs more than running these statements does.
    raw = connection.connection
    with connection.wrap_database_errors:
        raw.prepare_threshold = 0
        return psycopg.Cursor(raw).execute(sql, params).fetchall()


class Among(models.Func):
    """True where a field holds one of the keys that its `Query` is called with.

    The field must lead an index, or with `after_tenant` come second in one.
    """

    output_field = models.BooleanField()

    def __init__(self, field: str, *, after_tenant: bool = False) -> None:
        super().__init__(field)
        self.leads = not after_tenant

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, Any]:
        column = self.get_source_expressions()[0]
        sql, params = compiler.compile(column)
        if POSTGRES:
            return f"{sql} = ANY(%s::{column.output_field.cast_db_type(connection)}[])", (*params, _KEYS)
        return f"{sql} IN (SELECT value FROM json_each(%s))", (*params, _KEYS)


class Given(models.Expression):
    """Stands for the value that its `Query` is called with under this name."""

    def __init__(self, name: str, output_field: "models.Field[Any, Any]") -> None:
        super().__init__(output_field)
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


def _is_open(param: object) -> bool:
    return param is _KEYS or param is scope.LATER or isinstance(param, Given)


class Query:
    """The rows of a `values_list`, in whichever scope is active when it is called."""

    def __init__(self, rows: models.QuerySet[Any, Any]) -> None:
        self._query = rows.query
        self._compiled: dict[bool, tuple[Any, str, Sequence[Any], Any]] = {}

    def __call__(self, keys: Collection[Any] = (), **given: Any) -> list[Sequence[Any]]:
        tenant_id = scope.active()
        if (everywhere := tenant_id is None) not in self._compiled:
            self._compiled[everywhere] = self._compile(everywhere)
        compiler, sql, params, converters = self._compiled[everywhere]

        def filled(param: Any) -> Any:
            if param is _KEYS:
                listed = [getattr(key, "hex", key) for key in keys]
                return listed if POSTGRES else orjson.dumps(listed).decode()
            if param is scope.LATER:
                return tenant_id if POSTGRES else tenant_id and tenant_id.hex
            if isinstance(param, Given):
                return param.output_field.get_db_prep_value(given[param.name], connection)
            return param

        rows = execute(sql, list(map(filled, params)))
        return list(compiler.apply_converters(rows, converters)) if converters else rows

    def _compile(self, everywhere: bool) -> tuple[Any, str, Sequence[Any], Any]:
        compiler: Any = self._query.clone().get_compiler(connection=connection)
        tests = (getattr(each, "lhs", None) for each in self._query.where.children)
        by_key = any(isinstance(test, Among) and test.leads for test in tests)
        with scope.everywhere() if everywhere else scope.named_later(by_key):
            sql, params = compiler.as_sql()
        if POSTGRES:  # a kept plan can use a partial index only if it sees the constants
            texts = ("%s" if _is_open(each) else quote(each).replace("%", "%%") for each in params)
            sql, params = sql.replace("%%", "%%%%") % tuple(texts), list(filter(_is_open, params))
        return compiler, sql, params, compiler.get_converters([column for column, *_ in compiler.select])


class Rows(Generic[Row]):
    """The same, for whole rows."""

    def __init__(self, rows: models.QuerySet[Row]) -> None:
        self._model = rows.model
        self._values = Query(rows.values_list(*(field.attname for field in rows.model._meta.concrete_fields)))

    def __call__(self, keys: Collection[Any] = (), **given: Any) -> list[Row]:
        return [self._model.from_db(connection.alias, (), row) for row in self._values(keys, **given)]


def returning(model: type[Row], sql: str, params: Sequence[Any]) -> list[Row]:
    """The rows that a hand-written UPDATE changes. Nothing scopes it."""
    compiler, columns, converters = _whole_rows(model)
    rows = compiler.apply_converters(execute(f"{sql} RETURNING {columns}", params), converters)
    return [model.from_db(connection.alias, (), row) for row in rows]


@cache
def _whole_rows(model: type[models.Model]) -> tuple[Any, str, Any]:
    fields, compiler = model._meta.concrete_fields, model._base_manager.all().query.get_compiler(connection=connection)
    converters = compiler.get_converters([field.get_col(model._meta.db_table) for field in fields])
    return compiler, ", ".join(f'"{field.column}"' for field in fields), converters


def across_tenants(rows: models.QuerySet[Any, Any]) -> Callable[[], list[Sequence[Any]]]:
    """For the platform's own polls."""
    return scope.everywhere()(Query(rows))
