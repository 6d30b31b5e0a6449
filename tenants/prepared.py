"""Queries on hot paths, compiled once. The ORM takes several times as long to write one as to run it."""

from collections.abc import Callable, Collection, Sequence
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


def among(column: str, kind: str | None = "uuid") -> str:
    """SQL that is true where the column holds one of the keys in its one parameter, which `listed` gives."""
    return f"{column} = ANY(%s::{kind}[])" if POSTGRES else f"{column} IN (SELECT value FROM json_each(%s))"


def listed(keys: Collection[Any]) -> str:
    """For ids and digests. PostgreSQL's arrays are quoted as JSON's are, but for control characters."""
    text = orjson.dumps([getattr(key, "hex", key) for key in keys]).decode()
    return f"{{{text[1:-1]}}}" if POSTGRES else text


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
        return among(sql, column.output_field.cast_db_type(connection)), (*params, _KEYS)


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
        compiler, sql, params, converters = self._compile(everywhere=tenant_id is None)

        def filled(param: Any) -> Any:
            if param is _KEYS:
                return listed(keys)
            if param is scope.LATER:
                return tenant_id if POSTGRES else tenant_id and tenant_id.hex
            if isinstance(param, Given):
                return param.output_field.get_db_prep_value(given[param.name], connection)
            return param

        rows = execute(sql, list(map(filled, params)))
        return list(compiler.apply_converters(rows, converters)) if converters else rows

    def returned_by(self, update: str, params: Sequence[Any]) -> list[Sequence[Any]]:
        """The same columns, of the rows that a hand-written UPDATE changes. Nothing scopes it."""
        compiler, _, _, converters = self._compile(everywhere=True)
        columns = ", ".join(sql for _, (sql, _), _ in compiler.select)
        return list(compiler.apply_converters(execute(f"{update} RETURNING {columns}", params), converters))

    def _compile(self, everywhere: bool) -> tuple[Any, str, Sequence[Any], Any]:
        if everywhere in self._compiled:
            return self._compiled[everywhere]
        compiler: Any = self._query.clone().get_compiler(connection=connection)
        tests = (getattr(each, "lhs", None) for each in self._query.where.children)
        by_key = any(isinstance(test, Among) and test.leads for test in tests)
        with scope.everywhere() if everywhere else scope.named_later(by_key):
            sql, params = compiler.as_sql()
        if POSTGRES:  # a kept plan can use a partial index only if it sees the constants
            texts = ("%s" if _is_open(each) else quote(each).replace("%", "%%") for each in params)
            sql, params = sql.replace("%%", "%%%%") % tuple(texts), list(filter(_is_open, params))
        converters = compiler.get_converters([column for column, *_ in compiler.select])
        return self._compiled.setdefault(everywhere, (compiler, sql, params, converters))


class Rows(Generic[Row]):
    """The same, for whole rows."""

    def __init__(self, rows: models.QuerySet[Row]) -> None:
        self._model = rows.model
        self._values = Query(rows.values_list(*(field.attname for field in rows.model._meta.concrete_fields)))

    def __call__(self, keys: Collection[Any] = (), **given: Any) -> list[Row]:
        return self._instances(self._values(keys, **given))

    def returned_by(self, update: str, params: Sequence[Any]) -> list[Row]:
        return self._instances(self._values.returned_by(update, params))

    def _instances(self, rows: list[Sequence[Any]]) -> list[Row]:
        return [self._model.from_db(connection.alias, (), row) for row in rows]


def across_tenants(rows: models.QuerySet[Any, Any]) -> Callable[[], list[Sequence[Any]]]:
    """For the platform's own polls."""
    return scope.everywhere()(Query(rows))
