"""The project's only hand-written SQL. Through the ORM, a step takes two and a half times as long.

Rows travel as one JSON parameter, so a statement has the same text for one row or a thousand, the server can keep
its plan, and no Python runs for each value. Nothing here is scoped: callers pass runs that they already hold.
"""

import os
import re
from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import cache
from itertools import count
from typing import Any, NamedTuple
from uuid import UUID

import orjson
from django.db import connection, models

from agents.models import Budget, Call, Reservation
from orchestration.models import Event, Run, Shift, Task
from tenants import prepared
from tenants.models import Tenant
from tenants.prepared import POSTGRES

NOW = "statement_timestamp()" if POSTGRES else "strftime('%%Y-%%m-%%d %%H:%%M:%%f', 'now')"
RUN, SHIFT, TENANT = Run._meta.db_table, Shift._meta.db_table, Tenant._meta.db_table

Statement = tuple[str, Sequence[Any]]  # the SQL, and the rows for its one parameter


class Mark(NamedTuple):
    """Where a run stands."""

    status: str
    seq: int
    fence: int
    signals: int
    last_batch: int
    budgeted: bool


def _given(model: type[models.Model], columns: Sequence[str]) -> str:
    """A table named `given`, read from a JSON list of objects."""
    fields = {field.attname: field for field in model._meta.concrete_fields}
    if POSTGRES:
        typed = ", ".join(f'"{name}" {fields[name].cast_db_type(connection)}' for name in columns)
        return f"json_to_recordset(%s::json) AS given({typed})"

    def stored_form(name: str) -> str:
        value, kind = f"json_extract(value, '$.{name}')", fields[name].db_type(connection)
        if kind == "datetime":
            return f"replace(replace({value}, 'T', ' '), '+00:00', '')"
        return f"replace({value}, '-', '')" if kind == "char(32)" else value

    selected = ", ".join(f'{stored_form(name)} AS "{name}"' for name in columns)
    return f"(SELECT {selected} FROM json_each(%s)) AS given"


def _insert(model: type[models.Model], key: Sequence[str] = (), only: Sequence[str] = ()) -> str:
    fields = [field for field in model._meta.concrete_fields if not field.has_db_default()]
    columns = [field.attname for field in fields if field is not model._meta.auto_field]
    quoted = ", ".join(f'"{name}"' for name in columns)
    values = quoted.replace('"wake_at"', f"CASE WHEN status = 'queued' THEN {NOW} END")
    sql = f"INSERT INTO {model._meta.db_table} ({quoted}) SELECT {values} FROM {_given(model, columns)} WHERE true"
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in only or columns if name not in (*key, "tenant_id"))
    return f"{sql} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}" if key else sql


_BY_ID = "id = ANY(%s::uuid[])" if POSTGRES else "id IN (SELECT value FROM json_each(%s))"


def _ids(runs: Collection[UUID]) -> str:
    hexes = [run.hex for run in runs]
    return f"{{{','.join(hexes)}}}" if POSTGRES else orjson.dumps(hexes).decode()


def _ids_in(table: str) -> str:
    """As an array, PostgreSQL looks each one up, whatever it believes of the tables' sizes."""
    return f"id = ANY(ARRAY(SELECT id FROM {table}))" if POSTGRES else f"id IN (SELECT id FROM {table})"


def _update(columns: Sequence[str], *more: str) -> str:
    changes = ", ".join([*(f"{name} = given.{name}" for name in columns), *more])
    # The last test is always true. It makes the planner expect few rows, and look each up while the table is small.
    return (
        f"UPDATE {RUN} SET {changes}, started_at = coalesce(started_at, {NOW}) "
        f"FROM {_given(Run, ['id', *columns])} WHERE {RUN}.id = given.id AND given.seq = abs(given.seq)"
    )


ADD_RUNS = _insert(Run)
SAVE_TASKS = _insert(Task, ("run_id", "name"))
SAVE_TRANSCRIPTS = _insert(Task, ("run_id", "name"), only=["transcript"])
ADD_EVENTS = _insert(Event)
ADD_CALLS = _insert(Call)
ADD_RESERVATIONS = _insert(Reservation)
DROP_RESERVATIONS = f"DELETE FROM {Reservation._meta.db_table} WHERE {_ids_in(_given(Reservation, ['id']))}"
ADVANCE_RUNS = _update(["seq", "last_batch", "crashes"])
END_RUNS = _update(["seq", "last_batch", "status", "output", "error"], f"ended_at = {NOW}, shift_id = NULL")


@cache
def _as_one(statements: tuple[str, ...]) -> str:
    return ", ".join(f"s{number} AS ({sql})" for number, sql in enumerate(statements))


def values_of(row: models.Model) -> dict[str, Any]:
    return {name: value for name, value in vars(row).items() if name != "_state"}


def _filled(statements: Sequence[Statement]) -> dict[str, bytes]:
    return {sql: orjson.dumps(rows, default=str) for sql, rows in statements if rows}


def write(statements: Sequence[Statement]) -> None:
    """Run those that have rows. No two may change the same row: PostgreSQL gets them as one, in one round trip."""
    work = _filled(statements)
    if POSTGRES and work:
        _execute(f"WITH {_as_one(tuple(work))} SELECT 1", *map(bytes.decode, work.values()))
    else:
        for sql, rows in work.items():
            _execute(sql, rows.decode())


@cache
def _if_unchanged(statements: tuple[str, ...]) -> str:
    locked = _select_marks(lock=True)
    plain = "bool_and(status = 'running' AND NOT budgeted) AND sum(seq + fence + last_batch) = %s::numeric"
    writes = _as_one(statements).replace("%s::json", "(SELECT %s::json FROM unchanged)")
    sql = f"WITH unchanged AS (SELECT 1 FROM ({locked}) run HAVING {plain}), {writes} SELECT 1 FROM unchanged"
    numbers = count(1)
    return re.sub("%s", lambda _: f"${next(numbers)}", sql)


def write_if_unchanged(presumed: dict[UUID, Mark], statements: Sequence[Statement]) -> tuple[str, list[bytes]]:
    """PostgreSQL only: a whole transaction as one statement, which gives a row if the runs stood as presumed.

    One sum checks them all, as `seq` and `fence` only rise and `last_batch` is random.
    """
    work, total = _filled(statements), sum(mark.seq + mark.fence + mark.last_batch for mark in presumed.values())
    return _if_unchanged(tuple(work)), [_ids(presumed).encode(), b"%d" % total, *work.values()]


def _execute(sql: str, *params: Any) -> list[Any]:
    return prepared.execute(sql, params)


def _fetch(sql: str, *params: Any) -> dict[UUID, list[Any]]:
    return {key if POSTGRES else UUID(key): rest for key, *rest in _execute(sql, *params)}


def _key(value: UUID) -> UUID | str:
    return value if POSTGRES else value.hex


@cache
def _select_marks(lock: bool) -> str:
    """On SQLite a transaction already holds the only write lock."""
    locking = " ORDER BY id FOR NO KEY UPDATE" if lock and POSTGRES else ""
    limited = "tenant_id = run.tenant_id AND (max_tokens IS NOT NULL OR max_cost IS NOT NULL)"
    budgets = f"EXISTS (SELECT 1 FROM {Budget._meta.db_table} WHERE {limited} AND target"
    budgeted = f"{budgets} IS NULL) OR {budgets} IN (run.id, run.project_id))" if lock else "false"
    return f"SELECT id, {', '.join(Mark._fields[:-1])}, {budgeted} AS budgeted FROM {RUN} run WHERE {_BY_ID}{locking}"


def marks(runs: Collection[UUID], *, lock: bool = False) -> dict[UUID, Mark]:
    return {run: Mark(*values) for run, values in _fetch(_select_marks(lock), _ids(runs)).items()}


def held(shift: UUID) -> dict[UUID, list[Any]]:
    """Each run that a shift holds: its signal count, and whether its tenant is suspended."""
    joined = f"{RUN} run JOIN {TENANT} tenant ON tenant.id = run.tenant_id"
    return _fetch(f"SELECT run.id, signals, suspended FROM {joined} WHERE shift_id = %s", _key(shift))


def renew(shift: UUID, lease: timedelta) -> bool:
    seconds = lease.total_seconds()
    until = f"{NOW} + interval '{seconds} s'" if POSTGRES else NOW.replace("'now'", f"'now', '{seconds} seconds'")
    changes = f"renewed_at = {NOW}, expires_at = {until}, pid = %s"
    return bool(_execute(f"UPDATE {SHIFT} SET {changes} WHERE id = %s RETURNING 1", os.getpid(), _key(shift)))


def tenants_with_work() -> list[UUID]:
    """A read, so that an idle poll takes no lock."""
    due = f"SELECT 1 FROM {RUN} WHERE tenant_id = tenant.id AND wake_at <= {NOW}"
    return list(_fetch(f"SELECT id FROM {TENANT} tenant WHERE NOT suspended AND EXISTS ({due})"))


def claim(shift: UUID, tenant: UUID, most: int, crashes: int, only: UUID | None, *, fresh: bool) -> list[Run]:
    """Take a tenant's longest-due runs, of those with fewer crashes than given, up to its limit on held runs.

    Other claims for the tenant wait for this transaction.
    """
    if POSTGRES:  # a lock on the tenant's row would be logged, and so make even an empty claim wait for the disk
        _execute("SELECT pg_advisory_xact_lock(%s::bigint)", tenant.int >> 65)
    # Written so that only the index of held runs can serve it, however many the tenant has finished.
    holders = f"SELECT tenant_id FROM {RUN} WHERE shift_id IS NOT NULL LIMIT {2**31}"
    room = f"concurrency - (SELECT count(*) FROM ({holders}) held WHERE tenant_id = %s)"
    limit = f"SELECT {'greatest(0, least' if POSTGRES else 'max(0, min'}(%s, {room})) FROM {TENANT} WHERE id = %s"
    due = (
        f"SELECT id FROM {RUN} WHERE tenant_id = %s AND wake_at <= {NOW} AND crashes < {crashes:d} "
        f"{'' if fresh else 'AND started_at IS NOT NULL'} {'AND id = %s' if only else ''} "
        f"ORDER BY wake_at LIMIT ({limit}){' FOR NO KEY UPDATE SKIP LOCKED' * POSTGRES}"
    )
    sql = (
        f"WITH due AS MATERIALIZED ({due}) UPDATE {RUN} SET shift_id = %s, wake_at = NULL, fence = fence + 1, "
        "status = CASE WHEN status = 'paused' THEN status ELSE 'running' END "
        f"WHERE {_ids_in('due')}"
    )
    own = _key(tenant)
    return prepared.returning(Run, sql, [own, *([_key(only)] if only else []), most, own, own, _key(shift)])
