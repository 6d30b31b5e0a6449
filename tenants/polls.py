from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet

from tenants import scope


class Poll:
    """A query that idle processes ask again and again. It is compiled once, which costs more than running it does."""

    def __init__(self, rows: QuerySet[Any, Any]) -> None:
        self._rows = rows

    @cached_property
    def _query(self) -> tuple[str, tuple[Any, ...]]:
        with scope.everywhere():
            return self._rows.query.sql_with_params()

    def __call__(self) -> list[tuple[UUID, ...]]:
        """Every tenant's rows. Each of their columns must hold a UUID."""
        with connection.cursor() as cursor:
            return [tuple(UUID(str(each)) for each in row) for row in cursor.execute(*self._query).fetchall()]
