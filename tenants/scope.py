"""The active tenant. Queries on tenants' rows read it when they run, and raise without one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal
from uuid import UUID

from django.core.exceptions import FullResultSet
from django.db import models

_active: ContextVar[UUID | Literal["everywhere"] | None] = ContextVar("tenant", default=None)
_by_key: ContextVar[bool | None] = ContextVar("by_key", default=None)
LATER = object()  # stands for the tenant in a query that is compiled once for all of them


class ScopeError(RuntimeError):
    """Code reached for a row outside the active tenant. Always a bug, never a user's mistake."""


@contextmanager
def _enter(value: UUID | Literal["everywhere"]) -> Iterator[None]:
    token = _active.set(value)
    try:
        yield
    finally:
        _active.reset(token)


@contextmanager
def tenant(tenant_id: UUID) -> Iterator[None]:
    if not isinstance(tenant_id, UUID):
        raise ScopeError(f"A scope needs a tenant's id, not {tenant_id!r}.")
    with _enter(tenant_id):
        yield


@contextmanager
def everywhere() -> Iterator[None]:
    """For the platform's own work across tenants: signing in, claiming runs, backups."""
    with _enter("everywhere"):
        yield


@contextmanager
def named_later(by_key: bool) -> Iterator[None]:
    """Queries compiled here have `LATER` among their parameters. One `by_key` keeps off the tenant's indexes."""
    token = _by_key.set(by_key)
    try:
        yield
    finally:
        _by_key.reset(token)


def active() -> UUID | None:
    """The active tenant's id, or None inside `everywhere()`."""
    value = _active.get()
    if value is None:
        raise ScopeError("No tenant is active. Enter scope.tenant(...) or scope.everywhere() first.")
    return None if value == "everywhere" else value


class InScope(models.Func):
    """True for the active tenant's rows.

    It is resolved when the SQL is written, not when the queryset is built, because forms, filters and
    views build theirs at import time and then serve every tenant.
    """

    output_field = models.BooleanField()

    def __init__(self) -> None:
        super().__init__(models.F("tenant_id"))

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, Any]:
        tenant_id = active()
        if tenant_id is None:
            raise FullResultSet
        column, params = compiler.compile(self.get_source_expressions()[0])
        test, by_key = f"{column} = %s", _by_key.get()
        if by_key and not compiler.query.subquery:
            # a kept plan that was made while the tenant had few rows would go on reading them all
            test = f"({test}) IS TRUE"
        elif connection.vendor == "sqlite":  # or it takes a tenant to have few rows, and reads them all to find fifty
            test = f"likelihood({test}, 0.05)"
        tenant = models.UUIDField().get_db_prep_value(tenant_id, connection) if by_key is None else LATER
        return test, (*params, tenant)
