"""The query-string parameters of the run routes."""

from collections.abc import Mapping
from typing import Any, TypeVar

import pydantic
from django.db.models import F, Func, QuerySet, TextField, Value
from django.http import QueryDict

from orchestration.contracts import Contract
from orchestration.models import Run, Status
from tenants import contracts
from tenants.errors import Invalid

MAX_WAIT = 300
Query = TypeVar("Query", bound=pydantic.BaseModel)


class Wait(Contract):
    wait: float = pydantic.Field(
        0, ge=0, le=MAX_WAIT, description="Hold the answer for up to this many seconds, until the run settles."
    )


class Cursor(Contract):
    after: int = pydantic.Field(0, ge=0, lt=2**63, description="Give the events whose seq is above this.")


def read(contract: type[Query], parameters: Mapping[str, str]) -> Query:
    return contracts.from_values(contract, dict(parameters.items()))


class ContextValue(Func):
    """One key's value as text. Django's own lookups would take a key of digits for a place in a list."""

    template = "(%(expressions)s::text)"
    arg_joiner = " ->> "
    output_field = TextField()

    def __init__(self, key: str) -> None:
        super().__init__(F("context"), Value(key))

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        text = "CASE WHEN type IN ('true', 'false') THEN type ELSE CAST(value AS TEXT) END"
        template = f"(SELECT {text} FROM json_each(%(expressions)s)"
        return self.as_sql(compiler, connection, template=template, arg_joiner=") WHERE key = ")


def filtered(runs: QuerySet[Run], parameters: QueryDict) -> QuerySet[Run]:
    """By `status`, with commas for several, and by `context.KEY`."""
    for number, (name, values) in enumerate(parameters.lists()):
        if name == "status":
            statuses = ",".join(values).split(",")
            if not set(statuses) <= set(Status.values):
                raise Invalid.field("status", f"Choose from {', '.join(Status.values)}.")
            runs = runs.filter(status__in=statuses)
        elif name.startswith("context."):
            value = ContextValue(name.removeprefix("context."))
            runs = runs.alias(**{f"key{number}": value}).filter(**{f"key{number}__in": values})
        elif name not in ("cursor", "limit"):
            raise Invalid.field(name, "Unknown filter. Use status or context.KEY.")
    return runs
